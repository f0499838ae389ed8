package eksaccount

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/base/text"
)

func (f *footprint) clusters(ctx context.Context) (found []resource, err error) {
	names := []string{Name(f.run)}
	if f.run == "" {
		names, err = All(ctx, eks.NewListClustersPaginator(f.EKS, &eks.ListClustersInput{}), func(page *eks.ListClustersOutput) []string {
			return page.Clusters
		})
	}
	for _, name := range names {
		if !strings.HasPrefix(name, namePrefix) {
			continue
		}
		cluster, describeErr := f.Cluster(ctx, name)
		if err = errors.Join(err, describeErr); cluster == nil || !f.Owns(f.run, cluster.Tags) {
			continue
		}
		r := resource{id: name, tags: cluster.Tags, state: ClusterState(cluster)}
		if cluster.Status != ekstypes.ClusterStatusDeleting {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EKS.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name}))
			}
		}
		found = append(found, r)
	}
	return found, err
}

// nodeGroups are all those of our cluster, whoever made them, since it cannot go before they do.
func (f *footprint) nodeGroups(ctx context.Context) (found []resource, err error) {
	if f.cluster == nil {
		return nil, nil
	}
	names, err := All(ctx, eks.NewListNodegroupsPaginator(f.EKS, &eks.ListNodegroupsInput{ClusterName: f.cluster.Name}),
		func(page *eks.ListNodegroupsOutput) []string { return page.Nodegroups })
	for _, name := range names {
		group, err := f.NodeGroup(ctx, *f.cluster.Name, name)
		if err != nil {
			return nil, err
		} else if group == nil {
			continue
		}
		r := resource{id: name, state: NodeGroupState(group)}
		if group.Status != ekstypes.NodegroupStatusDeleting {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EKS.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: f.cluster.Name, NodegroupName: &name}))
			}
		}
		found = append(found, r)
	}
	return found, UnlessGone(err)
}

// fargateProfiles hold a cluster up as node groups do. EKS deletes one at a time, and refuses the others meanwhile.
func (f *footprint) fargateProfiles(ctx context.Context) (found []resource, err error) {
	if f.cluster == nil {
		return nil, nil
	}
	names, err := All(ctx, eks.NewListFargateProfilesPaginator(f.EKS, &eks.ListFargateProfilesInput{ClusterName: f.cluster.Name}),
		func(page *eks.ListFargateProfilesOutput) []string { return page.FargateProfileNames })
	for _, name := range names {
		found = append(found, resource{id: name, remove: func(ctx context.Context) error {
			return ErrorOf(f.EKS.DeleteFargateProfile(ctx, &eks.DeleteFargateProfileInput{ClusterName: f.cluster.Name, FargateProfileName: &name}))
		}})
	}
	return found, UnlessGone(err)
}

// instances are those that a controller, such as Karpenter, has launched for the cluster.
// It leaves out those of an Auto Scaling group, which would replace them, and only waits for Auto Mode's.
func (f *footprint) instances(ctx context.Context) (found []resource, err error) {
	instances, err := f.Instances(ctx, Filter("tag:"+f.ownedKey(), "owned"))
	for _, instance := range instances {
		tags := FromEC2(instance.Tags)
		if !f.madeByCluster(tags, instance.VpcId) || tags["aws:autoscaling:groupName"] != "" || instance.State == nil {
			continue
		}
		r := resource{id: aws.ToString(instance.InstanceId), state: string(instance.State.Name)}
		managed := instance.Operator != nil && aws.ToBool(instance.Operator.Managed)
		if !managed && instance.State.Name != ec2types.InstanceStateNameShuttingDown {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{r.id}}))
			}
		}
		found = append(found, r)
	}
	return found, err
}

func (f *footprint) scalingGroups(ctx context.Context) (found []resource, err error) {
	var names []string
	if f.run != "" {
		names = []string{NodesName(f.run)}
	}
	groups, err := f.ScalingGroups(ctx, names...)
	for _, group := range groups {
		r := resource{
			id:    aws.ToString(group.AutoScalingGroupName),
			tags:  FromAutoScaling(group.Tags),
			state: "has " + text.Count(len(group.Instances), "instance"),
		}
		if group.Status == nil { // it has one only while it is being deleted
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.AutoScaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{
					AutoScalingGroupName: group.AutoScalingGroupName,
					ForceDelete:          aws.Bool(true),
				}))
			}
		}
		if f.Owns(f.run, r.tags) {
			found = append(found, r)
		}
	}
	return found, err
}

func (f *footprint) launchTemplates(ctx context.Context) ([]resource, error) {
	templates, err := f.templatesOf(ctx, f.run)
	return eachTagged(templates, identifyTemplate, func(ctx context.Context, template ec2types.LaunchTemplate) error {
		return ErrorOf(f.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId}))
	}), err
}

// volumes are those of the cluster's PersistentVolumes.
func (f *footprint) volumes(ctx context.Context) (found []resource, err error) {
	input := &ec2.DescribeVolumesInput{
		Filters: []ec2types.Filter{Filter("tag:"+f.ownedKey(), "owned")}, MaxResults: aws.Int32(pageSize / 2), IncludeManagedResources: aws.Bool(true),
	}
	volumes, err := All(ctx, ec2.NewDescribeVolumesPaginator(f.EC2, input),
		func(page *ec2.DescribeVolumesOutput) []ec2types.Volume { return page.Volumes })
	for _, volume := range volumes {
		r := resource{id: aws.ToString(volume.VolumeId), state: string(volume.State)}
		if volume.State == ec2types.VolumeStateAvailable || volume.State == ec2types.VolumeStateError {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: volume.VolumeId}))
			}
		}
		if f.madeByCluster(FromEC2(volume.Tags), nil) && volume.State != ec2types.VolumeStateDeleted {
			found = append(found, r)
		}
	}
	return found, err
}
