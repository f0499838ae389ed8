package fakeaws

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// natGateway is the life that moto does not give one.
type natGateway struct {
	vpc              string
	address          types.NatGatewayAddress
	created          time.Time
	failed, deleting bool
	// released is set once it has given up its address and its interface.
	released bool
}

func (a *AWS) natState(nat *natGateway) types.NatGatewayState {
	switch {
	case nat.failed:
		return types.NatGatewayStateFailed
	case nat.released:
		return types.NatGatewayStateDeleted
	case nat.deleting:
		return types.NatGatewayStateDeleting
	case time.Since(nat.created) < a.behaviour.NATLag:
		return types.NatGatewayStatePending
	}
	return types.NatGatewayStateAvailable
}

var (
	natID    = regexp.MustCompile(`nat-[0-9a-f]+`)
	natInXML = regexp.MustCompile(`(?s)<natGatewayId>(nat-[0-9a-f]+)</natGatewayId>\s*<connectivityType>[^<]*</connectivityType>\s*<state>\w+</state>`)
)

// followNetwork keeps up with a call that moto has carried out, and may amend its reply.
func (a *AWS) followNetwork(ctx context.Context, w *httptest.ResponseRecorder, action string, form url.Values) error {
	switch action {
	case "ec2:AssociateRouteTable":
		a.routed[form.Get("SubnetId")] = true
	case "ec2:AuthorizeSecurityGroupIngress":
		return a.followIngress(ctx, form)
	case "ec2:CreateNatGateway":
		return a.addNAT(ctx, natID.FindString(w.Body.String()))
	case "ec2:DeleteNatGateway":
		if nat := a.nats[form.Get("NatGatewayId")]; nat != nil && !nat.deleting && !nat.released {
			nat.deleting = true
			a.later(func(ctx context.Context) (bool, error) { return true, a.releaseNAT(ctx, nat) })
		}
	case "ec2:DescribeNatGateways":
		w.Header().Del("Content-Length")
		w.Body = bytes.NewBuffer(natInXML.ReplaceAllFunc(w.Body.Bytes(), a.amendNAT))
	}
	return nil
}

func (a *AWS) amendNAT(described []byte) []byte {
	id := string(natID.Find(described))
	nat := a.nats[id]
	if nat == nil {
		return described
	}
	amended := "<natGatewayId>" + id + "</natGatewayId><state>" + string(a.natState(nat)) + "</state>"
	if nat.failed {
		amended += "<failureCode>InternalError</failureCode><failureMessage>Network interface is in an invalid state</failureMessage>"
	}
	return []byte(amended)
}

func (a *AWS) addNAT(ctx context.Context, id string) error {
	out, err := a.EC2.DescribeNatGateways(ctx, &ec2.DescribeNatGatewaysInput{NatGatewayIds: []string{id}})
	if err != nil {
		return err
	}
	made := out.NatGateways[0]
	nat := &natGateway{vpc: *made.VpcId, address: made.NatGatewayAddresses[0], created: time.Now(), failed: a.behaviour.NATFails}
	a.nats[id] = nat
	if !nat.failed {
		return nil
	}
	_, err = a.EC2.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: &id}) // AWS clears a failed one away itself
	return errors.Join(err, a.releaseNAT(ctx, nat))
}

func (a *AWS) releaseNAT(ctx context.Context, nat *natGateway) error {
	nat.released = true
	_, err := a.EC2.DisassociateAddress(ctx, &ec2.DisassociateAddressInput{PublicIp: nat.address.PublicIp})
	return errors.Join(err, a.deleteInterfaces(ctx, []string{*nat.address.NetworkInterfaceId}))
}

func (a *AWS) checkAddressIsFree(allocation string) error {
	for _, nat := range a.nats {
		if !nat.released && aws.ToString(nat.address.AllocationId) == allocation {
			return refusal(http.StatusBadRequest, "InvalidIPAddress.InUse", "Address %s is in use.", allocation)
		}
	}
	return nil
}

func (a *AWS) checkNoEgressGateway(ctx context.Context, vpc string) error {
	out, err := a.EC2.DescribeEgressOnlyInternetGateways(ctx, &ec2.DescribeEgressOnlyInternetGatewaysInput{})
	if err == nil && slices.ContainsFunc(out.EgressOnlyInternetGateways, func(gateway types.EgressOnlyInternetGateway) bool {
		return *gateway.Attachments[0].VpcId == vpc
	}) {
		return refusal(http.StatusBadRequest, "DependencyViolation", "The vpc '%s' has dependencies and cannot be deleted.", vpc)
	}
	return err
}

// hasWayOut reports whether an instance could pull images. It doubts only a subnet that was given a route table of its own.
func (a *AWS) hasWayOut(ctx context.Context, c *cluster, subnet string) (bool, error) {
	if !a.routed[subnet] {
		return true, nil
	}
	out, err := a.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{Filters: []types.Filter{filter("association.subnet-id", subnet)}})
	if err != nil || len(out.RouteTables) == 0 {
		return false, err
	}
	ipv4, ipv6 := false, !c.isIPv6()
	for _, route := range out.RouteTables[0].Routes {
		nat := a.nats[aws.ToString(route.NatGatewayId)]
		ipv4 = ipv4 || nat != nil && a.natState(nat) == types.NatGatewayStateAvailable
		ipv6 = ipv6 || route.EgressOnlyInternetGatewayId != nil
	}
	return ipv4 && ipv6, nil
}

func (a *AWS) followIngress(ctx context.Context, form url.Values) error {
	for _, c := range a.clusters {
		if c.VPC.SecurityGroup != form.Get("GroupId") || form.Get("IpPermissions.1.FromPort") != "443" {
			continue
		}
		out, err := a.EC2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{VpcIds: []string{c.VPC.ID}})
		if err != nil {
			return err
		} else if *out.Vpcs[0].CidrBlock == form.Get("IpPermissions.1.IpRanges.1.CidrIp") {
			c.plane.admitsVPC.Store(true)
		}
	}
	return nil
}

// addGuardDuty does what runtime monitoring does to a VPC with a cluster in it, unless it has already.
func (a *AWS) addGuardDuty(ctx context.Context, c *cluster) error {
	if !a.firstFew("guardduty "+c.VPC.ID, 1) {
		return nil
	}
	group, err := a.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: aws.String("GuardDutyManagedSecurityGroup-" + c.VPC.ID), Description: aws.String("GuardDuty"), VpcId: &c.VPC.ID,
	})
	if err != nil {
		return err
	}
	out, err := a.EC2.CreateVpcEndpoint(ctx, &ec2.CreateVpcEndpointInput{
		VpcId: &c.VPC.ID, ServiceName: aws.String("com.amazonaws." + Region + ".guardduty-data"),
		VpcEndpointType: types.VpcEndpointTypeInterface, SubnetIds: c.VPC.Subnets[:1], SecurityGroupIds: []string{*group.GroupId},
	})
	if err != nil {
		return err
	}
	_, err = a.EC2.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
		NetworkInterfaceId: &out.VpcEndpoint.NetworkInterfaceIds[0], Groups: []string{*group.GroupId},
	})
	return err
}
