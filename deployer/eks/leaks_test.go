package eks

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func launchFor(t *testing.T, account fakeaws.Tested, subnet, cluster, ownership string) *string {
	return got(account.EC2.RunInstances(t.Context(), &ec2.RunInstancesInput{
		ImageId: aws.String("ami-0000000000000a002"), MinCount: aws.Int32(1), MaxCount: aws.Int32(1), SubnetId: &subnet,
		TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeInstance, "kubernetes.io/cluster/"+cluster, ownership),
	})).Instances[0].InstanceId
}

func TestDownRemovesWhatOthersAddToOurCluster(t *testing.T) {
	for name, c := range map[string]struct {
		behaviour fakeaws.Behaviour
		add       func(t *testing.T, account fakeaws.Tested, cluster string, subnets []string)
	}{
		"guardduty": {behaviour: fakeaws.Behaviour{GuardDuty: true}, add: func(t *testing.T, account fakeaws.Tested, _ string, _ []string) {
			testkit.Contains(t, strings.Join(account.List(), "\n"), "endpoint vpce-")
		}},
		"karpenter": {add: func(t *testing.T, account fakeaws.Tested, cluster string, subnets []string) {
			forPods := got(account.EC2.CreateNetworkInterface(t.Context(), &ec2.CreateNetworkInterfaceInput{
				SubnetId: &subnets[0], TagSpecifications: fakeaws.TagsFor(ec2types.ResourceTypeNetworkInterface, "eks:kubernetes-cni-node-name", "node"),
			})).NetworkInterface.NetworkInterfaceId
			got(account.EC2.AttachNetworkInterface(t.Context(), &ec2.AttachNetworkInterfaceInput{
				NetworkInterfaceId: forPods, InstanceId: launchFor(t, account, subnets[0], cluster, "owned"), DeviceIndex: aws.Int32(1),
			}))
		}},
		"fargate": {add: func(t *testing.T, account fakeaws.Tested, cluster string, _ []string) {
			for _, name := range []string{"one", "two", "three"} {
				got(eksOf(account).CreateFargateProfile(t.Context(), &awseks.CreateFargateProfileInput{ClusterName: &cluster, FargateProfileName: &name, PodExecutionRoleArn: &name}))
			}
		}},
		"protected": {add: func(t *testing.T, account fakeaws.Tested, cluster string, subnets []string) {
			arn := got(account.ELBv2.CreateLoadBalancer(t.Context(), &elbv2.CreateLoadBalancerInput{
				Name: &cluster, Subnets: subnets, Tags: []elbv2types.Tag{{Key: aws.String("elbv2.k8s.aws/cluster"), Value: &cluster}},
			})).LoadBalancers[0].LoadBalancerArn
			got(account.ELBv2.ModifyLoadBalancerAttributes(t.Context(), &elbv2.ModifyLoadBalancerAttributesInput{
				LoadBalancerArn: arn, Attributes: []elbv2types.LoadBalancerAttribute{{Key: aws.String("deletion_protection.enabled"), Value: aws.String("true")}},
			}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			account := newAccount(t, fakeaws.Config{Behaviour: c.behaviour})
			before := account.List()
			r := newRun(t, account, Options{Run: name})
			testkit.Must(t, r.act(testkit.Context(t), phase.ControlPlane))
			_, subnets := r.network(account)
			c.add(t, account, "phasegate-"+name, subnets)
			testkit.Must(t, os.RemoveAll(r.Dir))
			testkit.Must(t, r.down())
			account.IsAsItWas(before)
		})
	}
}

func TestInAnExistingVPCOnlyWhatIsTheClustersGoes(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{GuardDuty: true, Delay: 1}})
	elsewhere, farSubnets := strangersNetwork(t, account, []string{"a", "b"}, "Name", "elsewhere")
	litter(t, account, "elsewhere", elsewhere, farSubnets)
	vpc, subnets := strangersNetwork(t, account, []string{"a", "b"}, "Name", "team")
	litter(t, account, "team", vpc, subnets)
	launchFor(t, account, subnets[0], "phasegate-guest", "shared")
	launchFor(t, account, subnets[0], "phasegate-guest2", "owned")
	before := account.List()
	r := newRun(t, account, Options{Run: "guest", SubnetIDs: subnets})
	testkit.Must(t, r.act(testkit.Context(t), phase.ControlPlane))
	launchFor(t, account, subnets[0], "phasegate-guest", "owned")
	litter(t, account, "phasegate-guest", vpc, subnets)
	testkit.Must(t, r.down())

	var stayed []string
	for _, line := range fakeaws.Without(account.List(), before) {
		stayed = append(stayed, strings.Fields(line)[0])
	}
	if lost := fakeaws.Without(before, account.List()); len(lost) > 0 || !slices.Equal(stayed, []string{"endpoint", "interface", "security-group"}) {
		t.Errorf("%q was lost, and %q stayed, where only GuardDuty's should", lost, stayed)
	}
	// Two load balancers and a target group, of the team's and of ours.
	if asked := account.Count("elasticloadbalancing:DescribeTags"); asked != 6 {
		t.Errorf("tags were asked for %d times", asked)
	}
}
