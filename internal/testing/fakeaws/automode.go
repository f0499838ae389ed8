package fakeaws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/internal/kube"
)

var (
	nodeClasses     = kube.Resource{Group: "eks.amazonaws.com", Version: "v1", Plural: "nodeclasses", Kind: "NodeClass"}
	nodePools       = kube.Resource{Group: "karpenter.sh", Version: "v1", Plural: "nodepools", Kind: "NodePool"}
	nodeDiagnostics = kube.Resource{Group: "eks.amazonaws.com", Version: "v1alpha1", Plural: "nodediagnostics", Kind: "NodeDiagnostic"}
)

const poolLabel = "karpenter.sh/nodepool"

const openCRD = `
spec:
  group: %s
  scope: Cluster
  names: {plural: %s, kind: %s}
  versions:
  - name: %s
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`

func (a *AWS) checkAutoMode(ctx context.Context, c *cluster) error {
	switch {
	case c.Compute.Enabled != c.Storage.Block.Enabled || c.Compute.Enabled != c.Network.Balancing.Enabled:
		return invalid("For EKS Auto Mode, compute, load balancing and block storage must all be enabled or all be disabled")
	case !c.Compute.Enabled:
		return nil
	case c.isBootstrapped():
		return invalid("When EKS Auto Mode is enabled, bootstrapSelfManagedAddons must be set to false")
	case c.Access.Mode == "CONFIG_MAP":
		return invalid("EKS Auto Mode needs the authentication mode API or API_AND_CONFIG_MAP")
	case (len(c.Compute.Pools) == 0) != (c.Compute.Role == ""):
		return invalid("nodeRoleArn and nodePools must be given together")
	}
	for _, policy := range []string{"Compute", "BlockStorage", "LoadBalancing", "Networking"} {
		if !a.hasPolicy(ctx, c.RoleARN, "AmazonEKS"+policy+"Policy") {
			return invalid("The cluster role lacks AmazonEKS%sPolicy", policy)
		}
	}
	return a.checkRole(ctx, c.Compute.Role, "ec2.amazonaws.com", "AmazonEKSWorkerNodeMinimalPolicy")
}

func (a *AWS) checkNotAutoMode(instance string) error {
	for _, c := range a.clusters {
		for _, machines := range c.pools {
			if slices.Contains(instancesOf(machines), instance) {
				return refusal(http.StatusForbidden, "UnauthorizedOperation", "Instance %s is managed by eks.amazonaws.com", instance)
			}
		}
	}
	return nil
}

// startAutoMode makes the instance profile that EKS never deletes, and runs the controllers for as long as the cluster lives.
func (a *AWS) startAutoMode(ctx context.Context, c *cluster) error {
	if !c.Compute.Enabled {
		return nil
	}
	profile := aws.String(fmt.Sprintf("eks-%s-%s-%d", Region, c.Name, len(a.calls)))
	_, err := a.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: profile})
	_, addErr := a.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{
		InstanceProfileName: profile, RoleName: aws.String(path.Base(c.Compute.Role)),
	})
	began, installed := time.Now(), false
	a.later(func(ctx context.Context) (bool, error) {
		switch {
		case c.Status != active || c.plane.local == nil:
			return true, nil
		case installed:
			_ = a.reconcileAutoMode(ctx, c) // a controller tries again
		case time.Since(began) >= a.behaviour.AutoModeLag:
			installed = c.plane.apply(ctx, autoModeManifests(c)) == nil
		}
		return false, nil
	})
	return errors.Join(err, addErr)
}

func autoModeManifests(c *cluster) (all []manifest) {
	for _, r := range []kube.Resource{nodeClasses, nodePools, nodeDiagnostics} {
		all = append(all, newManifest(kube.CRDs, "", r.Plural+"."+r.Group, fmt.Sprintf(openCRD, r.Group, r.Plural, r.Kind, r.Version)))
	}
	class := fmt.Sprintf("\nspec: {role: %s, ephemeralStorage: {size: 80Gi, iops: 3000}, subnetSelectorTerms: [{id: %s}]}",
		path.Base(c.Compute.Role), strings.Join(c.VPC.Subnets, "}, {id: "))
	all = append(all, newManifest(nodeClasses, "", "default", class))
	for _, pool := range c.Compute.Pools {
		all = append(all, newManifest(nodePools, "", pool, "\nspec: {template: {spec: {nodeClassRef: {name: default}}}}"))
	}
	return all
}

