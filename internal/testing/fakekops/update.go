package fakekops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"

	"github.com/phasegate/phasegate/internal/kube/kubeconfig"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/testing/fakecluster"
)

// updating is what the flags of an update ask for.
type updating struct {
	roles                 []string
	downgrade, ignoreSkew bool
}

func (c *command) update() func(context.Context) error {
	yes := c.flags.BoolP("yes", "y", false, "")
	writeKubeconfig := c.flags.Bool("create-kube-config", true, "")
	admin := c.adminFlag()
	c.flags.Bool("prune", false, "")
	c.acceptAPIFlags()
	var wanted updating
	c.flags.BoolVar(&wanted.downgrade, "allow-kops-downgrade", false, "")
	if c.since("1.31.0") {
		c.flags.StringSliceVar(&wanted.roles, "instance-group-roles", nil, "")
		c.flags.BoolVar(&wanted.ignoreSkew, "ignore-kubelet-version-skew", false, "")
	}
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if !*yes {
			c.say("Must specify --yes to apply changes")
			return nil
		}
		if err := c.apply(ctx, found, wanted); err != nil {
			return err
		}
		if *writeKubeconfig || *admin != 0 {
			return c.writeKubeconfig(found, c.kubeconfigPath(), *admin != 0)
		}
		return nil
	})
}

func (c *command) apply(ctx context.Context, found *cluster, wanted updating) error {
	s := found.snapshot()
	if s.updatedBy != nil && c.version.LessThan(s.updatedBy) && !wanted.downgrade {
		return errors.New("kops version older than last used to update the cluster")
	}
	err := errors.Join(
		c.findHash(c.Getenv("KOPS_BASE_URL"), "linux/%s/nodeup"), c.findHash(s.release, "bin/linux/%s/kubelet"),
		c.s3.checkPublic(found.discovery),
	)
	if err != nil {
		return err
	}
	if err := c.makeNetwork(ctx, found); err != nil {
		return err
	}
	for i, g := range s.groups {
		if len(wanted.roles) == 0 || slices.Contains(wanted.roles, g.role.flag) {
			if err := c.updateGroup(ctx, found, i, wanted); err != nil {
				return err
			}
		}
	}
	c.say("Cluster changes have been applied to the cloud.")
	return nil
}

// findHash looks only for a build in Cloud Storage. kops wants both architectures unless KOPS_ARCH names one.
func (c *command) findHash(base, file string) error {
	base = strings.Replace(base, "https://storage.googleapis.com/", "gs://", 1)
	if !strings.HasPrefix(base, "gs://") {
		return nil
	}
	for arch := range strings.FieldsSeq(cmp.Or(c.Getenv("KOPS_ARCH"), "amd64 arm64")) {
		url := base + "/" + fmt.Sprintf(file, arch)
		if _, ok := c.Storage.Read(url + ".sha256"); !ok {
			return fmt.Errorf("cannot determine hash for %q", url)
		}
	}
	return nil
}

func (c *command) makeNetwork(ctx context.Context, found *cluster) error {
	found.change(func(s *status) { s.updatedBy = c.version })
	if found.snapshot().backing != nil {
		return nil
	}
	if c.Has(VPCQuota) {
		found.change(func(s *status) { s.resources = []string{"iam"} })
		return errors.New("error running tasks: error creating VPC: VpcLimitExceeded: The maximum number of VPCs has been reached")
	}
	backing, err := fakecluster.New(ctx, localcluster.Config{
		Dir: localcluster.Dir(c.program.Dir), Programs: c.programs, Replicas: 1, Names: []string{"api.internal." + found.name},
	})
	if err == nil {
		found.change(func(s *status) {
			s.backing = backing
			s.resources = []string{"iam", "vpc"}
		})
	}
	return err
}

func (c *command) updateGroup(ctx context.Context, found *cluster, index int, wanted updating) error {
	s := found.snapshot()
	g := s.groups[index]
	was := g.launches
	g.launches = kubeletVersion(s.release)
	g.nodeup = c.version.String()
	if g.role == worker {
		if c.Has(InstanceQuota) {
			return errors.New("error running tasks: VcpuLimitExceeded: You have requested more vCPU capacity than your current limit")
		}
		if running := c.controlPlaneVersion(ctx); running != nil && !wanted.ignoreSkew {
			// Until 1.35 a release's URL is compared with a version, and the files are then sought among the releases.
			if strings.Contains(s.release, "://") && running.PreRelease() != "" && running.Patch() == 0 && !c.since("1.35") {
				return fmt.Errorf("cannot determine hash for the kubelet of release %s", running)
			}
			if running.LessThan(version.MustParseSemantic(g.launches)) {
				g.launches = "v" + running.String()
			}
		}
	}
	found.change(func(s *status) { s.groups[index] = g })
	if was == "" {
		for range g.size {
			found.launch(g)
		}
	} else if was != g.launches && g.role == controlPlane && c.Has(UpdateRestartsAPI) {
		s.backing.StopAPIServer(0)
		found.starting.Go(func() {
			if c.Outlast(found.life, NoBoot) == nil {
				_ = s.backing.Boot(found.life, 0) // a failure shows in validation
			}
		})
	}
	return nil
}

// controlPlaneVersion is the lowest of its kubelets', at which workers are held. Like kops, it says nothing if it cannot look.
func (c *command) controlPlaneVersion(ctx context.Context) (lowest *version.Version) {
	client, err := c.usersClient()
	if err != nil {
		return nil
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: fakecluster.ControlPlaneRole})
	if err != nil {
		return nil
	}
	for _, node := range nodes.Items {
		if running := version.MustParseSemantic(node.Status.NodeInfo.KubeletVersion); lowest == nil || running.LessThan(lowest) {
			lowest = running
		}
	}
	return lowest
}

// usersClient goes through the caller's kubeconfig, which most commands do not.
func (c *command) usersClient() (kubernetes.Interface, error) {
	loaded, err := kubeconfig.Load(c.kubeconfigPath(), c.at.name)
	if err != nil {
		return nil, err
	} else if loaded.Config.Host == "https://api."+c.at.name {
		return nil, fmt.Errorf("lookup api.%s: no such host", c.at.name)
	}
	return kubernetes.NewForConfig(loaded.Config)
}
