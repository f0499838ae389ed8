// Package kops brings a cluster up, and upgrades it, with the user's kops
// program (1.31 or later): the control plane first, and the nodes only once that is proven.
package kops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

// The phases besides phase.ControlPlane and phase.Nodes.
const (
	buildPhase    = "build"
	specPhase     = "spec"
	validatePhase = "validate"
	upgradePhase  = "upgrade-control-plane"
	prunePhase    = "prune"
)

// bootTimeout covers cloud resources, machines and DNS records.
const bootTimeout = 20 * time.Minute

// Provider is a phase.Provider.
type Provider struct {
	options Options
	state   *files.State[state]
}

var (
	_ phase.Provider   = (*Provider)(nil)
	_ phase.Attacher   = (*Provider)(nil)
	_ phase.Creator    = (*Provider)(nil)
	_ phase.DirChecker = (*Provider)(nil)
	_ phase.Environer  = (*Provider)(nil)
	_ phase.Upgrader   = (*Provider)(nil)
)

// New checks the options, and neither runs kops nor reaches a cloud.
func New(options Options) (_ *Provider, err error) {
	if options.Dir == "" {
		return nil, options.check()
	}
	options.Dir, err = filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	p := &Provider{options: options}
	p.state, err = stateFormat.Open(p.path("state.json"))
	if err != nil {
		return nil, err
	}
	saved := p.state.Get()
	p.options.Run = cmp.Or(options.Run, saved.Run, strings.ToLower(rand.Text()[:10]))
	if saved.Run != "" {
		p.options.Kubetest2Defaults = saved.Kubetest2Defaults
	}
	if saved.Claimed && options.BinaryPath != "" {
		p.options.VersionMarker, p.options.KopsVersion = "", "" // a later command's program takes the place of a download
	}
	if p.options.Kubetest2Defaults {
		p.options.Env = splitEnv(options.Env)
	}
	if err := p.options.check(); err != nil && options.DryRun {
		return nil, errors.Join(err, p.Blockers())
	} else if err != nil {
		return nil, err
	}
	switch {
	case saved.Run != "" && saved.Run != p.options.Run:
		return nil, fmt.Errorf("%s holds the kops cluster of run %s; take it down first, with --run-id", options.Dir, saved.Run)
	case saved.Created && saved.Nodes != options.Nodes:
		return nil, fmt.Errorf("the kops cluster in %s was started with another --nodes; take it down first", options.Dir)
	}
	return p, nil
}

// Phases are spec, control-plane, nodes and validate, after any build and before those of an upgrade.
func (p *Provider) Phases() []phase.Phase {
	first := controlPlane
	if createArgs(p.options.CreateArgs).leavesOutCNI() {
		first = controlPlaneWithoutCNI
	}
	phases := []phase.Phase{
		{Name: specPhase, Action: p.writeSpec},
		{
			Name: phase.ControlPlane, Timeout: bootTimeout, Gate: gateOf(p.validation(first)),
			Action: func(ctx context.Context, events report.Sink) error { return p.startControlPlane(ctx, events, first) },
		},
		{Name: phase.Nodes, Timeout: bootTimeout, Action: p.startNodes, Gate: gateOf(p.validation(machines))},
		{Name: validatePhase, Timeout: bootTimeout, Gate: gateOf(p.validations(wholeCluster, p.options.settled()))},
	}
	if p.options.Build {
		phases = slices.Insert(phases, 0, phase.Phase{Name: buildPhase, Timeout: buildTimeout, Action: p.buildAndStage})
	}
	if p.options.upgrades() {
		phases = append(phases, p.upgradePhases()...)
	}
	for i := range phases {
		phases[i].Timeout = p.limitOf(phases[i])
		if i > 0 {
			phases[i].Needs = []string{phases[i-1].Name}
		}
	}
	return phases
}

