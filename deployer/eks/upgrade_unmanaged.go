package eks

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

const (
	drainPhase  = "drain-nodes"
	removePhase = "remove-nodes"
)

// replacementPhases do for an Auto Scaling group what EKS does for a managed one. An instance refresh would not drain the nodes.
func (p *Provider) replacementPhases(upgraded gate.Gate) []phase.Phase {
	added := gate.Gate{Checks: []gate.Check{p.newNodesCheck(), kubeletsCheck(), p.agentsCheck(), p.scalingGroupCheck(true)}}
	return []phase.Phase{
		{Name: upgradeNodesPhase, Action: p.action(addNewInstances), Gate: added, Timeout: 25 * time.Minute},
		{Name: drainPhase, Gate: gate.Gate{Checks: []gate.Check{p.drainTask()}}, Timeout: 15 * time.Minute},
		{Name: removePhase, Action: p.action(guarded(removeOldInstances)), Gate: upgraded, Timeout: 15 * time.Minute},
	}
}

// oldInstances are those of the group that still have the image from before the upgrade.
func (s *session) oldInstances(ctx context.Context) (ids []string, _ error) {
	groups, err := s.ScalingGroups(ctx, eksaccount.NodesName(s.options.Run))
	if len(groups) == 0 {
		return nil, err
	}
	instances, err := s.groupInstances(ctx, s.Account)
	upgraded := s.journal.read().Upgrade.Image.ID
	for _, instance := range instances {
		// One that the group has begun to terminate is still running.
		serves := func(member scalingtypes.Instance) bool {
			return aws.ToString(member.InstanceId) == aws.ToString(instance.InstanceId) && !isLeaving(member)
		}
		if aws.ToString(instance.ImageId) != upgraded && slices.ContainsFunc(groups[0].Instances, serves) {
			ids = append(ids, aws.ToString(instance.InstanceId))
		}
	}
	return ids, err
}

func isLeaving(member scalingtypes.Instance) bool {
	return strings.HasPrefix(string(member.LifecycleState), "Terminat")
}

// addNewInstances starts a whole new set beside the old one, so that every evicted pod has somewhere to go.
func addNewInstances(ctx context.Context, s *session) error {
	if err := beginNodes(ctx, s); err != nil {
		return err
	}
	r, name := s.journal.read(), eksaccount.NodesName(s.options.Run)
	template, version, err := s.createTemplateVersion(ctx, r, name)
	if err != nil {
		return err
	}
	return s.adjust(ctx, "the new instances of "+name, func() error {
		old, err := s.oldInstances(ctx)
		if err != nil {
			return err
		}
		size := aws.Int32(int32(s.options.Nodes + len(old)))
		return eksaccount.ErrorOf(s.AutoScaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &name, MaxSize: size, DesiredCapacity: size, MixedInstancesPolicy: launchPolicy(r, template, version),
		}))
	})
}

func (s *session) createTemplateVersion(ctx context.Context, r record, name string) (template, version string, err error) {
	template, err = s.createLaunchTemplate(ctx, r, name)
	if err != nil {
		return "", "", err
	}
	data, err := s.launchData(ctx, r, r.Upgrade.Image)
	if err != nil {
		return "", "", err
	}
	version, err = s.ensure(ctx, wanted{
		kind: "launch template version", name: name,
		find: func(ctx context.Context) (string, error) {
			pages := ec2.NewDescribeLaunchTemplateVersionsPaginator(s.EC2, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &template})
			versions, err := eksaccount.All(ctx, pages, func(page *ec2.DescribeLaunchTemplateVersionsOutput) []ec2types.LaunchTemplateVersion {
				return page.LaunchTemplateVersions
			})
			for _, found := range versions {
				if found.LaunchTemplateData != nil && aws.ToString(found.LaunchTemplateData.ImageId) == r.Upgrade.Image.ID {
					return strconv.FormatInt(aws.ToInt64(found.VersionNumber), 10), nil
				}
			}
			return "", err
		},
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
				LaunchTemplateId: &template, LaunchTemplateData: data,
			})
			if err != nil {
				return "", err
			}
			return strconv.FormatInt(aws.ToInt64(out.LaunchTemplateVersion.VersionNumber), 10), nil
		},
	})
	return template, version, err
}

