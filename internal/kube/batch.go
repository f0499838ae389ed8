package kube

import (
	"context"
	"sync"
)

// Batcher serves many callers with one run. A caller only ever shares a run
// that starts after it asked, so the answer is as fresh as one of its own.
type Batcher[In, Out any] struct {
	run func([]In) (Out, error)

	mu      sync.Mutex
	next    *batch[In, Out]
	running bool
}

type batch[In, Out any] struct {
	inputs []In
	done   chan struct{}
	output Out
	err    error
}

// NewBatcher returns a batcher that makes one call of run at a time.
func NewBatcher[In, Out any](run func([]In) (Out, error)) *Batcher[In, Out] {
	return &Batcher[In, Out]{run: run}
}

// Do adds the input to the next run and returns that run's output.
func (b *Batcher[In, Out]) Do(ctx context.Context, input In) (Out, error) {
	b.mu.Lock()
	if b.next == nil {
		b.next = &batch[In, Out]{done: make(chan struct{})}
	}
	joined := b.next
	joined.inputs = append(joined.inputs, input)
	if !b.running {
		b.running = true
		go b.drain()
	}
	b.mu.Unlock()
	select {
	case <-joined.done:
		return joined.output, joined.err
	case <-ctx.Done():
		var none Out
		return none, context.Cause(ctx)
	}
}

func (b *Batcher[In, Out]) drain() {
	for {
		b.mu.Lock()
		current := b.next
		b.next, b.running = nil, current != nil
		b.mu.Unlock()
		if current == nil {
			return
		}
		current.output, current.err = b.run(current.inputs)
		close(current.done)
	}
}

// sharedGet is a GET that concurrent checks make once between them.
func sharedGet[T any](ctx context.Context, view *View, client *Client, request Request) (*T, error) {
	type key struct {
		client       *Client
		path, accept string
	}
	batcher := Local(view, key{client, request.Path, request.Accept}, func(ctx context.Context) *Batcher[struct{}, *T] {
		return NewBatcher(func([]struct{}) (*T, error) { return Call[T](ctx, client, request) })
	})
	return batcher.Do(ctx, struct{}{})
}