// limitOf leaves room for the passes in a row, so that a short limit cannot fail a sound cluster.
func (p *Provider) limitOf(step phase.Phase) time.Duration {
	limit := cmp.Or(p.options.Timeout, step.Timeout)
	switch step.Name {
	case phase.ControlPlane, phase.Nodes:
		return max(limit, p.options.ValidationWait) // with kubetest2-kops, that covers the wait for machines
	case validatePhase:
		return cmp.Or(p.options.ValidationWait, limit) + p.options.settled().length()
	case prunePhase:
		return limit + p.options.settled().length()
	}
	return limit
}

// gateOf always has our own apiserver check: kops validates with a credential of its own, which proves nothing about the kubeconfig.
func gateOf(more ...gate.Check) gate.Gate {
	return gate.Gate{Checks: append([]gate.Check{checks.APIServer()}, more...)}
}

func (p *Provider) startControlPlane(ctx context.Context, events report.Sink, expected scope) error {
	if err := p.checkMark(ctx); err != nil {
		return err
	}
	if err := p.readGroups(ctx); err != nil {
		return err
	}
	if err := p.update(ctx, events, p.controlPlaneRoles()); err != nil {
		return err
	}
	if err := p.exportKubeconfig(ctx); err != nil {
		return err
	}
	// An export made before the load balancer has an address names a host that never answers.
	// Once kops can validate, there is an address.
	if err := p.await(ctx, events, p.validation(expected)); err != nil {
		return err
	}
	if err := p.exportKubeconfig(ctx); err != nil {
		return err
	}
	if err := p.learnSSHUser(ctx, p.kops()); err != nil {
		events.Warnf("the machines' SSH user is not known; give --ssh-user: %v", err)
	}
	return errors.Join(p.shareKubeconfig(events), p.writeEnvFile())
}

// ignoreSkew turns off kops's holding of workers at the control plane's version, which the gates have proven already.
// Before 1.35, that check sends the workers of a CI build to look for their files among the releases.
const ignoreSkew = "--ignore-kubelet-version-skew"

func (p *Provider) startNodes(ctx context.Context, events report.Sink) error {
	if err := p.readGroups(ctx); err != nil {
		return err
	}
	return p.update(ctx, events, ignoreSkew)
}

// readGroups is repeated in each phase that needs them, since the user may have edited them in between.
func (p *Provider) readGroups(ctx context.Context) error {
	groups, err := p.kops().InstanceGroups(ctx, p.state.Get().Name)
	if err != nil {
		return err
	}
	return p.state.Update(func(s *state) { s.Groups = groups })
}

func (p *Provider) controlPlaneRoles() string { return kopscli.ControlPlaneRoles(p.state.Get().Groups) }

func updateCommand(name string, more ...string) []string {
	return append([]string{"update", "cluster", "--name=" + name, "--yes", "--create-kube-config=false"}, more...)
}

func (p *Provider) update(ctx context.Context, events report.Sink, more ...string) error {
	return p.kops().Run(ctx, events, updateCommand(p.state.Get().Name, more...)...)
}

// await is a gate within an action. The runner reports its failure.
func (p *Provider) await(ctx context.Context, events report.Sink, wanted ...gate.Check) error {
	cluster, err := gate.LoadCluster(p.Kubeconfig(), "")
	if err != nil {
		return err
	}
	defer events.Waiting(nil)
	_, err = gate.Gate{Checks: wanted, Progress: events.Waiting}.Wait(ctx, cluster)
	return err
}

// Attach reports whether the cluster of an earlier command is still in its store, and renews its credential.
func (p *Provider) Attach(ctx context.Context) (bool, error) {
	saved := p.state.Get()
	if !saved.Created {
		return saved.Run != "", nil
	}
	if err := p.findKops(ctx, nil); err != nil {
		return false, err
	}
	cluster, err := p.storedCluster(ctx)
	if err != nil {
		return false, err
	} else if cluster == nil || !p.owns(*cluster) {
		return false, p.returnToFirstKops()
	}
	if err := p.writeEnvFile(); err != nil {
		return false, err
	}
	if _, err := os.Stat(p.Kubeconfig()); err != nil {
		return true, nil // before the first update there is nothing to export
	}
	return true, p.exportKubeconfig(ctx)
}

func (p *Provider) nameFlag() string { return "--name=" + p.state.Get().Name }
