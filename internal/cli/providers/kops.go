package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/deployer/kops"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
	"github.com/phasegate/phasegate/internal/job"
)

var _ interface {
	job.Blocker
	job.Leaser
	job.Publisher
	job.Rehearser
	job.Reopener
	job.SlowLogger
} = (*kops.Provider)(nil)

// intervalVariable lets whatever stands in for a cloud set the pace, with no change to a job's command line.
const intervalVariable = "PHASEGATE_KOPS_VALIDATION_INTERVAL"

// kopsFlags are the options, and the flags that take some reading first.
type kopsFlags struct {
	*pflag.FlagSet
	options    kops.Options
	createArgs []string
	// These numbers are text because scripts pass them empty.
	controlPlanes, nodesToDump string
}

func defineKops(flags *pflag.FlagSet) job.Builder {
	f := &kopsFlags{FlagSet: flags}
	f.defineCluster()
	f.definePrograms()
	f.defineValidation()
	f.defineAccess()
	for name, instead := range refusedKopsFlags {
		flags.String(name, "", instead)
		flags.Lookup(name).Hidden = true
	}
	return f.build
}

func (f *kopsFlags) defineCluster() {
	o := &f.options
	f.StringVar(&o.CloudProvider, "cloud-provider", "", "the cloud, such as aws or gce")
	f.StringVar(&o.ClusterName, "cluster-name", "", "the cluster's name (default one made from the run's)")
	f.StringArrayVar(&f.createArgs, "create-args", nil, "more arguments for kops create cluster, split as a shell would")
	f.IntVar(&o.Nodes, "nodes", 0, "the number of worker nodes")
	f.StringVar(&f.controlPlanes, "control-plane-count", "", "the number of control-plane machines (default 1)")
	f.StringVar(&f.controlPlanes, "control-plane-size", "", "the older name of --control-plane-count")
	f.Lookup("control-plane-size").Hidden = true
	f.StringVar(&o.GCPProject, "gcp-project", "", "the project on gce (default a leased one)")
	f.StringVar(&o.KubernetesVersion, "kubernetes-version", "", "a version such as 1.34.3, or the URL of a version marker")
	f.StringVar(&o.FeatureGates, "kubernetes-feature-gates", "", "feature gates for every component of Kubernetes")
	f.StringVar(&o.UpgradeTo, "upgrade-to", "", "then upgrade to this version, or to that of a marker's URL")
	f.StringVar(&o.TemplatePath, "template-path", "", "make the cluster from this template for kops toolbox template")
	f.StringArrayVar(&o.ControlPlaneOverrides, "control-plane-instance-group-overrides", nil,
		"`FIELD=VALUE` to set in each control-plane instance group")
	f.StringArrayVar(&o.NodeOverrides, "node-instance-group-overrides", nil, "`FIELD=VALUE` to set in each worker instance group")
	f.DurationVar(&o.TTL, "ttl", 0, "how long the janitor leaves the cluster alone (default 24h)")
	job.MarkAdjustable(f.FlagSet, "nodes")
	job.MarkFiles(f.FlagSet, "template-path")
}

