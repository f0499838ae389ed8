package kopsowner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

// Janitor finds the clusters in the CLI's store, if it has one, and in our buckets.
type Janitor struct {
	// Kops runs kops. Its Store is searched, if it has one.
	Kops kopscli.CLI
	// SearchBuckets also searches the buckets that runs have made. Without it, Kops needs a Store.
	SearchBuckets bool
	// Project is the GCP project that has those buckets. Empty means that they are in the AWS account.
	Project string
}

// Find is a janitor.Finder.
func (j Janitor) Find(ctx context.Context) (runs []janitor.Run, err error) {
	if j.Kops.Store == "" && !j.SearchBuckets {
		return nil, fmt.Errorf("set %s to the state store to look in, or on gce give --gcp-project", kopscli.StoreVariable)
	}
	err = j.withKops(func(kops kopscli.CLI) (err error) {
		j.Kops.Version, err = kops.CheckVersion(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	var buckets []Bucket
	var listErr error
	if j.SearchBuckets {
		buckets, listErr = Buckets(ctx, j.Kops.Lease, j.Project, "")
	}
	err = j.withKops(func(kops kopscli.CLI) (err error) {
		runs, err = j.inStores(ctx, kops, buckets)
		return err
	})
	if err != nil {
		return runs, errors.Join(listErr, err) // a cluster that was not found may still need its other buckets
	}
	for _, bucket := range buckets {
		if bucket.Purpose() != State {
			runs, err = j.addBucket(ctx, runs, bucket)
			listErr = errors.Join(listErr, err)
		}
	}
	return runs, listErr
}

func (j Janitor) inStores(ctx context.Context, kops kopscli.CLI, buckets []Bucket) (runs []janitor.Run, err error) {
	for _, bucket := range buckets {
		if bucket.Purpose() != State {
			continue
		}
		if strings.TrimSuffix(kops.Store, "/") == bucket.URL() {
			kops.Store = ""
		}
		found, bucketErr := j.inBucket(ctx, kops, bucket)
		runs = append(runs, found...)
		err = errors.Join(err, bucketErr)
	}
	if kops.Store == "" {
		return runs, err
	}
	found, storeErr := j.inStore(ctx, kops)
	return append(runs, found...), errors.Join(err, storeErr)
}

// addBucket has a discovery or staging bucket deleted once its run's cluster has been.
func (j Janitor) addBucket(ctx context.Context, runs []janitor.Run, bucket Bucket) ([]janitor.Run, error) {
	mark, err := bucket.mark(ctx, j.Kops.Lease)
	if err != nil {
		return runs, err
	}
	i := slices.IndexFunc(runs, func(run janitor.Run) bool { return run.ID == mark.Run })
	if i < 0 {
		i = len(runs)
		runs = append(runs, j.run(mark, nil, func(context.Context, report.Sink, kopscli.CLI) error { return nil }))
	}
	first := runs[i].Delete
	runs[i].Resources = append(runs[i].Resources, "bucket "+bucket.Name)
	runs[i].Delete = func(ctx context.Context, events report.Sink) error {
		if err := first(ctx, events); err != nil {
			return fmt.Errorf("%w\n%s is kept for the next try", err, bucket)
		}
		return bucket.Delete(ctx, j.Kops.Lease)
	}
	return runs, nil
}

// withKops gives kops a kubeconfig that nobody will miss.
func (j Janitor) withKops(work func(kopscli.CLI) error) error {
	dir, err := os.MkdirTemp("", "phasegate-janitor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	j.Kops.Kubeconfig = filepath.Join(dir, "kubeconfig")
	return work(j.Kops)
}

func (j Janitor) run(mark Mark, resources []string, remove func(context.Context, report.Sink, kopscli.CLI) error) janitor.Run {
	return janitor.Run{
		ID: mark.Run, StandsFor: mark.IsOf, Owner: mark.Owner, Expires: mark.Expires, Resources: resources,
		Delete: func(ctx context.Context, events report.Sink) error {
			return j.withKops(func(kops kopscli.CLI) error { return remove(ctx, events, kops) })
		},
	}
}

func (j Janitor) inStore(ctx context.Context, kops kopscli.CLI) (runs []janitor.Run, err error) {
	clusters, err := kops.Clusters(ctx, "")
	for _, cluster := range clusters {
		if mark := MarkOf(cluster.Spec.CloudLabels); mark.Run != "" {
			resources := []string{"cluster " + cluster.Name}
			runs = append(runs, j.run(mark, resources, func(ctx context.Context, events report.Sink, kops kopscli.CLI) error {
				// The name may have passed to another run since it was listed.
				now, err := kops.Clusters(ctx, cluster.Name)
				if len(now) == 0 || !MarkOf(now[0].Spec.CloudLabels).IsOf(mark.Run) {
					return err
				}
				return DeleteCluster(ctx, events, kops, cluster.Name)
			}))
		}
	}
	return runs, err
}

func (j Janitor) inBucket(ctx context.Context, kops kopscli.CLI, bucket Bucket) ([]janitor.Run, error) {
	mark, err := bucket.mark(ctx, kops.Lease)
	if err != nil {
		return nil, err
	}
	kops.Store = bucket.URL()
	clusters, err := kops.Clusters(ctx, "")
	var resources []string
	for _, cluster := range clusters {
		if MarkOf(cluster.Spec.CloudLabels).IsOf(mark.Run) {
			resources = append(resources, "cluster "+cluster.Name)
		}
	}
	resources = append(resources, "bucket "+bucket.Name)
	return []janitor.Run{j.run(mark, resources, func(ctx context.Context, events report.Sink, kops kopscli.CLI) error {
		return bucket.DeleteWithClusters(ctx, events, kops, mark.Run)
	})}, err
}
