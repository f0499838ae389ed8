package kube

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A watch that says nothing looks the same whether nothing has changed or the link has died.
// So what a gate is about to open on is compared with a fresh list, unless its watch has just spoken.

// Unheard reports whether some view rests on a cache that the apiserver has not vouched for since that time.
func (s *Session) Unheard(since time.Time) bool { return len(s.unheard(since)) > 0 }

func (s *Session) unheard(since time.Time) []*store {
	s.mu.Lock()
	stores := slices.Clone(s.stores)
	s.mu.Unlock()
	return slices.DeleteFunc(stores, func(cache *store) bool { return !cache.isUnheard(since) })
}

// Confirm has the apiserver vouch for those caches. It reports whether any was
// behind or could not be read, in which case its readers have been woken.
func (s *Session) Confirm(since time.Time) (corrected bool) {
	var confirming sync.WaitGroup
	var anyCorrected atomic.Bool
	for _, cache := range s.unheard(since) {
		confirming.Go(func() {
			if !cache.matchesServer(s.ctx, s.client) {
				anyCorrected.Store(true)
				cache.listAgain(s.ctx)
			}
		})
	}
	confirming.Wait()
	return anyCorrected.Load()
}

// ConfirmAhead starts a Confirm for while changes are expected, which leaves a cache that differs to its watch.
// It passes over the kind that is about to speak for itself, if any, and over Events, which only explain a shut check.
// It returns what waits for the lists, or nil if none is needed.
func (s *Session) ConfirmAhead(since time.Time, changingKind string) (await func()) {
	caches := slices.DeleteFunc(s.unheard(since), func(cache *store) bool {
		return cache.query.Resource == Events || cache.query.Resource.Singular() == changingKind
	})
	if len(caches) == 0 {
		return nil
	}
	var confirming sync.WaitGroup
	for _, cache := range caches {
		confirming.Go(func() { cache.matchesServer(s.ctx, s.client) })
	}
	return confirming.Wait
}

// SetConfirming must come before the view is used. Any answer will do that was asked for since all checks came to hold.
func (v *View) SetConfirming(heldSince time.Time) {
	v.confirming = true
	v.knownAt = heldSince
}

// Confirming reports whether the check held at its last look, and the gate only wants to know that the answer still stands.
func (v *View) Confirming() bool { return v.confirming }

// OnPromise sets what Promise calls. It must not block.
func (v *View) OnPromise(call func()) { v.onPromise = call }

// Promise says that a check that was shut now looks likely to hold, though its proof will take a while.
func (v *View) Promise() {
	if v.onPromise != nil {
		v.onPromise()
	}
}

func (s *store) isUnheard(since time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A cache that has failed vouches for nothing, and its readers know that.
	return len(s.readers) > 0 && s.err == nil && s.heardAt.Before(since)
}

// matchesServer asks only for metadata, since resourceVersions are all that it compares.
func (s *store) matchesServer(ctx context.Context, client *Client) bool {
	began := time.Now()
	listed, _, err := listObjects(ctx, client, s.query.Metadata())
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || !sameVersions(s.objects, listed) {
		return false
	}
	s.hear(began)
	return true
}

// listAgain ends the watch, and returns when a list that began after the call has been taken in.
func (s *store) listAgain(ctx context.Context) {
	listed := make(chan struct{})
	s.mu.Lock()
	s.awaitingList = append(s.awaitingList, listed)
	s.interrupt()
	s.mu.Unlock()
	select {
	case <-listed:
	case <-ctx.Done():
	}
}
