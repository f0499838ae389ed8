package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/deployer/eks"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/cloud/janitor"
	"github.com/phasegate/phasegate/internal/job"
)

// eksapiFlag is a flag of kubetest2-eksapi that we do not act on.
type eksapiFlag struct {
	name string
	// harmless is the value that asks for nothing that we lack. It is "false" for a switch.
	harmless string
	// ignoredSince is set for a flag that changes nothing in the cluster, and so gets a warning and not a refusal.
	ignoredSince string
}

var eksapiFlags = []eksapiFlag{
	{name: "emit-metrics", harmless: "false", ignoredSince: "timings are in the artifacts folder"},
	{name: "capacity-reservation", harmless: "false"},
	{name: "deploy-cloudwatch-infra", harmless: "false"},
	{name: "efa", harmless: "false"},
	{name: "generate-ssh-key", harmless: "false", ignoredSince: "nodes get no key"},
	{name: "kubeconfig"},
	{name: "skip-node-readiness-checks", harmless: "false"},
	{name: "target-capacity-reservation-id"},
	{name: "tune-vpc-cni", harmless: "false"},
	{name: "zone-type", harmless: "availability-zone"},
}

func defineEKSAPIFlags(flags *pflag.FlagSet) {
	for _, flag := range eksapiFlags {
		if flag.harmless == "false" {
			flags.Bool(flag.name, false, "")
		} else {
			flags.String(flag.name, flag.harmless, "")
		}
		flags.Lookup(flag.name).Hidden = true
	}
}

func judgeEKSAPIFlags(flags *pflag.FlagSet) (warnings []string, err error) {
	for _, flag := range eksapiFlags {
		switch value := flags.Lookup(flag.name).Value.String(); {
		case value == flag.harmless:
		case flag.ignoredSince != "":
			warnings = append(warnings, fmt.Sprintf("--%s has no effect; %s", flag.name, flag.ignoredSince))
		case flag.harmless == "" || flag.harmless == "false":
			err = errors.Join(err, fmt.Errorf("the eks provider does not support kubetest2-eksapi's --%s", flag.name))
		default:
			err = errors.Join(err, fmt.Errorf("the eks provider does not support --%s=%s, only %s", flag.name, value, flag.harmless))
		}
	}
	return warnings, err
}

func defineAWSLocation(flags *pflag.FlagSet, options *eks.Options) {
	flags.StringVar(&options.Region, "region", "", "the AWS region (default the AWS configuration's)")
	flags.StringVar(&options.EndpointURL, "endpoint-url", "", "another endpoint for the EKS API")
}

