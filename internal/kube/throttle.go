package kube

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// throttle remembers each Retry-After of a 429, so that a later look honours it too. It does
// so by path, because a new CRD's watch is turned away while the rest of the server is idle.
type throttle struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (t *throttle) note(path string, header http.Header) {
	delay, err := time.ParseDuration(header.Get("Retry-After") + "s")
	if err != nil {
		delay = time.Second
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.until == nil {
		t.until = map[string]time.Time{}
	}
	t.until[path] = time.Now().Add(delay)
}

// wait reports false if ctx ended first.
func (t *throttle) wait(ctx context.Context, path string) bool {
	t.mu.Lock()
	remaining := time.Until(t.until[path])
	t.mu.Unlock()
	return remaining <= 0 || Pause(ctx, remaining)
}

// Pause waits for the duration, and reports false if ctx ended first.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
