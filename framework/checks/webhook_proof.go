package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/probe"
)

const (
	// mostProbes bounds one look's search for an object that reaches the webhook.
	mostProbes = 16
	// quietRounds is how often a count that other callers disturbed is taken again.
	quietRounds = 3
)

// hookProver shows that an apiserver calls one webhook and gets its answer.
// An accepted dry run does not: no rule may match, or the call may fail open.
type hookProver struct {
	*scope
	view    *kube.View
	sender  *probe.Sender
	hook    probe.Hook
	matcher probe.Matcher
	all     []probe.Hook
	// ambiguity is why calls counted under the hook's name may not be its own.
	ambiguity string
	memory    *probeMemory
	behind    backends
}

// probeMemory keeps the probe that last got as far as a webhook, so that a retry is one request and not a search.
type probeMemory struct {
	sync.Mutex
	request *probe.Request
	// searched is set by the first look, whose search for a probe takes round trips of its own.
	searched atomic.Bool
	// erring is the first probe that the webhook answered with a server error.
	erring atomic.Pointer[probe.Request]
	// down says that the last look did not get its answer.
	down bool
	// failures counts the looks in a row at which the call failed in a way that another object might not.
	failures int
	blamed   atomic.Pointer[blame]
}

func (s *scope) newHookProver(
	ctx context.Context, view *kube.View, sender *probe.Sender, hook probe.Hook, behind backends,
) (*hookProver, error) {
	type key struct{ hook string }
	memory := kube.Local(view, key{hook.ID()}, func(context.Context) *probeMemory { return &probeMemory{} })
	p := &hookProver{scope: s, view: view, sender: sender, hook: hook, behind: behind, memory: memory}
	var err error
	p.matcher, err = probe.NewMatcher(ctx, view)
	if err != nil {
		return nil, err
	}
	p.all, err = probe.AllHooks(ctx, view)
	p.ambiguity, err = gapOf("another webhook of the same name was not ruled out", err)
	if err != nil {
		return nil, err
	}
	p.all = append(slices.DeleteFunc(p.all, func(other probe.Hook) bool { return other.ID() == hook.ID() }), hook)
	for _, other := range p.all {
		if other.ID() != hook.ID() && other.SharesMetricsWith(hook) {
			p.ambiguity = "the apiserver counts its calls together with those of " + other.ID()
		}
	}
	return p, nil
}

// sample returns a request to ask the pods with, and whether the apiserver would really send it.
func (p *hookProver) sample() (*probe.Request, bool) {
	p.memory.Lock()
	defer p.memory.Unlock()
	if p.memory.request == nil {
		return probe.Placeholder(p.hook), false
	}
	return p.memory.request, true
}

func (p *hookProver) remember(request *probe.Request, tried attempt) {
	p.memory.Lock()
	defer p.memory.Unlock()
	p.memory.request = request
	p.memory.down = tried.fault != nil
	p.memory.failures++
	if tried.fault == nil || tried.unreachable {
		p.memory.failures = 0
	}
}

func (p *hookProver) wasDown() bool {
	p.memory.Lock()
	defer p.memory.Unlock()
	return p.memory.down
}

// firstChoice returns the probe to retry. Now and then it returns none, but how
// many candidates to pass over, in case the webhook fails only on that object.
func (p *hookProver) firstChoice() (retry *probe.Request, skip int) {
	const retries = 5
	p.memory.Lock()
	defer p.memory.Unlock()
	if failures := p.memory.failures; failures > 0 && failures%retries == 0 {
		return nil, failures / retries % mostProbes
	}
	return p.memory.request, 0
}

func (p *hookProver) prove(ctx context.Context, replica *kube.Replica) (proof, error) {
	if !p.memory.searched.Swap(true) {
		p.behind.verifyAhead()
	}
	shown, err := p.search(ctx, replica)
	if err != nil {
		return proof{}, err
	}
	// The answer may have come from the webhook as it was before an edit.
	p.view.Doing("a read of its configuration at resourceVersion " + p.hook.Configuration.GetResourceVersion())
	err = replica.Knows(ctx, p.hook.Resource, p.hook.Configuration)
	if errors.Is(err, kube.ErrOtherVersion) {
		return proof{}, notReady{err}
	}
	gap, err := gapOf("an older configuration was not ruled out", err)
	shown.gap = cmp.Or(shown.gap, gap)
	return shown, err
}