func defineEKS(flags *pflag.FlagSet) job.Builder {
	var o eks.Options
	defineAWSLocation(flags, &o)
	flags.StringVar(&o.KubernetesVersion, "kubernetes-version", "", "the version of Kubernetes, such as 1.34")
	flags.StringSliceVar(&o.Addons, "addons", nil, "managed add-ons, each NAME, NAME:VERSION, NAME:latest or NAME:default")
	flags.IntVar(&o.Nodes, "nodes", 0, "the number of worker nodes")
	flags.StringSliceVar(&o.InstanceTypes, "instance-types", nil, "the nodes' instance types, in order of preference")
	flags.StringVar(&o.AMIType, "ami-type", "", "the image of managed nodes (default AL2023_x86_64_STANDARD)")
	flags.BoolVar(&o.UnmanagedNodes, "unmanaged-nodes", false, "use an Auto Scaling group in place of a managed node group")
	flags.StringVar(&o.AMI, "ami", "", "the image of unmanaged nodes (default the newest EKS-optimized one for the first instance type)")
	flags.StringVar(&o.ExpectedAMI, "expected-ami", "", "fail if a node runs another image than this (default --ami)")
	flags.Var((*commaList)(&o.Architectures), "instance-type-archs", "use the default instance types of these architectures: amd64 or arm64")
	flags.StringVar(&o.UserDataFormat, "user-data-format", "",
		"for unmanaged nodes: nodeadm, bootstrap.sh or bottlerocket (default by the image's name, or else nodeadm)")
	flags.StringVar(&o.NodeNameStrategy, "node-name-strategy", "", "EC2PrivateDNSName, or SessionName to name unmanaged nodes by instance id")
	var gates commaList
	flags.Var(&gates, "nodeadm-feature-gates", "feature gates for nodeadm, each NAME=true or NAME=false")
	flags.BoolVar(&o.SetClusterDNSIP, "set-cluster-dns-ip", false, "put the resolver's address in user data for Bottlerocket or bootstrap.sh")
	flags.BoolVar(&o.AutoMode, "auto-mode", false, "have EKS Auto Mode run the nodes")
	flags.StringVar(&o.UpgradeTo, "upgrade-to", "", "then upgrade to this version")
	flags.StringVar(&o.UpgradeAMI, "upgrade-ami", "", "the image that unmanaged nodes are upgraded to; required with --ami")
	flags.BoolVar(&o.ForceUpgrade, "force-upgrade", false, "upgrade despite EKS's upgrade insights and pods' disruption budgets")
	flags.StringVar(&o.IPFamily, "ip-family", "ipv4", "the addresses of pods and Services: ipv4 or ipv6")
	flags.BoolVar(&o.PrivateSubnets, "private-subnets", false, "put the nodes in private subnets, behind a NAT gateway")
	flags.BoolVar(&o.ClusterLogging, "enable-cluster-logging", false, "send the control plane's logs to CloudWatch, until the teardown")
	flags.StringVar(&o.LogBucket, "log-bucket", "", "an S3 bucket, or BUCKET/PREFIX, for the nodes' logs")
	flags.StringVar(&o.AddonRoleARN, "addon-role-arn", "", "use this existing role for the add-ons that need IAM rights")
	flags.StringSliceVar(&o.SubnetIDs, "subnet-ids", nil, "use these subnets of an existing VPC")
	flags.StringVar(&o.ClusterRoleARN, "cluster-role-arn", "", "use this existing role for the control plane")
	flags.StringVar(&o.NodeRoleARN, "node-role-arn", "", "use this existing role for the nodes")
	flags.StringVar(&o.StaticClusterName, "static-cluster-name", "", "use this existing cluster, and never change or delete it")
	flags.StringVar(&o.ClusterRoleServicePrincipal, "cluster-role-service-principal", "", "another service that the cluster's role trusts")
	headers := flags.StringArray("up-cluster-header", nil, "a header for the CreateCluster request, as NAME:VALUE")
	flags.DurationVar(&o.ClusterTimeout, "cluster-creation-timeout", 0, "the limit for the control-plane phase (default 30m)")
	creation := flags.Duration("node-creation-timeout", 0, "with --node-ready-timeout, the limit for the nodes phase (default 20m)")
	ready := flags.Duration("node-ready-timeout", 0, "what the nodes phase gets on top of --node-creation-timeout (default 5m)")
	flags.StringVar(&o.Owner, "owner", "", "the owner in the tags of cloud resources (default the caller)")
	flags.DurationVar(&o.TTL, "ttl", 0, "how long until the janitor may delete the cluster (default 6h)")
	job.MarkAdjustable(flags, "nodes", "force-upgrade", "cluster-creation-timeout", "node-creation-timeout", "node-ready-timeout")
	defineEKSAPIFlags(flags)
	return func(environment job.Environment) (phase.Provider, error) {
		warnings, err := judgeEKSAPIFlags(flags)
		if err != nil {
			return nil, err
		}
		o.CreateClusterHeader, err = parseHeaders(*headers)
		if err != nil {
			return nil, err
		}
		o.NodeadmFeatureGates, err = parseFeatureGates(gates)
		if err != nil {
			return nil, err
		}
		o.TokenProgram, err = os.Executable()
		if err != nil {
			return nil, err
		}
		if min(*creation, *ready) < 0 {
			return nil, errors.New("a timeout cannot be negative")
		} else if *creation+*ready > 0 {
			o.NodeTimeout = cmp.Or(*creation, 20*time.Minute) + cmp.Or(*ready, 5*time.Minute)
		}
		o.Dir = environment.Dir
		o.Run = environment.Run
		o.Timeout = environment.Timeout
		o.Lease = environment.Lease
		provider, err := eks.New(o)
		if err != nil {
			return nil, err
		}
		return eksWithWarnings{provider, warnings}, nil
	}
}

// commaList is a string slice for a flag that was released as a string, whose type must not change.
type commaList []string

func (l *commaList) String() string { return strings.Join(*l, ",") }
func (l *commaList) Type() string   { return "string" }
func (l *commaList) Set(value string) error {
	*l = append(*l, strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })...)
	return nil
}

func parseFeatureGates(written []string) (map[string]bool, error) {
	gates := map[string]bool{}
	for _, pair := range written {
		name, value, _ := strings.Cut(pair, "=")
		on, err := strconv.ParseBool(value)
		if err != nil || name == "" {
			return nil, fmt.Errorf("--nodeadm-feature-gates takes NAME=true or NAME=false, not %q", pair)
		}
		gates[name] = on
	}
	return gates, nil
}

func parseHeaders(written []string) (http.Header, error) {
	headers := http.Header{}
	for _, header := range written {
		name, value, ok := strings.Cut(header, ":")
		if !ok || strings.TrimSpace(name) == "" {
			return nil, errors.New("--up-cluster-header takes NAME:VALUE") // the value may be a secret
		}
		headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return headers, nil
}

// eksWithWarnings gives its warnings in the first phase, since there is nowhere to send them before it.
type eksWithWarnings struct {
	*eks.Provider
	warnings []string
}

var (
	_ phase.Attacher = eksWithWarnings{}
	_ phase.Upgrader = eksWithWarnings{}
	_ phase.Creator  = eksWithWarnings{}
	_ job.Blocker    = eksWithWarnings{}
)

func (p eksWithWarnings) Phases() []phase.Phase {
	phases := slices.Clone(p.Provider.Phases())
	first := phases[0].Action
	phases[0].Action = func(ctx context.Context, events report.Sink) error {
		for _, warning := range p.warnings {
			events.Warnf("%s", warning)
		}
		return first(ctx, events)
	}
	return phases
}

func defineEKSJanitor(flags *pflag.FlagSet) janitor.Finder {
	var options eks.Options
	defineAWSLocation(flags, &options)
	return func(ctx context.Context) ([]janitor.Run, error) {
		account, err := eksaccount.Connect(ctx, nil, options.Region, options.EndpointURL)
		if err != nil {
			return nil, err
		}
		return account.Runs(ctx)
	}
}

func printEKSToken(ctx context.Context, args []string) error {
	return eksaccount.WriteCredential(ctx, os.Stdout, args)
}
