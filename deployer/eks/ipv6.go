package eks

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

const (
	anywhereIPv6 = "::/0"
	assignIPv6   = "ec2:AssignIpv6Addresses"
)

func (o *Options) isIPv6() bool { return o.IPFamily == "ipv6" }

// ipv6Policy is what the VPC CNI needs. AWS's managed policy covers only IPv4.
func ipv6Policy(partition string) inlinePolicy {
	return inlinePolicy{name: "ipv6", statements: []statement{
		allow("*", assignIPv6, "ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:DescribeNetworkInterfaces", "ec2:DescribeTags"),
		allow("*", "ec2:DescribeSecurityGroups", "ec2:DescribeSubnets"), // without which version 1.22.1 does not start
		allow("arn:"+partition+":ec2:*:*:network-interface/*", "ec2:CreateTags"),
	}}
}

// checkIPv6 finds now what would otherwise show only as nodes that never get ready.
func (s *session) checkIPv6(ctx context.Context, instanceTypes []types.InstanceTypeInfo) error {
	if s.Caller.Partition == "aws-cn" {
		return fmt.Errorf("EKS has no IPv6 in %s", s.Region)
	}
	for _, info := range instanceTypes {
		if info.Hypervisor == types.InstanceTypeHypervisorXen {
			return fmt.Errorf("IPv6 needs a Nitro instance type, and %s is not one", info.InstanceType)
		}
	}
	role := s.options.NodeRoleARN
	if role == "" || s.options.AutoMode {
		return nil
	}
	out, err := s.IAM.SimulatePrincipalPolicy(ctx, &iam.SimulatePrincipalPolicyInput{PolicySourceArn: &role, ActionNames: []string{assignIPv6}})
	if eksaccount.IsDenied(err) {
		s.events.Warnf("the node role must allow %s, which could not be checked: %s", assignIPv6, eksaccount.Reason(err))
		return nil
	} else if err != nil {
		return err
	}
	// An explicit denial may rest on a condition that the simulation has no values for.
	if slices.ContainsFunc(out.EvaluationResults, func(result iamtypes.EvaluationResult) bool {
		return result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeImplicitDeny && len(result.MissingContextValues) == 0
	}) {
		return fmt.Errorf("role %s does not allow %s, without which no IPv6 node gets ready", role, assignIPv6)
	}
	return nil
}

func (s *session) awaitIPv6Block(ctx context.Context, vpc string) (block netip.Prefix, err error) {
	err = eksaccount.Await(ctx, s.events, "the IPv6 block of "+vpc, func() (string, error) {
		out, err := s.EC2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{VpcIds: []string{vpc}})
		if err != nil || len(out.Vpcs) == 0 || len(out.Vpcs[0].Ipv6CidrBlockAssociationSet) == 0 {
			return unlisted, eksaccount.UnlessGone(err)
		}
		association := out.Vpcs[0].Ipv6CidrBlockAssociationSet[0]
		switch state := association.Ipv6CidrBlockState; {
		case state == nil, state.State == types.VpcCidrBlockStateCodeAssociating:
			return "it is being associated", nil
		case state.State != types.VpcCidrBlockStateCodeAssociated:
			return "", fmt.Errorf("it is %s: %s", state.State, aws.ToString(state.StatusMessage))
		}
		block, err = netip.ParsePrefix(aws.ToString(association.Ipv6CidrBlock))
		return "", err
	})
	return block, err
}

// ipv6Subnet is one /64 of a VPC's /56. It is nil if the VPC has none.
func (n network) ipv6Subnet(number int) *string {
	if !n.ipv6.IsValid() {
		return nil
	}
	address := n.ipv6.Addr().As16()
	address[7] = byte(number)
	return aws.String(netip.PrefixFrom(netip.AddrFrom16(address), 64).String())
}

// routeIPv6Out does for IPv6 what a NAT gateway does for IPv4.
func (s *session) routeIPv6Out(ctx context.Context, vpc, table string) error {
	gateway, err := s.ensure(ctx, wanted{
		kind: eksaccount.EgressGateway, name: s.name, duplicable: true,
		find: firstOf(s, s.EgressGateways, func(gateway types.EgressOnlyInternetGateway) *string { return gateway.EgressOnlyInternetGatewayId }),
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateEgressOnlyInternetGateway(ctx, &ec2.CreateEgressOnlyInternetGatewayInput{
				VpcId: &vpc, TagSpecifications: s.tags().With("Name", s.name).ForEC2(types.ResourceTypeEgressOnlyInternetGateway),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.EgressOnlyInternetGateway.EgressOnlyInternetGatewayId, nil
		},
	})
	if err != nil {
		return err
	}
	return s.route(ctx, table, route{ipv6: aws.String(anywhereIPv6), egress: &gateway})
}
