package eks

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestBadOptionsAreRefusedOffline(t *testing.T) {
	for want, options := range map[string]Options{
		"write NAME, NAME:VERSION":    {Addons: []string{"vpc-cni:"}},
		"cannot be a tag":             {Run: "a*"},
		"the owner":                   {Owner: "a,b"},
		"-1 nodes":                    {Nodes: -1},
		"cannot be negative":          {TTL: -1},
		"not a Kubernetes version":    {KubernetesVersion: "latest"},
		"needs --unmanaged-nodes":     {AMI: "ami-1"},
		"not an image id":             {AMI: "ubuntu", UnmanagedNodes: true},
		"unmanaged nodes take --ami":  {AMIType: "CUSTOM", UnmanagedNodes: true},
		`"AL2023_ARM_64_STANDARD"?`:   {AMIType: "AL2023_ARM64_STANDARD"},
		"two zones":                   {SubnetIDs: []string{"subnet-1"}},
		"not the ARN of a role":       {NodeRoleARN: "nodes"},
		"needs a launch template":     {AMIType: "CUSTOM"},
		"only an exact version":       {StaticClusterName: "shared", Addons: []string{"coredns:latest"}},
		"not a URL":                   {EndpointURL: "eks"},
		"static cluster is used as i": {StaticClusterName: "shared", UnmanagedNodes: true},

		`did you mean "bottlerocket"?`:      {UnmanagedNodes: true, UserDataFormat: "botlerocket"},
		"need --unmanaged-nodes":            {NodeNameStrategy: namedBySession},
		"name one with --ami":               {UnmanagedNodes: true, UserDataFormat: bootstrapFormat},
		"cannot name nodes by their":        {UnmanagedNodes: true, UserDataFormat: bootstrapFormat, AMI: "ami-1", NodeNameStrategy: namedBySession},
		"needs user data for nodeadm":       {UnmanagedNodes: true, UserDataFormat: bottlerocketFormat, NodeadmFeatureGates: map[string]bool{"A": true}},
		"contradicts the feature gate":      {UnmanagedNodes: true, NodeNameStrategy: namedBySession, NodeadmFeatureGates: map[string]bool{namedByIDGate: false}},
		"or --instance-type-archs, not":     {Architectures: []string{"arm64"}, InstanceTypes: []string{"m7g.large"}},
		"only --auto-mode takes two":        {Architectures: []string{"arm64", "amd64"}},
		"--auto-mode chooses its own nodes": {AutoMode: true, UnmanagedNodes: true},
		"--ip-family is one of":             {IPFamily: "dual"},
		"give only --subnet-ids":            {PrivateSubnets: true, SubnetIDs: []string{"subnet-1", "subnet-2"}},
		"not from 1.32 to 1.34":             {KubernetesVersion: "1.32", UpgradeTo: "1.34"},
		"need --upgrade-to":                 {ForceUpgrade: true},
		"name another for the upgrade":      {UnmanagedNodes: true, AMI: "ami-1", UpgradeTo: "1.34"},
	} {
		if options.Dir = "run"; options.Run == "" {
			options.Run = "r1"
		}
		t.Run(want, func(t *testing.T) {
			_, err := New(options)
			fails(t, err, want)
		})
	}
}

