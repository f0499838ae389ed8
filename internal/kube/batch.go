package kube

import (
	"context"
	"sync"
	"time"

	"github.com/phasegate/phasegate/internal/base/panics"
)

// Batcher serves many callers with one run. A caller only ever shares a run
// that starts after it asked, so the answer is as fresh as one of its own.
type Batcher[In, Out any] struct {
	// Gather, if set, is called before each run, and returns when there is no point in waiting for more callers.
	Gather func()

	ctx context.Context //nolint:containedctx // a run outlives any one caller
	run func(context.Context, []In) (Out, error)

	mu sync.Mutex
	// latest is the last run to have begun, and next the one that is taking callers.
	latest, next *batch[In, Out]
	running      bool
}

type batch[In, Out any] struct {
	inputs []In
	began  time.Time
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
	joined := b.join(ctx)
	joined.inputs = append(joined.inputs, input)
	return func() (Out, error) { return joined.wait(ctx) }
}

// Since is Do for a run that takes no input, and is content with any that began after a time.
func (b *Batcher[In, Out]) Since(ctx context.Context, since time.Time) (Out, error) {
	b.mu.Lock()
	joined := b.latest
	if joined == nil || joined.began.Before(since) {
		joined = b.join(ctx)
	}
	b.mu.Unlock()
	return joined.wait(ctx)
}

// join is called with the lock held.
func (b *Batcher[In, Out]) join(ctx context.Context) *batch[In, Out] {
	if b.next == nil {
		next := &batch[In, Out]{done: make(chan struct{})}
		next.run = func() (Out, error) { return b.run(meteredAs(b.ctx, ctx), next.inputs) }
		b.next = next
	}
	if !b.running {
		b.running = true
		go b.drain()
	}
	return b.next
}

func (b *batch[In, Out]) wait(ctx context.Context) (Out, error) {
	select {
	case <-b.done:
		return b.output, b.err
	case <-ctx.Done():
		var none Out
		return none, context.Cause(ctx)
	}
}

func (b *Batcher[In, Out]) drain() {
	for more := true; more; {
		if b.Gather != nil {
			b.Gather()
		}
		b.mu.Lock()
		current := b.next
		current.began = time.Now()
		b.latest = current
		b.next = nil
		b.mu.Unlock()
		current.output, current.err = recovered(current.run)
		close(current.done)
		b.mu.Lock()
		more = b.next != nil
		b.running = more
		b.mu.Unlock()
	}
}

// Ahead starts a read, so that it shares its round trips with what the caller does next, and returns what waits for its result.
func Ahead[T any](read func() (T, error)) func() (T, error) {
	await := sync.OnceValues(func() (T, error) { return recovered(read) })
	go await() //nolint:errcheck // it keeps its result
	return await
}

// recovered is for a goroutine of our own, where a panic would end the process with no teardown.
func recovered[T any](work func() (T, error)) (result T, err error) {
	err = panics.Recovered(func() (err error) {
		result, err = work()
		return err
	})
	return result, err
}

// shared makes a read that several checks need once between them. They take any answer that was asked for after since.
func shared[K comparable, T any](ctx context.Context, view *View, key K, since time.Time, read func(context.Context) (T, error)) (T, error) {
	return Local(view, key, func(ctx context.Context) *Batcher[struct{}, T] {
		return NewBatcher(ctx, func(ctx context.Context, _ []struct{}) (T, error) { return read(ctx) })
	}).Since(ctx, since)
}
