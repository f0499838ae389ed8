package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// staleAfter is how old a probe's answer may be when the gate opens.
const staleAfter = time.Second

func (r *run) busy() bool {
	return slices.ContainsFunc(r.entries, func(e *entry) bool { return e.running })
}

func (r *run) broken() bool {
	return slices.ContainsFunc(r.entries, func(e *entry) bool { return e.result.State == Broken })
}

func (r *run) updateHeldSince() {
	if slices.ContainsFunc(r.entries, func(e *entry) bool { return isShut(e.result) }) {
		r.heldSince = time.Time{}
	} else if r.heldSince.IsZero() {
		r.heldSince = time.Now()
	}
}

// confirmed reports whether the checks, which all hold, are known to have held
// together at the given time. It looks again at those for which that is in doubt.
func (r *run) confirmed(at time.Time) bool {
	confirmed := true
	for _, e := range r.entries {
		if r.inDoubt(e, at) {
			confirmed = false
			if !e.running {
				r.look(e)
			}
		}
	}
	return confirmed
}

func (r *run) inDoubt(e *entry, at time.Time) bool {
	switch {
	case !e.began.Before(at):
		return false
	case e.running:
		return true
	case !e.polled:
		return false // a watch would have woken it
	}
	return r.pollHolding || e.began.Before(r.lastOpened) || at.Sub(e.ended) > staleAfter
}

// markUnconfirmed makes the results explain a deadline that no finished observation explains.
func (r *run) markUnconfirmed(stableFor time.Duration) {
	allHold := !r.heldSince.IsZero()
	for _, e := range r.entries {
		switch {
		case allHold && stableFor > 0 && !e.result.isGroup:
			e.result.Observation = NotYet("holds, but all checks have not yet held for %s", stableFor)
			e.result.Since = r.heldSince
		case !e.observed, allHold && e.running:
			e.result.Observation = Observation{Reason: fmt.Sprintf("no answer yet to %s", cmp.Or(e.view.Activity(), "its request"))}
			e.result.Since = e.looking
		}
	}
}

// results leaves out groups that hold, since their members stand for them.
func (r *run) results() []Result {
	var results []Result
	index := map[string]int{}
	for _, e := range r.entries {
		result := e.result
		if result.isGroup {
			continue
		}
		if !e.observed && result.Reason == "" {
			result.Reason = "not looked at yet"
		}
		if isShut(result) {
			result.Waited = time.Since(r.began)
		}
		if i, repeated := index[result.Name]; !repeated {
			index[result.Name] = len(results)
			results = append(results, result)
		} else if weaker(result, results[i]) {
			results[i] = result
		}
	}
	return results
}

func weaker(a, b Result) bool {
	return a.State == Broken || (b.State == Holds && (isShut(a) || a.Proof != Full))
}

func (r *run) seenShut() []Result {
	var shut []Result
	for _, e := range r.entries {
		if e.observed && isShut(e.result) {
			shut = append(shut, e.result)
		}
	}
	return shut
}