// attempt is what one probe showed.
type attempt struct {
	proof proof
	// fault is a reason to keep waiting; final ends the search for this look.
	fault error
	final bool
	// unreachable says that any other probe would meet the same fault.
	unreachable bool
	// erred says that the fault is the webhook's own server error.
	erred bool
	// miss is why the probe did not get as far as the webhook.
	miss string
	// badPatch says that the miss is a mutating webhook's patch, perhaps this one's, which could not be applied.
	badPatch bool
}

func (p *hookProver) search(ctx context.Context, replica *kube.Replica) (proof, error) {
	finder := &probe.Finder{View: p.view, Namespace: p.Namespace, Examples: p.Examples}
	retry, skip := p.firstChoice()
	var fault error
	var miss, badPatch string
	var erring *probe.Request
	sent := 0
	for request := range p.candidates(ctx, finder, retry, skip) {
		tried := p.try(ctx, replica, request)
		switch {
		case tried.erred && request != retry:
			erring = cmp.Or(erring, request)
			p.memory.erring.CompareAndSwap(nil, request)
		case tried.miss == "" && tried.fault == nil:
			p.remember(request, tried)
			return p.despiteServerError(ctx, replica, tried.proof)
		case tried.final:
			p.remember(request, tried)
			return proof{}, tried.fault
		}
		fault = cmp.Or(fault, tried.fault)
		miss = cmp.Or(miss, tried.miss)
		if tried.badPatch {
			badPatch = cmp.Or(badPatch, tried.miss)
		}
		sent++
		if sent == mostProbes {
			break
		}
	}
	if erring != nil {
		p.remember(erring, attempt{fault: fault})
	}
	// Only what will last may make the proof partial.
	if err := cmp.Or(fault, finder.Outage, p.matcher.Outage()); err != nil {
		return proof{}, err
	}
	if badPatch != "" {
		return proof{evidence: "no dry run got past the mutating webhooks", gap: badPatch}, nil
	}
	if miss == "" {
		miss = finder.Obstacle.Error()
	}
	if p.hook.GetClientConfig().URL != nil {
		miss += "; so its URL was not called"
	}
	return proof{evidence: "no dry run was shown to reach it", gap: "no safe probe reaches it: " + miss}, nil
}

// candidates puts off the probes that a namesake would also answer.
func (p *hookProver) candidates(ctx context.Context, finder *probe.Finder, retry *probe.Request, skip int) iter.Seq[*probe.Request] {
	return func(yield func(*probe.Request) bool) {
		if retry != nil && p.matcher.Matches(ctx, p.hook, retry) == probe.Yes && !yield(retry) {
			return
		}
		var putOff []*probe.Request
		for request := range finder.For(ctx, p.matcher, p.hook) {
			skip--
			if skip < 0 && len(p.matcher.Suspects(ctx, p.all, request, probe.Answer{Hook: p.hook.GetName()})) == 1 {
				if !yield(request) {
					return
				}
				continue
			}
			putOff = append(putOff, request)
			if len(putOff) == mostProbes {
				break
			}
		}
		for _, request := range putOff {
			if !yield(request) {
				return
			}
		}
	}
}

