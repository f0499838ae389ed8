package eks

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const amazonLinux2 = "ami-0000000000000a004"

func TestTheImageSuitsTheFirstInstanceType(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	for name, options := range map[string]Options{
		"al2023-arm64-standard-1.34":      {InstanceTypes: []string{"m7g.large"}},
		"al2023-arm64-standard-1.34-v":    {Architectures: []string{"aarch64"}},
		"al2023-x86_64-nvidia-1.34":       {InstanceTypes: []string{"g5.xlarge", "m5.large"}},
		"al2023-x86_64-neuron-1.34":       {InstanceTypes: []string{"inf2.xlarge"}},
		"al2023-x86_64-standard-1.34":     {InstanceTypes: []string{"g4ad.xlarge"}}, // its GPU is AMD's
		"k8s-1.34-x86_64-v1.50.0":         {UserDataFormat: bottlerocketFormat},
		"k8s-1.34-aarch64-v1.50.0":        {UserDataFormat: bottlerocketFormat, InstanceTypes: []string{"m7g.large"}},
		"k8s-1.34-nvidia-x86_64-v1.50.0-": {UserDataFormat: bottlerocketFormat, InstanceTypes: []string{"g5.xlarge"}},
	} {
		t.Run(name, func(t *testing.T) {
			options.UnmanagedNodes = true
			r := newRun(t, account, options)
			testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
			testkit.Contains(t, r.output(), name)
		})
	}
}

func TestUserData(t *testing.T) {
	for name, c := range map[string]struct {
		format, version string
		options         Options
		has, lacks      []string
	}{
		"nodeadm": {format: nodeadmFormat, version: "1.34", has: []string{"application/node.eks.aws", "cidr: 10.100.0.0/16"}, lacks: []string{"featureGates", "kubelet"}},
		"nodeadm's gates": {
			format: nodeadmFormat, version: "1.33", options: Options{NodeNameStrategy: namedBySession, NodeadmFeatureGates: map[string]bool{"FastImagePull": false}},
			has: []string{"FastImagePull: false", "InstanceIdNodeName: true", "DynamicResourceAllocation: true"},
		},
		"nodeadm with IPv6": {format: nodeadmFormat, options: Options{IPFamily: "ipv6"}, has: []string{"cidr: fd00::/108"}},
		"bootstrap.sh":      {format: bootstrapFormat, has: []string{"#!/bin/bash\n/etc/eks/bootstrap.sh c --b64-cluster-ca Q0E= --apiserver-endpoint https://c.test\n"}},
		"bootstrap.sh with IPv6": {
			format: bootstrapFormat, options: Options{IPFamily: "ipv6"}, has: []string{"--ip-family ipv6 --service-ipv6-cidr fd00::/108 --dns-cluster-ip fd00::a"},
		},
		"bottlerocket": {
			format: bottlerocketFormat, options: Options{SetClusterDNSIP: true},
			has: []string{`api-server = "https://c.test"`, `cluster-dns-ip = "10.100.0.10"`}, lacks: []string{"MIME", "hostname"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := got(c.options.userData(c.format, &types.Cluster{
				Name: aws.String("c"), Version: &c.version, Endpoint: aws.String("https://c.test"), CertificateAuthority: &types.Certificate{Data: aws.String("Q0E=")},
				KubernetesNetworkConfig: &types.KubernetesNetworkConfigResponse{ServiceIpv4Cidr: aws.String("10.100.0.0/16"), ServiceIpv6Cidr: aws.String("fd00::/108")},
			}))
			testkit.Contains(t, data, c.has...)
			testkit.Lacks(t, data, c.lacks...)
		})
	}
}

// The fake's instances join only if their image can read their user data, and their access entry fits their name.
func TestNodesJoinWithEachFormatOfUserData(t *testing.T) {
	testkit.Long(t)
	for name, c := range map[string]struct {
		options               Options
		nodeName, disk, reads string
	}{
		"nodeadm":      {Options{NodeNameStrategy: namedBySession, IPFamily: "ipv6"}, "i-", "/dev/xvda", "NodeConfig"},
		"bottlerocket": {Options{UserDataFormat: bottlerocketFormat, NodeNameStrategy: namedBySession}, "i-", "/dev/xvdb", "[settings.kubernetes]"},
		"bootstrap.sh": {Options{KubernetesVersion: "1.32", AMI: amazonLinux2}, "ip-", "/dev/xvda", "/etc/eks/bootstrap.sh"},
	} {
		t.Run(name, func(t *testing.T) {
			account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t)})
			c.options.UnmanagedNodes, c.options.Nodes = true, 1
			r := newRun(t, account, c.options)
			testkit.Must(t, r.up(phase.Nodes))
			if node := r.nodes()[0].Name; !strings.HasPrefix(node, c.nodeName) {
				t.Errorf("the node is named %s", node)
			}
			template := got(url.ParseQuery(strings.TrimSpace(sent(account, "ec2:CreateLaunchTemplate"))))
			testkit.Contains(t, template.Get("LaunchTemplateData.BlockDeviceMapping.1.DeviceName"), c.disk)
			testkit.Contains(t, string(got(base64.StdEncoding.DecodeString(template.Get("LaunchTemplateData.UserData")))), c.reads)
			testkit.Must(t, r.down())
		})
	}
}

func TestNodesOfAnotherImageThanExpectedFailThePhase(t *testing.T) {
	testkit.Long(t)
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: patient})
	r := newRun(t, account, Options{Nodes: 1, ExpectedAMI: "ami-0000000000000a001"})
	fails(t, r.up(""), "phase nodes: broken", "runs ami-0000000000000a002, not ami-0000000000000a001")
	r.ExpectedAMI = "ami-0000000000000a002"
	testkit.Must(t, r.up(phase.Nodes))
	testkit.Contains(t, r.output(), "ami holds: 1 instance of ami-0000000000000a002")
	testkit.Must(t, r.down())
}
