package kube

import (
	"context"
	"sync"
)

// Batcher serves many callers with one run. A caller only ever shares a run
// that starts after it asked, so the answer is as fresh as one of its own.
type Batcher[In, Out any] struct {
	// Gather, if set, is called before each run, and returns when there is no point in waiting for more callers.
	Gather func()

	ctx context.Context //nolint:containedctx // a run outlives any one caller
	run func(context.Context, []In) (Out, error)

	mu      sync.Mutex
	next    *batch[In, Out]
	running bool
}

type batch[In, Out any] struct {
	inputs []In
	run    func() (Out, error)
	done   chan struct{}
	output Out
	err    error
}

// NewBatcher returns a batcher that makes one call of run at a time, until ctx ends.
func NewBatcher[In, Out any](ctx context.Context, run func(context.Context, []In) (Out, error)) *Batcher[In, Out] {
	return &Batcher[In, Out]{ctx: ctx, run: run}
}

// Do adds the input to the next run and returns that run's output.
func (b *Batcher[In, Out]) Do(ctx context.Context, input In) (Out, error) {
	return b.Join(ctx, input)()
}

// Join adds the input to the next run, and returns what waits for that run's output.
func (b *Batcher[In, Out]) Join(ctx context.Context, input In) func() (Out, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		next := &batch[In, Out]{done: make(chan struct{})}
		next.run = func() (Out, error) { return b.run(meteredAs(b.ctx, ctx), next.inputs) }
		b.next = next
	}
	joined := b.next
	joined.inputs = append(joined.inputs, input)
	if !b.running {
		b.running = true
		go b.drain()
	}
	return func() (Out, error) {
		select {
		case <-joined.done:
			return joined.output, joined.err
		case <-ctx.Done():
			var none Out
			return none, context.Cause(ctx)
		}
	}
}

func (b *Batcher[In, Out]) drain() {
	for more := true; more; {
		if b.Gather != nil {
			b.Gather()
		}
		b.mu.Lock()
		current := b.next
		b.next = nil
		b.mu.Unlock()
		current.output, current.err = current.run()
		close(current.done)
		b.mu.Lock()
		more = b.next != nil
		b.running = more
		b.mu.Unlock()
	}
}

// sharedGet is a GET that concurrent checks make once between them.
func sharedGet[T any](ctx context.Context, view *View, client *Client, request Request) (*T, error) {
	type key struct {
		client       *Client
		path, accept string
	}
	batcher := Local(view, key{client, request.Path, request.Accept}, func(ctx context.Context) *Batcher[struct{}, *T] {
		return NewBatcher(ctx, func(ctx context.Context, _ []struct{}) (*T, error) { return Call[T](ctx, client, request) })
	})
	return batcher.Do(ctx, struct{}{})
}
