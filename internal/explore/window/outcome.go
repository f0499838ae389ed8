package window

import (
	"cmp"
	"slices"
	"time"
)

// Outcome is what a command did on a stage.
type Outcome struct {
	// Windows are in the order in which they opened.
	Windows  []*Report
	Requests []*Request
	// LongestPause is the longest time for which it made no progress.
	LongestPause time.Duration
	// Awaiting is Stage.Awaiting as the command ended.
	Awaiting string
}

// Report is what became of one window.
type Report struct {
	// ID is the one that Options.Choose gave.
	ID ID
	// Renamed says that it had another on this stage.
	Renamed bool
	Held    bool
	// Shown says that its symptom was seen.
	Shown bool
	// Waited says that the command waited for all of it.
	Waited bool
	// Masked says that another window kept a request from testing it.
	Masked bool
	// Spoiled is the first request that went wrong in it, and was not part of a wait. It may be nil.
	Spoiled *Request
	// Harmed is the first such write, whose effect is missing or unchecked whatever the command's exit code. It may be nil.
	Harmed *Request
	// Looked is the last read that showed the effect to be missing. It may be nil.
	Looked *Request
	// Missed is the request that the earlier run made next and this one never did, if the window bears on it. It may be nil.
	Missed *Request
	// Dropped says that Missed is a write, which the command gave up because it did not find the kind.
	Dropped bool
	// Unsplit says that the kubectl or Helm that opened the window also sent the request to blame.
	Unsplit bool
	// Inside are the requests that began while it was open.
	Inside []*Request
	// Symptom says how things stood.
	Symptom string
	Advice  []Wait
	// Needs are the windows that must close first, or that close with it.
	Needs []ID

	parts []*window
}

// IsHarmful reports whether a write was lost or unchecked in it, whatever the command's exit code.
func (r *Report) IsHarmful() bool { return r.Held && (r.Harmed != nil || r.Dropped) }

// Blamed is the request that lost the window, or nil if there is none to blame.
func (r *Report) Blamed() *Request { return cmp.Or(r.Harmed, r.Spoiled, r.Missed, r.Looked) }

// Problem says how the window was lost.
func (r *Report) Problem() string {
	switch blamed := r.Blamed(); {
	case blamed == nil:
		return "the command failed: " + r.Symptom
	case r.Spoiled == nil && r.Missed == nil:
		return blamed.String() + " came too soon: " + r.Symptom
	case r.Spoiled != nil && !blamed.Failed() && !blamed.denied && !blamed.pruned:
		return blamed.String() + " slipped through: " + r.Symptom
	default:
		return blamed.String() + " failed: " + r.Symptom
	}
}

// Window returns the report of one window, or nil if it did not open.
func (o Outcome) Window(id ID) *Report {
	if i := slices.IndexFunc(o.Windows, func(r *Report) bool { return r.ID == id }); i >= 0 {
		return o.Windows[i]
	}
	return nil
}

// outcome is called with the lock held.
func (s *Stage) outcome() Outcome {
	s.progress.advance()
	outcome := Outcome{Requests: s.requests, LongestPause: s.progress.longestPause, Awaiting: s.awaiting()}
	for _, w := range s.windows {
		w.released = false // so that withNeeds finds them all
	}
	missed := s.missed()
	for _, w := range s.windows {
		if w.id == (ID{}) {
			continue
		}
		report := outcome.Window(w.name)
		if report == nil {
			report = &Report{ID: w.name, Renamed: w.name != w.id, Held: w.held, Waited: true}
			outcome.Windows = append(outcome.Windows, report)
		}
		s.addPart(report, w)
		for _, r := range missed {
			if is(w.meets, r) && !w.waited {
				report.Missed = r
			}
		}
		if dropped := s.droppedIn(w); dropped != nil {
			report.Missed = dropped
			report.Dropped = true
		}
	}
	for _, report := range outcome.Windows {
		// The part to blame is the first that the command ran into, or else the first that it did not wait for.
		i := slices.IndexFunc(report.parts, func(w *window) bool { return !w.waited && (w.looked != nil || len(w.spoiled) > 0) })
		if i < 0 {
			i = max(0, slices.IndexFunc(report.parts, func(w *window) bool { return !w.waited }))
		}
		spoiled := cmp.Or(report.Harmed, report.Spoiled)
		report.Unsplit = spoiled != nil && spoiled.sharesInstallWith(report.parts[i].opener)
		report.Symptom = report.parts[i].symptom
		report.Advice = report.parts[i].advice(spoiled)
	}
	return outcome
}

func (s *Stage) addPart(report *Report, w *window) {
	report.parts = append(report.parts, w)
	report.Shown = report.Shown || w.shown
	report.Waited = report.Waited && w.waited
	report.Masked = report.Masked || w.masked && !w.waited
	if !w.waited {
		report.Looked = cmp.Or(w.looked, report.Looked)
	}
	for _, r := range w.spoiled {
		if r.repeated || r.IsFromGate() && !r.IsWrite() || r.Failed() && s.laterWorked(r) {
			continue
		}
		report.Spoiled = cmp.Or(report.Spoiled, r)
		if r.IsWrite() && !s.failedEarlierToo(r) {
			report.Harmed = cmp.Or(report.Harmed, r)
		}
	}
	for _, r := range s.requests {
		if w.held && r.began.After(w.began) && (w.ended.IsZero() || r.began.Before(w.ended)) {
			report.Inside = append(report.Inside, r)
		}
	}
	for _, needed := range s.withNeeds(w) {
		if needed.name != w.name && needed.name != (ID{}) && !slices.Contains(report.Needs, needed.name) {
			report.Needs = append(report.Needs, needed.name)
		}
	}
}

func (s *Stage) laterWorked(failed *Request) bool {
	return slices.ContainsFunc(s.requests, func(r *Request) bool {
		return r.began.After(failed.began) && r.Code != 0 && !r.Failed() && r.Purpose() == failed.Purpose()
	})
}

func (s *Stage) failedEarlierToo(failed *Request) bool {
	return failed.Failed() && slices.ContainsFunc(s.options.Earlier, func(r *Request) bool {
		return r.Code == failed.Code && r.Purpose() == failed.Purpose()
	})
}

// droppedIn returns the earlier run's first write of a kind that this one asked discovery about, and then never wrote.
func (s *Stage) droppedIn(w *window) *Request {
	if !w.held || w.waited {
		return nil
	}
	writes := func(r *Request) bool { return r.IsWrite() && is(w.meets, r) }
	asked := slices.ContainsFunc(s.requests, func(r *Request) bool { return w.isListedBy(r) && r.began.After(w.began) })
	if !asked || slices.ContainsFunc(s.requests, writes) {
		return nil
	}
	if i := slices.IndexFunc(s.options.Earlier, func(r *Request) bool { return writes(r) && !r.Failed() }); i >= 0 {
		return s.options.Earlier[i]
	}
	return nil
}

// missed returns the earlier run's requests that this one did not get to, as far as the first write.
// A client that does not find a kind in discovery fails without ever naming it.
func (s *Stage) missed() (missed []*Request) {
	made := map[string]bool{}
	for _, r := range s.requests {
		made[r.Purpose()] = true
	}
	for _, r := range s.options.Earlier {
		if made[r.Purpose()] || !r.IsResourceRequest || r.IsFromGate() {
			continue
		}
		missed = append(missed, r)
		if r.IsWrite() {
			break
		}
	}
	return missed
}
