package eks

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// litter makes what the controllers of a cluster leave behind when they are not given the time to clean up.
func litter(t *testing.T, account fakeaws.Tested, cluster string, vpc *string, subnets []string) {
	ctx, owned := t.Context(), "kubernetes.io/cluster/"+cluster
	var groups []string
	for _, tag := range [][]string{{owned, "owned"}, {"elbv2.k8s.aws/cluster", cluster}} {
		groups = append(groups, *got(account.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			VpcId: vpc, GroupName: aws.String("k8s-" + cluster + tag[1]), Description: &cluster, TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeSecurityGroup, tag...),
		})).GroupId)
	}
	for i := range groups {
		got(account.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &groups[i], IpPermissions: []ec2types.IpPermission{
			{IpProtocol: aws.String("tcp"), FromPort: aws.Int32(80), ToPort: aws.Int32(80), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &groups[1-i]}}},
		}}))
	}
	got(account.ELB.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		LoadBalancerName: &cluster, Subnets: subnets, SecurityGroups: groups[:1], Tags: []elbtypes.Tag{{Key: &owned, Value: aws.String("owned")}},
		Listeners: []elbtypes.Listener{{Protocol: aws.String("TCP"), LoadBalancerPort: 80, InstancePort: aws.Int32(30080)}},
	}))
	tags := []elbv2types.Tag{{Key: aws.String("elbv2.k8s.aws/cluster"), Value: &cluster}}
	got(account.ELBv2.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{Name: aws.String(cluster + "-alb"), Subnets: subnets, SecurityGroups: groups[1:], Tags: tags}))
	got(account.ELBv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{Name: &cluster, VpcId: vpc, Protocol: elbv2types.ProtocolEnumHttp, Port: aws.Int32(80), Tags: tags}))
	got(account.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{
		AvailabilityZone: aws.String(fakeaws.Region + "a"), Size: aws.Int32(1), TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeVolume, owned, "owned"),
	}))
	got(account.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
		SubnetId: &subnets[0], Groups: groups[:1], TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeNetworkInterface, "eks:kubernetes-cni-node-name", "node"),
	}))
}

func (r *run) network(account fakeaws.Tested) (vpc *string, subnets []string) {
	subnets = r.provider().journal.read().Subnets
	return got(account.EC2.DescribeSubnets(r.t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: subnets})).Subnets[0].VpcId, subnets
}

func strangersRole(t *testing.T, account fakeaws.Tested, name, service, policy string) string {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"` + service + `"},"Action":"sts:AssumeRole"}]}`
	if service == podsService {
		trust = fmt.Sprintf(trustPolicy, `"`+service+`"`)
	}
	role := got(account.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust}))
	got(account.IAM.AttachRolePolicy(t.Context(), &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: aws.String("arn:aws:iam::aws:policy/" + policy)}))
	return *role.Role.Arn
}

// settled waits until EKS has made all that it will for the run.
func (r *run) settled(account fakeaws.Tested) *run {
	testkit.Must(r.t, eksaccount.Await(testkit.Context(r.t), nil, "nodes", func() (string, error) {
		out, err := eksOf(account).DescribeNodegroup(r.t.Context(), &awseks.DescribeNodegroupInput{
			ClusterName: aws.String(eksaccount.Name(r.Run)), NodegroupName: aws.String(eksaccount.NodesName(r.Run)),
		})
		if err != nil || out.Nodegroup.Status == types.NodegroupStatusActive || out.Nodegroup.Status == types.NodegroupStatusCreateFailed {
			return "", err
		}
		return string(out.Nodegroup.Status), nil
	}))
	return r
}

func TestDownFromTagsAloneRemovesWhatTheClusterMadeAndNothingElse(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	neighbour := newRun(t, account, Options{Run: "r10", Nodes: 1}).mustAct().settled(account)
	vpc, subnets := neighbour.network(account)
	litter(t, account, "phasegate-r10", vpc, subnets)
	strangersNetwork(t, account, []string{"a"}, "Name", "phasegate-r1")
	strangersNetwork(t, account, []string{"a"}, eksaccount.RunTag, "r1", eksaccount.ProviderTag, "kops", eksaccount.RegionTag, fakeaws.Region)
	strangersRole(t, account, "phasegate-r1-nodes-2", "ec2.amazonaws.com", "AmazonEKSWorkerNodePolicy")
	before := account.List()

	r := newRun(t, account, Options{Nodes: 1}).mustAct().settled(account)
	vpc, subnets = r.network(account)
	litter(t, account, "phasegate-r1", vpc, subnets)
	got(account.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{
		RoleName: aws.String("phasegate-r1-nodes"), PolicyName: aws.String("added-by-a-test"),
		PolicyDocument: aws.String(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"*"}]}`),
	}))
	testkit.Must(t, os.RemoveAll(r.Dir))
	account.Behave(fakeaws.Awkward)
	earlier := len(account.Calls())
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
	deletions := mutations(account.Calls()[earlier:])
	if slices.Index(deletions, "ec2:DeleteNetworkInterface") > slices.Index(deletions, "eks:DeleteCluster") {
		t.Errorf("the leaked interfaces went after the cluster: %v", deletions)
	}

	account.Behave(fakeaws.Behaviour{})
	earlier = len(account.Calls())
	if testkit.Must(t, r.down()); len(mutations(account.Calls()[earlier:])) > 0 {
		t.Error("a second Down found something to delete")
	}
	testkit.Must(t, neighbour.down())
}

