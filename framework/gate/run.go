package gate

import (
	"context"
	"sync"
	"time"

	"github.com/phasegate/phasegate/internal/base/panics"
	"github.com/phasegate/phasegate/internal/kube"
)

// run is one use of a gate. Observations are made on goroutines of their own. Only
// those of tasks are waited for: a credential plugin can hang past any deadline.
type run struct {
	session *kube.Session
	observe func(Check, *kube.View) Observation
	cancel  context.CancelFunc // Ends the session, and every request under way.
	tasks   sync.WaitGroup     // The tasks that are running.
	began   time.Time
	retries retryQueue

	watching    bool // Checks are looked at again. It is false for a single look.
	pollHolding bool // Checks that hold are polled too, because they must go on holding.

	roots   []*entry          // The gate's own checks.
	members map[string]*entry // The members of their groups, by key.
	entries []*entry          // Each root, followed by its members.

	onResult  func(Result)   // If set, it is told of every observation.
	progress  func([]Result) // If set, it is told what is shut whenever that changes.
	changed   bool           // Some state or reason has changed in this step.
	regrouped bool           // Some group may have gained or lost members in this step.

	heldSince  time.Time // When all checks came to hold. It is zero while any is shut.
	lastOpened time.Time // When the latest look began that saw a shut check hold.
	// confirmingSince is when fresh lists were asked for, to confirm the cache. It is zero while none is awaited.
	confirmingSince time.Time
	nextAhead       time.Time // The earliest time for another confirmAhead.

	mu      sync.Mutex
	inbox   []func()      // Work that other goroutines have posted for the run's own.
	arrived chan struct{} // Has a value while the inbox may have work.
}

func (g Gate) start(ctx context.Context, cluster Cluster, mode kube.Mode) (*run, error) {
	if len(g.Checks) == 0 {
		return nil, ErrNoChecks
	}
	// Requests must not fail for the deadline first, or that error would replace what was last seen.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	session, err := kube.Open(ctx, cluster.Config, cluster.Replicas, mode)
	if err != nil {
		cancel()
		return nil, err
	}
	r := &run{
		session: session, cancel: cancel, watching: mode == kube.Watch, began: time.Now(), progress: g.Progress,
		arrived: make(chan struct{}, 1),
		observe: func(check Check, view *kube.View) Observation { return observe(ctx, check, view) },
	}
	for _, check := range g.Checks {
		r.roots = append(r.roots, r.add(check, r.began))
	}
	r.regroup()
	return r, nil
}

// observe turns a panic into a verdict, since on this goroutine it would end the process with no teardown.
func observe(ctx context.Context, check Check, view *kube.View) (seen Observation) {
	body := check.Observe
	if check.act != nil {
		body = check.act
	}
	err := panics.Recovered(func() error {
		seen = body(view.Metered(ctx), (*View)(view))
		return nil
	})
	if err != nil {
		seen = Failed("%v", err)
	}
	return seen.fitToShow()
}

func (r *run) stop() {
	r.cancel()
	r.retries.stop()
	for _, e := range r.entries {
		e.drop()
	}
	r.awaitTasks()
}

func (r *run) add(check Check, began time.Time) *entry {
	e := newEntry(check)
	r.lookSince(e, began)
	return e
}

// post hands work to the run's goroutine. It never blocks.
func (r *run) post(work func()) {
	r.mu.Lock()
	r.inbox = append(r.inbox, work)
	r.mu.Unlock()
	select {
	case r.arrived <- struct{}{}:
	default:
	}
}

// step waits for news, or for the alarm, and takes it in. It reports false once ctx has ended.
func (r *run) step(ctx context.Context, alarm <-chan time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-alarm:
	case <-r.arrived:
	}
	r.mu.Lock()
	inbox := r.inbox
	r.inbox = nil
	r.mu.Unlock()
	for _, work := range inbox {
		work()
	}
	if r.regrouped {
		r.regroup()
	}
	r.retryDue()
	r.updateHeldSince()
	if r.changed && r.progress != nil {
		r.progress(r.seenShut())
	}
	r.changed = false
	r.regrouped = false
	return true
}

