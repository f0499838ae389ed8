package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

const (
	upgradePhase       = "upgrade"
	upgradeNodesPhase  = "upgrade-nodes"
	upgradeAddonsPhase = "upgrade-addons"
)

// upgrade is what Options.UpgradeTo resolved to.
type upgrade struct {
	Addons []addon `json:"addons,omitempty"`
	Image  image   `json:"image,omitzero"`
	// NodesBegun is set before any node is replaced.
	NodesBegun bool `json:"nodesBegun,omitempty"`
}

// minorBefore is given a minor version, such as 1.34.
func minorBefore(kubernetes string) string {
	minor, _ := strconv.Atoi(strings.TrimPrefix(kubernetes, "1.")) // one too large is offered by no one
	return fmt.Sprintf("1.%d", max(minor-1, 0))
}

// UpgradeStart names the phase with which an upgrade begins. What should live through the upgrade must come before it.
func (p *Provider) UpgradeStart() string { return upgradePhase }

// upgradePhases are in the order that EKS demands: the control plane, then the nodes, then the add-ons.
func (p *Provider) upgradePhases(after string) []phase.Phase {
	o := p.options
	proving := func(own ...gate.Check) gate.Gate {
		return gate.Gate{Checks: append(own, checks.APIServer(), extensions, p.identityCheck())}
	}
	upgraded := proving(append(p.nodeChecks(), p.kubeletVersionsCheck(), p.agentsCheck())...)
	phases := []phase.Phase{{Name: upgradePhase, Action: p.action(guarded(upgradeCluster)), Gate: proving(apiserverVersionCheck(o.UpgradeTo))}}
	switch {
	case o.AutoMode: // which replaces its own nodes
		phases = append(phases, phase.Phase{Name: upgradeNodesPhase, Action: p.action(beginNodes), Gate: upgraded})
	case o.UnmanagedNodes:
		phases = append(phases, p.replacementPhases(upgraded)...)
	default:
		phases = append(phases, phase.Phase{Name: upgradeNodesPhase, Action: p.action(guarded(upgradeNodeGroup)), Gate: upgraded})
	}
	phases = append(phases, phase.Phase{
		Name: upgradeAddonsPhase, Action: p.action(guarded(upgradeAddons)), Timeout: 30 * time.Minute,
		Gate: proving(p.addonChecks(p.upgradedAddon)...),
	})
	for i := range phases {
		phases[i].Needs, after = []string{after}, phases[i].Name
		phases[i].Timeout = cmp.Or(o.Timeout, phases[i].Timeout, time.Hour+time.Duration(o.Nodes)*5*time.Minute)
	}
	return phases
}

// resolveUpgrade keeps a pinned add-on that the new version supports, and otherwise takes it to that version's default.
func (s *session) resolveUpgrade(ctx context.Context, r *record) error {
	offers, err := s.resolveAddons(ctx, s.addons, s.options.UpgradeTo, true)
	if err != nil {
		return err
	}
	r.Upgrade.Addons = addonsOf(offers)
	r.Identities, err = s.resolveIdentities(ctx, r.Identities, offers)
	return err
}

// createdAddon is an add-on as wait-addons expects it. If that phase runs again after the upgrade, no version is wrong.
func (p *Provider) createdAddon(asked addon) addon {
	if p.journal.read().Upgrade.NodesBegun {
		asked.Version = defaultVersion
	}
	return asked
}

// upgradedAddon is an add-on at the version that the upgrade takes it to.
func (p *Provider) upgradedAddon(asked addon) addon {
	for _, upgraded := range p.journal.read().Upgrade.Addons {
		if upgraded.Name == asked.Name {
			return upgraded
		}
	}
	return asked
}

// guarded reports each lapse of the cluster's invariants during a step. It does not fail on them; the gate after it must hold.
func guarded(do step) step {
	return func(ctx context.Context, s *session) error {
		cluster, err := gate.LoadCluster(s.Kubeconfig(), "")
		if err != nil {
			return err
		}
		invariants := gate.Gate{Checks: []gate.Check{checks.APIServer(), extensions}}
		lapses, err := invariants.Guard(ctx, cluster, func(ctx context.Context) error { return do(ctx, s) })
		for _, lapse := range lapses {
			s.events.Lapsed(lapse)
		}
		return err
	}
}

func upgradeCluster(ctx context.Context, s *session) error {
	to := s.options.UpgradeTo
	return s.update(ctx, versionUpdate{
		subject: "cluster " + s.name, version: to,
		isThere: func(ctx context.Context) (bool, error) {
			cluster, err := s.Cluster(ctx, s.name)
			return cluster != nil && aws.ToString(cluster.Version) == to, err
		},
		request: func(ctx context.Context) (*types.Update, error) {
			out, err := s.EKS.UpdateClusterVersion(ctx, &awseks.UpdateClusterVersionInput{Name: &s.name, Version: &to, Force: s.options.ForceUpgrade})
			if err != nil {
				return nil, err
			}
			return out.Update, nil
		},
	})
}

func beginNodes(_ context.Context, s *session) error {
	return s.journal.update(func(r *record) { r.Upgrade.NodesBegun = true })
}

func upgradeNodeGroup(ctx context.Context, s *session) error {
	if err := beginNodes(ctx, s); err != nil {
		return err
	}
	name, to := eksaccount.NodesName(s.options.Run), s.options.UpgradeTo
	return s.update(ctx, versionUpdate{
		subject: keyOf(eksaccount.NodeGroup, name), group: &name, version: to,
		isThere: func(ctx context.Context) (bool, error) {
			group, err := s.NodeGroup(ctx, s.name, name)
			return group != nil && aws.ToString(group.Version) == to, err
		},
		request: func(ctx context.Context) (*types.Update, error) {
			out, err := s.EKS.UpdateNodegroupVersion(ctx, &awseks.UpdateNodegroupVersionInput{
				ClusterName: &s.name, NodegroupName: &name, Version: &to, Force: s.options.ForceUpgrade,
			})
			if err != nil {
				return nil, err
			}
			return out.Update, nil
		},
	})
}

func upgradeAddons(ctx context.Context, s *session) error {
	r := s.journal.read()
	for _, a := range r.Upgrade.Addons {
		if slices.Contains(r.Addons, a) {
			continue
		}
		if err := s.update(ctx, versionUpdate{
			subject: "add-on " + a.Name, addon: &a.Name, version: a.Version,
			isThere: func(ctx context.Context) (bool, error) {
				found, err := s.Addon(ctx, s.name, a.Name)
				return found != nil && aws.ToString(found.AddonVersion) == a.Version, err
			},
			request: func(ctx context.Context) (*types.Update, error) {
				// What a plan has changed in an add-on's objects should live through the upgrade.
				out, err := s.EKS.UpdateAddon(ctx, &awseks.UpdateAddonInput{
					ClusterName: &s.name, AddonName: &a.Name, AddonVersion: &a.Version, ResolveConflicts: types.ResolveConflictsPreserve,
				})
				if err != nil {
					return nil, err
				}
				return out.Update, nil
			},
		}); err != nil {
			return err
		}
	}
	return nil
}
