package eks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/mark"
)

func listNodes(ctx context.Context, view *gate.View) ([]*corev1.Node, error) {
	return kube.List[corev1.Node](ctx, (*kube.View)(view), kube.Nodes.All(), nil)
}

func isReady(node *corev1.Node) bool {
	_, condition := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	return condition != nil && condition.Status == corev1.ConditionTrue && node.DeletionTimestamp == nil
}

// firstFew keeps a reason short in a large cluster.
func firstFew(troubles []string) string {
	const listed = 3
	return strings.Join(troubles[:min(len(troubles), listed)], "; ")
}

// kubeletsCheck is needed because a node is Ready before EKS signs its serving certificate, without which logs and exec fail.
func kubeletsCheck() gate.Check {
	var answered sync.Map // by the node's UID
	observe := func(ctx context.Context, view *gate.View) gate.Observation {
		nodes, err := listNodes(ctx, view)
		if err != nil {
			return gate.Unable(err)
		}
		nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return !isReady(node) })
		failures := make([]error, len(nodes))
		var asking errgroup.Group
		asking.SetLimit(16)
		for i, node := range nodes {
			if _, known := answered.Load(node.UID); !known {
				view.Poll()
				asking.Go(func() error {
					if failures[i] = askKubelet(ctx, clientOf(view), node.Name); failures[i] == nil {
						answered.Store(node.UID, true)
					}
					return nil
				})
			}
		}
		_ = asking.Wait() // each has kept its own error
		return judgeKubelets(nodes, failures)
	}
	return gate.Check{Name: "kubelets", Expected: "each ready node's kubelet to answer through the apiserver", Observe: observe}
}

func askKubelet(ctx context.Context, client *kube.Client, node string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := client.Do(ctx, kube.Request{Path: kube.Nodes.Path("", node, "proxy", "healthz")})
	return err
}

// judgeKubelets is given the error, or nil, of each node's kubelet.
func judgeKubelets(nodes []*corev1.Node, failures []error) gate.Observation {
	var silent []string
	for i, err := range failures {
		if kube.LacksRight(err) {
			return gate.Proven("not asked").Weakened(gate.Partial, err.Error())
		} else if err != nil {
			silent = append(silent, fmt.Sprintf("node/%s: %v", nodes[i].Name, err))
		}
	}
	if len(nodes) == 0 {
		return gate.NotYet("there is no ready node")
	} else if len(silent) > 0 {
		seen := gate.NotYet("%d/%d answer; %s", len(nodes)-len(silent), len(nodes), firstFew(silent))
		seen.LooksReady = true
		return seen
	}
	seen := gate.Proven("%s answered", text.Count(len(nodes), "kubelet"))
	if slices.ContainsFunc(nodes, mark.IsSimulatedNode) {
		return seen.Weakened(gate.Simulated, "nodes are simulated")
	}
	return seen
}
