package eksaccount

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/kube"
)

// vacateLimit is short, because the sweep by tags comes after it.
const vacateLimit = 3 * time.Minute

// vacate sees to the objects that stand for AWS resources, while the cluster can still be asked.
func (f *footprint) vacate(ctx context.Context, events report.Sink) {
	if f.cluster == nil || f.cluster.Status != ekstypes.ClusterStatusActive && f.cluster.Status != ekstypes.ClusterStatusUpdating {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, vacateLimit)
	defer cancel()
	client, err := f.Client(ctx, f.cluster)
	if err == nil {
		defer client.Close()
		err = answers(ctx, client)
	}
	if err != nil {
		events.Warnf("the cluster cannot be asked, so volumes and load balancers without its tag may be left: %v", err)
		return
	}
	if err := f.tagVolumes(ctx, client); err != nil {
		events.Warnf("volumes without the cluster's tag may be left: %v", err)
	}
	if err := releaseLoadBalancers(ctx, events, client); err != nil {
		events.Warnf("the cluster did not remove its own load balancers, so they go by their tags: %v", err)
	}
}

// answers keeps a silent endpoint from using up the whole limit.
func answers(ctx context.Context, client *kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_, err := client.Do(ctx, kube.Request{Path: "/api"})
	return err
}

// tagVolumes marks volumes for the sweep, since the EBS driver names the cluster in its tags only if it was told to.
// Deleting their claims instead would wait for every pod that mounts one.
func (f *footprint) tagVolumes(ctx context.Context, client *kube.Client) error {
	volumes, err := kube.Call[corev1.PersistentVolumeList](ctx, client, kube.Request{Path: "/api/v1/persistentvolumes"})
	if err != nil {
		return err
	}
	tags := []ec2types.Tag{{Key: aws.String(f.ownedKey()), Value: aws.String("owned")}}
	for _, volume := range volumes.Items {
		if id := disposableVolume(&volume); id != "" {
			// One at a time, because a batch fails as a whole if a member has gone.
			err = errors.Join(err, UnlessGone(ErrorOf(f.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tags}))))
		}
	}
	return err
}

// disposableVolume is the id of the EBS volume that would be deleted with its claim, if there is one.
func disposableVolume(volume *corev1.PersistentVolume) string {
	switch spec := volume.Spec; {
	case spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete,
		volume.Annotations["pv.kubernetes.io/provisioned-by"] == "":
		return ""
	case spec.CSI != nil && (spec.CSI.Driver == "ebs.csi.aws.com" || spec.CSI.Driver == "ebs.csi.eks.amazonaws.com"):
		return spec.CSI.VolumeHandle
	case spec.AWSElasticBlockStore != nil:
		return path.Base(spec.AWSElasticBlockStore.VolumeID) // it may be aws://ZONE/ID
	}
	return ""
}

// balanced are the kinds for which a controller makes load balancers.
var balanced = []kube.Resource{
	{Group: "gateway.networking.k8s.io", Version: "v1", Plural: "gateways", Kind: "Gateway", Namespaced: true},
	{Group: "networking.k8s.io", Version: "v1", Plural: "ingresses", Kind: "Ingress", Namespaced: true},
	kube.Services,
}

// balancedList has the fields that matter of each of those kinds.
type balancedList struct {
	Items []struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Type corev1.ServiceType `json:"type"`
		} `json:"spec"`
	} `json:"items"`
}

// releaseLoadBalancers deletes those objects while their controllers still run.
func releaseLoadBalancers(ctx context.Context, events report.Sink, client *kube.Client) error {
	return Await(ctx, events, "Gateways, Ingresses and Services", func() (_ string, failures error) {
		var awaited []string
		for _, resource := range balanced {
			list, err := kube.Call[balancedList](ctx, client, kube.Request{Path: resource.Path("")})
			if apierrors.IsNotFound(err) {
				continue // the kind is not installed
			} else if err != nil {
				return "", errors.Join(failures, err)
			}
			for _, item := range list.Items {
				if resource == kube.Services && item.Spec.Type != corev1.ServiceTypeLoadBalancer {
					continue
				}
				name := path.Join(strings.ToLower(resource.Kind), item.Namespace, item.Name)
				awaited = append(awaited, name+" is being deleted")
				if item.DeletionTimestamp == nil {
					events.Notef("deleting %s", name)
					deletion := kube.Request{Method: http.MethodDelete, Path: resource.Path(item.Namespace, item.Name)}
					if _, err := client.Do(ctx, deletion); !apierrors.IsNotFound(err) {
						failures = errors.Join(failures, err)
					}
				}
			}
		}
		return strings.Join(awaited, "; "), failures
	})
}
