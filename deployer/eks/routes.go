package eks

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// route has one destination and one target.
type route struct {
	ipv4, ipv6           *string
	gateway, nat, egress *string
}

func routeOf(listed types.Route) route {
	return route{
		ipv4: listed.DestinationCidrBlock, ipv6: listed.DestinationIpv6CidrBlock,
		gateway: listed.GatewayId, nat: listed.NatGatewayId, egress: listed.EgressOnlyInternetGatewayId,
	}
}

func (r route) destination() string { return cmp.Or(aws.ToString(r.ipv4), aws.ToString(r.ipv6)) }

func (r route) target() string {
	return cmp.Or(aws.ToString(r.gateway), aws.ToString(r.nat), aws.ToString(r.egress))
}

// route returns once the table lists it as active. It replaces one whose target a teardown has deleted.
func (s *session) route(ctx context.Context, table string, r route) error {
	what := "the route to " + r.target()
	return eksaccount.Await(ctx, s.events, what, func() (string, error) {
		out, err := s.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: []string{table}})
		if err != nil || len(out.RouteTables) == 0 {
			return "its table is not listed yet", eksaccount.UnlessGone(err)
		}
		listed := out.RouteTables[0].Routes
		switch i := slices.IndexFunc(listed, func(other types.Route) bool { return routeOf(other).destination() == r.destination() }); {
		case i < 0:
			return unlisted, s.adjust(ctx, what, func() error {
				return unless(eksaccount.ErrorOf(s.EC2.CreateRoute(ctx, &ec2.CreateRouteInput{
					RouteTableId: &table, DestinationCidrBlock: r.ipv4, DestinationIpv6CidrBlock: r.ipv6,
					GatewayId: r.gateway, NatGatewayId: r.nat, EgressOnlyInternetGatewayId: r.egress,
				})), "RouteAlreadyExists")
			})
		case routeOf(listed[i]).target() != r.target():
			return unlisted, s.adjust(ctx, what, func() error {
				return eksaccount.ErrorOf(s.EC2.ReplaceRoute(ctx, &ec2.ReplaceRouteInput{
					RouteTableId: &table, DestinationCidrBlock: r.ipv4, DestinationIpv6CidrBlock: r.ipv6,
					GatewayId: r.gateway, NatGatewayId: r.nat, EgressOnlyInternetGatewayId: r.egress,
				}))
			})
		case listed[i].State != types.RouteStateActive:
			return "it is " + string(listed[i].State), nil
		}
		return "", nil
	})
}