func (r *run) look(e *entry) { r.lookSince(e, time.Now()) }

func (r *run) lookSince(e *entry, began time.Time) {
	if e.isDone() {
		return
	}
	if e.running {
		e.outdated = true
		return
	}
	e.sleep()
	var view *kube.View
	view = r.session.ViewSince(began, func() { r.wake(e, &view) })
	if !r.heldSince.IsZero() && !r.pollHolding {
		view.SetConfirming(r.heldSince)
	}
	view.OnPromise(func() { r.post(func() { r.confirmAhead(e, "") }) })
	e.view = view
	e.running = true
	e.outdated = false
	e.looking = began
	work := func() {
		observation := r.observe(e.check, view)
		r.post(func() { r.record(e, observation) })
	}
	if e.check.act != nil {
		r.tasks.Go(work)
	} else {
		go work()
	}
}

// wake looks again, unless a later look has already replaced the view.
func (r *run) wake(e *entry, view **kube.View) {
	r.post(func() {
		if e.view != *view || e.dropped {
			return
		}
		// One change is often the first of a few. Other checks would have to be confirmed after the last.
		// It comes before the look, which forgets what the check has read.
		if r.hasOneCheck() {
			r.confirmAhead(e, e.check.Subject.Kind)
		}
		r.look(e)
	})
}

func (r *run) record(e *entry, observation Observation) {
	if e.dropped {
		e.sleep()
		return
	}
	if observation.State == Holds && observation.Proof == "" {
		observation.Proof = Partial
	}
	previous := e.result
	now := time.Now()
	if observation.State == Unknown && r.onResult != nil {
		// A group that cannot look has lost no member, and a guard must go on reporting each.
		observation.members = previous.members
	}
	e.result.Observation = observation
	changed := !e.observed || previous.State != observation.State || previous.Reason != observation.Reason
	r.settle(e, changed)
	if changed {
		e.result.Since = now
		r.changed = true
	}
	if observation.State != Holds {
		r.heldSince = time.Time{}
		e.view.SayAwaited()
	} else if previous.State != Holds {
		e.result.Waited = now.Sub(r.began)
		if e.observed && e.looking.After(r.lastOpened) {
			r.lastOpened = e.looking
		}
		if e.observed && r.watching {
			r.lookAtOthers()
		}
	}
	r.regrouped = r.regrouped || len(previous.members)+len(observation.members) > 0
	e.observed = true
	e.running = false
	e.began = e.looking
	e.ended = now
	e.polling = e.pollingAfter(observation)
	if r.onResult != nil {
		r.onResult(e.result)
	}
	r.schedule(e)
}

// regroup starts the members that groups have gained and drops those that they have lost.
func (r *run) regroup() {
	began := time.Now()
	previous := r.members
	r.members = map[string]*entry{}
	r.entries = nil
	var visit func(*entry)
	visit = func(e *entry) {
		r.entries = append(r.entries, e)
		for _, check := range e.result.members {
			if r.members[check.key()] != nil {
				continue
			}
			member, ok := previous[check.key()]
			if !ok {
				member = r.add(check, began)
			}
			r.members[check.key()] = member
			visit(member)
		}
	}
	for _, root := range r.roots {
		visit(root)
	}
	for key, e := range previous {
		if r.members[key] == nil {
			e.drop()
			r.changed = true
			if r.onResult != nil {
				r.onResult(Result{Name: e.check.Name, Key: key, Observation: Members(), Since: time.Now()})
			}
			// What was shut has gone, which opens the gate as much as if it had come to hold.
			if e.observed && e.result.State != Holds {
				r.lastOpened = time.Now()
			}
		}
	}
}
