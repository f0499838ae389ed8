package eks

import (
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestWhatWouldFailAfterBillingBeganFailsFirst(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	podsRole := strangersRole(t, account, "pods", podsService, "AmazonEKSWorkerNodePolicy")
	plainCluster := strangersRole(t, account, "plain-cluster", "eks.amazonaws.com", "AmazonEKSClusterPolicy")
	for want, options := range map[string]Options{
		"does not trust ec2.amazonaws.com":          {NodeRoleARN: podsRole},
		"does not trust eks.amazonaws.com":          {ClusterRoleARN: podsRole},
		"does not allow sts:TagSession":             {ClusterRoleARN: plainCluster, AutoMode: true},
		"Auto Mode launches none of t3.small, m7g.": {AutoMode: true, InstanceTypes: []string{"t3.small", "m7g.medium"}},
		"AL2023 does not run on a1.large":           {AMIType: "AL2023_ARM_64_STANDARD", InstanceTypes: []string{"a1.large"}},
		"AL2023 does not run on a1.xlarge":          {UnmanagedNodes: true, InstanceTypes: []string{"a1.xlarge"}},
		"is for Kubernetes 1.32, so the nodes":      {UnmanagedNodes: true, UpgradeTo: "1.34", UpgradeAMI: "ami-0000000000000c001"},
		"--up-cluster-header has a name or a value": {CreateClusterHeader: http.Header{"X Token": {"secret"}}},
	} {
		t.Run(want, func(t *testing.T) {
			fails(t, newRun(t, account, options).act(testkit.Context(t), resolvePhase), want)
		})
	}

	t.Log("a role with a wider trust policy is accepted")
	trust := `{"Version":"2012-10-17","Statement":{"Effect":"Allow","Principal":{"Service":["eks.amazonaws.com"]},"Action":"sts:*"}}`
	wide := got(account.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: aws.String("wide"), AssumeRolePolicyDocument: &trust}))
	options := Options{AutoMode: true, ClusterRoleARN: *wide.Role.Arn, InstanceTypes: []string{"t3.small", "t3.large"}}
	testkit.Must(t, newRun(t, account, options).act(testkit.Context(t), resolvePhase))
}

func TestNodesThatSuitTheirImageBadlyGetAWarning(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	resolved := func(options Options) string {
		r := newRun(t, account, options)
		testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
		return r.output()
	}
	const newest = "ami-0000000000000a002"
	testkit.Contains(t, resolved(Options{UnmanagedNodes: true, AMI: newest, KubernetesVersion: "1.33"}), "is for Kubernetes 1.34, and the cluster gets 1.33")
	testkit.Lacks(t, resolved(Options{UnmanagedNodes: true, AMI: newest}), "and the cluster gets")
	testkit.Contains(t, resolved(Options{InstanceTypes: []string{"g5.xlarge"}}), "no driver for the nvidia devices of g5.xlarge")
	testkit.Contains(t, resolved(Options{AMIType: "AL2023_x86_64_NVIDIA"}), "the default instance types have no accelerator")
	testkit.Lacks(t, resolved(Options{AMIType: "AL2023_x86_64_NVIDIA", InstanceTypes: []string{"g5.xlarge"}}), "no driver", "no accelerator")
}

func TestARepeatedInstanceTypeCountsOnce(t *testing.T) {
	r := newRun(t, newAccount(t, fakeaws.Config{}), Options{UnmanagedNodes: true, InstanceTypes: []string{"m5.large", "m6i.large", "m5.large"}})
	testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
	if chosen := r.provider().journal.read().InstanceTypes; !slices.Equal(chosen, []string{"m5.large", "m6i.large"}) {
		t.Errorf("the types are %v", chosen)
	}
}
