package eks

import (
	"context"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

const (
	vpcBlock = "192.168.0.0/16"
	anywhere = "0.0.0.0/0"
)

var subnetBlocks = []string{"192.168.0.0/18", "192.168.64.0/18"}

var enabled = &types.AttributeBooleanValue{Value: aws.Bool(true)}

// network is a VPC of ours.
type network struct {
	id string
	// ipv6 is the zero value unless the cluster is to use IPv6.
	ipv6 netip.Prefix
}

func createNetwork(ctx context.Context, s *session) (err error) {
	if len(s.options.SubnetIDs) > 0 || s.isStatic() {
		return s.journal.update(func(r *record) { r.Subnets = s.options.SubnetIDs })
	}
	var vpc network
	vpc.id, err = s.createVPC(ctx)
	if err == nil && s.options.isIPv6() {
		vpc.ipv6, err = s.awaitIPv6Block(ctx, vpc.id)
	}
	if err != nil {
		return err
	}
	if err := s.routeToInternet(ctx, vpc.id); err != nil {
		return err
	}
	var subnets []string
	for i, zone := range s.journal.read().Zones {
		subnet, err := s.createSubnet(ctx, vpc, subnetPlan{zone: zone, block: subnetBlocks[i], number: i, public: true})
		if err != nil {
			return err
		}
		subnets = append(subnets, subnet)
	}
	var private privateNetwork
	if s.options.PrivateSubnets {
		private.NATSubnet = subnets[0]
		subnets, private.RouteTable, err = s.createPrivateSubnets(ctx, vpc)
		if err != nil {
			return err
		}
	}
	return s.journal.update(func(r *record) { r.Subnets, r.Private = subnets, private })
}

func (s *session) createVPC(ctx context.Context) (string, error) {
	id, err := s.ensure(ctx, wanted{
		kind: eksaccount.VPC, name: s.name, duplicable: true,
		find: firstOf(s, s.VPCs, func(vpc types.Vpc) *string { return vpc.VpcId }),
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{
				CidrBlock: aws.String(vpcBlock), AmazonProvidedIpv6CidrBlock: aws.Bool(s.options.isIPv6()),
				TagSpecifications: s.tags().With("Name", s.name).ForEC2(types.ResourceTypeVpc),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.Vpc.VpcId, nil
		},
	})
	if err != nil {
		return "", err
	}
	// DNS resolution is on from the start, and nodes need names too.
	return id, s.adjust(ctx, "DNS in "+id, func() error {
		return eksaccount.ErrorOf(s.EC2.ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{VpcId: &id, EnableDnsHostnames: enabled}))
	})
}

// routeToInternet uses the main route table, which comes and goes with the VPC.
func (s *session) routeToInternet(ctx context.Context, vpc string) error {
	gateway, err := s.ensure(ctx, wanted{
		kind: eksaccount.Gateway, name: s.name, duplicable: true,
		find: firstOf(s, s.Gateways, func(gateway types.InternetGateway) *string { return gateway.InternetGatewayId }),
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{
				TagSpecifications: s.tags().With("Name", s.name).ForEC2(types.ResourceTypeInternetGateway),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.InternetGateway.InternetGatewayId, nil
		},
	})
	if err != nil {
		return err
	}
	if err := s.adjust(ctx, "attaching "+gateway, func() error {
		input := &ec2.AttachInternetGatewayInput{InternetGatewayId: &gateway, VpcId: &vpc}
		return unless(eksaccount.ErrorOf(s.EC2.AttachInternetGateway(ctx, input)), "Resource.AlreadyAssociated")
	}); err != nil {
		return err
	}
	var table *string
	if err := eksaccount.Await(ctx, s.events, "the route table of "+vpc, func() (string, error) {
		out, err := s.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{
			Filters: []types.Filter{eksaccount.Filter("vpc-id", vpc), eksaccount.Filter("association.main", "true")},
		})
		if err != nil || len(out.RouteTables) == 0 {
			return "it is not listed yet", err
		}
		table = out.RouteTables[0].RouteTableId
		return "", nil
	}); err != nil {
		return err
	}
	if err := s.route(ctx, *table, route{ipv4: aws.String(anywhere), gateway: &gateway}); err != nil || !s.options.isIPv6() {
		return err
	}
	return s.route(ctx, *table, route{ipv6: aws.String(anywhereIPv6), gateway: &gateway})
}

// subnetPlan is a subnet to make.
type subnetPlan struct {
	zone, block string
	// number picks its part of the VPC's IPv6 block.
	number int
	public bool
}

func (s *session) createSubnet(ctx context.Context, vpc network, plan subnetPlan) (string, error) {
	name, balancers := s.name+"-"+plan.zone, "kubernetes.io/role/elb"
	if !plan.public {
		name, balancers = name+"-private", "kubernetes.io/role/internal-elb"
	}
	id, err := s.ensure(ctx, wanted{
		kind: eksaccount.Subnet, name: name, duplicable: true,
		find: func(ctx context.Context) (string, error) {
			subnets, err := s.Subnets(ctx, s.options.Run)
			for _, subnet := range subnets {
				if aws.ToString(subnet.VpcId) == vpc.id && aws.ToString(subnet.CidrBlock) == plan.block {
					return *subnet.SubnetId, nil
				}
			}
			return "", err
		},
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
				VpcId: &vpc.id, AvailabilityZone: &plan.zone, CidrBlock: &plan.block, Ipv6CidrBlock: vpc.ipv6Subnet(plan.number),
				TagSpecifications: s.tags().With("Name", name).With(balancers, "1").ForEC2(types.ResourceTypeSubnet),
			}, noRetries)
			if err != nil {
				return "", err
			}
			return *out.Subnet.SubnetId, nil
		},
	})
	if err != nil {
		return "", err
	}
	// EC2 takes one attribute in each call.
	var changes []*ec2.ModifySubnetAttributeInput
	if plan.public {
		changes = append(changes, &ec2.ModifySubnetAttributeInput{SubnetId: &id, MapPublicIpOnLaunch: enabled})
	}
	if vpc.ipv6.IsValid() {
		changes = append(changes, &ec2.ModifySubnetAttributeInput{SubnetId: &id, AssignIpv6AddressOnCreation: enabled})
	}
	for _, change := range changes {
		if err := s.adjust(ctx, "addresses in "+id, func() error { return eksaccount.ErrorOf(s.EC2.ModifySubnetAttribute(ctx, change)) }); err != nil {
			return "", err
		}
	}
	return id, nil
}
