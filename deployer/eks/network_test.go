package eks

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// Simulated nodes join from any network, so what real ones need is looked at directly.
func TestTheNetworkIsOneThatNodesCanJoinFrom(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{UseLag: 1}}), testkit.Context(t)
	r := newRun(t, account, Options{})
	testkit.Must(t, r.act(ctx, networkPhase))
	vpc, subnets := r.network(account)
	for _, subnet := range got(account.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: subnets})).Subnets {
		if !*subnet.MapPublicIpOnLaunch || eksaccount.FromEC2(subnet.Tags)["kubernetes.io/role/elb"] != "1" {
			t.Errorf("%s is not public", *subnet.SubnetId)
		}
	}
	attribute := func(name types.VpcAttributeName) *ec2.DescribeVpcAttributeOutput {
		return got(account.EC2.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: vpc, Attribute: name}))
	}
	if !*attribute(types.VpcAttributeNameEnableDnsSupport).EnableDnsSupport.Value || !*attribute(types.VpcAttributeNameEnableDnsHostnames).EnableDnsHostnames.Value {
		t.Error("the VPC lacks DNS")
	}
	if !slices.ContainsFunc(mainRouteTable(t, account, vpc).Routes, func(route types.Route) bool { return aws.ToString(route.DestinationCidrBlock) == "0.0.0.0/0" }) {
		t.Error("there is no way out")
	}
	testkit.Must(t, newRun(t, account, Options{Run: "guest", SubnetIDs: subnets}).act(ctx, resolvePhase))
	testkit.Must(t, r.down())
}

func TestACallerInsideAnExistingVPCReachesTheCluster(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{CallerInVPC: true}}), testkit.Context(t)
	_, subnets := strangersNetwork(t, account, []string{"a", "b"}, "Name", "team")
	r := newRun(t, account, Options{SubnetIDs: subnets})
	answers := func() bool {
		connected := got(r.provider().connect(ctx))
		client := got(connected.Client(ctx, got(connected.Cluster(ctx, "phasegate-r1"))))
		defer client.Close()
		_, err := client.Do(ctx, kube.Request{Path: "/api"})
		return kube.Answered(err)
	}
	allow := account.Deny("ec2:AuthorizeSecurityGroupIngress", "ec2:DescribeVpcAttribute")
	if testkit.Must(t, r.act(ctx, phase.ControlPlane)); answers() {
		t.Error("it answers without the rule")
	}
	testkit.Contains(t, r.output(), "only callers outside the VPC will reach the cluster")
	allow()
	for range 2 {
		delete(r.progress, phase.ControlPlane)
		if testkit.Must(t, r.act(ctx, phase.ControlPlane)); !answers() {
			t.Error("it does not answer")
		}
	}
	testkit.Must(t, r.down())
}

func TestATypeThatOneZoneHasKeepsTheNodesThere(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{Nodes: 1, InstanceTypes: []string{"p5e.48xlarge", "m5.large"}}).mustAct().settled(account)
	group := got(got(r.provider().connect(t.Context())).NodeGroup(t.Context(), "phasegate-r1", "phasegate-r1-nodes"))
	if zones := r.provider().journal.read().Zones; len(zones) != 2 || len(group.Subnets) != 1 || !slices.Equal(group.InstanceTypes, r.InstanceTypes) {
		t.Errorf("the cluster is in %v, and %v are in %v", zones, group.InstanceTypes, group.Subnets)
	}
	testkit.Must(t, r.down())
}