func TestATypoFailsBeforeAnythingIsCreated(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	_, oneZone := strangersNetwork(t, account, []string{"a", "a"}, "Name", "shared")
	vpc, unaddressed := strangersNetwork(t, account, []string{"a", "b"}, "Name", "public")
	gateway := got(account.EC2.CreateInternetGateway(t.Context(), &ec2.CreateInternetGatewayInput{})).InternetGateway.InternetGatewayId
	got(account.EC2.CreateRoute(t.Context(), &ec2.CreateRouteInput{
		RouteTableId: mainRouteTable(t, account, vpc).RouteTableId, DestinationCidrBlock: aws.String("0.0.0.0/0"), GatewayId: gateway,
	}))
	plainRole := strangersRole(t, account, "plain-nodes", "ec2.amazonaws.com", "AmazonEKSWorkerNodePolicy")
	nameless, withoutDNS := strangersNetwork(t, account, []string{"a", "b"}, "Name", "nameless")
	got(account.EC2.ModifyVpcAttribute(t.Context(), &ec2.ModifyVpcAttributeInput{VpcId: nameless, EnableDnsHostnames: &ec2types.AttributeBooleanValue{Value: aws.Bool(false)}}))
	for want, options := range map[string]Options{
		"--upgrade-to: EKS does not offer Kubernetes 1.35":                 {UpgradeTo: "1.35"},
		"AL2_ARM_64 ends at Kubernetes 1.32":                               {AMIType: "AL2_ARM_64", UpgradeTo: "1.33"},
		"are for different architectures":                                  {UnmanagedNodes: true, UpgradeTo: "1.34", UpgradeAMI: "ami-0000000000000a003"},
		"not the ami-1 of --expected-ami":                                  {UnmanagedNodes: true, ExpectedAMI: "ami-1"},
		"IPv6 needs a Nitro instance type, and m4.large":                   {IPFamily: "ipv6", InstanceTypes: []string{"m4.large"}},
		"gives instances no IPv6 address":                                  {IPFamily: "ipv6", SubnetIDs: unaddressed},
		"does not allow ec2:AssignIpv6Addresses":                           {IPFamily: "ipv6", NodeRoleARN: plainRole},
		"does not trust pods.eks.amazonaws.com":                            {Addons: []string{ebsAddon}, AddonRoleARN: plainRole},
		"does not run on Auto Mode's nodes":                                {AutoMode: true, Addons: []string{"vpc-cni"}},
		"--log-bucket takes BUCKET or BUCKET/PREFIX":                       {LogBucket: "logs; reboot"},
		"has enableDnsHostnames off":                                       {SubnetIDs: withoutDNS},
		"CoreDNS needs a Linux node":                                       {AMIType: "WINDOWS_CORE_2022_x86_64"},
		`no add-on "vpc-cnj" for Kubernetes 1.34; did you mean "vpc-cni"?`: {Addons: []string{"coredns", "vpc-cnj:latest"}},
		`no version "lastest" for Kubernetes 1.34; did you mean "latest"?`: {Addons: []string{"coredns:lastest"}},
		`did you mean "v1.19.4-eksbuild.1"?`:                               {Addons: []string{"vpc-cni:v1.19.4-eksbuild.7"}},
		"does not offer Kubernetes 1.99; it has [1.32 1.33 1.34]":          {KubernetesVersion: "1.99"},
		`no instance type "m5.lrage"`:                                      {InstanceTypes: []string{"m5.large", "m5.lrage"}},
		"no image ami-0123456789abcdef0":                                   {UnmanagedNodes: true, AMI: "ami-0123456789abcdef0"},
		"has no role arn:aws:iam::123456789012:role/absent":                {NodeRoleARN: "arn:aws:iam::123456789012:role/absent"},
		"--subnet-ids: ":                                                   {SubnetIDs: []string{"subnet-0", "subnet-1"}},
		"m6g.large cannot run the nodes' x86_64 image":                     {InstanceTypes: []string{"m6g.large"}},
		"gives instances no public address":                                {SubnetIDs: unaddressed},
		"AL2_x86_64 ends at Kubernetes 1.32":                               {AMIType: "AL2_x86_64"},
		"are in one":                                                       {SubnetIDs: oneZone},
		"there is no cluster elsewhere":                                    {StaticClusterName: "elsewhere"},
	} {
		t.Run(want, func(t *testing.T) {
			fails(t, newRun(t, account, options).act(testkit.Context(t), resolvePhase), want)
		})
	}
	if made := mutations(account.Calls()); len(made) > 0 {
		t.Errorf("these were called: %v", made)
	}
}

func TestResolving(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{
		KubernetesVersion: "v1.34.2", UnmanagedNodes: true,
		Addons: []string{"vpc-cni:default", "coredns", "kube-proxy:v1.34.0-eksbuild.2", "vpc-cni:latest"},
	})
	testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
	resolved := r.provider().journal.read()
	// The latest is on the second page, and sorts before eksbuild.9 and v1.9.3 as text.
	if want := []addon{{"coredns", "v1.12.3-eksbuild.1"}, {"kube-proxy", "v1.34.0-eksbuild.2"}, {"vpc-cni", "v1.20.1-eksbuild.10"}}; !slices.Equal(resolved.Addons, want) {
		t.Errorf("add-ons are %v, not %v", resolved.Addons, want)
	}
	if want := (image{ID: "ami-0000000000000a002", RootDevice: "/dev/xvda", Format: nodeadmFormat}); resolved.Version != "1.34" || resolved.Image != want {
		t.Errorf("Kubernetes %s from %v", resolved.Version, resolved.Image)
	}

	arm := newRun(t, account, Options{UnmanagedNodes: true, AMI: "ami-0000000000000a003"})
	testkit.Must(t, arm.act(testkit.Context(t), resolvePhase))
	if chosen := arm.provider().journal.read().InstanceTypes; !slices.Contains(chosen, "m6g.large") {
		t.Errorf("an ARM image got %v", chosen)
	}
	testkit.Lacks(t, r.output()+arm.output(), "nodeadm")

	older := newRun(t, account, Options{UnmanagedNodes: true, AMI: "ami-0000000000000a004", UserDataFormat: nodeadmFormat})
	testkit.Must(t, older.act(testkit.Context(t), resolvePhase))
	testkit.Contains(t, older.output(), "user data for nodeadm")
}

func TestAVersionInExtendedSupportGetsAWarning(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	old, current := newRun(t, account, Options{KubernetesVersion: "1.32"}), newRun(t, account, Options{})
	testkit.Must(t, old.act(testkit.Context(t), resolvePhase))
	testkit.Must(t, current.act(testkit.Context(t), resolvePhase))
	testkit.Contains(t, old.output(), "Kubernetes 1.32 is in extended support")
	testkit.Lacks(t, current.output(), "extended support")
}

func TestAZoneThatEKSRefusesNamesTheOthers(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{BadZone: "us-west-2a"}})
	r := newRun(t, account, Options{})
	fails(t, r.act(testkit.Context(t), ""), "phase control-plane", "--subnet-ids in two of [us-west-2b us-west-2c]")
	testkit.Must(t, r.down())
}

func TestKnownWorkloadsAreTargets(t *testing.T) {
	for name, targets := range knownWorkloads {
		if found, err := checks.Targets(targets, checks.Options{}); err != nil || len(found) != len(targets) {
			t.Errorf("%s: %d checks, %v", name, len(found), err)
		}
	}
}
