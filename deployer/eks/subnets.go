package eks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

func (s *session) zonesOfExistingSubnets(ctx context.Context) ([]string, error) {
	const leastAddresses = 6
	out, err := s.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: s.options.SubnetIDs})
	if err != nil {
		return nil, fmt.Errorf("--subnet-ids: %w", err)
	}
	zones := map[string]bool{}
	for _, subnet := range out.Subnets {
		switch id, first := aws.ToString(subnet.SubnetId), out.Subnets[0]; {
		case aws.ToString(subnet.VpcId) != aws.ToString(first.VpcId):
			return nil, fmt.Errorf("subnets %s and %s are in different VPCs", aws.ToString(first.SubnetId), id)
		case slices.Contains(zonesWithoutEKS, aws.ToString(subnet.AvailabilityZoneId)):
			return nil, fmt.Errorf("subnet %s is in zone %s, which EKS does not support", id, aws.ToString(subnet.AvailabilityZoneId))
		case aws.ToInt32(subnet.AvailableIpAddressCount) < leastAddresses:
			return nil, fmt.Errorf("subnet %s has fewer than the %d free addresses that EKS needs", id, leastAddresses)
		case s.options.isIPv6() && (len(subnet.Ipv6CidrBlockAssociationSet) == 0 || !aws.ToBool(subnet.AssignIpv6AddressOnCreation)):
			return nil, fmt.Errorf("subnet %s gives instances no IPv6 address; it needs an IPv6 block and AssignIpv6AddressOnCreation", id)
		}
		zones[aws.ToString(subnet.AvailabilityZone)] = true
	}
	if len(zones) < 2 {
		return nil, fmt.Errorf("EKS needs subnets in two zones, and %s are in one", strings.Join(s.options.SubnetIDs, ", "))
	}
	if err := s.checkDNS(ctx, out.Subnets[0].VpcId); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(zones)), s.checkPublicAddresses(ctx, out.Subnets)
}

// checkPublicAddresses refuses a subnet whose only way out is an internet gateway that its instances could not use.
func (s *session) checkPublicAddresses(ctx context.Context, subnets []ec2types.Subnet) error {
	input := &ec2.DescribeRouteTablesInput{Filters: []ec2types.Filter{eksaccount.Filter("vpc-id", aws.ToString(subnets[0].VpcId))}}
	tables, err := eksaccount.All(ctx, ec2.NewDescribeRouteTablesPaginator(s.EC2, input),
		func(page *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return page.RouteTables })
	if err != nil {
		return err
	}
	// The main table, for subnets that have none of their own, is under the empty id.
	public := map[string]bool{}
	for _, table := range tables {
		for _, association := range table.Associations {
			if association.SubnetId != nil || aws.ToBool(association.Main) {
				public[aws.ToString(association.SubnetId)] = slices.ContainsFunc(table.Routes, func(route ec2types.Route) bool {
					return aws.ToString(route.DestinationCidrBlock) == anywhere && strings.HasPrefix(aws.ToString(route.GatewayId), "igw-")
				})
			}
		}
	}
	for _, subnet := range subnets {
		id := aws.ToString(subnet.SubnetId)
		if isPublic, hasTable := public[id]; (isPublic || !hasTable && public[""]) && !aws.ToBool(subnet.MapPublicIpOnLaunch) {
			return fmt.Errorf("subnet %s routes to an internet gateway but gives instances no public address; turn on its MapPublicIpOnLaunch", id)
		}
	}
	return nil
}

// checkDNS refuses a VPC in which the cluster's private endpoint would have no name.
func (s *session) checkDNS(ctx context.Context, vpc *string) error {
	for _, name := range []ec2types.VpcAttributeName{ec2types.VpcAttributeNameEnableDnsSupport, ec2types.VpcAttributeNameEnableDnsHostnames} {
		out, err := s.EC2.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: vpc, Attribute: name})
		if eksaccount.IsDenied(err) {
			s.events.Warnf("%s must have DNS on, which could not be checked: %s", *vpc, eksaccount.Reason(err))
			return nil
		} else if err != nil {
			return err
		}
		for _, attribute := range []*ec2types.AttributeBooleanValue{out.EnableDnsSupport, out.EnableDnsHostnames} {
			if attribute != nil && !aws.ToBool(attribute.Value) {
				return fmt.Errorf("%s has %s off, without which nodes cannot find the cluster", *vpc, name)
			}
		}
	}
	return nil
}

// admitVPC lets a caller inside an existing VPC in. There, the endpoint's name gives private addresses, behind the cluster's security group.
func (s *session) admitVPC(ctx context.Context, placed *types.VpcConfigResponse) error {
	err := s.adjust(ctx, "the rule for port 443", func() error {
		out, err := s.EC2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{VpcIds: []string{aws.ToString(placed.VpcId)}})
		if err != nil {
			return err
		}
		for _, rule := range httpsFrom(out.Vpcs) {
			// One at a time, because a batch fails as a whole if it repeats one.
			_, err := s.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
				GroupId: placed.ClusterSecurityGroupId, IpPermissions: []ec2types.IpPermission{rule},
			})
			if unless(err, "InvalidPermission.Duplicate") != nil {
				return err
			}
		}
		return nil
	})
	if eksaccount.IsDenied(err) {
		s.events.Warnf("only callers outside the VPC will reach the cluster: %s", eksaccount.Reason(err))
		return nil
	}
	return err
}

func httpsFrom(vpcs []ec2types.Vpc) (rules []ec2types.IpPermission) {
	https := ec2types.IpPermission{IpProtocol: aws.String("tcp"), FromPort: aws.Int32(443), ToPort: aws.Int32(443)}
	for _, vpc := range vpcs {
		for _, block := range vpc.CidrBlockAssociationSet {
			rule := https
			rule.IpRanges = []ec2types.IpRange{{CidrIp: block.CidrBlock}}
			rules = append(rules, rule)
		}
		for _, block := range vpc.Ipv6CidrBlockAssociationSet {
			rule := https
			rule.Ipv6Ranges = []ec2types.Ipv6Range{{CidrIpv6: block.Ipv6CidrBlock}}
			rules = append(rules, rule)
		}
	}
	return rules
}