// autoObject has the fields that matter of each of Auto Mode's kinds.
type autoObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Role     string
		Template struct {
			Spec struct{ NodeClassRef struct{ Name string } }
		}
		LogCapture struct{ Destination string }
	}
	Status json.RawMessage
}

// settle gives a status to each object of a kind that has none and that is accepted, and returns those that had one.
func (p *plane) settle(ctx context.Context, kind kube.Resource, status func(autoObject) object) (settled []string, _ error) {
	encoded, err := p.client.RESTClient().Get().AbsPath(kind.Path("")).DoRaw(ctx)
	var list struct{ Items []autoObject }
	if err := errors.Join(err, json.Unmarshal(encoded, &list)); err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		if item.Status != nil {
			settled = append(settled, item.Name)
		} else if reached := status(item); reached != nil {
			patch, _ := json.Marshal(object{"status": reached}) // it is plain data
			request := p.client.RESTClient().Patch(types.MergePatchType).AbsPath(kind.Path("", item.Name, "status"))
			err = errors.Join(err, request.Body(patch).Do(ctx).Error())
		}
	}
	return settled, err
}

func readyIf(accepted bool) object {
	if !accepted {
		return nil
	}
	return object{"conditions": []object{{"type": "Ready", "status": "True", "reason": "Ready"}}}
}

func (a *AWS) reconcileAutoMode(ctx context.Context, c *cluster) error {
	classes, err := c.plane.settle(ctx, nodeClasses, func(class autoObject) object { return readyIf(class.Spec.Role == path.Base(c.Compute.Role)) })
	pools, poolsErr := c.plane.settle(ctx, nodePools, func(pool autoObject) object {
		return readyIf(slices.Contains(classes, pool.Spec.Template.Spec.NodeClassRef.Name))
	})
	_, diagnosticsErr := c.plane.settle(ctx, nodeDiagnostics, a.captureLogs)
	for _, pool := range pools {
		err = errors.Join(err, a.scalePool(ctx, c, pool))
	}
	return errors.Join(err, poolsErr, diagnosticsErr)
}

// captureLogs only notes where a node would have sent its logs.
func (a *AWS) captureLogs(diagnostic autoObject) object {
	reason := "Failure"
	if to, err := url.Parse(diagnostic.Spec.LogCapture.Destination); err == nil && to.Query().Has("X-Amz-Signature") {
		reason = "Success"
		a.uploads = append(a.uploads, "s3:/"+to.Path)
	}
	return object{"captureStatuses": []object{{"type": "Log", "state": object{"completed": object{"reason": reason}}}}}
}

// scalePool launches a node for each pod that asks for the pool, and one for the system pool. It replaces those of an older version.
func (a *AWS) scalePool(ctx context.Context, c *cluster, pool string) error {
	pods, err := c.plane.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	set := nodeSet{
		name: pool, subnet: c.VPC.Subnets[0], namedByID: true,
		labels: map[string]string{poolLabel: pool, "eks.amazonaws.com/compute-type": "auto"},
	}
	wanted := len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeSelector[poolLabel] != pool }))
	if pool == "system" {
		wanted = 1
		set.taints = []corev1.Taint{{Key: "CriticalAddonsOnly", Effect: corev1.TaintEffectNoSchedule}}
	}
	var kept, drifted []machine
	for _, m := range c.pools[pool] {
		if m.version == c.Version || time.Since(c.plane.release.Load().since) < a.behaviour.VersionLag {
			kept = append(kept, m)
		} else {
			drifted = append(drifted, m)
		}
	}
	c.pools[pool] = kept
	for len(c.pools[pool]) < wanted {
		launched, err := a.launch(ctx, c, set.subnet, "eks:eks-cluster-name", c.Name)
		if err != nil {
			return err
		}
		c.pools[pool] = append(c.pools[pool], launched)
	}
	_, err = a.join(ctx, c, set, c.pools[pool])
	return errors.Join(err, a.terminate(ctx, drifted))
}
