package eks

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// groupState is the node group's, once it has succeeded or failed.
func (r *run) groupState(account fakeaws.Tested) string {
	r.settled(account)
	connected := got(r.provider().connect(r.t.Context()))
	return eksaccount.NodeGroupState(got(connected.NodeGroup(r.t.Context(), eksaccount.Name(r.Run), eksaccount.NodesName(r.Run))))
}

func TestNodesWaitForTheNATGatewayAndTheControlPlaneDoesNot(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{NATLag: time.Hour}})
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1, PrivateSubnets: true, Addons: []string{"vpc-cni"}})
	ctx, stop := context.WithCancel(testkit.Context(t))
	ended := make(chan error)
	go func() { ended <- r.act(ctx, "") }()
	r.awaitOutput("created add-on vpc-cni", "pending: pending")
	stop()
	fails(t, <-ended, "context canceled")
	if account.Count("eks:CreateNodegroup") > 0 {
		t.Error("the nodes did not wait")
	}

	t.Log("nodes that do not wait never join")
	testkit.Must(t, r.ungated(phase.Nodes))
	testkit.Contains(t, r.groupState(account), "CREATE_FAILED", "failed to join")

	account.Behave(fakeaws.Behaviour{})
	testkit.Contains(t, r.mustAct().groupState(account), "ACTIVE")
	_, subnets := r.network(account)
	for _, subnet := range got(account.EC2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: subnets})).Subnets {
		if aws.ToBool(subnet.MapPublicIpOnLaunch) || eksaccount.FromEC2(subnet.Tags)["kubernetes.io/role/internal-elb"] != "1" {
			t.Errorf("%s is not private", *subnet.SubnetId)
		}
	}
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestAFailedNATGatewayIsExplainedAndReplaced(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{NATFails: true}}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{PrivateSubnets: true})
	fails(t, r.act(ctx, natPhase), "it failed: InternalError: Network interface is in an invalid state")
	account.Behave(fakeaws.Behaviour{})
	testkit.Must(t, r.act(ctx, natPhase))
	if count := account.Count("ec2:AllocateAddress"); count != 1 {
		t.Errorf("%d addresses were allocated", count)
	}

	t.Log("one that this run made must be seen to be gone")
	allow := account.Deny("ec2:DescribeAddresses")
	fails(t, r.down(), "perhaps elastic ips")
	allow()
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestIPv6NodesAreNeverReadyWithoutTheirPolicy(t *testing.T) {
	testkit.Long(t)
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	r := newRun(t, account, Options{Nodes: 1, IPFamily: "ipv6"})
	testkit.Must(t, r.act(ctx, createAddonsPhase))
	got(account.IAM.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: aws.String("phasegate-r1-nodes"), PolicyName: aws.String("ipv6")}))
	testkit.Must(t, r.ungated(phase.Nodes))
	testkit.Contains(t, r.groupState(account), "CREATE_FAILED", "Unhealthy nodes")

	testkit.Must(t, r.ungated(rolesPhase))
	testkit.Contains(t, r.mustAct().groupState(account), "ACTIVE")
	testkit.Contains(t, sent(account, "eks:CreateCluster"), `"ipFamily":"ipv6"`)
	testkit.Contains(t, sent(account, "ec2:CreateRoute"), "DestinationIpv6CidrBlock=%3A%3A%2F0&GatewayId=igw-")

	t.Log("a role that has the policy is accepted as an existing one")
	guest := newRun(t, account, Options{Run: "guest", IPFamily: "ipv6", NodeRoleARN: r.provider().journal.read().NodeRole})
	_, guest.SubnetIDs = r.network(account)
	testkit.Must(t, guest.act(ctx, resolvePhase))
	testkit.Must(t, r.down())
}

func TestTheJanitorFindsEachKindThatAnOptionAdds(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{Run: "full", Nodes: 1, PrivateSubnets: true, IPFamily: "ipv6", ClusterLogging: true, Addons: []string{ebsAddon}})
	found := r.mustAct().janitor()
	testkit.Contains(t, sent(account, "iam:PutRolePolicy"), "AssignIpv6Addresses", "DescribeSecurityGroups", "DescribeSubnets")
	testkit.Contains(t, strings.Join(found.Resources, "\n"),
		"nat gateway nat-", "elastic ip eipalloc-", "route table rtb-", "egress-only gateway eigw-", "log group /aws/eks/", "role phasegate-full-pods-")

	t.Log("and finds the run when only such things are left")
	allow := account.Deny("ec2:ReleaseAddress", "logs:DeleteLogGroup")
	fails(t, found.Delete(ctx, nil), "elastic ip eipalloc-", "log group /aws/eks/phasegate-full/cluster")
	allow()
	if found = r.janitor(); len(found.Resources) != 2 {
		t.Errorf("it finds %q", found.Resources)
	}
	testkit.Must(t, found.Delete(ctx, nil))
	account.IsAsItWas(before)
}
