package window

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/phasegate/phasegate/internal/kube"
)

// How many like requests must have come before one counts as waiting. A script that only
// sleeps may well read an object twice, and one kubectl or helm asks for discovery several times.
const (
	earlierFailures    = 1
	earlierReads       = 2
	earlierConnections = 2
	earlierOfAnyName   = 9
)

// dwell is how long a watch must last to show that it was not content with the object as it was.
const dwell = 2 * time.Second

// tally counts the requests of one Sort that a window has failed.
type tally struct {
	requests    []*Request
	connections sets.Set[int64]
}

// before closes the windows that the request shows the command to be waiting for. Then it lets the effects
// arrive that the request depends on and that are not held, so that only a held window can fail the command.
func (s *Stage) before(ctx context.Context, r *Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r)
	passedOn := s.progress.note(r)
	var awaited, deleted []*window
	if s.options.Timer == nil {
		awaited = s.awaitedBy(ctx, r)
		deleted = s.deletedBy(r)
	}
	s.mu.Unlock()
	s.closeAsWaited(awaited)
	s.closeBeforeDeletion(deleted)
	if s.options.Timer == nil && !r.IsFromGate() && r.Verb != "watch" {
		s.awaitEffects(ctx, s.touchedBy(r))
	}
	s.mu.Lock()
	passedOn()
	s.underWay = append(s.underWay, r)
	s.mu.Unlock()
}

// after is told of the answer before the command is.
func (s *Stage) after(r *Request, got answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Code = got.code
	r.denied = got.denied
	r.pruned = got.pruned
	r.Message = got.message
	s.countAnswer(r)
	if r.isOf(kube.Secrets) {
		r.Message = ""
	}
}

// countAnswer notes a request against each window that has failed it. It is called with the lock held.
func (s *Stage) countAnswer(r *Request) {
	for _, w := range s.followed(r) {
		spoiled := is(w.meets, r) && is(w.spoils, r)
		shown := is(w.shows, r)
		if !spoiled && !shown && !w.isListedBy(r) {
			continue
		}
		if !is(w.tooEarly, r) {
			w.count(r)
		}
		for _, blocker := range s.blockers(w) {
			if spoiled {
				blocker.spoiled = append(blocker.spoiled, r)
			} else if shown {
				blocker.looked = r
			}
		}
	}
}

func (s *Stage) finish(r *Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.ended = time.Now()
	r.kind = cmp.Or(s.kinds[r.groupResource()], r.kind)
	s.underWay = slices.DeleteFunc(s.underWay, func(other *Request) bool { return other == r })
}

// followed are the windows that have not closed. One with no id counts only for a read that no other accounts for.
func (s *Stage) followed(r *Request) []*window {
	accounted := slices.ContainsFunc(s.windows, func(w *window) bool { return w.id != ID{} && is(w.shows, r) })
	return slices.DeleteFunc(slices.Clone(s.windows), func(w *window) bool { return w.closed || accounted && w.id == ID{} })
}

func (w *window) isListedBy(r *Request) bool { return w.inDiscovery && r.isDiscovery() }

func (w *window) count(r *Request) {
	counted := w.tallies[r.Sort()]
	if counted == nil {
		counted = &tally{connections: sets.New[int64]()}
		w.tallies[r.Sort()] = counted
	}
	counted.requests = append(counted.requests, r)
	counted.connections.Insert(r.connection)
}

// awaitedBy returns the windows that the request shows the command to be waiting for. It is called with the lock held.
func (s *Stage) awaitedBy(ctx context.Context, r *Request) (awaited []*window) {
	for _, w := range s.followed(r) {
		switch {
		case r.Verb != "watch" || !is(w.shows, r):
			if w.isRepeatedBy(r) {
				awaited = append(awaited, w)
			}
		case w.mayLookDone && !r.isGateAwaiting():
			s.spawn(func() {
				if kube.Pause(ctx, dwell) {
					s.closeAsWaited([]*window{w})
				}
			})
		default:
			awaited = append(awaited, w)
		}
	}
	return awaited
}

// isRepeatedBy reports whether the request is one more of those that the window keeps failing. It marks those as part of a wait.
func (w *window) isRepeatedBy(r *Request) bool {
	counted := w.tallies[r.Sort()]
	if counted == nil {
		return false
	}
	var repeats bool
	switch earlier := counted.requests; {
	case is(w.shows, r):
		repeats = len(earlier) >= earlierReads
	case len(earlier) >= earlierOfAnyName, counted.connections.Clone().Delete(r.connection).Len() >= earlierConnections:
		repeats = true
	case !r.isDiscovery():
		repeats = len(slices.DeleteFunc(slices.Clone(earlier), func(other *Request) bool { return !r.retries(other) })) >= earlierFailures
	}
	for _, earlier := range counted.requests {
		earlier.repeated = earlier.repeated || repeats
	}
	return repeats
}

// retries is false within one run of kubectl, which may ask twice but does not pause.
func (r *Request) retries(earlier *Request) bool {
	session := r.header.Get("Kubectl-Session")
	return earlier.Purpose() == r.Purpose() && (session == "" || session != earlier.header.Get("Kubectl-Session"))
}

// touchedBy returns the windows that the request's answer depends on, and notes those that it cannot test.
func (s *Stage) touchedBy(r *Request) []*window {
	s.mu.Lock()
	defer s.mu.Unlock()
	touched := slices.DeleteFunc(slices.Clone(s.windows), func(w *window) bool {
		return !is(w.shows, r) && !is(w.meets, r) && !w.isListedBy(r)
	})
	for _, w := range touched {
		inTheWay := func(other *window) bool { return other.id != w.id && !sharesCause(w, other) }
		w.masked = w.masked || w.isOpen() && slices.ContainsFunc(s.blockers(w), inTheWay)
	}
	return touched
}

// deletedBy returns the windows whose subjects the request deletes. It is called with the lock held.
func (s *Stage) deletedBy(r *Request) []*window {
	if !r.isDeletion() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.windows), func(w *window) bool {
		withNamespace := r.isOf(kube.Namespaces) && r.Name == w.subject.Namespace
		return w.id.Kind == Deletion || !r.isAbout(w.subject) && !withNamespace
	})
}
