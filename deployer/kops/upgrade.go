package kops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
)

// rollTimeout is long because machines are replaced one at a time, and kops has a limit of its own for each.
const rollTimeout = 3 * time.Hour

func (o Options) upgrades() bool { return o.UpgradeTo != "" || o.nextKops().isGiven() }

// upgradeFlags lets the second kops be the older, as a job's is when it tests a release branch against a later build.
func (o Options) upgradeFlags(flags ...string) []string {
	if o.nextKops().isGiven() {
		return append(flags, "--allow-kops-downgrade")
	}
	return flags
}

// upgradePhases are the steps of kops reconcile. Workers are updated only after the
// control plane has rolled, because no kubelet may be newer than an apiserver.
func (p *Provider) upgradePhases() []phase.Phase {
	updating := func(args ...string) func(context.Context, report.Sink) error {
		return func(ctx context.Context, events report.Sink) error {
			return p.update(ctx, events, p.options.upgradeFlags(args...)...)
		}
	}
	rolling := func(part scope) func(context.Context, report.Sink) error {
		return func(ctx context.Context, events report.Sink) error { return p.roll(ctx, events, p.rolesOf(part)...) }
	}
	last := p.upgraded(wholeCluster, p.options.settled())
	if p.options.nextKops().isGiven() {
		last.Checks = append(last.Checks, p.earlierKubeconfigWorks())
	}
	once := streak{passes: 1}
	return []phase.Phase{
		{Name: upgradePhase, Timeout: bootTimeout, Action: p.startUpgrade, Gate: gateOf(extensions, p.validation(controlPlane))},
		{Name: "roll-control-plane", Timeout: rollTimeout, Action: rolling(controlPlane), Gate: p.upgraded(controlPlane, once)},
		{Name: "upgrade-nodes", Timeout: bootTimeout, Action: updating(ignoreSkew), Gate: gateOf(p.validation(controlPlane))},
		{Name: "roll-nodes", Timeout: rollTimeout, Action: rolling(wholeCluster), Gate: p.upgraded(wholeCluster, once)},
		{Name: prunePhase, Timeout: bootTimeout, Action: updating(ignoreSkew, "--prune"), Gate: last},
	}
}

// rolesOf returns the flags that limit a command to a part of the cluster.
func (p *Provider) rolesOf(part scope) []string {
	if part == wholeCluster {
		return nil
	}
	return []string{p.controlPlaneRoles()}
}

// upgraded needs more than validation, which a cluster that was never rolled passes too.
func (p *Provider) upgraded(part scope, passes streak) gate.Gate {
	wanted := gateOf(extensions, p.validations(part, passes))
	if p.options.UpgradeTo != "" {
		wanted.Checks = append(wanted.Checks, p.kubeletsAreUpgraded(part))
	}
	if p.options.nextKops().isGiven() {
		wanted.Checks = append(wanted.Checks, p.machinesAreRolled(part))
	}
	return wanted
}

// UpgradeStart names the phase with which an upgrade begins. What should live through the upgrade must come before it.
func (p *Provider) UpgradeStart() string { return upgradePhase }

// extensions stands for every CRD and webhook in the cluster. With the apiserver, they are its invariants.
var extensions = gate.Check{Name: "invariants", Observe: func(context.Context, *gate.View) gate.Observation {
	all, err := checks.Targets([]string{"crds", "webhooks"}, checks.Options{AllowEmpty: true})
	if err != nil {
		return gate.Failed("%v", err)
	}
	return gate.Members(all...)
}}

// resolveUpgrade comes before there is a cluster to waste on a bad marker.
func (p *Provider) resolveUpgrade(ctx context.Context) error {
	if next := p.options.nextKops(); next.isGiven() && p.state.Get().Next == nil {
		found, err := p.install(ctx, next, p.options.UpgradeBaseURL, p.nextProgram())
		if err != nil {
			return err
		}
		if err := p.state.Update(func(s *state) { s.Next = &found }); err != nil {
			return err
		}
	}
	if p.options.UpgradeTo == "" || p.state.Get().UpgradeTo != "" {
		return nil
	}
	release, err := resolveRelease(ctx, p.options.UpgradeTo)
	if err != nil {
		return fmt.Errorf("--upgrade-to: %w", err)
	}
	return p.state.Update(func(s *state) { s.UpgradeTo = release })
}

