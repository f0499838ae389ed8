package checks

import (
	"context"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/probe"
)

// blame is a webhook's pod that was caught at fault while the apiserver's calls failed.
type blame struct {
	call  probe.Call
	cause string
	seen  gate.Observation
	// generation is the configuration's, and repeats counts the looks that have asked only the pods.
	generation int64
	repeats    int
}

// mostRepeats bounds the delay when the way to a pod through the proxy stays shut after the apiserver's own has opened.
const mostRepeats = 9

func (p *hookProver) blame(behind backends, symptom, cause error) gate.Observation {
	seen := onlyLooksReady("%s", because(symptom.Error(), cause.Error()))
	p.memory.Lock()
	defer p.memory.Unlock()
	p.memory.blamed = &blame{call: behind.call, cause: cause.Error(), seen: seen, generation: p.hook.Configuration.GetGeneration()}
	return seen
}

// stillBlamed spares a webhook that fails open two scrapes, while its pod does as it did. It can only keep a gate shut.
func (p *hookProver) stillBlamed(ctx context.Context, behind *backends) (gate.Observation, bool) {
	p.memory.Lock()
	last := p.memory.blamed
	p.memory.blamed = nil
	p.memory.Unlock()
	if last == nil || !p.hook.FailsOpen() || last.repeats == mostRepeats || last.generation != p.hook.Configuration.GetGeneration() {
		return none, false
	}
	p.sender.Close() // no round should wait for a pod that may be silent
	behind.call.Review, behind.call.AnyAnswer = last.call.Review, last.call.AnyAnswer
	if gap, cause := behind.ask(ctx, p.view); cause == nil || cause.Error() != last.cause {
		behind.verified = cause == nil && gap == ""
		return none, false
	}
	last.repeats++
	p.memory.Lock()
	defer p.memory.Unlock()
	p.memory.blamed = last
	return last.seen, true
}
