package eksaccount

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func identifyAddress(a types.Address) (*string, []types.Tag) { return a.AllocationId, a.Tags }

func identifyNAT(n types.NatGateway) (*string, []types.Tag) { return n.NatGatewayId, n.Tags }

func identifyTable(t types.RouteTable) (*string, []types.Tag) { return t.RouteTableId, t.Tags }

func identifyEgress(g types.EgressOnlyInternetGateway) (*string, []types.Tag) {
	return g.EgressOnlyInternetGatewayId, g.Tags
}

// Addresses is as VPCs.
func (a *Account) Addresses(ctx context.Context, run string) ([]types.Address, error) {
	out, err := a.EC2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: runFilter(run)})
	if err != nil {
		return nil, err
	}
	return owned(a, run, out.Addresses, identifyAddress), nil
}

// NATGateways is as VPCs. It leaves out those that have failed or been deleted, which stay listed for an hour and cost nothing.
func (a *Account) NATGateways(ctx context.Context, run string) ([]types.NatGateway, error) {
	found, err := All(ctx, ec2.NewDescribeNatGatewaysPaginator(a.EC2, &ec2.DescribeNatGatewaysInput{Filter: runFilter(run)}),
		func(page *ec2.DescribeNatGatewaysOutput) []types.NatGateway { return page.NatGateways })
	return slices.DeleteFunc(owned(a, run, found, identifyNAT), func(nat types.NatGateway) bool {
		return nat.State == types.NatGatewayStateDeleted || nat.State == types.NatGatewayStateFailed
	}), err
}

// RouteTables is as VPCs. A VPC's main table has no tags, and is not among them.
func (a *Account) RouteTables(ctx context.Context, run string) ([]types.RouteTable, error) {
	found, err := All(ctx, ec2.NewDescribeRouteTablesPaginator(a.EC2, &ec2.DescribeRouteTablesInput{Filters: runFilter(run)}),
		func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
	return owned(a, run, found, identifyTable), err
}

// EgressGateways is as VPCs.
func (a *Account) EgressGateways(ctx context.Context, run string) ([]types.EgressOnlyInternetGateway, error) {
	input := &ec2.DescribeEgressOnlyInternetGatewaysInput{Filters: runFilter(run)}
	found, err := All(ctx, ec2.NewDescribeEgressOnlyInternetGatewaysPaginator(a.EC2, input),
		func(page *ec2.DescribeEgressOnlyInternetGatewaysOutput) []types.EgressOnlyInternetGateway {
			return page.EgressOnlyInternetGateways
		})
	return owned(a, run, found, identifyEgress), err
}

func (f *footprint) natGateways(ctx context.Context) (found []resource, err error) {
	gateways, err := f.NATGateways(ctx, f.run)
	for _, nat := range gateways {
		r := resource{id: aws.ToString(nat.NatGatewayId), tags: FromEC2(nat.Tags), state: string(nat.State)}
		if nat.State != types.NatGatewayStateDeleting {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EC2.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: nat.NatGatewayId}))
			}
		}
		found = append(found, r)
	}
	return found, err
}

// addresses waits for one that is still associated, since EC2 may refuse its release as if for want of rights.
func (f *footprint) addresses(ctx context.Context) (found []resource, err error) {
	addresses, err := f.Addresses(ctx, f.run)
	for _, address := range addresses {
		r := resource{id: aws.ToString(address.AllocationId), tags: FromEC2(address.Tags)}
		if holder := aws.ToString(address.NetworkInterfaceId); holder != "" {
			r.state = "in use by " + holder
		} else {
			r.remove = func(ctx context.Context) error {
				return ErrorOf(f.EC2.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: address.AllocationId}))
			}
		}
		found = append(found, r)
	}
	return found, err
}

func (f *footprint) routeTables(ctx context.Context) ([]resource, error) {
	tables, err := f.RouteTables(ctx, f.run)
	return eachTagged(tables, identifyTable, func(ctx context.Context, table types.RouteTable) error {
		for _, association := range table.Associations {
			input := &ec2.DisassociateRouteTableInput{AssociationId: association.RouteTableAssociationId}
			if err := UnlessGone(ErrorOf(f.EC2.DisassociateRouteTable(ctx, input))); err != nil {
				return err
			}
		}
		return ErrorOf(f.EC2.DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: table.RouteTableId}))
	}), err
}

func (f *footprint) egressGateways(ctx context.Context) ([]resource, error) {
	gateways, err := f.EgressGateways(ctx, f.run)
	return eachTagged(gateways, identifyEgress, func(ctx context.Context, gateway types.EgressOnlyInternetGateway) error {
		input := &ec2.DeleteEgressOnlyInternetGatewayInput{EgressOnlyInternetGatewayId: gateway.EgressOnlyInternetGatewayId}
		return ErrorOf(f.EC2.DeleteEgressOnlyInternetGateway(ctx, input))
	}), err
}