func (f *kopsFlags) definePrograms() {
	o := &f.options
	f.StringVar(&o.BinaryPath, "kops-binary-path", "", "the kops program (default the one on PATH)")
	f.StringVar(&o.VersionMarker, "kops-version-marker", "", "download the kops that the marker at this URL names")
	f.StringVar(&o.KopsVersion, "kops-version", "", "download this release of kops")
	f.StringVar(&o.PublishVersionMarker, "publish-version-marker", "", "once the tests have passed, name that kops in the marker at this gs:// URL")
	f.StringVar(&o.UpgradeBinaryPath, "upgrade-kops-binary-path", "", "then upgrade the cluster with this kops")
	f.StringVar(&o.UpgradeBaseURL, "upgrade-kops-base-url", "", "the KOPS_BASE_URL of that program, unless it is a release")
	f.StringVar(&o.UpgradeVersionMarker, "upgrade-kops-version-marker", "", "then upgrade the cluster with the kops that this marker names")
	f.StringVar(&o.UpgradeKopsVersion, "upgrade-kops-version", "", "then upgrade the cluster with this release of kops")
	f.BoolVar(&o.Build, job.BuildPhase, false, "first build what is to be tested, from its source")
	f.BoolVar(&o.BuildKubernetes, "build-kubernetes", false, "have --build make Kubernetes, from $GOPATH, in place of kops")
	f.StringVar(&o.KopsRoot, "kops-root", "", "the checkout of kops (default that of --kops-binary-path, or the one in $GOPATH)")
	f.StringVar(&o.StageLocation, "stage-location", "", "the gs:// folder, which anyone may read, to stage a build in")
	f.StringVar(&o.TargetBuildArch, "target-build-arch", "", "the machines' architecture: linux/amd64 or linux/arm64")
	job.MarkLatest(f.FlagSet, "kops-binary-path", "publish-version-marker")
	job.MarkProgram(f.FlagSet, "kops-binary-path")
	job.MarkProgram(f.FlagSet, "upgrade-kops-binary-path")
	job.MarkFiles(f.FlagSet, "kops-root")
}

func (f *kopsFlags) defineValidation() {
	o := &f.options
	f.DurationVar(&o.ValidationWait, "validation-wait", 0, "the limit for the validate phase, and for each wait for machines (default 20m)")
	f.IntVar(&o.ValidationCount, "validation-count", 0, "how many times in a row the finished cluster must validate (default 10)")
	f.DurationVar(&o.ValidationInterval, "validation-interval", 0,
		"the pause between those validations (default $"+intervalVariable+", or 10s)")
	f.IntVar(&o.MaxUnreadyNodes, "max-unready-nodes", 0, "how many workers validation forgives, with kops 1.37 or later")
	job.MarkAdjustable(f.FlagSet, "validation-wait", "max-unready-nodes")
}

func (f *kopsFlags) defineAccess() {
	o := &f.options
	f.StringVar(&o.AdminAccess, "admin-access", "", "the CIDRs that may reach the API (default this machine's public address)")
	f.StringArrayVar(&o.Env, "env", nil, "`NAME=VALUE` for kops and for testers")
	f.StringVar(&o.EnvFile, "env-file", "", "write the testers' variables to this file, for a script to source")
	f.StringVar(&o.ExportKubeconfig, "kubeconfig", "", exportUsage)
	f.StringVar(&o.SSHUser, "ssh-user", "", "the user that logs are fetched as (default $KUBE_SSH_USER, or the one that kops reports)")
	f.StringVar(&o.SSHPrivateKey, "ssh-private-key", "", "the path of the machines' private SSH key (default Prow's, or a new one)")
	f.StringVar(&o.SSHPublicKey, "ssh-public-key", "", "the path of their public SSH key")
	f.StringVar(&f.nodesToDump, "max-nodes-to-dump", "", "how many machines to fetch logs from (default kops's)")
	f.DurationVar(&o.NodeDumpTimeout, "node-dump-timeout", 0, "the limit for one machine's logs, with kops 1.36 or later")
	job.MarkAdjustable(f.FlagSet, "env-file")
	job.MarkOwn(f.FlagSet, "kubeconfig")
	job.MarkLatest(f.FlagSet, "max-nodes-to-dump", "node-dump-timeout")
	job.MarkFiles(f.FlagSet, "env-file", "kubeconfig", "ssh-private-key", "ssh-public-key")
}

// exportUsage also suits the existing provider, which shares the flag's help.
const exportUsage = "a kubeconfig to add the cluster to; for existing, the one to read (default kubectl's)"

// refusedKopsFlags are those that jobs use and we lack, each with what to do instead.
var refusedKopsFlags = map[string]string{
	"terraform-version": "with Terraform the control plane cannot be brought up before the nodes; " +
		"keep kubetest2 kops, and give it --test=phasegate -- --then=kops",
	"boskos-aws-resource-type": "give --boskos-resource-type",
}

