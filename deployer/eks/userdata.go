package eks

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"sigs.k8s.io/yaml"
)

// The values of Options.UserDataFormat.
const (
	nodeadmFormat      = "nodeadm"
	bootstrapFormat    = "bootstrap.sh"
	bottlerocketFormat = "bottlerocket"
)

// The values of Options.NodeNameStrategy, and nodeadm's feature gate for the second.
const (
	namedByAddress = "EC2PrivateDNSName"
	namedBySession = "SessionName"
	namedByIDGate  = "InstanceIdNodeName"
)

func (o *Options) namesNodesByID() bool {
	return o.NodeNameStrategy == namedBySession || o.NodeadmFeatureGates[namedByIDGate]
}

// checkUserData refuses the options that a format cannot express.
func (o *Options) checkUserData(format string) error {
	switch {
	case len(o.NodeadmFeatureGates) > 0 && format != nodeadmFormat:
		return fmt.Errorf("--nodeadm-feature-gates needs user data for nodeadm, not for %s", format)
	case o.NodeNameStrategy == namedBySession && format == bootstrapFormat:
		return fmt.Errorf("%s cannot name nodes by their instance id, as --node-name-strategy=%s asks", format, namedBySession)
	}
	return nil
}

// joinSettings are what a node needs to join a cluster.
type joinSettings struct {
	name, endpoint, authority string
	services                  netip.Prefix
	// dns is the zero value where a node can work it out itself.
	dns netip.Addr
}

func (o *Options) userData(format string, cluster *types.Cluster) (string, error) {
	block := cluster.KubernetesNetworkConfig.ServiceIpv4Cidr
	if o.isIPv6() {
		block = cluster.KubernetesNetworkConfig.ServiceIpv6Cidr
	}
	services, err := netip.ParsePrefix(aws.ToString(block))
	if err != nil {
		return "", fmt.Errorf("the cluster's range of service addresses: %w", err)
	}
	join := joinSettings{
		name: aws.ToString(cluster.Name), endpoint: aws.ToString(cluster.Endpoint), authority: aws.ToString(cluster.CertificateAuthority.Data),
		services: services,
	}
	if o.SetClusterDNSIP || o.isIPv6() {
		join.dns = services.Addr()
		for range 10 { // where EKS puts the resolver
			join.dns = join.dns.Next()
		}
	}
	switch format {
	case bootstrapFormat:
		return mimeDocument("text/x-shellscript", bootstrapScript(join)), nil
	case bottlerocketFormat:
		return o.bottlerocketSettings(join), nil
	}
	config, err := yaml.Marshal(o.nodeConfig(join, aws.ToString(cluster.Version)))
	return mimeDocument("application/node.eks.aws", string(config)), err
}

const onePart = `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="phasegate"

--phasegate
Content-Type: %s

%s
--phasegate--
`

func mimeDocument(kind, content string) string { return fmt.Sprintf(onePart, kind, content) }

type nodeConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Cluster struct {
			Name      string `json:"name"`
			Endpoint  string `json:"apiServerEndpoint"`
			Authority string `json:"certificateAuthority"`
			Services  string `json:"cidr"`
		} `json:"cluster"`
		FeatureGates map[string]bool `json:"featureGates,omitempty"`
		Kubelet      struct {
			Config struct {
				FeatureGates map[string]bool `json:"featureGates"`
			} `json:"config"`
		} `json:"kubelet,omitzero"`
	} `json:"spec"`
}

func (o *Options) nodeConfig(join joinSettings, kubernetes string) nodeConfig {
	config := nodeConfig{APIVersion: "node.eks.aws/v1alpha1", Kind: "NodeConfig"}
	config.Spec.Cluster.Name = join.name
	config.Spec.Cluster.Endpoint = join.endpoint
	config.Spec.Cluster.Authority = join.authority
	config.Spec.Cluster.Services = join.services.String()
	config.Spec.FeatureGates = map[string]bool{}
	maps.Copy(config.Spec.FeatureGates, o.NodeadmFeatureGates)
	if o.namesNodesByID() {
		config.Spec.FeatureGates[namedByIDGate] = true
	}
	if kubernetes == "1.33" { // as kubetest2-eksapi does; from 1.34 on it is the kubelet's default
		config.Spec.Kubelet.Config.FeatureGates = map[string]bool{"DynamicResourceAllocation": true}
	}
	return config
}

func bootstrapScript(join joinSettings) string {
	argv := []string{"/etc/eks/bootstrap.sh", join.name, "--b64-cluster-ca", join.authority, "--apiserver-endpoint", join.endpoint}
	if join.services.Addr().Is6() {
		argv = append(argv, "--ip-family", "ipv6", "--service-ipv6-cidr", join.services.String())
	}
	if join.dns.IsValid() {
		argv = append(argv, "--dns-cluster-ip", join.dns.String())
	}
	return "#!/bin/bash\n" + shellescape.QuoteCommand(argv) + "\n"
}

// bottlerocketSettings is TOML. Its values are ASCII, which Go quotes as TOML does.
func (o *Options) bottlerocketSettings(join joinSettings) string {
	lines := []string{
		"[settings.kubernetes]",
		fmt.Sprintf("cluster-name = %q", join.name),
		fmt.Sprintf("api-server = %q", join.endpoint),
		fmt.Sprintf("cluster-certificate = %q", join.authority),
		"device-ownership-from-security-context = true", // so that a pod that is not root can use an accelerator
	}
	if join.dns.IsValid() {
		lines = append(lines, fmt.Sprintf("cluster-dns-ip = %q", join.dns))
	}
	if o.namesNodesByID() {
		lines = append(lines, `hostname-override-source = "instance-id"`)
	}
	return strings.Join(lines, "\n") + "\n"
}
