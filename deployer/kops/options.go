package kops

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// Options describe a kops cluster. Those that kubetest2-kops has as flags mean the same here.
type Options struct {
	// Dir is the run directory. It is required.
	Dir string
	// Run names the run in the cluster's labels. Empty makes up a name.
	Run string
	// TTL is how long the janitor leaves the cluster alone. Zero means a day.
	TTL time.Duration

	// CloudProvider is required, such as aws or gce.
	CloudProvider string
	// ClusterName is made from the Prow job's name and the run's when empty.
	ClusterName string
	// CreateArgs are more arguments for kops create cluster.
	CreateArgs []string
	// Nodes is the number of workers. Zero means that of CreateArgs, or four.
	Nodes int
	// KubernetesVersion is a version such as 1.34.3, or the URL of a release or of a version marker. Empty leaves it to kops.
	KubernetesVersion string
	// UpgradeTo is written as KubernetesVersion is. Empty means no upgrade.
	UpgradeTo string
	// AdminAccess lists, with commas, the CIDRs that may reach the API. Empty means this machine's public address.
	AdminAccess string
	// ValidationWait bounds the validate phase, and lengthens those that wait for machines. Zero means 20 minutes.
	ValidationWait time.Duration
	// ValidationCount is how many times in a row the finished cluster must validate. Zero means 10.
	ValidationCount int
	// ValidationInterval is the pause between those validations. Zero means 10 seconds.
	ValidationInterval time.Duration
	// Timeout replaces each phase's own limit. Zero keeps those. ValidationWait comes before it.
	Timeout time.Duration

	// BinaryPath is the kops program. Empty means that of VersionMarker, or else the one on PATH.
	BinaryPath string
	// VersionMarker is the URL of a marker to download kops by. Empty means no download.
	VersionMarker string
	// Env entries are NAME=VALUE, for kops and for testers.
	Env []string
	// SSHUser is the user on the machines. Empty means $KUBE_SSH_USER.
	SSHUser string
	// SSHPrivateKey is a path. With neither key given, the pair is that which Prow's variables name, or a new one.
	SSHPrivateKey string
	// SSHPublicKey is a path. Empty means the private key's path with .pub added.
	SSHPublicKey string

	// Lease is for phasegate's own programs, and gives the name and credentials of a resource leased from Boskos. Leave it nil.
	Lease *boskos.Grant

	// Kubetest2Defaults asks for the cluster that kubetest2-kops would make, which costs more. A run keeps what it began with.
	Kubetest2Defaults bool
	// DryRun has an error of New also name the Blockers, since there is then no provider to ask.
	DryRun bool
	// GCPProject is the project on GCE. Empty means that of CreateArgs, or the leased one.
	GCPProject string
	// ControlPlaneCount is the number of control-plane machines, unless CreateArgs has one. Zero means one.
	ControlPlaneCount int
	// FeatureGates are for every component of Kubernetes, with commas between them.
	FeatureGates string
	// TemplatePath is a template for kops toolbox template, to use in place of kops create cluster.
	TemplatePath string
	// ControlPlaneOverrides and NodeOverrides are FIELD=VALUE, for each instance group of that role.
	ControlPlaneOverrides, NodeOverrides []string
	// MaxUnreadyNodes is how many workers validation forgives.
	MaxUnreadyNodes int
	// MaxNodesToDump and NodeDumpTimeout limit the fetching of machines' logs. Zero leaves each to kops.
	MaxNodesToDump  int
	NodeDumpTimeout time.Duration
	// EnvFile is a file to write the testers' variables to, for a script to source.
	EnvFile string
	// ExportKubeconfig is a kubeconfig of the user's to add the cluster to, until Down.
	ExportKubeconfig string

	// KopsVersion is a release of kops to download, such as 1.35.1.
	KopsVersion string
	// PublishVersionMarker is the gs:// URL that Publish writes.
	PublishVersionMarker string
	// UpgradeBinaryPath, UpgradeVersionMarker or UpgradeKopsVersion names a second kops, which upgrades the cluster and then deletes it.
	UpgradeBinaryPath, UpgradeVersionMarker, UpgradeKopsVersion string
	// UpgradeBaseURL is the KOPS_BASE_URL of UpgradeBinaryPath. Empty suits a release.
	UpgradeBaseURL string

	// Build adds a first phase that builds and stages kops, or with BuildKubernetes builds Kubernetes instead.
	Build, BuildKubernetes bool
	// BuildOnly says that no other phase will run, so that the build must not be staged in a bucket of the run's.
	BuildOnly bool
	// KopsRoot is the checkout of kops, as an absolute path. Empty means the one that BinaryPath is built in, or that in $GOPATH.
	KopsRoot string
	// StageLocation is the gs:// folder for the build, which anyone must be able to read.
	StageLocation string
	// TargetBuildArch is linux/amd64 or linux/arm64.
	TargetBuildArch string
	// TesterDir gets the kubectl, e2e.test and ginkgo of a build of Kubernetes. It may be empty.
	TesterDir string
}