// read completes the options, and joins all that is wrong with the flags.
func (f *kopsFlags) read() error {
	o := &f.options
	var errs []error
	f.Visit(func(flag *pflag.Flag) {
		if instead, refused := refusedKopsFlags[flag.Name]; refused && flag.Value.String() != "" {
			errs = append(errs, fmt.Errorf("--%s is not supported: %s", flag.Name, instead))
		}
	})
	if f.Changed("nodes") && o.Nodes == 0 {
		errs = append(errs, errors.New("--nodes=0: a kops cluster with no worker never validates; use --until=control-plane"))
	}
	if f.Changed("validation-count") && o.ValidationCount == 0 {
		errs = append(errs, errors.New("--validation-count=0: a cluster must validate at least once"))
	}
	if interval := os.Getenv(intervalVariable); interval != "" && !f.Changed("validation-interval") {
		if err := f.Set("validation-interval", interval); err != nil {
			errs = append(errs, fmt.Errorf("$%s: %w", intervalVariable, err))
		}
	}
	number := func(flag, given string) int {
		parsed, err := strconv.Atoi(cmp.Or(given, "0"))
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s %q is not a number", flag, given))
		}
		return parsed
	}
	o.ControlPlaneCount = number("control-plane-count", f.controlPlanes)
	o.MaxNodesToDump = number("max-nodes-to-dump", f.nodesToDump)
	for _, line := range f.createArgs {
		words, err := shlex.Split(line)
		if err != nil {
			errs = append(errs, fmt.Errorf("--create-args: %w", err))
		}
		o.CreateArgs = append(o.CreateArgs, words...)
	}
	for _, list := range []*[]string{&o.Env, &o.ControlPlaneOverrides, &o.NodeOverrides} {
		*list = slices.DeleteFunc(*list, func(entry string) bool { return entry == "" })
	}
	return errors.Join(errs...)
}

func (f *kopsFlags) build(environment job.Environment) (phase.Provider, error) {
	refusals := f.read()
	options := f.options
	options.Dir = environment.Dir
	options.Run = environment.Run
	options.Timeout = environment.Timeout
	options.Lease = environment.Lease
	options.DryRun = environment.DryRun
	if deployer := environment.Kubetest2; deployer != nil {
		options.Kubetest2Defaults = true
		options.TesterDir = deployer.TesterDir
		options.BuildOnly = deployer.BuildOnly
	}
	provider, err := kops.New(options)
	if err == nil && refusals != nil && environment.DryRun {
		return refusedKops{provider, refusals}, nil
	} else if err = errors.Join(refusals, err); err != nil {
		return nil, err
	}
	return provider, nil
}

// refusedKops lets a dry run describe a job that has refused flags.
type refusedKops struct {
	*kops.Provider
	refusals error
}

func (r refusedKops) Blockers() error { return errors.Join(r.refusals, r.Provider.Blockers()) }

func defineKopsJanitor(flags *pflag.FlagSet) janitor.Finder {
	cloud := flags.String("cloud-provider", "aws",
		"the cloud; on aws, the buckets that phasegate made are searched besides $KOPS_STATE_STORE")
	project := flags.String("gcp-project", "", "search the buckets that phasegate made in this project on gce, and none on aws")
	program := flags.String("kops-binary-path", "", "the kops program (default the one on PATH)")
	env := flags.StringArray("env", nil, "`NAME=VALUE` for kops")
	return func(ctx context.Context) ([]janitor.Run, error) {
		cli := kopscli.CLI{
			Program: cmp.Or(*program, "kops"), Store: os.Getenv(kopscli.StoreVariable),
			Env: append([]string{"KOPS_RUN_TOO_NEW_VERSION=1"}, *env...),
		}
		for _, entry := range *env {
			if store, ok := strings.CutPrefix(entry, kopscli.StoreVariable+"="); ok {
				cli.Store = store
			}
		}
		return kopsowner.Janitor{Kops: cli, SearchBuckets: *cloud == "aws" || *project != "", Project: *project}.Find(ctx)
	}
}
