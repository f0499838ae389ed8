package eksaccount

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/phasegate/phasegate/internal/base/text"
)

// eachTagged makes resources of EC2 objects that carry our tags and can be deleted in any state.
func eachTagged[T any](objects []T, identify func(T) (*string, []ec2types.Tag), remove func(context.Context, T) error) (found []resource) {
	for _, object := range objects {
		id, tags := identify(object)
		found = append(found, resource{
			id:     aws.ToString(id),
			tags:   FromEC2(tags),
			remove: func(ctx context.Context) error { return remove(ctx, object) },
		})
	}
	return found
}

func (f *footprint) vpcs(ctx context.Context) ([]resource, error) {
	vpcs, err := f.VPCs(ctx, f.run)
	return eachTagged(vpcs, identifyVPC, func(ctx context.Context, vpc ec2types.Vpc) error {
		return ErrorOf(f.EC2.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: vpc.VpcId}))
	}), err
}

func (f *footprint) subnets(ctx context.Context) ([]resource, error) {
	subnets, err := f.Subnets(ctx, f.run)
	return eachTagged(subnets, identifySubnet, func(ctx context.Context, subnet ec2types.Subnet) error {
		return ErrorOf(f.EC2.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: subnet.SubnetId}))
	}), err
}

func (f *footprint) gateways(ctx context.Context) ([]resource, error) {
	gateways, err := f.Gateways(ctx, f.run)
	return eachTagged(gateways, identifyGateway, f.deleteGateway), err
}

func (f *footprint) deleteGateway(ctx context.Context, gateway ec2types.InternetGateway) error {
	for _, attachment := range gateway.Attachments {
		_, err := f.EC2.DetachInternetGateway(ctx, &ec2.DetachInternetGatewayInput{
			InternetGatewayId: gateway.InternetGatewayId,
			VpcId:             attachment.VpcId,
		})
		if UnlessGone(err) != nil && !HasCode(err, "Gateway.NotAttached") {
			return err
		}
	}
	return ErrorOf(f.EC2.DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: gateway.InternetGatewayId}))
}

// endpoints are all those in our VPCs, whoever made them. GuardDuty adds one to the VPC of every cluster.
func (f *footprint) endpoints(ctx context.Context) (found []resource, err error) {
	if len(f.ownVPCs) == 0 {
		return nil, nil
	}
	input := &ec2.DescribeVpcEndpointsInput{Filters: []ec2types.Filter{Filter("vpc-id", f.ownVPCs...)}}
	endpoints, err := All(ctx, ec2.NewDescribeVpcEndpointsPaginator(f.EC2, input),
		func(page *ec2.DescribeVpcEndpointsOutput) []ec2types.VpcEndpoint { return page.VpcEndpoints })
	for _, endpoint := range endpoints {
		// The API spells the states in lower case, and the SDK's constants do not.
		r := resource{id: aws.ToString(endpoint.VpcEndpointId), state: strings.ToLower(string(endpoint.State))}
		if r.state != "deleting" {
			r.remove = func(ctx context.Context) error { return f.deleteEndpoint(ctx, r.id) }
		}
		if r.state != "deleted" && slices.Contains(f.ownVPCs, aws.ToString(endpoint.VpcId)) {
			found = append(found, r)
		}
	}
	return found, err
}

func (f *footprint) deleteEndpoint(ctx context.Context, id string) error {
	out, err := f.EC2.DeleteVpcEndpoints(ctx, &ec2.DeleteVpcEndpointsInput{VpcEndpointIds: []string{id}})
	if err != nil || len(out.Unsuccessful) == 0 || out.Unsuccessful[0].Error == nil {
		return err
	}
	refused := out.Unsuccessful[0].Error
	return &smithy.GenericAPIError{Code: aws.ToString(refused.Code), Message: aws.ToString(refused.Message)}
}

func (f *footprint) describeInterfaces(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.NetworkInterface, error) {
	input := &ec2.DescribeNetworkInterfacesInput{Filters: filters, MaxResults: aws.Int32(pageSize), IncludeManagedResources: aws.Bool(true)}
	return All(ctx, ec2.NewDescribeNetworkInterfacesPaginator(f.EC2, input),
		func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
			return page.NetworkInterfaces
		})
}

// interfaces are those that the VPC CNI made for pods, and leaks when a node goes.
// Not every version tags them with the cluster's name, so our VPC or the cluster's security group will do.
func (f *footprint) interfaces(ctx context.Context) (found []resource, err error) {
	filters := []ec2types.Filter{Filter("tag-key", "node.k8s.amazonaws.com/createdAt", "eks:kubernetes-cni-node-name")}
	if vpcs := f.usedVPCs(); len(vpcs) > 0 {
		filters = append(filters, Filter("vpc-id", vpcs...))
	}
	interfaces, err := f.describeInterfaces(ctx, filters...)
	if len(interfaces) == 0 {
		return nil, err
	}
	groups, err := f.clusterGroups(ctx)
	for _, eni := range interfaces {
		inOurGroup := slices.ContainsFunc(eni.Groups, func(used ec2types.GroupIdentifier) bool { return hasGroup(groups, used.GroupId) })
		if !inOurGroup && !slices.Contains(f.ownVPCs, aws.ToString(eni.VpcId)) && !f.madeByCluster(FromEC2(eni.TagSet), eni.VpcId) {
			continue
		}
		r := resource{id: aws.ToString(eni.NetworkInterfaceId), state: string(eni.Status)}
		if eni.Status == ec2types.NetworkInterfaceStatusAvailable {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: eni.NetworkInterfaceId}))
			}
		}
		found = append(found, r)
	}
	return found, err
}

