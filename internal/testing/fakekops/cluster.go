package fakekops

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/internal/testing/fakecluster"
)

// role has a spelling for flags and nodes, one for validation failures, and one for stored groups.
type role struct{ flag, internal, stored string }

var (
	controlPlane = role{"control-plane", "ControlPlane", "Master"}
	worker       = role{"node", "Node", "Node"}
	bastionRole  = role{"bastion", "Bastion", "Bastion"}
	// These run a part of the control plane on machines of their own.
	apiServer         = role{"apiserver", "APIServer", "APIServer"}
	etcd              = role{"etcd", "Etcd", "Etcd"}
	scheduler         = role{"scheduler", "Scheduler", "Scheduler"}
	controllerManager = role{"kubecontrollermanager", "KubeControllerManager", "KubeControllerManager"}
)

// roles are in the order in which they are rolled.
var roles = []role{bastionRole, etcd, controlPlane, apiServer, scheduler, controllerManager, worker}

func storedRole(name string) role {
	if i := slices.IndexFunc(roles, func(r role) bool { return r.stored == name }); i >= 0 {
		return roles[i]
	}
	return worker
}

type group struct {
	name string
	role role
	size int
	// launches is the kubelet version of its new machines. It is empty until the group exists in the cloud.
	launches string
	// nodeup is the version of the kops that last updated it.
	nodeup string
}

type machine struct {
	name, version, nodeup string
	group                 group
}

// status is all of a cluster that changes.
type status struct {
	release   string
	labels    map[string]string
	groups    []group
	machines  []machine
	resources []string
	// updatedBy is the version of the last kops to update it.
	updatedBy *version.Version
	backing   *fakecluster.Cluster
}

type cluster struct {
	cloud               *Cloud
	name, cloudProvider string
	image, discovery    string
	hasCNI              bool
	// listsGroupLabel is set when the groups have their own label in spec.nodeLabels.
	listsGroupLabel bool
	created         time.Time

	life     context.Context //nolint:containedctx // machines start long after the command that made them
	end      context.CancelFunc
	starting sync.WaitGroup

	validations, deletions atomic.Int64

	mu sync.Mutex
	status
}

func newCluster(cloud *Cloud, name string) *cluster {
	c := &cluster{cloud: cloud, name: name}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

func (c *cluster) snapshot() status {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.status
	s.groups = slices.Clone(s.groups)
	s.machines = slices.Clone(s.machines)
	return s
}

func (c *cluster) change(edit func(*status)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.status)
}

func (c *cluster) describe() []string {
	s := c.snapshot()
	lines := []string{"spec " + c.name}
	for _, kind := range s.resources {
		lines = append(lines, kind+" "+c.name)
	}
	for _, m := range s.machines {
		lines = append(lines, "machine "+m.name)
	}
	return lines
}

func (c *cluster) destroy() error {
	c.end()
	c.starting.Wait()
	if backing := c.snapshot().backing; backing != nil {
		return backing.Close()
	}
	return nil
}

func kubeletVersion(release string) string {
	name := strings.TrimPrefix(path.Base(release), "v")
	if strings.Count(name, ".") == 1 {
		name += ".0"
	}
	return "v" + name
}

// launch makes a machine, which starts in its own time.
func (c *cluster) launch(g group) {
	m := machine{version: g.launches, nodeup: g.nodeup, group: g}
	c.change(func(s *status) {
		for i := 1; m.name == "" || slices.ContainsFunc(s.machines, func(other machine) bool { return other.name == m.name }); i++ {
			m.name = fmt.Sprintf("%s-%s-%d", g.name, strings.NewReplacer(".", "-", "+", "-").Replace(g.launches), i)
		}
		s.machines = append(s.machines, m)
	})
	lost := g.role == worker && strings.HasSuffix(m.name, "-1") && c.cloud.Has(OneWorkerLost)
	if g.role != bastionRole && !lost {
		c.starting.Go(func() { _ = c.start(c.life, m) }) // a machine that fails shows in validation
	}
}

var staticPods = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}

const groupLabel = "kops.k8s.io/instancegroup"

// labelsNodes reports whether a node gets its group's name as a label.
func (c *cluster) labelsNodes(kops *version.Version) bool {
	switch c.cloudProvider {
	case "azure":
		return true
	case "gce":
		return kops.AtLeast(version.MustParseGeneric("1.35.2"))
	case "digitalocean":
		return false
	}
	return c.listsGroupLabel
}

func (c *cluster) start(ctx context.Context, m machine) error {
	backing := c.snapshot().backing
	isControlPlane := m.group.role == controlPlane
	outlast := func(fault Fault) func() error { return func() error { return c.cloud.Outlast(ctx, fault) } }
	var steps []func() error
	if isControlPlane {
		steps = append(steps, outlast(NoBoot), func() error { return backing.Boot(ctx, 0) })
	}
	node := fakecluster.Node{
		Name:         m.name,
		Version:      m.version,
		ControlPlane: isControlPlane,
		Labels:       map[string]string{},
	}
	if c.labelsNodes(version.MustParseGeneric(m.nodeup)) {
		node.Labels[groupLabel] = m.group.name
	}
	if m.group.role == apiServer {
		node.Labels["node-role.kubernetes.io/api-server"] = ""
	}
	steps = append(steps, c.findEtcd, outlast(NoJoin), func() error { return backing.Join(ctx, node) })
	if isControlPlane {
		steps = append(steps, func() error { return backing.InstallCoreDNS(ctx) })
		for _, app := range staticPods {
			steps = append(steps, func() error {
				_, err := backing.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Name: app + "-" + m.name, Labels: map[string]string{"k8s-app": app}},
					Spec: corev1.PodSpec{
						NodeName:          m.name,
						PriorityClassName: "system-cluster-critical",
						Containers:        []corev1.Container{{Name: app, Image: app}},
					},
				}, metav1.CreateOptions{})
				return err
			})
		}
	}
	if !c.hasCNI {
		steps = append(steps, func() error { return backing.FindCNI(ctx) })
	}
	for _, step := range append(steps, outlast(NotReady), func() error { return backing.MarkReady(ctx, m.name) }) {
		if err := fakecluster.Persist(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// findEtcd fails while etcd has a group of its own that has not been started.
func (c *cluster) findEtcd() error {
	if slices.ContainsFunc(c.snapshot().groups, func(g group) bool { return g.role == etcd && g.launches == "" }) {
		return errors.New("etcd does not answer")
	}
	return nil
}

// terminate removes a machine and its node. The apiserver goes with the last control-plane machine.
func (c *cluster) terminate(ctx context.Context, m machine) error {
	backing := c.snapshot().backing
	if m.group.role != bastionRole {
		pods := metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name}
		if err := backing.Client.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), pods); err != nil {
			return err
		}
		if err := backing.Client.CoreV1().Nodes().Delete(ctx, m.name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	c.change(func(s *status) {
		s.machines = slices.DeleteFunc(s.machines, func(other machine) bool { return other.name == m.name })
	})
	if m.group.role == controlPlane && m.group.size == 1 {
		backing.StopAPIServer(0)
	}
	return nil
}
