package eks

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/base/text"
)

// validate also stands before the teardown of a stored run, so what a release accepted may be refused only when it is resolved.
func (o *Options) validate() error {
	switch {
	case o.Dir == "":
		return errors.New("the eks provider needs a run directory")
	case !runForm.MatchString(o.Run):
		return fmt.Errorf("the run id %q cannot be a tag: use up to 128 letters, digits, dots, dashes and underscores", o.Run)
	case notInTags.MatchString(o.Owner) || len(o.Owner) > 256:
		return fmt.Errorf("the owner %q cannot be a tag: use up to 256 letters, digits, spaces and any of _.:/=+@-", o.Owner)
	case o.Nodes < 0:
		return fmt.Errorf("there cannot be %d nodes", o.Nodes)
	case min(o.TTL, o.Timeout, o.ClusterTimeout, o.NodeTimeout) < 0:
		return errors.New("a duration cannot be negative")
	case o.KubernetesVersion != "" && !versionForm.MatchString(o.KubernetesVersion):
		return fmt.Errorf("%q is not a Kubernetes version such as 1.34", o.KubernetesVersion)
	case o.AMI != "" && !o.UnmanagedNodes:
		return errors.New("--ami needs --unmanaged-nodes; a managed node group takes --ami-type")
	case o.AMIType != "" && o.UnmanagedNodes:
		return errors.New("--ami-type is for a managed node group; unmanaged nodes take --ami")
	case o.AMIType == string(types.AMITypesCustom):
		return errors.New("the AMI type CUSTOM needs a launch template; for an image of your own, use --unmanaged-nodes and --ami")
	case o.StaticClusterName != "" && slices.ContainsFunc(o.Addons, func(a string) bool { return strings.HasSuffix(a, ":"+latestVersion) }):
		return errors.New("only an exact version of a static cluster's add-on can be checked, so write NAME or NAME:VERSION")
	case len(o.SubnetIDs) == 1:
		return errors.New("EKS needs subnets in two zones, and --subnet-ids names one")
	case o.ClusterRoleARN != "" && o.ClusterRoleServicePrincipal != "":
		return errors.New("--cluster-role-service-principal cannot change the existing role of --cluster-role-arn")
	case o.StaticClusterName != "" && o.shapesACluster():
		return errors.New("a static cluster is used as it is, so the options for its nodes, network, roles, logging and upgrade cannot be given")
	}
	if parsed, err := url.Parse(o.EndpointURL); o.EndpointURL != "" && (err != nil || parsed.Host == "") {
		return fmt.Errorf("the endpoint %q is not a URL", o.EndpointURL)
	}
	for _, role := range []string{o.ClusterRoleARN, o.NodeRoleARN, o.AddonRoleARN} {
		if parsed, err := arn.Parse(role); role != "" && (err != nil || !strings.HasPrefix(parsed.Resource, "role/")) {
			return fmt.Errorf("%q is not the ARN of a role", role)
		}
	}
	var amiTypes []string
	for _, known := range defaultAMIType.Values() {
		amiTypes = append(amiTypes, string(known))
	}
	if o.AMIType != "" && !slices.Contains(amiTypes, o.AMIType) {
		return fmt.Errorf("unknown AMI type %q%s", o.AMIType, text.Suggest(o.AMIType, amiTypes))
	}
	return cmp.Or(o.validateNodes(), o.validateNetwork(), o.validateUpgrade())
}

// oneOf accepts an empty value.
func oneOf(flag, value string, known ...string) error {
	if value != "" && !slices.Contains(known, value) {
		return fmt.Errorf("--%s is one of %s, not %q%s", flag, strings.Join(known, ", "), value, text.Suggest(value, known))
	}
	return nil
}

