package fakeaws

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// Inventory lists all that is in the account, whoever made it and however it is tagged, as sorted lines of "KIND ID".
func (a *AWS) Inventory(ctx context.Context) (all []string, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	instances, err := a.liveInstances(ctx)
	vpcs := listAll(ctx, a.EC2.DescribeVpcs, &err)
	subnets := listAll(ctx, a.EC2.DescribeSubnets, &err)
	gateways := listAll(ctx, a.EC2.DescribeInternetGateways, &err)
	tables := listAll(ctx, a.EC2.DescribeRouteTables, &err)
	groups := listAll(ctx, a.EC2.DescribeSecurityGroups, &err)
	interfaces := listAll(ctx, a.EC2.DescribeNetworkInterfaces, &err)
	volumes := listAll(ctx, a.EC2.DescribeVolumes, &err)
	templates := listAll(ctx, a.EC2.DescribeLaunchTemplates, &err)
	scaled := listAll(ctx, a.AutoScaling.DescribeAutoScalingGroups, &err)
	classic := listAll(ctx, a.ELB.DescribeLoadBalancers, &err)
	balancers := listAll(ctx, a.ELBv2.DescribeLoadBalancers, &err)
	targets := listAll(ctx, a.ELBv2.DescribeTargetGroups, &err)
	roles := listAll(ctx, a.IAM.ListRoles, &err)
	profiles := listAll(ctx, a.IAM.ListInstanceProfiles, &err)
	addresses := listAll(ctx, a.EC2.DescribeAddresses, &err)
	nats := listAll(ctx, a.EC2.DescribeNatGateways, &err)
	egress := listAll(ctx, a.EC2.DescribeEgressOnlyInternetGateways, &err)
	endpoints := listAll(ctx, a.EC2.DescribeVpcEndpoints, &err)
	logGroups, logsErr := a.logGroups(ctx)
	if err := errors.Join(err, logsErr); err != nil {
		return nil, err
	}
	liveNATs := slices.DeleteFunc(nats.NatGateways, func(n ec2types.NatGateway) bool { return n.State == ec2types.NatGatewayStateDeleted })
	liveEndpoints := slices.DeleteFunc(endpoints.VpcEndpoints, func(e ec2types.VpcEndpoint) bool { return e.State == "deleted" })
	all = slices.Concat(
		lines("address", addresses.Addresses, func(a ec2types.Address) *string { return a.AllocationId }),
		lines("nat-gateway", liveNATs, func(n ec2types.NatGateway) *string { return n.NatGatewayId }),
		lines("egress-gateway", egress.EgressOnlyInternetGateways, func(g ec2types.EgressOnlyInternetGateway) *string {
			return g.EgressOnlyInternetGatewayId
		}),
		lines("endpoint", liveEndpoints, func(e ec2types.VpcEndpoint) *string { return e.VpcEndpointId }),
		lines("log-group", logGroups, aws.String),
		lines("vpc", vpcs.Vpcs, func(v ec2types.Vpc) *string { return v.VpcId }),
		lines("subnet", subnets.Subnets, func(s ec2types.Subnet) *string { return s.SubnetId }),
		lines("gateway", gateways.InternetGateways, func(g ec2types.InternetGateway) *string { return g.InternetGatewayId }),
		lines("route-table", tables.RouteTables, func(t ec2types.RouteTable) *string { return t.RouteTableId }),
		lines("security-group", groups.SecurityGroups, func(g ec2types.SecurityGroup) *string { return g.GroupId }),
		lines("interface", interfaces.NetworkInterfaces, func(i ec2types.NetworkInterface) *string { return i.NetworkInterfaceId }),
		lines("volume", volumes.Volumes, func(v ec2types.Volume) *string { return v.VolumeId }),
		lines("launch-template", templates.LaunchTemplates, func(t ec2types.LaunchTemplate) *string { return t.LaunchTemplateName }),
		lines("instance", instances, aws.String),
		lines("scaling-group", scaled.AutoScalingGroups, func(g scalingtypes.AutoScalingGroup) *string { return g.AutoScalingGroupName }),
		lines("load-balancer", classic.LoadBalancerDescriptions, func(b elbtypes.LoadBalancerDescription) *string { return b.LoadBalancerName }),
		lines("load-balancer", balancers.LoadBalancers, func(b elbv2types.LoadBalancer) *string { return b.LoadBalancerName }),
		lines("target-group", targets.TargetGroups, func(g elbv2types.TargetGroup) *string { return g.TargetGroupName }),
		lines("instance-profile", profiles.InstanceProfiles, func(p iamtypes.InstanceProfile) *string { return p.InstanceProfileName }),
		lines("role", roles.Roles, func(r iamtypes.Role) *string { return r.RoleName }),
	)
	for _, role := range roles.Roles {
		attached, err := a.IAM.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: role.RoleName})
		if err != nil {
			return nil, err
		}
		all = append(all, lines("role-policy "+*role.RoleName, attached.AttachedPolicies, func(p iamtypes.AttachedPolicy) *string {
			return p.PolicyName
		})...)
	}
	for _, c := range a.clusters {
		all = append(all, "cluster "+c.Name)
		parts := slices.Concat(
			lines("association", c.plane.hosted.all(), func(a association) *string { return &a.Account }),
			lines("node-group", slices.Collect(maps.Keys(c.groups)), aws.String), lines("add-on", slices.Collect(maps.Keys(c.addons)), aws.String))
		// Two clusters can have parts of one name.
		for _, part := range parts {
			all = append(all, part+" of "+c.Name)
		}
	}
	slices.Sort(all)
	return all, nil
}

// listAll makes an SDK call with no filter, and adds its error to those so far.
func listAll[In, Out, Options any](
	ctx context.Context, call func(context.Context, *In, ...func(*Options)) (*Out, error), failures *error,
) *Out {
	listed, err := call(ctx, new(In))
	*failures = errors.Join(*failures, err)
	return listed
}

func lines[T any](kind string, items []T, id func(T) *string) (all []string) {
	for _, item := range items {
		all = append(all, kind+" "+*id(item))
	}
	return all
}

// Without returns the lines of one inventory that are not in another.
func Without(inventory, other []string) []string {
	return slices.DeleteFunc(slices.Clone(inventory), func(line string) bool { return slices.Contains(other, line) })
}
