package window

import (
	"slices"
	"time"
)

// progress follows whether the command is getting anywhere: a request of a new sort, or a window that closes.
type progress struct {
	seen         map[string]int
	last         time.Time
	longestPause time.Duration
	// delayed counts the requests that have yet to be passed on.
	delayed int
}

func newProgress() progress { return progress{seen: map[string]int{}, last: time.Now()} }

// note is told of a request as it comes, and the function that it returns as the request is passed on.
func (p *progress) note(r *Request) (passedOn func()) {
	p.seen[r.Sort()]++
	if p.seen[r.Sort()] == 1 {
		p.advance()
	}
	p.delayed++
	return func() {
		p.delayed--
		p.last = p.last.Add(min(time.Since(r.began), time.Since(p.last)))
	}
}

func (p *progress) advance() {
	p.longestPause = max(p.longestPause, time.Since(p.last))
	p.last = time.Now()
}

// Pause is how long the command has made no progress. The time for which we keep its request waiting is not its own.
func (s *Stage) Pause() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progress.delayed > 0 {
		return 0
	}
	return time.Since(s.progress.last)
}

// Awaiting describes the command's latest request if that is a lasting watch or one more poll. Otherwise it is empty.
func (s *Stage) Awaiting() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.awaiting()
}

func (s *Stage) awaiting() string {
	for _, r := range slices.Backward(s.requests) {
		if !r.IsResourceRequest || r.IsFromGate() && !r.isGateAwaiting() {
			continue
		}
		lasted := time.Since(r.began)
		if !r.ended.IsZero() {
			lasted = r.ended.Sub(r.began)
		}
		if r.Verb == "watch" && lasted > dwell || r.isRead() && s.progress.seen[r.Sort()] > earlierReads+1 {
			return r.String()
		}
		break
	}
	return ""
}
