package simulation

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"runtime"
	"slices"

	"github.com/go-logr/logr/funcr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	nodefast "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	heartbeat "sigs.k8s.io/kwok/kustomize/stage/node/heartbeat-with-lease"
	podfast "sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	kwokapi "sigs.k8s.io/kwok/pkg/apis/internalversion"
	kwokconfig "sigs.k8s.io/kwok/pkg/config"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	kwoklog "sigs.k8s.io/kwok/pkg/log"

	"github.com/phasegate/phasegate/internal/kube/mark"
)

// StayPendingLabel keeps a simulated pod Pending, or a simulated node as it is, until it is removed.
const StayPendingLabel = "phasegate/hold"

// groupLabel says which call of SetNodes owns a node.
const groupLabel = "phasegate/node-group"

const kubeletPort = 10250

// capacity has each resource that every real node has, in amounts that no install uses up.
var capacity = corev1.ResourceList{
	corev1.ResourceCPU:              resource.MustParse("1k"),
	corev1.ResourceMemory:           resource.MustParse("1Ti"),
	corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
	corev1.ResourcePods:             resource.MustParse("1M"),
}

func clientset(config *rest.Config) (*kubernetes.Clientset, error) {
	config = rest.CopyConfig(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.WarningHandler = rest.NoWarnings{}
	return kubernetes.NewForConfig(config)
}

// StartKubelets plays the kubelet, until ctx ends, for every node with kwok's annotation. It leaves out the pods that have a backend by image.
func (n *Network) StartKubelets(ctx context.Context, log io.Writer) error {
	client, err := clientset(n.config.REST)
	if err != nil {
		return err
	}
	stages, err := kubeletStages()
	if err != nil {
		return fmt.Errorf("kwok's stages: %w", err)
	}
	const workers = 8
	kubelets, err := controllers.NewController(controllers.Config{
		TypedClient: disregarding{client, n.pods.Runs}, DisregardStatusWithLabelSelector: disregardLabel,
		ManageNodesWithAnnotationSelector: mark.Node + "=fake", LocalStages: stages,
		CIDR: "10.244.0.1/16", NodePort: kubeletPort, ID: "phasegate", NodeLeaseDurationSeconds: 40,
		NodeLeaseParallelism: workers, NodePlayStageParallelism: workers, PodPlayStageParallelism: workers, PodsOnNodeSyncParallelism: workers,
	})
	if err != nil {
		return err
	}
	ctx = kwoklog.NewContext(ctx, kwoklog.NewLogger(log, kwoklog.LevelWarn))
	ctx = klog.NewContext(ctx, funcr.NewJSON(func(line string) { _, _ = fmt.Fprintln(log, line) }, funcr.Options{}))
	return kubelets.Start(ctx)
}

// runsToAnEnd selects a Job's running pod, and any other that is not to be restarted and shows no sign of being a server.
var runsToAnEnd = []kwokapi.MatchExpression{
	{JQ: &kwokapi.SelectorJQ{Key: ".metadata.deletionTimestamp", Operator: kwokapi.SelectorOpDoesNotExist}},
	{JQ: &kwokapi.SelectorJQ{Key: ".status.phase", Operator: kwokapi.SelectorOpIn, Values: []string{string(corev1.PodRunning)}}},
	{JQ: &kwokapi.SelectorJQ{Operator: kwokapi.SelectorOpExists, Key: `select(any(.metadata.ownerReferences[]?; .kind == "Job") or
		(.spec.restartPolicy != "Always" and all(.spec.containers[]; .ports == null and .readinessProbe == null))) | .kind // "Pod"`}},
}

// RunsToAnEnd is the same rule, for a pod with no owner.
func RunsToAnEnd(pod *corev1.Pod) bool {
	isServer := func(c corev1.Container) bool { return c.Ports != nil || c.ReadinessProbe != nil }
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !slices.ContainsFunc(pod.Spec.Containers, isServer)
}

func kubeletStages() (map[kwokapi.StageResourceRef][]*kwokapi.Stage, error) {
	holdable := []string{nodefast.DefaultNodeInit, podfast.DefaultPodComplete, podfast.DefaultPodReady}
	stages := map[kwokapi.StageResourceRef][]*kwokapi.Stage{}
	for _, definition := range slices.Concat(holdable, []string{heartbeat.DefaultNodeHeartbeatWithLease, podfast.DefaultPodDelete}) {
		original := definition
		if definition == podfast.DefaultPodReady {
			// The status template is the last thing in the definition.
			definition += fmt.Sprintf("\n      message: %q\n", mark.PodMessage)
		}
		stage, err := kwokconfig.UnmarshalWithType[*kwokapi.Stage](definition)
		if err != nil {
			return nil, err
		}
		if original == podfast.DefaultPodComplete {
			stage.Spec.Selector.MatchExpressions = runsToAnEnd
		}
		if slices.Contains(holdable, original) {
			stage.Spec.Selector.MatchExpressions = append(stage.Spec.Selector.MatchExpressions, kwokapi.MatchExpression{
				JQ: &kwokapi.SelectorJQ{Key: fmt.Sprintf(".metadata.labels[%q]", StayPendingLabel), Operator: kwokapi.SelectorOpDoesNotExist},
			})
		}
		stages[stage.Spec.ResourceRef] = append(stages[stage.Spec.ResourceRef], stage)
	}
	return stages, nil
}

// NodeGroup is a number of nodes named NAME-1, NAME-2 and so on.
type NodeGroup struct {
	// Name starts the name of each node.
	Name string
	// Count is how many nodes there should be. Zero removes them all.
	Count int
	// Labels are added to the usual ones of a node.
	Labels map[string]string
	// Version is what their kubelets report. Empty means the apiserver's.
	Version string
	// HostsControlPlane gives the first node that role and no taint, as in a one-node kind cluster. Some operators run nowhere else.
	HostsControlPlane bool
}

// SetNodes creates and deletes nodes until the group has as many as it should.
func SetNodes(ctx context.Context, config *rest.Config, group NodeGroup) error {
	client, err := clientset(config)
	if err != nil {
		return err
	}
	nodes := client.CoreV1().Nodes()
	existing, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if group.Version == "" {
		server, err := client.Discovery().ServerVersion()
		if err != nil {
			return err
		}
		group.Version = server.GitVersion
	}
	wanted := map[string]bool{}
	for i := range group.Count {
		wanted[fmt.Sprintf("%s-%d", group.Name, i+1)] = true
	}
	var writes errgroup.Group
	writes.SetLimit(16)
	address := netip.MustParseAddr("10.240.0.0")
	for _, node := range existing.Items {
		if used, err := netip.ParseAddr(nodeAddress(&node)); err == nil && mark.IsSimulatedNode(&node) && address.Less(used) {
			address = used
		}
		if !wanted[node.Name] && node.Labels[groupLabel] == group.Name {
			writes.Go(func() error { return nodes.Delete(ctx, node.Name, metav1.DeleteOptions{}) })
		}
		delete(wanted, node.Name)
	}
	for name := range wanted {
		address = address.Next()
		node := group.node(name, address)
		writes.Go(func() error {
			_, err := nodes.Create(ctx, node, metav1.CreateOptions{})
			return err
		})
	}
	return writes.Wait()
}

func (g NodeGroup) node(name string, address netip.Addr) *corev1.Node {
	labels := map[string]string{
		groupLabel:             g.Name,
		corev1.LabelHostname:   name,
		corev1.LabelOSStable:   "linux",
		corev1.LabelArchStable: runtime.GOARCH,
	}
	maps.Copy(labels, g.Labels)
	if g.HostsControlPlane && name == g.Name+"-1" {
		labels["node-role.kubernetes.io/control-plane"] = ""
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{mark.Node: "fake"}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}, {Type: corev1.NodeHostName, Address: name}},
			Capacity:  capacity, Allocatable: capacity,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: g.Version, Architecture: runtime.GOARCH},
		},
	}
}

func nodeAddress(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
