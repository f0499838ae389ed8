package eks

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

// extensions stands for every CRD and webhook in the cluster.
var extensions = gate.Check{Name: "invariants", Observe: func(context.Context, *gate.View) gate.Observation {
	all, err := checks.Targets([]string{"crds", "webhooks"}, checks.Options{AllowEmpty: true})
	if err != nil {
		return gate.Failed("%v", err)
	}
	return gate.Members(all...)
}}

// isMinor reports whether a version such as v1.34.1-eks-113cf36 is of a minor such as 1.34.
func isMinor(reported, minor string) bool {
	parsed, err := version.ParseGeneric(reported)
	return err == nil && fmt.Sprintf("%d.%d", parsed.Major(), parsed.Minor()) == minor
}

// apiserverVersionCheck is needed because the apiservers are replaced one by one, so that two versions answer for a while.
func apiserverVersionCheck(minor string) gate.Check {
	observe := func(ctx context.Context, view *gate.View) gate.Observation {
		replicas, err := (*kube.View)(view).Replicas(ctx)
		if err != nil {
			return gate.Unable(err)
		}
		for _, replica := range replicas.Reached {
			if info, err := kube.Call[apiversion.Info](ctx, replica.Client, kube.Request{Path: "/version"}); err != nil {
				return gate.Unable(err)
			} else if !isMinor(info.GitVersion, minor) {
				return gate.NotYet("apiserver %s is still at %s", replica.Name, info.GitVersion)
			}
		}
		return gate.Proven("%s at %s", replicas, minor).Weakened(gate.Partial, replicas.Gap)
	}
	return gate.Check{Name: "apiserver-versions", Expected: "every apiserver to be at " + minor, Observe: observe}
}

// isOurs leaves out the nodes that a plan or a test has added, which no upgrade of ours replaces.
func (p *Provider) isOurs(node *corev1.Node) bool {
	group, computeType := node.Labels["eks.amazonaws.com/nodegroup"], node.Labels["eks.amazonaws.com/compute-type"]
	switch {
	case p.options.AutoMode:
		return computeType == "auto"
	case p.options.UnmanagedNodes:
		return group+computeType+node.Labels[poolLabel] == ""
	}
	return group == eksaccount.NodesName(p.options.Run)
}

// nodesByVersion splits our nodes into those that are at the upgrade's version and those that are not.
func (p *Provider) nodesByVersion(ctx context.Context, view *gate.View) (upgraded, old []*corev1.Node, _ error) {
	nodes, err := listNodes(ctx, view)
	for _, node := range slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !p.isOurs(node) }) {
		if isMinor(node.Status.NodeInfo.KubeletVersion, p.options.UpgradeTo) {
			upgraded = append(upgraded, node)
		} else {
			old = append(old, node)
		}
	}
	return upgraded, old, err
}

func describeVersions(nodes []*corev1.Node) string {
	var described []string
	for _, node := range nodes {
		described = append(described, fmt.Sprintf("node/%s has %q", node.Name, node.Status.NodeInfo.KubeletVersion))
	}
	return firstFew(described)
}

// kubeletVersionsCheck is needed because a node stays Ready, and is given pods, for a while after its instance has gone.
func (p *Provider) kubeletVersionsCheck() gate.Check {
	minor := p.options.UpgradeTo
	observe := func(ctx context.Context, view *gate.View) gate.Observation {
		switch upgraded, old, err := p.nodesByVersion(ctx, view); {
		case err != nil:
			return gate.Unable(err)
		case len(old) > 0:
			return gate.NotYet("%d/%d at %s; %s", len(upgraded), len(upgraded)+len(old), minor, describeVersions(old))
		case len(upgraded) == 0:
			return gate.NotYet("there are no such nodes")
		default:
			return gate.Proven("%s at %s", text.Count(len(upgraded), "kubelet"), minor)
		}
	}
	return gate.Check{Name: "kubelet-versions", Expected: "every kubelet to be at " + minor, Observe: observe}
}

// agentsCheck stands for the DaemonSets without which a new node's pods have no network.
func (p *Provider) agentsCheck() gate.Check {
	return gate.Check{Name: "node-agents", Observe: func(context.Context, *gate.View) gate.Observation {
		if p.options.AutoMode {
			return gate.Members()
		}
		return gate.Members(workloadChecks("vpc-cni", "kube-proxy")...)
	}}
}
