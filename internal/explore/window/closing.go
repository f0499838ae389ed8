package window

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
)

const (
	// usualIdle is how long a cluster may write nothing before an effect is taken not to be coming.
	usualIdle = 5 * time.Second
	// longestArrival ends the wait for an effect on a cluster that never stops writing.
	longestArrival = 2 * time.Minute
)

// closeAsWaited closes windows on evidence. To wait for an effect is also to wait for all that it needs.
func (s *Stage) closeAsWaited(windows []*window) {
	s.mu.Lock()
	windows = s.withNeeds(windows...)
	for _, w := range windows {
		w.waited = w.waited || !w.closed
	}
	s.mu.Unlock()
	s.close(windows)
}

// closeBeforeDeletion lets pods and statuses arrive first, or there would be nothing left whose going could be held.
func (s *Stage) closeBeforeDeletion(windows []*window) {
	s.close(windows)
	s.awaitEffects(s.life, slices.DeleteFunc(slices.Clone(windows), func(w *window) bool {
		return w.id.Kind != Pods && w.id.Kind != Status
	}))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range windows {
		if w.arrival == nil {
			w.arrival = make(chan struct{})
			close(w.arrival)
		}
	}
}

// close shows each window's symptom and then ends it, a layer at a time. With no windows, it waits for any that are closing.
func (s *Stage) close(windows []*window) {
	s.mu.Lock()
	for _, w := range windows {
		w.closed = true
	}
	s.mu.Unlock()
	s.closing.Lock()
	defer s.closing.Unlock()
	for _, kinds := range layers {
		layer := slices.DeleteFunc(slices.Clone(windows), func(w *window) bool { return !slices.Contains(kinds, w.id.Kind) })
		var proving sync.WaitGroup
		for _, w := range layer {
			proving.Go(func() { s.prove(w) })
		}
		proving.Wait()
		s.release(layer)
	}
}

// prove looks for an open window's symptom, with the check that would wait for it, and reports whether it has been seen.
func (s *Stage) prove(w *window) bool {
	s.mu.Lock()
	shown := w.shown
	open := w.isOpen()
	s.mu.Unlock()
	if shown || !open {
		return shown
	}
	if w.silence != nil {
		s.awaitEffects(s.life, []*window{w}) // its pods must be Ready
	}
	shut := w.arrive != nil // nothing can see this effect, and the apiserver has not heard of the write
	if checks := s.checksOf(w); len(checks) > 0 {
		results, _ := gate.Gate{Checks: checks}.Once(s.life, s.own) // the results say the same
		shut = slices.ContainsFunc(results, func(result gate.Result) bool { return result.State == gate.Pending })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.silence != nil {
		w.shown = w.shown || w.caught && (shut || len(w.spoiled) > 0)
	} else {
		w.shown = w.shown || w.caught || shut
	}
	return w.shown
}

func (s *Stage) checksOf(w *window) []gate.Check {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.checks != nil || w.arrive != nil || w.advice == nil {
		return w.checks
	}
	var checks []gate.Check
	for _, wait := range w.advice(nil) {
		checks = append(checks, wait.checks()...)
	}
	return checks
}

func (s *Stage) release(windows []*window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range windows {
		if w.silence != nil && w.waited {
			s.proven[w.silence.service] = true
		}
		if !w.isOpen() {
			continue
		}
		w.released = true
		w.ended = time.Now()
		s.progress.advance()
		s.deliver()
		if w.hidden || w.nudges {
			s.touch(w.subject)
		}
	}
}

// awaitEffects waits for those of the windows' effects that can come, and for the others as far as no open window is in the way.
func (s *Stage) awaitEffects(ctx context.Context, windows []*window) {
	s.mu.Lock()
	var arrivals []chan struct{}
	for _, touched := range windows {
		wanted := []*window{touched}
		if len(s.blockers(touched)) > 0 {
			wanted = s.withNeeds(touched)
			// Those that have just been released are no longer needed, but their effects are.
			for _, other := range s.windows {
				if other.released && is(touched.needs, other) {
					wanted = append(wanted, other)
				}
			}
		}
		for _, w := range wanted {
			if len(s.blockers(w)) == 0 {
				arrivals = append(arrivals, s.arrivalOf(w))
			}
		}
	}
	s.mu.Unlock()
	for _, arrival := range arrivals {
		select {
		case <-arrival:
		case <-ctx.Done():
		}
	}
}

// arrivalOf starts to wait for an effect, once. It is called with the lock held.
func (s *Stage) arrivalOf(w *window) chan struct{} {
	if w.arrival != nil {
		return w.arrival
	}
	w.arrival = make(chan struct{})
	s.spawn(func() {
		defer close(w.arrival)
		ctx, cancel := context.WithTimeout(s.life, longestArrival)
		defer cancel()
		go s.whenIdle(ctx, max(w.idle, usualIdle)+s.options.Slack, cancel)
		if w.arrive != nil {
			w.arrive(ctx)
			return
		}
		_, _ = gate.Gate{Checks: s.checksOf(w)}.Wait(ctx, s.own) // if it does not come, the command meets what it would have met anyway
	})
	return w.arrival
}

// whenIdle calls a function once the cluster has written nothing for a time, unless ctx ends first.
func (s *Stage) whenIdle(ctx context.Context, idle time.Duration, then func()) {
	for remaining := idle; remaining > 0; {
		if !kube.Pause(ctx, remaining) {
			return
		}
		s.mu.Lock()
		remaining = idle - time.Since(s.lastWrite)
		s.mu.Unlock()
	}
	then()
}

// Timer closes each window some time after its symptom has first been seen.
type Timer struct {
	After time.Duration
	// Opened and Closed are told of each window.
	Opened, Closed func(ID)
}

func (s *Stage) closeOnTime(w *window) {
	const lookEvery = 100 * time.Millisecond
	for !s.prove(w) {
		if !kube.Pause(s.life, lookEvery) {
			return
		}
	}
	s.options.Timer.Opened(w.id)
	if kube.Pause(s.life, s.options.Timer.After) {
		s.mu.Lock()
		w.closed = true
		w.waited = true
		s.mu.Unlock()
		s.release([]*window{w})
		s.options.Timer.Closed(w.id)
	}
}