func (p *Provider) newNodesCheck() gate.Check {
	wanted, minor := p.options.Nodes, p.options.UpgradeTo
	observe := func(ctx context.Context, view *gate.View) gate.Observation {
		upgraded, old, err := p.nodesByVersion(ctx, view)
		if err != nil {
			return gate.Unable(err)
		}
		ready := len(slices.DeleteFunc(upgraded, func(node *corev1.Node) bool { return !isReady(node) }))
		if ready < wanted {
			return gate.NotYet("%d/%d ready at %s, beside %s of another version", ready, wanted, minor, text.Count(len(old), "node"))
		}
		return gate.Proven("%d ready at %s", ready, minor)
	}
	return gate.Check{Name: "new-nodes", Expected: text.Count(wanted, "node") + " at " + minor + " to be ready", Observe: observe}
}

// drainTask cordons every old node before it evicts a pod, so that none is moved twice.
func (p *Provider) drainTask() gate.Check {
	return gate.Task("drain", "the old nodes' pods to be evicted", func(ctx context.Context, view *gate.View) gate.Observation {
		view.Poll()
		_, old, err := p.nodesByVersion(ctx, view)
		if err != nil {
			return gate.Unable(err)
		}
		for _, node := range old {
			if err := cordon(ctx, clientOf(view), node); err != nil {
				return refused(err)
			}
		}
		var staying []string
		for _, node := range old {
			more, err := p.evictFrom(ctx, clientOf(view), node.Name)
			if err != nil {
				return refused(err)
			}
			staying = append(staying, more...)
		}
		if len(staying) > 0 {
			return gate.NotYet("%s", firstFew(staying))
		}
		return gate.Proven("%s drained", text.Count(len(old), "node"))
	})
}

func cordon(ctx context.Context, client *kube.Client, node *corev1.Node) error {
	if node.Spec.Unschedulable {
		return nil
	}
	_, err := client.Do(ctx, kube.Request{
		Method: http.MethodPatch, Path: kube.Nodes.Path("", node.Name), ContentType: kube.MergePatch, Body: []byte(`{"spec":{"unschedulable":true}}`),
	})
	return err
}

// evictFrom says why each pod that should leave a node is still there.
func (p *Provider) evictFrom(ctx context.Context, client *kube.Client, node string) (staying []string, _ error) {
	onNode := kube.Request{Path: kube.Pods.Path(""), Query: url.Values{"fieldSelector": {"spec.nodeName=" + node}}}
	pods, err := kube.Call[corev1.PodList](ctx, client, onNode)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		if kube.HasPodEnded(&pod) || owner != nil && (owner.Kind == kube.DaemonSets.Kind || owner.Kind == kube.Nodes.Kind) {
			continue
		}
		state := "it is terminating"
		if err := p.evict(ctx, client, &pod); apierrors.IsTooManyRequests(err) {
			state = "a disruption budget keeps it; --force-upgrade overrides that"
		} else if err != nil && !apierrors.IsNotFound(err) {
			state = err.Error()
		}
		staying = append(staying, fmt.Sprintf("%s: %s", kube.Pods.Name(pod.Namespace, pod.Name), state))
	}
	return staying, nil
}

func (p *Provider) evict(ctx context.Context, client *kube.Client, pod *corev1.Pod) (err error) {
	switch {
	case pod.DeletionTimestamp != nil:
	case p.options.ForceUpgrade:
		_, err = client.Do(ctx, kube.Request{Method: http.MethodDelete, Path: kube.Pods.Path(pod.Namespace, pod.Name)})
	default:
		_, err = kube.Post(ctx, client, kube.Pods.Path(pod.Namespace, pod.Name, "eviction"), &policyv1.Eviction{
			TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		})
	}
	return err
}

// removeOldInstances names each, since a group that shrinks by itself may choose a new one.
func removeOldInstances(ctx context.Context, s *session) error {
	name := eksaccount.NodesName(s.options.Run)
	if err := eksaccount.Await(ctx, s.events, "the old instances of "+name, func() (string, error) {
		old, err := s.oldInstances(ctx)
		if err != nil || len(old) == 0 {
			return "", err
		}
		// A repeat of a request that was carried out would shrink the group twice, so the list decides on each.
		_, err = s.AutoScaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &old[0], ShouldDecrementDesiredCapacity: aws.Bool(true),
		}, func(options *autoscaling.Options) { options.RetryMaxAttempts = 1 })
		return text.Count(len(old), "instance") + " to terminate", eksaccount.UnlessGone(unless(err, "ScalingActivityInProgress"))
	}); err != nil {
		return err
	}
	return s.resizeScalingGroup(ctx, name)
}