func (p *hookProver) try(ctx context.Context, replica *kube.Replica, request *probe.Request) attempt {
	if !p.hook.FailsOpen() && p.wasDown() {
		// A webhook that is still down says so here, at a small part of the cost of two scrapes.
		if tried, decided := p.judgeAnswer(ctx, request, p.sender.Send(ctx, replica, request)); decided {
			return tried
		}
		p.view.Promise()
	}
	p.behind.verifyAhead()
	for round := 1; ; round++ {
		counted, answer := p.sender.SendCounted(ctx, replica, request)
		if tried, decided := p.judgeAnswer(ctx, request, answer); decided {
			return tried
		}
		sent := fmt.Sprintf("a %s was %s", request, outcome(answer))
		// An apiserver that has restarted is counted in the next round.
		if errors.Is(counted.Uncounted, probe.ErrOtherProcess) && round < quietRounds {
			continue
		}
		if counted.Uncounted != nil {
			gap := "a dry run was accepted, but the call to it could not be counted: " + counted.Uncounted.Error()
			return attempt{proof: proof{evidence: sent, gap: gap}}
		}
		tally := counted.Tally(ctx, p.matcher, p.hook, p.all, request.Operation)
		evidence := fmt.Sprintf("%s; its count of answers rose by %d, and of failures by %d", sent, tally.Answers, tally.Failures)
		shown := proof{evidence: evidence, gap: p.ambiguity}
		if answer.InvalidByMutation() {
			shown.gap = cmp.Or(shown.gap, fmt.Sprintf("a mutating webhook's patch makes a %s invalid: %s", request, answer))
		}
		switch {
		case tally.Failures > 0 && p.ambiguity != "" && tally.Answers >= tally.Least && p.failuresAreANamesakes(ctx, replica, request):
			return attempt{proof: shown}
		case tally.Failures > 0:
			return attempt{fault: p.failing(), final: true}
		case tally.ServerErrors > 0 && answer.Kind == probe.Denied:
			// The apiserver passes on only the first of several denials.
			return attempt{fault: notYet("it answers a %s with a server error", request), final: true}
		case tally.Answers < tally.Least:
			return attempt{fault: notYet("the apiserver does not call it yet: a %s went past it", request), final: true}
		case tally.Answers <= tally.Most:
			return attempt{proof: shown}
		case round == quietRounds:
			const gap = "it answers and no call failed, but the probe's call cannot be told apart from other callers' traffic"
			shown.gap = cmp.Or(shown.gap, gap)
			return attempt{proof: shown}
		}
	}
}

const callsFail = "the apiserver's calls to it fail"

func (p *hookProver) failing() error {
	text := callsFail
	if p.hook.FailsOpen() {
		text += ", and failurePolicy Ignore lets requests through unchecked"
	}
	if url := p.hook.GetClientConfig().URL; url != nil {
		text += " (" + *url + "); only the apiserver's log says why, as with a certificate that the caBundle does not trust"
	}
	if p.ambiguity != "" {
		text += "; " + p.ambiguity
	}
	return notYet("%s", text)
}

func outcome(answer probe.Answer) string {
	if answer.Kind == probe.Admitted {
		return "admitted"
	}
	return "refused after it was called"
}

// judgeAnswer decides what can be decided from the apiserver's answer alone.
func (p *hookProver) judgeAnswer(ctx context.Context, request *probe.Request, answer probe.Answer) (tried attempt, decided bool) {
	named := answer.Hook == p.hook.GetName()
	switch {
	case answer.Kind == probe.NoAnswer:
		return attempt{fault: answer.Err, final: true}, true
	case answer.Kind == probe.CallFailed && named:
		return attempt{fault: notYet("%s", answer), final: true, unreachable: answer.NeverConnected()}, true
	case answer.Kind == probe.Denied && named && answer.NotYet():
		return attempt{fault: notYet("it answers with a server error: %s", answer), final: true, erred: true}, true
	case answer.Kind == probe.Denied && named && p.ambiguity == "" && len(p.matcher.Suspects(ctx, p.all, request, answer)) == 1:
		return attempt{proof: proof{evidence: fmt.Sprintf("it denied a %s, which is an answer: %s", request, answer)}}, true
	case p.matcher.Called(ctx, p.hook, p.all, request, answer) == probe.Yes:
		return attempt{}, false
	case answer.Kind == probe.Refused && answer.NotYet():
		return attempt{fault: notYet("requests are refused before they reach it: %s", answer)}, true
	case answer.NotYet():
		return attempt{fault: notYet("another webhook stops requests before they reach it: %s", answer)}, true
	case answer.PatchFailed():
		return attempt{miss: fmt.Sprintf("a mutating webhook's patch cannot be applied to a %s: %s", request, answer), badPatch: true}, true
	case answer.Kind == probe.Admitted:
		return attempt{miss: fmt.Sprintf("a %s was changed so that it no longer matched", request)}, true
	}
	return attempt{miss: fmt.Sprintf("a %s was refused first: %s", request, answer)}, true
}
