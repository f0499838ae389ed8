package kops

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
)

const defaultTTL = 24 * time.Hour

// begin is the first step of a run's first phase.
func (p *Provider) begin() error {
	if err := p.state.Update(func(s *state) {
		s.Run = p.options.Run
		s.Kubetest2Defaults = p.options.Kubetest2Defaults
	}); err != nil {
		return err
	}
	return p.Blockers()
}

// writeSpec settles all that can fail for free, and only then touches the state store. It starts no machine.
func (p *Provider) writeSpec(ctx context.Context, events report.Sink) error {
	if err := p.begin(); err != nil {
		return err
	}
	if err := p.findKops(ctx, events); err != nil {
		return err
	}
	p.warnOfSurprises(events)
	chosen, err := p.choose(ctx, events)
	if err != nil {
		return err
	}
	if err := p.resolveUpgrade(ctx); err != nil {
		return err
	}
	if err := p.openStore(ctx, events, chosen.zones); err != nil {
		return err
	}
	if err := p.writeEnvFile(); err != nil {
		return err
	}
	if written, err := p.clearName(ctx, events); written || err != nil {
		return err
	}
	chosen.store = p.state.Get().Store
	chosen.discoveryStore, err = p.openDiscoveryStore(ctx, events, chosen.zones)
	if err != nil {
		return err
	}
	return p.create(ctx, events, chosen)
}

// choose leaves the stores for later.
func (p *Provider) choose(ctx context.Context, events report.Sink) (chosen choices, err error) {
	o := p.options
	access, err := p.sshAccess(events)
	if err != nil {
		return chosen, err
	}
	if err := p.state.Update(func(s *state) {
		s.Name = cmp.Or(s.Name, o.name())
		s.SSH = access
	}); err != nil {
		return chosen, err
	}
	saved := p.state.Get()
	chosen = choices{name: saved.Name, mark: p.newMark(), publicKey: access.PublicKey, adminAccess: o.AdminAccess}
	chosen.release, err = resolveRelease(ctx, cmp.Or(saved.BuiltRelease, o.KubernetesVersion))
	if err != nil {
		return chosen, fmt.Errorf("--kubernetes-version: %w", err)
	}
	if chosen.adminAccess == "" && (o.TemplatePath != "" || !createArgs(o.CreateArgs).has("admin-access")) {
		chosen.adminAccess, err = publicAddress(ctx)
		if err != nil {
			return chosen, fmt.Errorf("finding this machine's public address: %w; give --admin-access", err)
		}
	}
	chosen.zones, err = o.chooseZones(ctx, events)
	return chosen, err
}

func (p *Provider) create(ctx context.Context, events report.Sink, chosen choices) (err error) {
	args := p.options.createCommand(chosen)
	if p.options.TemplatePath != "" {
		if args, err = p.renderTemplate(ctx, chosen); err != nil {
			return err
		}
	}
	if err := p.state.Update(func(s *state) {
		s.Claimed = true
		s.Created = false
	}); err != nil {
		return err
	}
	events.Notef("%s", kopscli.CommandLine(args))
	// Its output is a long preview of what the next phases do.
	if err := p.kops().RunQuietly(ctx, args...); err != nil && p.options.TemplatePath != "" {
		return fmt.Errorf("%s (as rendered): %w", p.options.TemplatePath, err)
	} else if err != nil {
		return err
	}
	cluster, err := p.storedCluster(ctx)
	if cluster == nil {
		return cmp.Or(err, fmt.Errorf("kops %s has stored no cluster named %s", strings.Join(args[:2], " "), chosen.name))
	}
	if err := p.overrideGroups(ctx, events); err != nil {
		return err
	}
	events.Notef("wrote the spec of %s to %s", chosen.name, chosen.store)
	return p.state.Update(func(s *state) {
		s.Created = true
		s.CreationTimestamp = cluster.CreationTimestamp
		s.Nodes = p.options.Nodes
	})
}

func (p *Provider) newMark() kopsowner.Mark {
	return kopsowner.Mark{
		Run: p.options.Run, Owner: cmp.Or(p.options.getenv("JOB_NAME", "USER"), "unknown"),
		Expires: time.Now().Add(cmp.Or(p.options.TTL, defaultTTL)),
	}
}

// checkMark comes before the first machine. The spec may have been edited, and without our labels no janitor would ever find the cluster.
func (p *Provider) checkMark(ctx context.Context) error {
	cluster, err := p.requireCluster(ctx)
	if err != nil {
		return err
	}
	if mark := kopsowner.MarkOf(cluster.Spec.CloudLabels); !mark.IsOf(p.options.Run) || mark.Expires.IsZero() {
		return fmt.Errorf("cluster %s has lost the labels by which the janitor finds it; put these in its spec.cloudLabels: %s",
			cluster.Name, strings.Join(p.newMark().Pairs(), ", "))
	}
	return nil
}

// clearName reports whether the spec is already written. It removes one that was cut short, and refuses anyone else's.
func (p *Provider) clearName(ctx context.Context, events report.Sink) (written bool, err error) {
	saved := p.state.Get()
	cluster, err := p.storedCluster(ctx)
	switch {
	case cluster == nil:
		return false, err
	case saved.Claimed && p.owns(*cluster) && saved.Created:
		return true, nil
	case saved.Claimed && p.owns(*cluster):
		return false, kopsowner.DeleteCluster(ctx, events, p.kops(), saved.Name)
	}
	return false, fmt.Errorf("cluster %s already exists in %s%s", saved.Name, saved.Store, howToRemove(*cluster))
}

// storedCluster is nil if the store has none of our name.
func (p *Provider) storedCluster(ctx context.Context) (*kopscli.Cluster, error) {
	saved := p.state.Get()
	if saved.Bucket != nil {
		if exists, err := saved.Bucket.Exists(ctx, p.options.Lease); !exists {
			return nil, err
		}
	}
	clusters, err := p.kops().Clusters(ctx, saved.Name)
	if len(clusters) == 0 {
		return nil, err
	}
	return &clusters[0], nil
}

func (p *Provider) requireCluster(ctx context.Context) (*kopscli.Cluster, error) {
	cluster, err := p.storedCluster(ctx)
	if saved := p.state.Get(); cluster == nil {
		return nil, cmp.Or(err, fmt.Errorf("cluster %s is no longer in %s", saved.Name, saved.Store))
	}
	return cluster, nil
}

// owns also holds for our cluster after an edit has dropped its labels.
// kops replace may drop the timestamp too, which a new cluster always has.
func (p *Provider) owns(cluster kopscli.Cluster) bool {
	mark := kopsowner.MarkOf(cluster.Spec.CloudLabels)
	created := p.state.Get().CreationTimestamp
	same := created != "" && cmp.Or(cluster.CreationTimestamp, created) == created
	return mark.IsOf(p.options.Run) || (mark.Run == "" && same)
}
