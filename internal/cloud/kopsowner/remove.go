package kopsowner

import (
	"context"
	"errors"
	"fmt"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

// DeleteCommand is the arguments of one attempt at deleting a cluster.
func DeleteCommand(name string) []string {
	return []string{"delete", "cluster", "--name=" + name, "--yes", "--wait=10m"}
}

// DeleteCluster returns once the cluster's cloud resources are gone. If they are not, its spec stays for another try.
func DeleteCluster(ctx context.Context, events report.Sink, kops kopscli.CLI, name string) error {
	// kops lists the resources once, so only another call can remove one that a controller has made since.
	const calls = 6
	var err error
	for range calls {
		err = kops.Run(ctx, events, DeleteCommand(name)...)
		if !says(err, "wait time exceeded") && !says(err, "not making progress") {
			break
		}
	}
	if err == nil {
		return nil
	}
	// Someone else, such as a janitor, may have got there first.
	if left, lookErr := kops.Clusters(ctx, name); lookErr == nil && len(left) == 0 {
		return nil
	}
	return fmt.Errorf("cluster %s is left in %s: %w", name, kops.Store, err)
}

// DeleteClusters deletes all that bear the run's mark, and names the others in the store.
func DeleteClusters(ctx context.Context, events report.Sink, kops kopscli.CLI, run string) (others []string, err error) {
	clusters, err := kops.Clusters(ctx, "")
	for _, cluster := range clusters {
		if MarkOf(cluster.Spec.CloudLabels).IsOf(run) {
			err = errors.Join(err, DeleteCluster(ctx, events, kops, cluster.Name))
		} else {
			others = append(others, cluster.Name)
		}
	}
	return others, err
}

// DeleteWithClusters keeps the bucket while any cluster is in it, because without its spec kops cannot delete one.
func (b Bucket) DeleteWithClusters(ctx context.Context, events report.Sink, kops kopscli.CLI, run string) error {
	kops.Store = b.URL()
	others, err := DeleteClusters(ctx, events, kops, run)
	if err == nil && len(others) > 0 {
		err = fmt.Errorf("it holds the clusters %q, which this run did not make", others)
	}
	if err != nil {
		return fmt.Errorf("%s is kept: %w", b, err)
	}
	return b.Delete(ctx, kops.Lease)
}

// DeleteRun deletes the run's clusters in the CLI's store, if it has one, and the run's buckets with theirs.
// The other buckets stay while a cluster does, since kops needs its discovery store to delete it.
func DeleteRun(ctx context.Context, events report.Sink, kops kopscli.CLI, run string, buckets []Bucket) (err error) {
	if kops.Store != "" {
		_, err = DeleteClusters(ctx, events, kops, run)
	}
	for _, bucket := range buckets {
		if bucket.Purpose() == State {
			err = errors.Join(err, bucket.DeleteWithClusters(ctx, events, kops, run))
		}
	}
	if err != nil {
		return err
	}
	for _, bucket := range buckets {
		if bucket.Purpose() != State {
			err = errors.Join(err, bucket.Delete(ctx, kops.Lease))
		}
	}
	return err
}