func hasGroup(groups []ec2types.SecurityGroup, id *string) bool {
	return slices.ContainsFunc(groups, func(group ec2types.SecurityGroup) bool { return aws.ToString(group.GroupId) == aws.ToString(id) })
}

func (f *footprint) describeGroups(ctx context.Context, filter ec2types.Filter) ([]ec2types.SecurityGroup, error) {
	input := &ec2.DescribeSecurityGroupsInput{Filters: []ec2types.Filter{filter}, MaxResults: aws.Int32(pageSize)}
	return All(ctx, ec2.NewDescribeSecurityGroupsPaginator(f.EC2, input),
		func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
}

// clusterGroups are the security groups with the cluster's tag, or in a VPC of ours all but its default one.
func (f *footprint) clusterGroups(ctx context.Context) ([]ec2types.SecurityGroup, error) {
	if len(f.ownVPCs) > 0 {
		groups, err := f.describeGroups(ctx, Filter("vpc-id", f.ownVPCs...))
		return slices.DeleteFunc(groups, func(group ec2types.SecurityGroup) bool {
			return aws.ToString(group.GroupName) == "default" || !slices.Contains(f.ownVPCs, aws.ToString(group.VpcId))
		}), err
	}
	groups, err := f.describeGroups(ctx, Filter("tag-key", append([]string{f.ownedKey()}, clusterTagKeys...)...))
	return slices.DeleteFunc(groups, func(group ec2types.SecurityGroup) bool {
		return !f.madeByCluster(FromEC2(group.Tags), group.VpcId)
	}), err
}

func (f *footprint) securityGroups(ctx context.Context) (found []resource, err error) {
	groups, err := f.clusterGroups(ctx)
	for _, group := range groups {
		found = append(found, resource{id: aws.ToString(group.GroupId), remove: func(ctx context.Context) error {
			if err := f.revokeReferences(ctx, groups, group.GroupId); err != nil {
				return err
			}
			return ErrorOf(f.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId}))
		}})
	}
	return found, err
}

// revokeReferences removes the rules by which our other groups name one, since two that name each other could never be deleted.
func (f *footprint) revokeReferences(ctx context.Context, groups []ec2types.SecurityGroup, id *string) (err error) {
	naming := func(rules []ec2types.IpPermission) (found []ec2types.IpPermission) {
		for _, rule := range rules {
			if slices.ContainsFunc(rule.UserIdGroupPairs, func(pair ec2types.UserIdGroupPair) bool { return aws.ToString(pair.GroupId) == *id }) {
				found = append(found, ec2types.IpPermission{
					IpProtocol:       rule.IpProtocol,
					FromPort:         rule.FromPort,
					ToPort:           rule.ToPort,
					UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: id}},
				})
			}
		}
		return found
	}
	for _, other := range groups {
		if *other.GroupId == *id {
			continue
		}
		if rules := naming(other.IpPermissions); len(rules) > 0 {
			input := &ec2.RevokeSecurityGroupIngressInput{GroupId: other.GroupId, IpPermissions: rules}
			err = errors.Join(err, UnlessGone(ErrorOf(f.EC2.RevokeSecurityGroupIngress(ctx, input))))
		}
		if rules := naming(other.IpPermissionsEgress); len(rules) > 0 {
			input := &ec2.RevokeSecurityGroupEgressInput{GroupId: other.GroupId, IpPermissions: rules}
			err = errors.Join(err, UnlessGone(ErrorOf(f.EC2.RevokeSecurityGroupEgress(ctx, input))))
		}
	}
	return err
}

// blockers names what is in our VPCs, since a DependencyViolation does not. It only explains, so it drops errors.
func (f *footprint) blockers(ctx context.Context) (found []string) {
	for _, vpc := range f.ownVPCs {
		interfaces, _ := f.describeInterfaces(ctx, Filter("vpc-id", vpc))
		for _, eni := range interfaces {
			found = append(found, text.Line(fmt.Sprintf("%s still holds network interface %s (%s)",
				vpc, aws.ToString(eni.NetworkInterfaceId), aws.ToString(eni.Description))))
		}
		tablesOfVPC := &ec2.DescribeRouteTablesInput{Filters: []ec2types.Filter{Filter("vpc-id", vpc)}}
		if out, err := f.EC2.DescribeRouteTables(ctx, tablesOfVPC); err == nil {
			for _, table := range out.RouteTables {
				if !slices.ContainsFunc(table.Associations, func(a ec2types.RouteTableAssociation) bool { return aws.ToBool(a.Main) }) {
					found = append(found, fmt.Sprintf("%s still holds route table %s", vpc, aws.ToString(table.RouteTableId)))
				}
			}
		}
		groups, _ := f.describeGroups(ctx, Filter("vpc-id", vpc))
		for _, group := range groups {
			if name := aws.ToString(group.GroupName); name != "default" {
				found = append(found, text.Line(fmt.Sprintf("%s still holds security group %s (%s)", vpc, aws.ToString(group.GroupId), name)))
			}
		}
	}
	return found
}
