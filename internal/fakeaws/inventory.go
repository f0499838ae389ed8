package fakeaws

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// Inventory lists all that is in the account, whoever made it and however it is tagged, as sorted lines of "KIND ID".
func (a *AWS) Inventory(ctx context.Context) (all []string, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	vpcs, err1 := a.EC2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{})
	subnets, err2 := a.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{})
	gateways, err3 := a.EC2.DescribeInternetGateways(ctx, &ec2.DescribeInternetGatewaysInput{})
	tables, err4 := a.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{})
	groups, err5 := a.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	interfaces, err6 := a.EC2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{})
	volumes, err7 := a.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{})
	templates, err8 := a.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{})
	instances, err9 := a.liveInstances(ctx)
	scaled, err10 := a.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{})
	classic, err11 := a.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})
	balancers, err12 := a.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
	targets, err13 := a.ELBv2.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{})
	roles, err14 := a.IAM.ListRoles(ctx, &iam.ListRolesInput{})
	profiles, err15 := a.IAM.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{})
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9, err10, err11, err12, err13, err14, err15); err != nil {
		return nil, err
	}
	add := func(kind string, id *string) { all = append(all, kind+" "+*id) }
	for _, vpc := range vpcs.Vpcs {
		add("vpc", vpc.VpcId)
	}
	for _, subnet := range subnets.Subnets {
		add("subnet", subnet.SubnetId)
	}
	for _, gateway := range gateways.InternetGateways {
		add("gateway", gateway.InternetGatewayId)
	}
	for _, table := range tables.RouteTables {
		add("route-table", table.RouteTableId)
	}
	for _, group := range groups.SecurityGroups {
		add("security-group", group.GroupId)
	}
	for _, eni := range interfaces.NetworkInterfaces {
		add("interface", eni.NetworkInterfaceId)
	}
	for _, volume := range volumes.Volumes {
		add("volume", volume.VolumeId)
	}
	for _, template := range templates.LaunchTemplates {
		add("launch-template", template.LaunchTemplateName)
	}
	for _, instance := range instances {
		add("instance", &instance)
	}
	for _, group := range scaled.AutoScalingGroups {
		add("scaling-group", group.AutoScalingGroupName)
	}
	for _, balancer := range classic.LoadBalancerDescriptions {
		add("load-balancer", balancer.LoadBalancerName)
	}
	for _, balancer := range balancers.LoadBalancers {
		add("load-balancer", balancer.LoadBalancerName)
	}
	for _, target := range targets.TargetGroups {
		add("target-group", target.TargetGroupName)
	}
	for _, profile := range profiles.InstanceProfiles {
		add("instance-profile", profile.InstanceProfileName)
	}
	for _, role := range roles.Roles {
		add("role", role.RoleName)
		attached, err := a.IAM.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: role.RoleName})
		if err != nil {
			return nil, err
		}
		for _, policy := range attached.AttachedPolicies {
			add("role-policy "+*role.RoleName, policy.PolicyName)
		}
	}
	for _, c := range a.clusters {
		add("cluster", &c.Name)
		for name := range c.groups {
			add("node-group", &name)
		}
		for name := range c.addons {
			add("add-on", &name)
		}
	}
	slices.Sort(all)
	return all, nil
}

// Without returns the lines of one inventory that are not in another.
func Without(inventory, other []string) []string {
	return slices.DeleteFunc(slices.Clone(inventory), func(line string) bool { return slices.Contains(other, line) })
}
