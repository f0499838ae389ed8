package eksaccount

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/internal/kube"
)

// pageSize is for the lists that can be long. In a large account, EC2 throttles a call without one, or lets it time out.
const pageSize = 1000

// Cluster is nil if there is none of that name.
func (a *Account) Cluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	out, err := a.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return out.Cluster, nil
}

// RESTConfig reaches a cluster for as long as one token lasts.
func (a *Account) RESTConfig(ctx context.Context, cluster *ekstypes.Cluster) (*rest.Config, error) {
	if cluster.Endpoint == nil || cluster.CertificateAuthority == nil {
		return nil, fmt.Errorf("cluster %s is %s, and has no endpoint", aws.ToString(cluster.Name), cluster.Status)
	}
	authority, err := base64.StdEncoding.DecodeString(aws.ToString(cluster.CertificateAuthority.Data))
	if err != nil {
		return nil, fmt.Errorf("the cluster's certificate authority: %w", err)
	}
	token, err := a.Token(ctx, aws.ToString(cluster.Name))
	return &rest.Config{
		Host:            *cluster.Endpoint,
		BearerToken:     token.Value,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		WarningHandler:  rest.NoWarnings{},
	}, err
}

// Client is as RESTConfig.
func (a *Account) Client(ctx context.Context, cluster *ekstypes.Cluster) (*kube.Client, error) {
	config, err := a.RESTConfig(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}

// NodeGroup is nil if there is none of that name.
func (a *Account) NodeGroup(ctx context.Context, cluster, name string) (*ekstypes.Nodegroup, error) {
	out, err := a.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return out.Nodegroup, nil
}

// Addon is nil if there is none of that name.
func (a *Account) Addon(ctx context.Context, cluster, name string) (*ekstypes.Addon, error) {
	out, err := a.EKS.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &cluster, AddonName: &name})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return out.Addon, nil
}

// Role is nil if there is none of that name.
func (a *Account) Role(ctx context.Context, name string) (*iamtypes.Role, error) {
	out, err := a.IAM.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return out.Role, nil
}

// InstanceProfile is nil if there is none of that name.
func (a *Account) InstanceProfile(ctx context.Context, name string) (*iamtypes.InstanceProfile, error) {
	out, err := a.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return nil, UnlessGone(err)
	}
	return out.InstanceProfile, nil
}

// ScalingGroups returns those of these names, or with none all.
func (a *Account) ScalingGroups(ctx context.Context, names ...string) ([]scalingtypes.AutoScalingGroup, error) {
	input := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names}
	return All(ctx, autoscaling.NewDescribeAutoScalingGroupsPaginator(a.AutoScaling, input),
		func(page *autoscaling.DescribeAutoScalingGroupsOutput) []scalingtypes.AutoScalingGroup {
			return page.AutoScalingGroups
		})
}

// Instances returns those that match and have not been terminated, with those that Auto Mode manages.
func (a *Account) Instances(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Instance, error) {
	alive := Filter("instance-state-name", "pending", "running", "shutting-down", "stopping", "stopped")
	input := &ec2.DescribeInstancesInput{Filters: append(filters, alive), MaxResults: aws.Int32(pageSize), IncludeManagedResources: aws.Bool(true)}
	return All(ctx, ec2.NewDescribeInstancesPaginator(a.EC2, input), func(page *ec2.DescribeInstancesOutput) (all []ec2types.Instance) {
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
		return all
	})
}

// owned checks the tags again, because a filter's value is a pattern.
func owned[T any](a *Account, run string, found []T, identify func(T) (*string, []ec2types.Tag)) []T {
	return slices.DeleteFunc(found, func(item T) bool {
		_, tags := identify(item)
		return !a.Owns(run, FromEC2(tags))
	})
}

func identifyVPC(v ec2types.Vpc) (*string, []ec2types.Tag) { return v.VpcId, v.Tags }

func identifySubnet(s ec2types.Subnet) (*string, []ec2types.Tag) { return s.SubnetId, s.Tags }

func identifyGateway(g ec2types.InternetGateway) (*string, []ec2types.Tag) {
	return g.InternetGatewayId, g.Tags
}

func identifyTemplate(t ec2types.LaunchTemplate) (*string, []ec2types.Tag) {
	return t.LaunchTemplateId, t.Tags
}

// VPCs are those of a run, or with an empty run of any.
func (a *Account) VPCs(ctx context.Context, run string) ([]ec2types.Vpc, error) {
	found, err := All(ctx, ec2.NewDescribeVpcsPaginator(a.EC2, &ec2.DescribeVpcsInput{Filters: runFilter(run)}),
		func(page *ec2.DescribeVpcsOutput) []ec2types.Vpc { return page.Vpcs })
	return owned(a, run, found, identifyVPC), err
}

// Subnets is as VPCs.
func (a *Account) Subnets(ctx context.Context, run string) ([]ec2types.Subnet, error) {
	found, err := All(ctx, ec2.NewDescribeSubnetsPaginator(a.EC2, &ec2.DescribeSubnetsInput{Filters: runFilter(run)}),
		func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
	return owned(a, run, found, identifySubnet), err
}

// Gateways is as VPCs.
func (a *Account) Gateways(ctx context.Context, run string) ([]ec2types.InternetGateway, error) {
	found, err := All(ctx, ec2.NewDescribeInternetGatewaysPaginator(a.EC2, &ec2.DescribeInternetGatewaysInput{Filters: runFilter(run)}),
		func(page *ec2.DescribeInternetGatewaysOutput) []ec2types.InternetGateway {
			return page.InternetGateways
		})
	return owned(a, run, found, identifyGateway), err
}

func (a *Account) templatesOf(ctx context.Context, run string) ([]ec2types.LaunchTemplate, error) {
	found, err := All(ctx, ec2.NewDescribeLaunchTemplatesPaginator(a.EC2, &ec2.DescribeLaunchTemplatesInput{Filters: runFilter(run)}),
		func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
	return owned(a, run, found, identifyTemplate), err
}

func issue(code string, message *string, resources []string) string {
	described := fmt.Sprintf("; %s: %s", code, aws.ToString(message))
	if len(resources) > 0 {
		described += " (" + strings.Join(resources, ", ") + ")"
	}
	return described
}

// ClusterState is a cluster's status, with its health issues.
func ClusterState(cluster *ekstypes.Cluster) string {
	state := string(cluster.Status)
	if cluster.Health != nil {
		for _, i := range cluster.Health.Issues {
			state += issue(string(i.Code), i.Message, i.ResourceIds)
		}
	}
	return state
}

// NodeGroupState is a group's status, with its health issues.
func NodeGroupState(group *ekstypes.Nodegroup) string {
	state := string(group.Status)
	if group.Health != nil {
		for _, i := range group.Health.Issues {
			state += issue(string(i.Code), i.Message, i.ResourceIds)
		}
	}
	return state
}

// AddonState is an add-on's status, with its health issues.
func AddonState(addon *ekstypes.Addon) string {
	state := string(addon.Status)
	if addon.Health != nil {
		for _, i := range addon.Health.Issues {
			state += issue(string(i.Code), i.Message, i.ResourceIds)
		}
	}
	return state
}