func TestOurNameOnAStrangersResourceIsNotEnough(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	vpc, subnets := strangersNetwork(t, account, []string{"a", "b"}, "Name", "theirs")
	role := strangersRole(t, account, "phasegate-theirs-cluster", "eks.amazonaws.com", "AmazonEKSClusterPolicy")
	litter(t, account, "phasegate-theirs", vpc, subnets)
	r := newRun(t, account, Options{Run: "theirs", SubnetIDs: subnets})
	got(eksOf(account).CreateCluster(t.Context(), &awseks.CreateClusterInput{
		Name: aws.String("phasegate-theirs"), RoleArn: &role, ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
	}))
	static := newRun(t, account, Options{StaticClusterName: "phasegate-theirs"}).mustAct() // which waits for it
	before, earlier := account.List(), len(account.Calls())

	fails(t, r.act(testkit.Context(t), ""), "cluster phasegate-theirs", "without the tags of run theirs")
	testkit.Must(t, r.down())
	testkit.Must(t, static.down())
	strangersRole(t, account, "phasegate-other-cluster", "eks.amazonaws.com", "AmazonEKSClusterPolicy")
	other := newRun(t, account, Options{Run: "other", SubnetIDs: subnets})
	fails(t, other.act(testkit.Context(t), ""), "role phasegate-other-cluster", "without the tags of run other")
	testkit.Must(t, other.down())
	if called := mutations(account.Calls()[earlier:]); len(called) > 0 || len(fakeaws.Without(before, account.List())) > 0 {
		t.Errorf("something of theirs was touched: %v", called)
	}
}

func TestAnExistingVPCAndRolesStay(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	vpc, subnets := strangersNetwork(t, account, []string{"a", "b"}, "Name", "shared")
	litter(t, account, "shared", vpc, subnets)
	r := newRun(t, account, Options{
		Nodes: 1, SubnetIDs: subnets, CreateClusterHeader: map[string][]string{"X-Rehearsal": {"yes"}},
		ClusterRoleARN: strangersRole(t, account, "shared-cluster", "eks.amazonaws.com", "AmazonEKSClusterPolicy"),
		NodeRoleARN:    strangersRole(t, account, "shared-nodes", "ec2.amazonaws.com", "AmazonEKSWorkerNodePolicy"),
	})
	before := account.List()
	r.mustAct().settled(account)
	if called := mutations(account.Calls()); !slices.Equal(called, []string{"eks:CreateCluster", "ec2:AuthorizeSecurityGroupIngress", "eks:CreateNodegroup"}) {
		t.Errorf("it called %v", called)
	}
	for _, call := range account.Calls() {
		if (call.Header.Get("X-Rehearsal") == "yes") != (call.Action == "eks:CreateCluster") {
			t.Errorf("%s has the header %q", call.Action, call.Header.Get("X-Rehearsal"))
		}
	}
	litter(t, account, "phasegate-r1", vpc, subnets)
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestDownGoesOnPastAnErrorAndNamesWhatIsLeft(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	before := account.List()
	type refusal struct {
		action      string
		named, gone []string
	}
	// Each row shares one bring-up: a refusal leaves what the next is about.
	for _, refusals := range [][]refusal{
		{
			{action: "eks:DeleteNodegroup", named: []string{"node group phasegate-r1-nodes", "nodegroups attached", "role phasegate-r1-nodes: kept", "still holds network interface"}},
			{action: "ec2:DescribeVolumes", named: []string{"perhaps volumes"}, gone: []string{"vpc "}},
			{action: "iam:DeleteRole", named: []string{"role phasegate-r1-cluster", "role phasegate-r1-nodes"}, gone: []string{"vpc ", "cluster phasegate"}},
		},
		{{action: "ec2:DeleteSubnet", named: []string{"subnet subnet-", "not authorized to perform ec2:DeleteSubnet", "vpc vpc-"}, gone: []string{"role ", "cluster ", "gateway "}}},
		{{action: "autoscaling:DescribeAutoScalingGroups", named: []string{"perhaps auto scaling groups"}, gone: []string{"cluster ", "vpc ", "role "}}},
	} {
		account.Behave(fakeaws.Behaviour{})
		r := newRun(t, account, Options{Nodes: 1}).mustAct().settled(account)
		account.Behave(fakeaws.Behaviour{HiddenUpdates: 1})
		for _, c := range refusals {
			allow := account.Deny(c.action)
			fails(t, r.down(), c.named...)
			for _, line := range fakeaws.Without(account.List(), before) {
				if slices.ContainsFunc(c.gone, func(kind string) bool { return strings.HasPrefix(line, kind) }) {
					t.Errorf("without %s, Down also left %s", c.action, line)
				}
			}
			allow()
		}
		testkit.Must(t, r.down())
		account.IsAsItWas(before)
	}
}

// hideClusterAtFirst refuses to describe it until a teardown has begun to delete, however often it asks before that.
func hideClusterAtFirst(account fakeaws.Tested) {
	deleting := false
	account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
		deleting = deleting || call.Action == "autoscaling:DescribeAutoScalingGroups"
		if call.Action != "eks:DescribeCluster" || deleting {
			return fakeaws.NoFault
		}
		return fakeaws.Deny
	})
}

