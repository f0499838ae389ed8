package boskos

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// A release waits for the heartbeat to end.
func TestAHeartbeatEndsWithItsContextThoughBoskosIsSilent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	if err := (Lease{Client: Client{Location: server.URL}}).Beat(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnAnswerFromAStaleCacheLosesNoLease(t *testing.T) {
	for name, call := range map[string]func(Lease, context.Context) error{"beat": Lease.Beat, "release": Lease.Release} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if calls.Add(1) == 1 {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}))
			defer server.Close()
			if err := call(Lease{Client: Client{Location: server.URL}}, t.Context()); err != nil || calls.Load() != 2 {
				t.Errorf("got %v after %d calls", err, calls.Load())
			}
		})
	}
}
