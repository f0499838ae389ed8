package eks

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

const natPhase = "nat"

var privateBlocks = []string{"192.168.128.0/18", "192.168.192.0/18"}

// privateNetwork is what the nat phase needs of the network.
type privateNetwork struct {
	// NATSubnet is the public one that the gateway goes in.
	NATSubnet  string `json:"natSubnet"`
	RouteTable string `json:"routeTable"`
}

// createPrivateSubnets gives them a table of their own, which has no way out for IPv4 until the nat phase.
func (s *session) createPrivateSubnets(ctx context.Context, vpc network) (subnets []string, table string, err error) {
	table, err = s.createRouteTable(ctx, vpc.id)
	if err != nil {
		return nil, "", err
	}
	for i, zone := range s.journal.read().Zones {
		subnet, err := s.createSubnet(ctx, vpc, subnetPlan{zone: zone, block: privateBlocks[i], number: len(subnetBlocks) + i})
		if err != nil {
			return nil, "", err
		}
		if err := s.adjust(ctx, "the route table of "+subnet, func() error {
			input := &ec2.AssociateRouteTableInput{RouteTableId: &table, SubnetId: &subnet}
			return unless(eksaccount.ErrorOf(s.EC2.AssociateRouteTable(ctx, input)), "Resource.AlreadyAssociated")
		}); err != nil {
			return nil, "", err
		}
		subnets = append(subnets, subnet)
	}
	if s.options.isIPv6() {
		err = s.routeIPv6Out(ctx, vpc.id, table)
	}
	return subnets, table, err
}

func (s *session) createRouteTable(ctx context.Context, vpc string) (string, error) {
	name := s.name + "-private"
	return s.ensure(ctx, wanted{
		kind: eksaccount.RouteTable, name: name, duplicable: true,
		find: firstOf(s, s.RouteTables, func(table types.RouteTable) *string { return table.RouteTableId }),
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{
				VpcId: &vpc, TagSpecifications: s.tags().With("Name", name).ForEC2(types.ResourceTypeRouteTable),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.RouteTable.RouteTableId, nil
		},
	})
}

// createNAT ends once the route works, since a node that boots before that cannot pull its images. One gateway serves both zones.
func createNAT(ctx context.Context, s *session) error {
	private := s.journal.read().Private
	address, err := s.allocateAddress(ctx)
	if err != nil {
		return err
	}
	id, err := s.ensure(ctx, wanted{
		kind: eksaccount.NATGateway, name: s.name, duplicable: true, mayVanish: true,
		find: func(ctx context.Context) (string, error) {
			gateways, err := s.NATGateways(ctx, s.options.Run)
			if len(gateways) == 0 {
				return "", err
			} else if gateways[0].State == types.NatGatewayStateDeleting {
				return "", fmt.Errorf("%s is being deleted; try again once it has gone", *gateways[0].NatGatewayId)
			}
			return *gateways[0].NatGatewayId, nil
		},
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{
				SubnetId: &private.NATSubnet, AllocationId: &address,
				TagSpecifications: s.tags().With("Name", s.name).ForEC2(types.ResourceTypeNatgateway),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.NatGateway.NatGatewayId, nil
		},
	})
	if err != nil {
		return err
	}
	if err := s.awaitNAT(ctx, id); err != nil {
		return err
	}
	return s.route(ctx, private.RouteTable, route{ipv4: aws.String(anywhere), nat: &id})
}

func (s *session) allocateAddress(ctx context.Context) (string, error) {
	return s.ensure(ctx, wanted{
		kind: eksaccount.Address, name: s.name, duplicable: true,
		find: firstOf(s, s.Addresses, func(address types.Address) *string { return address.AllocationId }),
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.AllocateAddress(ctx, &ec2.AllocateAddressInput{
				Domain: types.DomainTypeVpc, TagSpecifications: s.tags().With("Name", s.name).ForEC2(types.ResourceTypeElasticIp),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.AllocationId, nil
		},
	})
}

func (s *session) awaitNAT(ctx context.Context, id string) error {
	return eksaccount.Await(ctx, s.events, keyOf(eksaccount.NATGateway, id), func() (string, error) {
		out, err := s.EC2.DescribeNatGateways(ctx, &ec2.DescribeNatGatewaysInput{NatGatewayIds: []string{id}})
		if err != nil || len(out.NatGateways) == 0 {
			return unlisted, eksaccount.UnlessGone(err)
		}
		switch nat := out.NatGateways[0]; nat.State {
		case types.NatGatewayStateAvailable:
			return "", nil
		case types.NatGatewayStatePending:
			return string(nat.State), nil
		case types.NatGatewayStateFailed:
			return "", fmt.Errorf("it failed: %s: %s", aws.ToString(nat.FailureCode), aws.ToString(nat.FailureMessage))
		default:
			return "", fmt.Errorf("it is %s", nat.State)
		}
	})
}