func TestAClusterThatCouldNotBeDescribedAtFirstIsKeptForTheNextDown(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1}).mustAct().settled(account)
	running := []ec2types.Filter{eksaccount.Filter("instance-state-name", "running")}
	node := got(account.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: running})).Reservations[0].Instances[0]
	forPods := got(account.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
		SubnetId: node.SubnetId, TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeNetworkInterface, "eks:kubernetes-cni-node-name", "node"),
	})).NetworkInterface.NetworkInterfaceId
	got(account.EC2.AttachNetworkInterface(ctx, &ec2.AttachNetworkInterfaceInput{NetworkInterfaceId: forPods, InstanceId: node.InstanceId, DeviceIndex: aws.Int32(1)}))
	hideClusterAtFirst(account)
	fails(t, r.down(), "cluster phasegate-r1: kept, because", "role phasegate-r1-nodes: kept", *forPods+": in-use")
	testkit.Lacks(t, r.output(), "network interfaces pending: "+*forPods+": in-use\n")
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestRolesStayWhileTheVolumesOfAClusterMayBeUnseen(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{})
	testkit.Must(t, r.act(ctx, rolesPhase))
	got(account.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{
		AvailabilityZone: aws.String(fakeaws.Region + "a"), Size: aws.Int32(1),
		TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeVolume, "kubernetes.io/cluster/phasegate-r1", "owned"),
	}))
	hideClusterAtFirst(account)
	fails(t, r.down(), "role phasegate-r1-cluster: kept, because its tags lead the janitor")
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestDownNamesAStrangerInOurVPC(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{})
	testkit.Must(t, r.act(testkit.Context(t), networkPhase))
	vpc, subnets := r.network(account)
	theirs := got(account.EC2.CreateNetworkInterface(t.Context(), &ec2.CreateNetworkInterfaceInput{SubnetId: &subnets[0], Description: aws.String("a database")})).NetworkInterface.NetworkInterfaceId
	table := got(account.EC2.CreateRouteTable(t.Context(), &ec2.CreateRouteTableInput{VpcId: vpc})).RouteTable.RouteTableId
	testkit.AtTheLimit(t, time.Second, func(limit string) string {
		impatient := r.provider()
		impatient.patience = got(time.ParseDuration(limit))
		return fmt.Sprint(impatient.Down(testkit.Context(t), nil))
	}, "subnet "+subnets[0]+": DependencyViolation", *theirs+" (a database)", "route table "+*table)
	got(account.EC2.DeleteRouteTable(t.Context(), &ec2.DeleteRouteTableInput{RouteTableId: table}))
	got(account.EC2.DeleteNetworkInterface(t.Context(), &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: theirs}))
	testkit.Must(t, r.down())
}

func TestAVolumeThatStaysHoldsNothingUpAndIsNotForgotten(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{Run: "stays", Nodes: 1}).mustAct().settled(account)
	vpc, subnets := r.network(account)
	litter(t, account, "phasegate-stays", vpc, subnets)
	// A deleted load balancer's interface lingers in this way.
	lingering, tries := got(account.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{SubnetId: &subnets[0]})).NetworkInterface.NetworkInterfaceId, 0
	account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
		switch call.Action {
		case "ec2:DeleteVolume":
			return fakeaws.Deny
		case "ec2:DeleteSubnet":
			if tries++; tries == 3 {
				got(account.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: lingering}))
			}
		}
		return fakeaws.NoFault
	})
	err := r.down()
	fails(t, err, "not authorized to perform ec2:DeleteVolume")
	testkit.Lacks(t, err.Error(), "subnet-")
	account.Intercept(nil)
	for _, found := range got(got(r.provider().connect(ctx)).Runs(ctx)) {
		if found.ID == r.Run {
			testkit.Must(t, found.Delete(ctx, nil))
		}
	}
	account.IsAsItWas(before)
}

func TestDownNeverTakesTheWrongAccountForAnEmptyOne(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{})
	allow := account.Deny("sts:GetCallerIdentity")
	fails(t, r.down(), "nothing was deleted", "no working AWS credentials")
	fails(t, r.act(testkit.Context(t), ""), "no working AWS credentials")
	testkit.Must(t, r.down()) // now the journal shows that nothing was made
	allow()

	testkit.Must(t, r.act(testkit.Context(t), rolesPhase))
	move := func(id string) { testkit.Must(t, r.provider().journal.update(func(r *record) { r.Account = id })) }
	move("999999999999")
	fails(t, r.down(), "is in us-west-2 of account 999999999999")
	move(fakeaws.Account)
	testkit.Must(t, r.down())
}
