package kops

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
	"github.com/phasegate/phasegate/internal/cloud/userconfig"
)

// Down deletes the run's cluster, however little of it was made, and then the buckets that the run made.
func (p *Provider) Down(ctx context.Context, events report.Sink) error {
	remove := p.removeRecorded
	saved := p.state.Get()
	if saved.Run == "" {
		// With no state, any other directory will do as well.
		if err := p.CheckDir(); err != nil {
			return err
		}
		remove = p.removeMarked
	}
	if err := remove(ctx, events); err != nil {
		return err
	}
	if saved.SharedKubeconfig != "" {
		if err := userconfig.Remove(saved.SharedKubeconfig, saved.Name); err != nil {
			events.Warnf("the cluster is gone, but its context is left: %v", err)
		}
	}
	left := state{Run: p.options.Run, Kubetest2Defaults: p.options.Kubetest2Defaults}
	return errors.Join(p.state.Remove(left), removeKubeconfig(p.Kubeconfig()), os.RemoveAll(p.path()))
}

func (p *Provider) removeRecorded(ctx context.Context, events report.Sink) error {
	if err := p.removeClusterAndStore(ctx, events); err != nil {
		for _, kept := range []*ownBucket{p.state.Get().Discovery, p.state.Get().Staging} {
			if kept != nil {
				err = fmt.Errorf("%w\n%s is kept for the next try", err, kept)
			}
		}
		return err
	}
	return errors.Join(p.removeBucket(ctx, kopsowner.Discovery), p.removeBucket(ctx, kopsowner.Staging))
}

func (p *Provider) removeClusterAndStore(ctx context.Context, events report.Sink) error {
	saved := p.state.Get()
	if !saved.Claimed {
		return p.removeBucket(ctx, kopsowner.State)
	}
	if own := saved.bucket(kopsowner.State); own != nil {
		if exists, err := p.exists(ctx, own); !exists {
			return err
		}
	}
	if err := p.findKops(ctx, events); err != nil && !files.Exists(p.program()) {
		return err
	} else if err != nil {
		events.Warnf("going on with the kops of an earlier command: %v", err)
	}
	cluster, err := p.storedCluster(ctx)
	switch {
	case cluster == nil:
	case p.owns(*cluster):
		err = kopsowner.DeleteCluster(ctx, events, p.kops(), saved.Name)
	default:
		events.Warnf("cluster %s is not this run's, so it stays", saved.Name)
	}
	switch {
	case saved.Bucket == nil:
		return err
	case err != nil:
		return fmt.Errorf("%w\n%s is kept for the next try", err, saved.Bucket)
	}
	return saved.Bucket.DeleteWithClusters(ctx, events, p.kops(), p.options.Run)
}

// removeMarked is for a run whose directory has been lost, or that never had one.
func (p *Provider) removeMarked(ctx context.Context, events report.Sink) error {
	o := p.options
	store := o.givenStore()
	buckets, err := p.markedBuckets(ctx, events)
	if err != nil {
		return err
	}
	if store == "" && len(buckets) == 0 {
		if o.ClusterName != "" {
			events.Warnf("run %s has no state store; if there is a cluster %s, it is another run's, and stays", o.Run, o.ClusterName)
		}
		return nil
	}
	// Nothing is saved, or the next try would take the state for that of a run which made nothing.
	kops := p.kops()
	found, err := p.install(ctx, o.firstKops(), "", p.program())
	if err != nil {
		return err
	}
	kops.Version = found.Version
	kops.Store = store
	if err := kopsowner.DeleteRun(ctx, events, kops, o.Run, buckets); err != nil || store == "" || o.ClusterName == "" {
		return err
	}
	others, err := kops.Clusters(ctx, o.ClusterName)
	if len(others) > 0 {
		events.Warnf("cluster %s is another run's, so it stays%s", o.ClusterName, howToRemove(others[0]))
	}
	return err
}

func (p *Provider) markedBuckets(ctx context.Context, events report.Sink) ([]kopsowner.Bucket, error) {
	o := p.options
	hasStore := o.givenStore() != ""
	if leases, _ := p.LeaseType(); leases != "" && !hasStore {
		events.Notef("run %s holds no lease; Boskos wipes any project that it had", o.Run)
		return nil, nil
	}
	if !o.canMakeBuckets() && !hasStore {
		return nil, fmt.Errorf("set %s to the state store that run %s used, or on gce give its --gcp-project", kopscli.StoreVariable, o.Run)
	} else if !o.canMakeBuckets() {
		return nil, nil
	}
	buckets, err := kopsowner.Buckets(ctx, o.Lease, o.project(), o.Run)
	if err != nil && hasStore {
		// A job with a store of its own may have no right to the list.
		events.Warnf("if the run made a bucket, it is left: %v", err)
		return nil, nil
	}
	return buckets, err
}

// howToRemove ends a message about a cluster that is not this run's.
func howToRemove(cluster kopscli.Cluster) string {
	if run := kopsowner.MarkOf(cluster.Spec.CloudLabels).Run; run != "" {
		return fmt.Sprintf("; if its run is over: phasegate janitor --provider=kops --run-id=%s --yes", run)
	}
	return "; phasegate did not make it, so use another --cluster-name or kops delete cluster"
}
