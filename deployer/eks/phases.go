package eks

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
)

// The phases that every run has, besides phase.ControlPlane and phase.Nodes.
const (
	resolvePhase      = "resolve-addons"
	networkPhase      = "network"
	rolesPhase        = "roles"
	createAddonsPhase = "create-addons"
	waitAddonsPhase   = "wait-addons"
)

// Phases are resolve-addons; network and roles; control-plane; create-addons; nodes; wait-addons; and those that the options add.
// For a static cluster, none of them changes anything.
func (p *Provider) Phases() []phase.Phase {
	o := p.options
	var phases []phase.Phase
	// add returns the phase's name, for the next to need.
	add := func(next phase.Phase, limit time.Duration, needs ...string) string {
		next.Needs, next.Timeout = needs, cmp.Or(next.Timeout, o.Timeout, limit)
		phases = append(phases, next)
		return next.Name
	}
	add(phase.Phase{Name: resolvePhase, Action: p.resolveAction, Digest: strings.Join(o.Addons, ",")}, 0)
	add(phase.Phase{Name: networkPhase, Action: p.action(createNetwork)}, 0, resolvePhase)
	add(phase.Phase{Name: rolesPhase, Action: p.action(createRoles)}, 0, resolvePhase)
	var beside []string
	if o.PrivateSubnets {
		beside = append(beside, add(phase.Phase{Name: natPhase, Action: p.action(createNAT)}, 10*time.Minute, networkPhase))
	}
	last := add(phase.Phase{
		Name: phase.ControlPlane, Action: p.action(createCluster), Gate: gateOf(checks.APIServer()), Timeout: o.ClusterTimeout,
	}, 30*time.Minute, networkPhase, rolesPhase)
	last = add(phase.Phase{Name: createAddonsPhase, Action: p.action(createAddons(beforeNodes))}, 15*time.Minute, last)
	if o.AutoMode {
		last = add(phase.Phase{Name: poolPhase, Gate: p.poolGate()}, 10*time.Minute, last)
	}
	last = add(p.nodesPhase(), 25*time.Minute, append([]string{last}, beside...)...)
	if p.mayNeedIdentities() {
		last = add(phase.Phase{
			Name: identityPhase, Action: p.action(afterAgents(createAssociations)), Gate: gateOf(p.accountsTask(), p.identityCheck()),
		}, 10*time.Minute, last)
	}
	last = add(phase.Phase{
		Name: waitAddonsPhase, Action: p.action(createAddons(afterNodes)), Gate: gateOf(p.addonChecks(p.createdAddon)...),
	}, 20*time.Minute, last)
	if o.LogBucket != "" && !p.predatesIdentities {
		last = add(phase.Phase{Name: nodeLogsPhase, Action: p.action(collectAfterUp)}, 0, last)
	}
	if o.UpgradeTo != "" {
		phases = append(phases, p.upgradePhases(last)...)
	}
	return phases
}

func gateOf(all ...gate.Check) gate.Gate { return gate.Gate{Checks: all} }

func (p *Provider) nodesPhase() phase.Phase {
	o := p.options
	nodes := phase.Phase{Name: phase.Nodes, Gate: gateOf(p.nodeChecks()...), Timeout: o.NodeTimeout, Digest: strconv.Itoa(o.Nodes)}
	switch {
	case p.isStatic():
	case o.AutoMode:
		nodes.Gate.Checks = append(nodes.Gate.Checks, p.placeholderTask())
	case o.UnmanagedNodes:
		nodes.Action = p.action(afterAgents(createScalingGroup))
	default:
		nodes.Action = p.action(afterAgents(createNodeGroup))
	}
	if expected := cmp.Or(o.ExpectedAMI, o.AMI); expected != "" {
		nodes.Gate.Checks = append(nodes.Gate.Checks, p.imageCheck(expected))
	}
	return nodes
}

func (p *Provider) nodeChecks() []gate.Check {
	ready := checks.Nodes(p.options.Nodes)
	switch {
	case p.isStatic():
		return []gate.Check{ready, kubeletsCheck()}
	case p.options.AutoMode:
		return append(p.poolChecks(), kubeletsCheck())
	case p.options.UnmanagedNodes:
		return []gate.Check{ready, p.scalingGroupCheck(false), kubeletsCheck()}
	}
	return []gate.Check{ready, p.nodeGroupCheck(), kubeletsCheck()}
}
