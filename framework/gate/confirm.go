package gate

import (
	"slices"
	"time"
)

// mustHearSince is how recent the cache must be for a gate that opens at one time, on a look that began at another.
func (r *run) mustHearSince(at, lastLook time.Time) time.Time {
	// Time that has passed proves something only if it ends with a fresh read.
	since := at
	if !r.pollHolding {
		since = at.Add(-staleAfter)
	}
	// What held earlier may have broken unheard while the last check was awaited.
	if since.Before(lastLook) && !r.hasOneCheck() {
		return lastLook
	}
	return since
}

// confirmAhead confirms the cache while the last shut check comes to hold, so that the gate need not wait for that afterwards.
func (r *run) confirmAhead(last *entry, changingKind string) {
	// restFactor keeps this to a small part of the time, however long the lists take.
	const restFactor = 20
	began := time.Now()
	if r.pollHolding || !r.watching || !r.confirmingSince.IsZero() || began.Before(r.nextAhead) || !r.isOnlyShut(last) {
		return
	}
	awaitLists := r.session.ConfirmAhead(r.mustHearSince(began.Add(staleAfter/2), last.looking), changingKind)
	if awaitLists == nil {
		return
	}
	r.confirmingSince = began
	go func() {
		awaitLists()
		r.post(func() {
			r.nextAhead = time.Now().Add(max(staleAfter/2, restFactor*time.Since(began)))
			r.endConfirming(false)
		})
	}()
}

func (r *run) isOnlyShut(one *entry) bool {
	return isShut(one.result) && !slices.ContainsFunc(r.entries, func(e *entry) bool { return e != one && isShut(e.result) })
}

// cacheIsConfirmed reports whether the apiserver has vouched, since that time, for all that the
// checks have read from the cache. If not, it asks, and the answer leads to another step.
func (r *run) cacheIsConfirmed(since time.Time) bool {
	if !r.confirmingSince.IsZero() {
		return false
	}
	if !r.session.Unheard(since) {
		return true
	}
	r.confirmingSince = time.Now()
	go func() {
		corrected := r.session.Confirm(since)
		r.post(func() { r.endConfirming(corrected) })
	}()
	return false
}

// endConfirming comes after the wake-ups of the checks whose cache was corrected, so those are running.
func (r *run) endConfirming(corrected bool) {
	r.confirmingSince = time.Time{}
	for _, e := range r.entries {
		if corrected && e.running {
			e.distrustBefore = e.looking
			if e.outdated {
				e.distrustBefore = time.Now()
			}
		}
	}
}

// hasOneCheck does not count groups, since their members stand for them.
func (r *run) hasOneCheck() bool {
	isCheck := func(e *entry) bool { return !e.result.isGroup }
	first := slices.IndexFunc(r.entries, isCheck)
	return !slices.ContainsFunc(r.entries[first+1:], isCheck)
}
