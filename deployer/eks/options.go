package eks

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// Options describe an EKS cluster. Only Dir and Run are required. When a run is resumed, only Nodes and ForceUpgrade may have changed.
type Options struct {
	// Dir is the run directory.
	Dir string
	// Run names and tags the resources. Whatever in the account carries its tags is taken to be this run's.
	Run string
	// Owner is for the people who read the tags. Empty means the caller's ARN.
	Owner string
	// TTL is how long from now the janitor leaves the run alone. Zero means six hours.
	TTL time.Duration

	// Region is the SDK's configured one when empty.
	Region string
	// EndpointURL replaces the EKS endpoint. Empty means the region's own.
	EndpointURL string
	// KubernetesVersion is such as 1.34. Empty means EKS's default.
	KubernetesVersion string
	// Addons are each NAME, NAME:VERSION, NAME:latest or NAME:default. Of two with one name, the last counts.
	Addons []string
	// UpgradeTo is the minor version to upgrade to after the bring-up, which is then at the one before it. Empty means no upgrade.
	UpgradeTo string
	// UpgradeAMI is what unmanaged nodes are upgraded to. It is required with AMI. Empty means the newest EKS-optimized image.
	UpgradeAMI string
	// ForceUpgrade overrides EKS's upgrade insights and pods' disruption budgets.
	ForceUpgrade bool

	// Nodes is the number of nodes. Zero means three, or for a static cluster all that it has.
	Nodes int
	// InstanceTypes are those that nodes may have, best first. Empty means a few general-purpose ones of the image's architecture.
	InstanceTypes []string
	// Architectures choose those general-purpose types, in place of InstanceTypes. Each is amd64, x86_64, arm64 or aarch64.
	Architectures []string
	// AutoMode has EKS Auto Mode run the nodes.
	AutoMode bool
	// AMIType is for managed nodes. Empty means AL2023_x86_64_STANDARD.
	AMIType string
	// UnmanagedNodes makes an Auto Scaling group in place of a managed node group.
	UnmanagedNodes bool
	// AMI is for unmanaged nodes. Empty means the newest EKS-optimized image for the first instance type.
	AMI string
	// ExpectedAMI fails the nodes phase if an instance runs another image. Empty means AMI.
	ExpectedAMI string
	// UserDataFormat is nodeadm, bootstrap.sh or bottlerocket. Empty goes by the image's name, and otherwise means nodeadm.
	UserDataFormat string
	// NodeNameStrategy is EC2PrivateDNSName, or SessionName to name unmanaged nodes by instance id. Empty means the first.
	NodeNameStrategy string
	// NodeadmFeatureGates go in the user data for nodeadm.
	NodeadmFeatureGates map[string]bool
	// SetClusterDNSIP puts the resolver's address in the user data for Bottlerocket and bootstrap.sh.
	SetClusterDNSIP bool

	// IPFamily is that of pods and Services: ipv4 or ipv6. Empty means ipv4.
	IPFamily string
	// PrivateSubnets puts the nodes in private subnets, behind a NAT gateway.
	PrivateSubnets bool
	// SubnetIDs name subnets that exist already, and are never changed or deleted. Empty makes a VPC for the run.
	SubnetIDs []string
	// ClusterRoleARN names a role that exists already, and is never changed or deleted. Empty makes one for the run.
	ClusterRoleARN string
	// NodeRoleARN is the same for the nodes' role.
	NodeRoleARN string
	// AddonRoleARN is the same for the role of every add-on that needs IAM rights.
	AddonRoleARN string
	// StaticClusterName names a cluster to prove and use, but not to change or delete. Empty makes a cluster.
	StaticClusterName string

	// ClusterLogging sends the control plane's logs to CloudWatch, until Down.
	ClusterLogging bool
	// LogBucket is BUCKET or BUCKET/PREFIX in S3, for the nodes' logs. Empty collects none.
	LogBucket string

	// ClusterRoleServicePrincipal is trusted by the cluster's role besides EKS. Empty means EKS alone.
	ClusterRoleServicePrincipal string
	// CreateClusterHeader is added to the CreateCluster request.
	CreateClusterHeader http.Header

	// Timeout replaces each phase's own limit. Zero keeps those.
	Timeout time.Duration
	// ClusterTimeout is the limit of the control-plane phase. Zero leaves it to Timeout.
	ClusterTimeout time.Duration
	// NodeTimeout is the limit of the nodes phase. Zero leaves it to Timeout.
	NodeTimeout time.Duration

	// TokenProgram is the path of a phasegate program, which the kubeconfig will run to get its tokens.
	// With none, the kubeconfig names a token file, which this process keeps fresh until Down.
	TokenProgram string

	// Lease is for phasegate's own programs, and gives the credentials of a resource leased from Boskos. Leave it nil.
	Lease *boskos.Grant
}

const (
	defaultNodes   = 3
	defaultTTL     = 6 * time.Hour
	defaultAMIType = types.AMITypesAl2023X8664Standard
)

var (
	runForm     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)
	versionForm = regexp.MustCompile(`^v?(1\.\d+)(\.\d+)?$`)
	addonForm   = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(?::([\w.+-]+))?$`)
	// notInTags is what IAM refuses in a tag's value.
	notInTags = regexp.MustCompile(`[^\p{L}\p{N} _.:/=+@-]`)
)

// withoutRepeats keeps the first of each, in order.
func withoutRepeats(names []string) (distinct []string) {
	for _, name := range names {
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

// addon is a name with a version, which before it is resolved may be latest or default.
type addon struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

const (
	latestVersion  = "latest"
	defaultVersion = "default"
)

func (a addon) String() string { return a.Name + ":" + a.Version }

func (a addon) isPinned() bool { return a.Version != latestVersion && a.Version != defaultVersion }

// withDefaults adds those that are missing, at their default versions.
func withDefaults(addons []addon, names ...string) []addon {
	for _, name := range names {
		if !slices.ContainsFunc(addons, func(a addon) bool { return a.Name == name }) {
			addons = append(slices.Clip(addons), addon{name, defaultVersion})
		}
	}
	return addons
}

func parseAddons(written []string) ([]addon, error) {
	var addons []addon
	for _, word := range written {
		parts := addonForm.FindStringSubmatch(word)
		if parts == nil {
			return nil, fmt.Errorf("add-on %q: write NAME, NAME:VERSION, NAME:latest or NAME:default", word)
		} else if parts[2] == "" {
			parts[2] = defaultVersion
		}
		addons = append(slices.DeleteFunc(addons, func(a addon) bool { return a.Name == parts[1] }), addon{parts[1], parts[2]})
	}
	return addons, nil
}
