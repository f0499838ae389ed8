package kube

import (
	"context"
	"sync/atomic"
)

type meterKey struct{}

// Metered returns a context whose requests count towards the view's Requests.
func (v *View) Metered(ctx context.Context) context.Context {
	return context.WithValue(ctx, meterKey{}, &v.requests)
}

// Requests is how many the observation sent. One that several share counts for the first of them.
func (v *View) Requests() int { return int(v.requests.Load()) }

func countRequest(ctx context.Context) {
	if meter, ok := ctx.Value(meterKey{}).(*atomic.Int64); ok {
		meter.Add(1)
	}
}

// meteredAs gives ctx the meter of another context, and nothing else of it.
func meteredAs(ctx, other context.Context) context.Context {
	return context.WithValue(ctx, meterKey{}, other.Value(meterKey{}))
}
