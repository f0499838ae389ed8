package fakekops

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/phasegate/phasegate/internal/kube"
)

type validation struct {
	Failures []failure    `json:"failures,omitempty"`
	Nodes    []nodeStatus `json:"nodes,omitempty"`
}

type failure struct {
	Type    string             `json:"type"`
	Name    string             `json:"name"`
	Message string             `json:"message"`
	Group   *object[groupSpec] `json:"instanceGroup,omitempty"`
}

type nodeStatus struct {
	Name   string `json:"name"`
	Role   string `json:"role"`
	Status string `json:"status"`
}

func (v *validation) fail(kind, name string, g *group, format string, args ...any) {
	added := failure{Type: kind, Name: name, Message: fmt.Sprintf(format, args...)}
	if g != nil {
		added.Group = &object[groupSpec]{Metadata: metadata{Name: g.name}, Spec: groupSpec{g.role.internal, &g.size}}
	}
	v.Failures = append(v.Failures, added)
}

// validationPause stands for kops's ten seconds.
const validationPause = 100 * time.Millisecond

func (c *command) validate() func(context.Context) error {
	format := c.flags.StringP("output", "o", "table", "")
	wait := c.flags.Duration("wait", 0, "")
	count := c.flags.Int("count", 0, "")
	c.accept("kubeconfig") // kops takes it, and uses a credential of its own all the same
	c.acceptAPIFlags()
	var tolerated int
	if c.since("1.37") {
		c.flags.IntVar(&tolerated, "max-unready-nodes", 0, "")
	}
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if c.Has(SilentValidate) {
			return nil
		}
		c.warn("validating cluster %s", found.name)
		for passes, deadline := 0, time.Now().Add(*wait); ; {
			err := c.validateOnce(ctx, found, *format, tolerated)
			passes++
			if err != nil {
				passes = 0
			} else if passes < *count {
				err = fmt.Errorf("cluster passed validation %d consecutive times", passes)
			}
			switch {
			case err == nil:
				return nil
			case *wait == 0:
				return fmt.Errorf("validation failed: %w", err)
			case !kube.Pause(ctx, validationPause) || time.Now().After(deadline):
				return errors.New("validation failed: wait time exceeded during validation")
			}
		}
	})
}

func (c *command) validateOnce(ctx context.Context, found *cluster, format string, tolerated int) error {
	result, err := found.validate(ctx)
	if err != nil {
		return fmt.Errorf("unexpected error during validation: %w", err)
	}
	ofWorker := func(f failure) bool {
		return (f.Type == "Machine" || f.Type == "Node") && f.Group != nil && f.Group.Spec.Role == worker.internal
	}
	if others := slices.DeleteFunc(slices.Clone(result.Failures), ofWorker); len(result.Failures)-len(others) <= tolerated {
		result.Failures = others
	}
	if err := c.print(format, result); err != nil || len(result.Failures) == 0 {
		return err
	}
	return errors.New("cluster not yet healthy")
}

func (c *cluster) listNodes(ctx context.Context) ([]corev1.Node, error) {
	backing := c.snapshot().backing
	if backing == nil || c.cloud.Has(NoAddress) {
		return nil, fmt.Errorf("lookup api.%s: no such host", c.name)
	}
	nodes, err := backing.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("error listing nodes: %w", err)
	}
	return nodes.Items, nil
}

func (c *cluster) validate(ctx context.Context) (result validation, err error) {
	if c.cloud.Has(PlaceholderDNS) && !c.cloud.Has(NoAddress) {
		result.fail("dns", "apiserver", nil, "Validation Failed\n\nThe API DNS record still has the placeholder address 203.0.113.123.")
		return result, nil
	}
	nodes, err := c.listNodes(ctx)
	if err != nil {
		return result, err
	}
	s := c.snapshot()
	pods, err := s.backing.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return result, fmt.Errorf("cannot get pod health: %w", err)
	}
	for _, g := range s.groups {
		if machines := len(s.machinesOf(g)); g.launches == "" {
			result.fail("InstanceGroup", g.name, &g, "InstanceGroup %q is missing from the cloud provider", g.name)
		} else if machines < g.size {
			result.fail("InstanceGroup", g.name, &g, "InstanceGroup %q did not have enough nodes %d vs %d", g.name, machines, g.size)
		}
	}
	for _, m := range s.machines {
		if i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == m.name }); i >= 0 {
			result.addNode(m, nodes[i], pods.Items)
		} else if m.group.role != bastionRole {
			result.fail("Machine", m.name, &m.group, "machine %q has not yet joined cluster", m.name)
		}
	}
	for _, pod := range pods.Items {
		result.addPod(pod, s.machines)
	}
	if c.cloud.Has(CrashLoop) && c.validations.Add(1)%2 == 0 {
		result.fail("Pod", "kube-system/crashing", nil, `system-cluster-critical pod "crashing" is not ready (main)`)
	}
	rand.Shuffle(len(result.Failures), func(i, j int) { result.Failures[i], result.Failures[j] = result.Failures[j], result.Failures[i] })
	return result, nil
}

func (s status) machinesOf(g group) []machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m machine) bool { return m.group.name != g.name })
}

func (v *validation) addNode(m machine, node corev1.Node, pods []corev1.Pod) {
	has := func(kind corev1.NodeConditionType) bool {
		_, condition := nodeutil.GetNodeCondition(&node.Status, kind)
		return condition != nil && condition.Status == corev1.ConditionTrue
	}
	if !has(corev1.NodeReady) || has(corev1.NodeNetworkUnavailable) {
		v.Nodes = append(v.Nodes, nodeStatus{m.name, m.group.role.flag, "False"})
		v.fail("Node", m.name, &m.group, "node %q of role %q is not ready", m.name, m.group.role.flag)
		return
	}
	v.Nodes = append(v.Nodes, nodeStatus{m.name, m.group.role.flag, "True"})
	for _, app := range staticPods {
		if m.group.role == controlPlane &&
			!slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == m.name && pod.Labels["k8s-app"] == app }) {
			v.fail("Node", m.name, &m.group, "control-plane node %q is missing %s pod", m.name, app)
		}
	}
}

func (v *validation) addPod(pod corev1.Pod, machines []machine) {
	priority := pod.Spec.PriorityClassName
	state := "is not ready"
	if !strings.HasPrefix(priority, "system-") || pod.Status.Phase == corev1.PodSucceeded || kube.IsPodReady(&pod) {
		return
	} else if pod.Status.Phase == corev1.PodPending {
		state = "is pending"
	}
	var on *group
	runsPod := func(m machine) bool { return m.name == pod.Spec.NodeName }
	if i := slices.IndexFunc(machines, runsPod); i >= 0 && priority == "system-node-critical" {
		on = &machines[i].group
	}
	v.fail("Pod", pod.Namespace+"/"+pod.Name, on, "%s pod %q %s", priority, pod.Name, state)
}
