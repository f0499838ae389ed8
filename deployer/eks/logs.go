package eks

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

// DumpLogs saves what EKS says of the cluster, its nodes and its add-ons, and the console of each instance that is not a ready node.
// If the options ask for them, it also saves the control plane's logs, and sends the nodes' to their bucket.
func (p *Provider) DumpLogs(ctx context.Context, dir string) error {
	if r := p.journal.read(); r.Run != "" && r.Version == "" {
		return nil // it failed before there was a cluster to ask about
	}
	return p.connected(func(ctx context.Context, s *session) error {
		cluster, err := s.Cluster(ctx, s.name)
		if cluster == nil || !s.isStatic() && !s.Owns(s.options.Run, cluster.Tags) {
			return err
		}
		if err := os.MkdirAll(dir, files.PublicDir); err != nil {
			return err
		}
		health, err := s.health(ctx, cluster)
		err = errors.Join(err, files.Write(filepath.Join(dir, "eks-health.txt"), []byte(health), files.Public),
			s.saveConsoles(ctx, cluster, dir))
		if s.options.ClusterLogging {
			err = errors.Join(err, s.saveClusterLogs(ctx, dir))
		}
		return errors.Join(err, s.collectNodeLogs(ctx, "down"))
	})(ctx, nil)
}

func (s *session) health(ctx context.Context, cluster *types.Cluster) (string, error) {
	var lines strings.Builder
	fmt.Fprintf(&lines, "cluster %s: %s\n", s.name, eksaccount.ClusterState(cluster))
	name := eksaccount.NodesName(s.options.Run)
	group, err := s.NodeGroup(ctx, s.name, name)
	if group != nil {
		fmt.Fprintf(&lines, "node group %s: %s\n", name, eksaccount.NodeGroupState(group))
	}
	if s.options.UnmanagedNodes {
		failures, activitiesErr := failedActivities(ctx, s.Account, name)
		err = errors.Join(err, activitiesErr)
		for _, failure := range failures {
			fmt.Fprintf(&lines, "auto scaling group %s: %s\n", name, failure)
		}
	}
	for _, a := range s.addons {
		found, addonErr := s.Addon(ctx, s.name, a.Name)
		if err = errors.Join(err, addonErr); found != nil {
			fmt.Fprintf(&lines, "add-on %s %s: %s\n", a.Name, aws.ToString(found.AddonVersion), eksaccount.AddonState(found))
		}
	}
	return lines.String(), err
}

func (s *session) saveConsoles(ctx context.Context, cluster *types.Cluster, dir string) error {
	instances, err := s.Instances(ctx, s.clusterFilter())
	if len(instances) == 0 {
		return err
	}
	ready := s.readyInstances(ctx, cluster)
	for _, instance := range instances {
		if id := aws.ToString(instance.InstanceId); !ready[id] {
			err = errors.Join(err, s.saveConsole(ctx, id, dir))
		}
	}
	return err
}

func (s *session) saveConsole(ctx context.Context, instance, dir string) error {
	out, err := s.EC2.GetConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: &instance, Latest: aws.Bool(true)})
	if eksaccount.HasCode(err, "UnsupportedOperation") { // only Nitro instances have the latest
		out, err = s.EC2.GetConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: &instance})
	}
	if err != nil {
		return err
	}
	console, err := base64.StdEncoding.DecodeString(aws.ToString(out.Output))
	if err != nil {
		return fmt.Errorf("the console of %s: %w", instance, err)
	}
	return files.Write(filepath.Join(dir, "console-"+instance+".log"), console, files.Public)
}

// readyInstances is empty if the cluster cannot be asked, so that every console is saved.
func (s *session) readyInstances(ctx context.Context, cluster *types.Cluster) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	client, err := s.Client(ctx, cluster)
	if err != nil {
		return nil
	}
	defer client.Close()
	nodes, err := kube.Call[corev1.NodeList](ctx, client, kube.Request{Path: kube.Nodes.Path("")})
	if err != nil {
		return nil
	}
	ready := map[string]bool{}
	for _, node := range nodes.Items {
		ready[path.Base(node.Spec.ProviderID)] = isReady(&node)
	}
	return ready
}
