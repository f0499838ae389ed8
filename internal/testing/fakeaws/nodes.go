package fakeaws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/phasegate/phasegate/internal/kube/mark"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// nodeSet is what the nodes of one group have in common.
type nodeSet struct {
	name, role, subnet string
	labels             map[string]string
	taints             []corev1.Taint
	// namedByID names each node for its instance, and not for its address.
	namedByID bool
}

// setLabel says which nodeSet a node is of.
const setLabel = "fakeaws/set"

// join makes nodes of instances, and says in EKS's words why they are not ready, if they are not.
func (a *AWS) join(ctx context.Context, c *cluster, set nodeSet, machines []machine) (trouble string, _ error) {
	if online, err := a.hasWayOut(ctx, c, set.subnet); !online || a.behaviour.NodesNeverJoin {
		return "Instances failed to join the kubernetes cluster", err
	}
	networked, err := a.hasCNI(ctx, c, set.role)
	if err != nil {
		return "", err
	}
	if ready, err := c.plane.setNodes(ctx, set, machines, networked); !ready {
		return "Unhealthy nodes in the kubernetes cluster", err
	}
	return "", nil
}

func (a *AWS) hasCNI(ctx context.Context, c *cluster, role string) (bool, error) {
	switch {
	case c.Compute.Enabled:
		return true, nil
	case c.isIPv6() && !a.inlineAllows(ctx, role, "ec2:AssignIpv6Addresses"):
		return false, nil
	case c.plane.local == nil:
		return true, nil
	}
	_, err := c.plane.client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "aws-node", metav1.GetOptions{})
	return err == nil, unlessNotFound(err)
}

func unlessNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

const noCNI = `{"status":{"conditions":[{"type":"Ready","status":"False","reason":"KubeletNotReady",` +
	`"message":"container runtime network not ready: cni plugin not initialized"}]}}`

// setNodes gives a set a node for each machine, and no other. It keeps them from being Ready unless they are networked.
func (p *plane) setNodes(ctx context.Context, set nodeSet, machines []machine, networked bool) (ready bool, _ error) {
	if p.local == nil {
		return networked, nil
	}
	if err := p.local.SetNodes(ctx, simulation.NodeGroup{Name: "none"}); err != nil { // which starts the kubelets
		return false, err
	}
	nodes := p.client.CoreV1().Nodes()
	existing, err := nodes.List(ctx, metav1.ListOptions{LabelSelector: setLabel + "=" + set.name})
	if err != nil {
		return false, err
	}
	ready = true
	for _, m := range machines {
		var node *corev1.Node
		if i := slices.IndexFunc(existing.Items, m.is); i >= 0 {
			node = &existing.Items[i]
		} else if node, err = nodes.Create(ctx, p.newNode(set, m), metav1.CreateOptions{}); err != nil {
			return false, err
		}
		if _, held := node.Labels[simulation.StayPendingLabel]; held && networked {
			release := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, simulation.StayPendingLabel)
			_, err = nodes.Patch(ctx, node.Name, types.MergePatchType, release, metav1.PatchOptions{})
		} else if held {
			_, err = nodes.PatchStatus(ctx, node.Name, []byte(noCNI))
		}
		if err != nil {
			return false, err
		}
		_, condition := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
		ready = ready && condition != nil && condition.Status == corev1.ConditionTrue
	}
	for _, node := range existing.Items {
		if !slices.ContainsFunc(machines, func(m machine) bool { return m.is(node) }) {
			if err := p.removeNode(ctx, node.Name); err != nil {
				return false, err
			}
		}
	}
	return ready, nil
}

func (m machine) is(node corev1.Node) bool {
	return strings.HasSuffix(node.Spec.ProviderID, "/"+m.instance)
}

func gitVersion(version string) string { return "v" + version + ".0-eks-fa4e000" }

func (p *plane) newNode(set nodeSet, m machine) *corev1.Node {
	p.addresses++
	address := fmt.Sprintf("192.168.%d.%d", p.addresses/256, p.addresses%256)
	name := "ip-" + strings.ReplaceAll(address, ".", "-") + "." + Region + ".compute.internal"
	if set.namedByID {
		name = m.instance
	}
	p.joins.Store(name, time.Now())
	labels := map[string]string{setLabel: set.name, simulation.StayPendingLabel: "", corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}
	maps.Copy(labels, set.labels)
	plenty := resource.MustParse("1T")
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: plenty, corev1.ResourceMemory: plenty, corev1.ResourceEphemeralStorage: plenty, corev1.ResourcePods: plenty,
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{mark.Node: "fake"}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + Region + "a/" + m.instance, Taints: set.taints},
		Status: corev1.NodeStatus{
			// kwok clears the addresses unless there is one of each type.
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}, {Type: corev1.NodeHostName, Address: name}},
			Capacity:  capacity, Allocatable: capacity,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: gitVersion(m.version)},
		},
	}
}

// removeNode takes its pods too, which the controller manager would collect only after a minute.
func (p *plane) removeNode(ctx context.Context, name string) error {
	if err := unlessNotFound(p.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
		return err
	}
	pods, err := p.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if err := unlessNotFound(p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))); err != nil {
			return err
		}
	}
	return nil
}