func setVersionCommand(name, release string) []string {
	return []string{"edit", "cluster", "--name=" + name, "--set=cluster.spec.kubernetesVersion=" + release}
}

func rollCommand(name string, more ...string) []string {
	return append([]string{"rolling-update", "cluster", "--name=" + name, "--yes"}, more...)
}

func (p *Provider) startUpgrade(ctx context.Context, events report.Sink) error {
	if err := p.resolveUpgrade(ctx); err != nil {
		return err
	}
	if err := p.switchToNextKops(events); err != nil {
		return err
	}
	if saved := p.state.Get(); saved.UpgradeTo != "" {
		if err := p.kops().Run(ctx, events, setVersionCommand(saved.Name, saved.UpgradeTo)...); err != nil {
			return err
		}
	}
	return p.update(ctx, events, p.options.upgradeFlags(p.controlPlaneRoles())...)
}

// roll reports lapses but does not fail on them, since replacing a lone control plane always is one. The gate after it must hold.
func (p *Provider) roll(ctx context.Context, events report.Sink, more ...string) error {
	if err := p.exportKubeconfig(ctx); err != nil {
		return err
	}
	// kops lists the nodes once and gives up if that fails, and the last gate may be long past.
	if err := p.await(ctx, events, checks.APIServer()); err != nil {
		return err
	}
	cluster, err := gate.LoadCluster(p.Kubeconfig(), "")
	if err != nil {
		return err
	}
	lapses, err := gateOf(extensions).Guard(ctx, cluster, func(ctx context.Context) error {
		return p.kops().Run(ctx, events, rollCommand(p.state.Get().Name, more...)...)
	})
	for _, lapse := range lapses {
		events.Lapsed(lapse)
	}
	return err
}

// servesAPI goes by the role, since only some versions of kops label a node with its group.
func servesAPI(node *corev1.Node) bool {
	return labels.Set(node.Labels).Has("node-role.kubernetes.io/control-plane") || labels.Set(node.Labels).Has("node-role.kubernetes.io/api-server")
}

func (p *Provider) kubeletsAreUpgraded(expected scope) gate.Check {
	check := gate.Check{Name: "kubelet-versions", Expected: "every kubelet to have the new version"}
	if expected != wholeCluster {
		check.Name = "kubelet-versions/control-plane"
		check.Expected = "the control plane's kubelets to have the new version"
	}
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		nodes, err := listNodes(ctx, view)
		if err != nil {
			return gate.Unable(err)
		}
		nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return expected != wholeCluster && !servesAPI(node) })
		return judgeKubelets(p.state.Get().UpgradeTo, nodes)
	}
	return check
}

func listNodes(ctx context.Context, view *gate.View) ([]*corev1.Node, error) {
	objects, err := view.List(ctx, corev1.SchemeGroupVersion.WithKind("Node"), "", labels.Everything())
	if err != nil {
		return nil, err
	}
	nodes := make([]*corev1.Node, len(objects))
	for i, object := range objects {
		nodes[i] = &corev1.Node{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, nodes[i]); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func judgeKubelets(release string, nodes []*corev1.Node) gate.Observation {
	wanted, err := versionOf(release)
	if err != nil {
		return gate.Failed("%v", err)
	}
	var stale []string
	for _, node := range nodes {
		reported := node.Status.NodeInfo.KubeletVersion
		if order, err := wanted.Compare(reported); err != nil || order != 0 {
			stale = append(stale, fmt.Sprintf("node/%s has %q", node.Name, reported))
		}
	}
	const listed = 3
	switch {
	case len(nodes) == 0:
		return gate.NotYet("there are no such nodes")
	case len(stale) > 0:
		return gate.NotYet("%d/%d at v%s; %s", len(nodes)-len(stale), len(nodes), wanted, strings.Join(stale[:min(len(stale), listed)], "; "))
	}
	return gate.Proven("%s at v%s", text.Count(len(nodes), "kubelet"), wanted)
}