func (o *Options) validateNodes() error {
	for _, id := range []string{o.AMI, o.ExpectedAMI, o.UpgradeAMI} {
		if id != "" && !strings.HasPrefix(id, "ami-") {
			return fmt.Errorf("%q is not an image id such as ami-0123456789abcdef0", id)
		}
	}
	for _, architecture := range o.Architectures {
		if err := oneOf("instance-type-archs", architecture, "amd64", "x86_64", "arm64", "aarch64"); err != nil {
			return err
		}
	}
	if err := cmp.Or(
		oneOf("user-data-format", o.UserDataFormat, nodeadmFormat, bootstrapFormat, bottlerocketFormat),
		oneOf("node-name-strategy", o.NodeNameStrategy, namedByAddress, namedBySession),
	); err != nil {
		return err
	}
	shapesUserData := cmp.Or(o.UserDataFormat, nodeadmFormat) != nodeadmFormat || o.namesNodesByID() || len(o.NodeadmFeatureGates) > 0 ||
		o.SetClusterDNSIP
	byID, gated := o.NodeadmFeatureGates[namedByIDGate]
	switch {
	case o.AutoMode && (o.UnmanagedNodes || o.AMIType+o.ExpectedAMI != ""):
		return errors.New("--auto-mode chooses its own nodes and image, so --unmanaged-nodes, --ami-type and --expected-ami cannot be given")
	case shapesUserData && !o.UnmanagedNodes:
		return errors.New("--user-data-format, --node-name-strategy, --nodeadm-feature-gates and --set-cluster-dns-ip need --unmanaged-nodes")
	case o.UserDataFormat == bootstrapFormat && o.AMI == "":
		return errors.New("AWS has no current image for --user-data-format=bootstrap.sh; name one with --ami")
	case gated && o.NodeNameStrategy != "" && byID != (o.NodeNameStrategy == namedBySession):
		return fmt.Errorf("--node-name-strategy=%s contradicts the feature gate %s=%t", o.NodeNameStrategy, namedByIDGate, byID)
	case len(o.Architectures) > 0 && len(o.InstanceTypes) > 0:
		return errors.New("give --instance-types or --instance-type-archs, not both")
	case !o.AutoMode && slices.ContainsFunc(o.Architectures, func(other string) bool { return isARM(other) != o.asksForARM() }):
		return errors.New("a group's nodes share one image, so only --auto-mode takes two architectures")
	}
	return o.checkUserData(cmp.Or(o.UserDataFormat, nodeadmFormat))
}

func (o *Options) validateNetwork() error {
	if o.PrivateSubnets && len(o.SubnetIDs) > 0 {
		return errors.New("--private-subnets makes subnets; to use private ones that exist, give only --subnet-ids")
	}
	return oneOf("ip-family", o.IPFamily, "ipv4", "ipv6")
}

func (o *Options) validateUpgrade() error {
	switch {
	case o.UpgradeTo == "" && (o.UpgradeAMI != "" || o.ForceUpgrade):
		return errors.New("--upgrade-ami and --force-upgrade need --upgrade-to")
	case o.UpgradeTo == "":
	case !versionForm.MatchString(o.UpgradeTo):
		return fmt.Errorf("--upgrade-to: %q is not a Kubernetes version such as 1.34", o.UpgradeTo)
	case o.KubernetesVersion != "" && minorOf(o.KubernetesVersion) != minorBefore(minorOf(o.UpgradeTo)):
		return fmt.Errorf("EKS upgrades by one minor version, so not from %s to %s", minorOf(o.KubernetesVersion), minorOf(o.UpgradeTo))
	case o.UpgradeAMI != "" && !o.UnmanagedNodes:
		return errors.New("--upgrade-ami needs --unmanaged-nodes")
	case o.AMI != "" && (o.UpgradeAMI == "" || o.UpgradeAMI == o.AMI):
		return errors.New("the image of --ami has one version of Kubernetes; name another for the upgrade with --upgrade-ami")
	}
	return nil
}

// minorOf drops the v and the patch number from a version.
func minorOf(kubernetes string) string { return versionForm.ReplaceAllString(kubernetes, "$1") }

func (o *Options) shapesACluster() bool {
	return o.UnmanagedNodes || o.AutoMode || o.PrivateSubnets || o.ClusterLogging || o.isIPv6() ||
		len(o.InstanceTypes)+len(o.Architectures)+len(o.SubnetIDs)+len(o.CreateClusterHeader) > 0 ||
		o.AMIType+o.ExpectedAMI+o.UpgradeTo+o.ClusterRoleARN+o.NodeRoleARN+o.AddonRoleARN+o.ClusterRoleServicePrincipal != ""
}