const (
	aws          = "aws"
	gce          = "gce"
	azure        = "azure"
	digitalOcean = "digitalocean"
)

// check joins every fault, so that one try shows them all.
func (o Options) check() error {
	errs := []error{o.checkCloud()}
	refuse := func(applies bool, format string, values ...any) {
		if applies {
			errs = append(errs, fmt.Errorf(format, values...))
		}
	}
	refuse(o.Dir == "", "the kops provider needs a run directory")
	refuse(o.ClusterName != "" && len(validation.IsDNS1123Subdomain(o.ClusterName)) > 0,
		"--cluster-name %q is not a DNS name such as test.k8s.local", o.ClusterName)
	refuse(o.Nodes < 0, "there cannot be %d nodes", o.Nodes)
	refuse(min(o.ControlPlaneCount, o.MaxUnreadyNodes, o.MaxNodesToDump) < 0, "a number of machines cannot be negative")
	refuse(o.ValidationCount < 0, "a cluster cannot validate %d times", o.ValidationCount)
	refuse(min(o.ValidationWait, o.ValidationInterval, o.Timeout, o.TTL, o.NodeDumpTimeout) < 0, "a duration cannot be negative")
	refuse(o.StageLocation != "" && !isInBucket.MatchString(o.StageLocation), "--stage-location %q is not a gs:// URL", o.StageLocation)
	refuse(o.PublishVersionMarker != "" && !isInBucket.MatchString(o.PublishVersionMarker),
		"--publish-version-marker %q is not a gs:// URL", o.PublishVersionMarker)
	refuse(!slices.Contains([]string{"", "linux/amd64", "linux/arm64"}, o.TargetBuildArch),
		"--target-build-arch %q is neither linux/amd64 nor linux/arm64", o.TargetBuildArch)
	refuse(o.UpgradeBaseURL != "" && o.UpgradeBinaryPath == "", "--upgrade-kops-base-url needs --upgrade-kops-binary-path")
	for _, override := range slices.Concat(o.ControlPlaneOverrides, o.NodeOverrides) {
		refuse(!strings.Contains(override, "="), "the instance group override %q is not FIELD=VALUE", override)
	}
	first := o.firstKops()
	if o.buildsKops() {
		refuse(first.isDownload(), "--build makes the kops to use, so it takes no --kops-version-marker or --kops-version without --build-kubernetes")
	} else {
		errs = append(errs, first.check())
	}
	if !isMinorVersion(o.KubernetesVersion) {
		errs = append(errs, checkRelease("--kubernetes-version", o.KubernetesVersion))
	}
	return errors.Join(append(errs,
		checkRelease("--upgrade-to", o.UpgradeTo), o.nextKops().check(), createArgs(o.CreateArgs).check(o), o.checkAdminAccess(), o.checkEnv(),
	)...)
}

var isInBucket = regexp.MustCompile(`^gs://[a-z0-9]`)

func (o Options) checkCloud() error {
	zones, known := defaultZones[o.CloudProvider]
	clouds := slices.Sorted(maps.Keys(defaultZones))
	switch {
	case o.CloudProvider == "":
		return errors.New("the kops provider needs --cloud-provider: " + strings.Join(clouds, ", "))
	case !known:
		return fmt.Errorf("unknown --cloud-provider %q%s", o.CloudProvider, text.Suggest(o.CloudProvider, clouds))
	case len(zones) == 0 && !createArgs(o.CreateArgs).has("zones"):
		return fmt.Errorf("there is no default zone on %s; put --zones in --create-args", o.CloudProvider)
	}
	return nil
}

func (o Options) checkAdminAccess() error {
	for cidr := range strings.SplitSeq(o.AdminAccess, ",") {
		if _, err := netip.ParsePrefix(cidr); err != nil && o.AdminAccess != "" {
			return fmt.Errorf("--admin-access %q is not a CIDR such as 192.0.2.7/32", cidr)
		}
	}
	return nil
}
