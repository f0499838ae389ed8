package eks

import (
	"context"
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
)

const (
	poolPhase = "node-pool"
	// poolName is that of our NodeClass and our NodePool.
	poolName        = "phasegate"
	poolLabel       = "karpenter.sh/nodepool"
	placeholderName = "phasegate-placeholder"
)

var (
	nodeClasses = kube.Resource{Group: "eks.amazonaws.com", Version: "v1", Plural: "nodeclasses", Kind: "NodeClass"}
	nodePools   = kube.Resource{Group: "karpenter.sh", Version: "v1", Plural: "nodepools", Kind: "NodePool"}

	autoClusterPolicies = []string{
		"AmazonEKSComputePolicy", "AmazonEKSBlockStoragePolicy", "AmazonEKSLoadBalancingPolicy", "AmazonEKSNetworkingPolicy",
	}
	autoNodePolicies = []string{"AmazonEKSWorkerNodeMinimalPolicy", "AmazonEC2ContainerRegistryPullOnly"}
)

// enableAutoMode sets all that EKS takes only together. A built-in pool makes EKS create the default NodeClass and admit the node role.
func enableAutoMode(input *awseks.CreateClusterInput, nodeRole string) {
	input.ComputeConfig = &types.ComputeConfigRequest{Enabled: aws.Bool(true), NodePools: []string{"system"}, NodeRoleArn: &nodeRole}
	input.StorageConfig = &types.StorageConfigRequest{BlockStorage: &types.BlockStorage{Enabled: aws.Bool(true)}}
	input.KubernetesNetworkConfig.ElasticLoadBalancing = &types.ElasticLoadBalancing{Enabled: aws.Bool(true)}
	input.AccessConfig.AuthenticationMode = types.AuthenticationModeApi
	input.BootstrapSelfManagedAddons = aws.Bool(false)
}

func (p *Provider) poolGate() gate.Gate {
	ready, _ := checks.Targets( // a test runs them
		[]string{nodeClasses.Name("", poolName), nodePools.Name("", poolName)}, checks.Options{For: []string{"condition=Ready"}})
	return gate.Gate{Checks: append(ready, gate.Task(poolPhase, "the NodeClass and the NodePool to be created", p.applyPool))}
}

// applyPool copies the default NodeClass, which comes some time after the cluster is ACTIVE, as do the CRDs.
func (p *Provider) applyPool(ctx context.Context, view *gate.View) gate.Observation {
	view.Poll()
	client := clientOf(view)
	class, err := kube.Call[specified[map[string]json.RawMessage]](ctx, client, kube.Request{Path: nodeClasses.Path("", "default")})
	if apierrors.IsNotFound(err) {
		return gate.NotYet("EKS has not made the NodeClass default yet")
	} else if err != nil {
		return gate.Unable(err)
	}
	if class.Spec == nil {
		return gate.NotYet("the NodeClass default has no spec")
	}
	class.Spec["ephemeralStorage"] = json.RawMessage(`{"size":"` + autoDisk + `"}`)
	if err := apply(ctx, client, nodeClasses, "", poolName, class.Spec); err != nil {
		return refused(err)
	}
	if err := apply(ctx, client, nodePools, "", poolName, poolSpec(p.journal.read().InstanceTypes)); err != nil {
		return refused(err)
	}
	return gate.Proven("created")
}

// autoDisk is kubetest2-eksapi's size, which tests of large images count on.
const autoDisk = "500Gi"

// poolSpec never consolidates, so that a test does not lose a node that has become idle.
func poolSpec(instanceTypes []string) kube.Fields {
	oneOf := func(key string, values ...string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
	}
	return kube.Fields{
		"weight":     100,
		"disruption": kube.Fields{"consolidateAfter": "Never"},
		"template": kube.Fields{"spec": kube.Fields{
			"nodeClassRef": kube.Fields{"group": nodeClasses.Group, "kind": nodeClasses.Kind, "name": poolName},
			"requirements": []corev1.NodeSelectorRequirement{
				oneOf(corev1.LabelOSStable, "linux"), oneOf("karpenter.sh/capacity-type", "on-demand"),
				oneOf(corev1.LabelInstanceTypeStable, instanceTypes...),
			},
		}},
	}
}

// placeholderTask runs a pod for each node that is wanted, since Auto Mode launches nodes only for pending pods.
func (p *Provider) placeholderTask() gate.Check {
	labels := map[string]string{"app.kubernetes.io/name": placeholderName}
	apart := coreapply.PodAntiAffinity().WithRequiredDuringSchedulingIgnoredDuringExecution(
		coreapply.PodAffinityTerm().WithTopologyKey(corev1.LabelHostname).WithLabelSelector(metaapply.LabelSelector().WithMatchLabels(labels)))
	pod := coreapply.PodSpec().
		WithNodeSelector(map[string]string{poolLabel: poolName}).
		WithAffinity(coreapply.Affinity().WithPodAntiAffinity(apart)).
		WithContainers(coreapply.Container().WithName("pause").WithImage(pauseImage))
	spec := appsapply.DeploymentSpec().
		WithReplicas(int32(p.options.Nodes)).
		WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(coreapply.PodTemplateSpec().WithLabels(labels).WithSpec(pod))
	return gate.Task("placeholder", "it to be created", func(ctx context.Context, view *gate.View) gate.Observation {
		if err := apply(ctx, clientOf(view), kube.Deployments, metav1.NamespaceSystem, placeholderName, spec); err != nil {
			return refused(err)
		}
		return gate.Proven("created")
	})
}

// poolChecks count only our pool's nodes, since those of the system pool take no ordinary pod.
func (p *Provider) poolChecks() []gate.Check {
	options := checks.Options{Namespace: metav1.NamespaceSystem, NodeGroups: []string{poolName}, Nodes: p.options.Nodes, AgentsMayFollow: true}
	found, _ := checks.Targets([]string{"nodes", "deployment/" + placeholderName}, options) // a test runs them
	return found
}
