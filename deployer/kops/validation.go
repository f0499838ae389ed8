package kops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/kube"
)

// scope is the part of a cluster that should be up by some phase.
type scope int

const (
	// controlPlaneWithoutCNI has nodes that cannot be ready yet.
	controlPlaneWithoutCNI scope = iota
	// controlPlane has no workers, and so no place for pods such as CoreDNS.
	controlPlane
	// machines has every node ready, but pods that may still be starting.
	machines
	wholeCluster
)

// counts is the filter of kops reconcile (kubernetes/kops#17208), which kops validate has no flag for.
func (s scope) counts(failure kopscli.Failure) bool {
	switch {
	case s == wholeCluster:
		return true
	case failure.Type == "Pod":
		return false
	case s == machines:
		return true
	case s == controlPlaneWithoutCNI && failure.Type == "Node" && strings.HasSuffix(failure.Message, "is not ready"):
		return false
	}
	return failure.Group == nil || failure.Group.Spec.Role == "" || failure.Group.Spec.Role.IsControlPlane()
}

func (s scope) judge(result kopscli.Validation) gate.Observation {
	var reasons []string
	for _, failure := range result.Failures {
		if s.counts(failure) {
			reasons = append(reasons, fmt.Sprintf("%s %s: %s", failure.Type, failure.Name, text.Line(failure.Message)))
		}
	}
	slices.Sort(reasons) // kops's order varies
	const listed = 4
	if len(reasons) > listed {
		return gate.NotYet("%s; and %d more", strings.Join(reasons[:listed], "; "), len(reasons)-listed).With(reasons...)
	} else if len(reasons) > 0 {
		return gate.NotYet("%s", strings.Join(reasons, "; "))
	}
	for _, node := range result.Nodes {
		if node.Role.ServesAPI() {
			return gate.Proven("valid with %s", text.Count(len(result.Nodes), "node")).
				With(text.Count(len(result.Failures), "failure") + " left to later phases")
		}
	}
	return gate.NotYet("kops lists no control-plane node")
}

// A validation makes many cloud API calls, so its pace slows with the wait, to kops's own or to a longer ValidationInterval.
const (
	shortestPause = 200 * time.Millisecond
	longestPause  = 10 * time.Second
)

// streak is a number of passes in a row, and the pause between them.
type streak struct {
	passes   int
	interval time.Duration
}

// settled is for a cluster that is to be handed over. One pass is too few, because kops
// knows nothing of an add-on that is yet to be created, and a crashing pod is ready between its crashes.
func (o Options) settled() streak {
	const passes = 10
	return streak{cmp.Or(o.ValidationCount, passes), cmp.Or(o.ValidationInterval, longestPause)}
}

func (s streak) length() time.Duration { return time.Duration(s.passes-1) * s.interval }

// tally is one gate's validations so far.
type tally struct {
	wanted streak
	// began is when the gate started. The pause after a failure grows with the time since.
	began time.Time
	// next is when to validate again. Zero means at once.
	next time.Time
	// passes counts those in a row since the last failure.
	passes int
	// lastTrouble ends a message with the last failure's reason. It is empty if there was none.
	lastTrouble string
}

// add takes one validation, sets the time of the next, and returns the verdict on them all.
func (t *tally) add(seen gate.Observation) gate.Observation {
	if seen.State != gate.Holds {
		t.passes = 0
		t.lastTrouble = "; before that, " + seen.Reason
		t.next = time.Now().Add(min(max(time.Since(t.began)/10, shortestPause), max(longestPause, t.wanted.interval)))
		return seen
	}
	t.passes++
	if t.passes < t.wanted.passes {
		t.next = time.Now().Add(t.wanted.interval)
		return gate.NotYet("valid %d/%d times in a row%s", t.passes, t.wanted.passes, t.lastTrouble)
	} else if t.wanted.passes > 1 {
		seen.Reason += fmt.Sprintf(", %d times in a row", t.wanted.passes)
	}
	return seen
}

// validation holds on one pass, which is enough when a later gate follows.
func (p *Provider) validation(expected scope) gate.Check {
	return p.validations(expected, streak{passes: 1, interval: p.options.ValidationInterval})
}

func (p *Provider) validations(expected scope, wanted streak) gate.Check {
	check := gate.Check{Name: "kops-validate", Expected: "kops to validate the cluster"}
	if expected == machines {
		check.Name = "kops-validate/nodes"
		check.Expected = "kops to find every instance group full of ready nodes"
	} else if expected != wholeCluster {
		check.Name = "kops-validate/control-plane"
		check.Expected = "kops to validate the control plane's instance groups"
	}
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		return paced(ctx, view, "kops validate cluster", wanted, func() gate.Observation { return p.validateOnce(ctx, expected) })
	}
	return check
}

// paced runs a kops command when its turn has come, and returns the verdict on this gate's runs of it.
func paced(ctx context.Context, view *gate.View, command string, wanted streak, look func() gate.Observation) gate.Observation {
	type tallyKey struct{ command string }
	soFar := kube.Local((*kube.View)(view), tallyKey{command}, func(context.Context) *tally { return &tally{wanted: wanted, began: time.Now()} })
	(*kube.View)(view).Doing(command)
	kube.Pause(ctx, time.Until(soFar.next))
	return soFar.add(look())
}

func (p *Provider) validateOnce(ctx context.Context, expected scope) gate.Observation {
	saved := p.state.Get()
	kops := p.kops()
	var flags []string
	forgiven := 0
	if p.options.MaxUnreadyNodes > 0 && expected >= machines && kops.Since(firstWithMaxUnready) {
		forgiven = p.options.MaxUnreadyNodes
		flags = append(flags, "--max-unready-nodes="+strconv.Itoa(forgiven))
	}
	result, err := kops.Validate(ctx, saved.Name, flags...)
	if err != nil {
		return gate.Unable(withoutLogLines(err))
	}
	seen := expected.judge(result)
	if seen.State != gate.Holds {
		return seen
	}
	// kops compares a group with the size that the cloud is aiming at, which is not always that of the spec.
	if ready, least := countNodes(result, saved.Groups); expected == machines && ready < least-forgiven {
		return gate.NotYet("%d/%d nodes are ready", ready, least)
	}
	if forgiven > 0 {
		seen.Reason += fmt.Sprintf(", forgiving up to %d unready", forgiven)
	}
	return seen
}

func countNodes(result kopscli.Validation, groups []kopscli.InstanceGroup) (ready, least int) {
	for _, node := range result.Nodes {
		if node.Status == "True" {
			ready++
		}
	}
	for _, group := range groups {
		if group.Spec.Role == "Node" || group.Spec.Role.ServesAPI() {
			least += group.LeastNodes()
		}
	}
	return ready, least
}

// withoutLogLines keeps a reason the same while the cluster is: log lines have times in them.
func withoutLogLines(err error) error {
	if failed, ok := errors.AsType[*kopscli.Error](err); ok {
		if _, said, found := strings.Cut("\n"+failed.Stderr, "\nError: "); found {
			return errors.New(text.Line(said))
		}
	}
	return err
}
