package kops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kopscli"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/text"
)

// scope is the part of a cluster that should be up by some phase.
type scope int

const (
	// controlPlaneWithoutCNI has nodes that cannot be ready yet.
	controlPlaneWithoutCNI scope = iota
	// controlPlane has no workers, and so no place for pods such as CoreDNS.
	controlPlane
	wholeCluster
)

// counts is the filter of kops reconcile (kubernetes/kops#17208), which kops validate has no flag for.
func (s scope) counts(failure kopscli.Failure) bool {
	switch {
	case s == wholeCluster:
		return true
	case failure.Type == "Pod":
		return false
	case s == controlPlaneWithoutCNI && failure.Type == "Node" && strings.HasSuffix(failure.Message, "is not ready"):
		return false
	}
	return failure.Group == nil || failure.Group.Spec.Role == "" || failure.Group.Spec.Role.ServesAPI()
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
			return gate.Proven("valid with %s", text.Count(len(result.Nodes), "node")).With(text.Count(len(result.Failures), "failure") + " left to later phases")
		}
	}
	return gate.NotYet("kops lists no control-plane node")
}

// A validation makes many cloud API calls, so its pace slows with the wait, to kops's own.
const (
	shortestPause = 200 * time.Millisecond
	longestPause  = 10 * time.Second
)

func (p *Provider) validation(expected scope) gate.Check {
	check := gate.Check{Name: "kops-validate", Expected: "kops to validate the cluster"}
	if expected != wholeCluster {
		check.Name, check.Expected = "kops-validate/control-plane", "kops to validate the control plane's instance groups"
	}
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		type pace struct{ began, next time.Time }
		type paceKey struct{}
		last := kube.Local((*kube.View)(view), paceKey{}, func(context.Context) *pace { return &pace{began: time.Now()} })
		(*kube.View)(view).Doing("kops validate cluster")
		kube.Pause(ctx, time.Until(last.next))
		result, err := p.kops().Validate(ctx, p.state.Get().Name)
		observation := expected.judge(result)
		if err != nil {
			observation = gate.Unable(withoutLogLines(err))
		}
		if observation.State != gate.Holds {
			last.next = time.Now().Add(min(max(time.Since(last.began)/10, shortestPause), longestPause))
		}
		return observation
	}
	return check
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

// groupsAreFull holds when each instance group has its least number of ready nodes.
func (p *Provider) groupsAreFull() gate.Check {
	return gate.Check{Name: "instance groups", Observe: func(context.Context, *gate.View) gate.Observation {
		members := []gate.Check{checks.Nodes(1)}
		for _, group := range p.state.Get().Groups {
			if least := group.LeastNodes(); least > 0 {
				full, err := checks.Targets([]string{"nodes"}, checks.Options{NodeGroups: []string{group.Name}, Nodes: least})
				if err != nil {
					return gate.Failed("%v", err)
				}
				members = append(members, full...)
			}
		}
		return gate.Members(members...)
	}}
}
