// Package lab stages faults on a real cluster and watches gates meet them. The races and the tests share it.
package lab

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/local/assets"
	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// Lab is a cluster to experiment on.
type Lab struct {
	gate.Cluster
	Kubeconfig string
	// Local is nil for someone else's cluster, where no fault can be injected.
	Local *localcluster.Cluster

	// faults holds, by namespace, the faults of benches that run side by side.
	faults sync.Map
}

// Workers are a lab's nodes.
var Workers = simulation.NodeGroup{Name: "node", Count: 2}

// Options describe a lab's local cluster.
type Options struct {
	// Dir is an empty folder for the cluster.
	Dir string
	// Version is that of Kubernetes. Empty leaves it to assets.Find.
	Version assets.Version
	// Replicas is the number of apiservers. It must be at least one.
	Replicas int
	// APIServerFlags come after our own.
	APIServerFlags []string
	// Progress is told of a download.
	Progress func(string)
}

// Start runs a local cluster in this process, with an audit log, controllers and Workers.
func Start(ctx context.Context, options Options) (_ *Lab, err error) {
	programs, err := assets.Find(ctx, options.Version, options.Progress)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	local, err := localcluster.New(ctx, localcluster.Config{
		Dir:      localcluster.Dir(dir),
		Programs: programs,
		Replicas: options.Replicas,
		AuditLog: true,

		APIServerFlags: options.APIServerFlags,
	})
	if err != nil {
		return nil, err
	}
	l := &Lab{Local: local, Kubeconfig: local.Dir.Kubeconfig()}
	if err := local.UnlessItDies(ctx, l.bringUp); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return l, nil
}

func (l *Lab) bringUp(ctx context.Context) (err error) {
	await := func(wanted ...gate.Check) error {
		_, err := gate.Gate{Checks: wanted}.Wait(ctx, l.Cluster)
		return err
	}
	l.Cluster, err = gate.LoadCluster(l.Kubeconfig, "")
	if err != nil {
		return err
	}
	l.Local.StartAPIServers()
	if err := await(checks.APIServer()); err != nil {
		return err
	}
	l.Local.StartControllers()
	if err := l.Local.SetNodes(ctx, Workers); err != nil {
		return err
	}
	wanted := []gate.Check{checks.Nodes(Workers.Count), checks.Namespace(metav1.NamespaceDefault)}
	return await(append(wanted, controlplane.PerLease(checks.Running)...)...)
}

// Close stops a local cluster.
func (l *Lab) Close() error {
	if l.Local == nil {
		return nil
	}
	return l.Local.Close()
}

// Replica is the cluster as seen through one apiserver alone, counted from 0.
func (l *Lab) Replica(index int) gate.Cluster {
	config := *l.Config
	config.Host = l.Replicas[index]
	return gate.Cluster{Config: &config, Replicas: l.Replicas[index : index+1]}
}
