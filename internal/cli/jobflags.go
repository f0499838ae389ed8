package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/e2e/readiness"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/cli/providers"
	"github.com/phasegate/phasegate/internal/cli/suite"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/selection"
)

// JobFlags are the flags that say what to bring up.
type JobFlags struct {
	options job.Options
	// afterPhase has each PHASE=COMMAND as written.
	afterPhase []string
	// suiteTimeout is for each boundary. Zero means the default, or --timeout if that is less.
	suiteTimeout time.Duration
	// skipSuite runs no suite at the boundaries.
	skipSuite bool
	// DryRun asks for job.DryRun in place of the job.
	DryRun bool
}

// DefaultArtifacts is where reports go with no --artifacts.
func DefaultArtifacts() string { return cmp.Or(os.Getenv("ARTIFACTS"), "_artifacts") }

// Add defines the flags, with every provider's.
func (f *JobFlags) Add(flags *pflag.FlagSet) {
	o := &f.options
	flags.StringVar(&o.Provider, "provider", "",
		"where the cluster comes from: "+strings.Join(providers.All.Names(), ", ")+" (default the plan's, or local)")
	flags.StringSliceVarP(&o.Files, "filename", "f", nil,
		"manifests to install, each in a phase of its own: a file, a folder, a URL, or -")
	flags.BoolVarP(&o.Recursive, "recursive", "R", false, "read the folders inside a -f folder too")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "the namespace of -f objects that name none")
	flags.StringSliceVar(&o.Ignore, "ignore", nil, "do not wait for `KIND[/NAME]` in any phase of the plan")
	selection.AddHealthFlags(flags, &o.Health, &o.NoBuiltInHealth)
	flags.StringVar(&o.Until, "until", "", "stop after this `PHASE`")
	flags.DurationVar(&o.Timeout, "timeout", 0, "the limit for each phase that has none of its own (default 5m)")
	flags.BoolVar(&o.Strict, "strict", false, "accept only full proof")
	flags.StringArrayVar(&f.afterPhase, "after-phase", nil, "run a command at a phase's boundary, with no shell, as `PHASE=COMMAND`")
	flags.DurationVar(&o.AfterPhaseTimeout, "after-phase-timeout", 0, "the limit for each --after-phase command (default none)")
	AddGraceFlag(flags, &o.Grace)
	AddLogsFlag(flags, &o.LogsAfterSignal)
	flags.DurationVar(&f.suiteTimeout, "suite-timeout", 0,
		"how long the readiness suite waits at a boundary (default 30s, or --timeout if less)")
	flags.BoolVar(&f.skipSuite, "skip-suite", false, "do not run the readiness suite between phases")
	flags.BoolVar(&f.DryRun, "dry-run", false, "print the phases, what would be created and what would stop that, and do nothing")
	flags.StringVar(&o.Lease.Type, "boskos-resource-type", "",
		"lease a resource of this type, such as aws-account, for as long as the cluster lives")
	boskos := cmp.Or(os.Getenv("BOSKOS_HOST"), "http://boskos.test-pods.svc.cluster.local")
	flags.StringVar(&o.Lease.Location, "boskos-location", boskos, "the Boskos server")
	flags.Lookup("boskos-location").DefValue = "$BOSKOS_HOST, or Kubernetes CI's"
	flags.StringVar(&o.Lease.Owner, "boskos-owner", "", "the lease's owner (default $JOB_NAME-kubetest2-RUN)")
	flags.DurationVar(&o.Lease.AcquireTimeout, "boskos-acquire-timeout", 5*time.Minute, "how long to wait for a free resource")
	flags.DurationVar(&o.Lease.Heartbeat, "boskos-heartbeat-interval", job.DefaultHeartbeat, "how often to renew the lease")
	o.Flags = providers.All.AddFlags(flags)
}

// Grace is --grace.
func (f *JobFlags) Grace() time.Duration { return f.options.Grace }

// Options returns the job that the flags describe, less its folders and events.
func (f *JobFlags) Options() (job.Options, error) {
	options := f.options
	options.Providers = providers.All
	options.Stdin = os.Stdin
	if min(options.Timeout, f.suiteTimeout, options.AfterPhaseTimeout, options.Lease.Heartbeat) < 0 {
		return options, errors.New("a timeout cannot be negative")
	}
	if !f.skipSuite {
		timeout := cmp.Or(f.suiteTimeout, min(readiness.DefaultTimeout, cmp.Or(options.Timeout, phase.DefaultTimeout)))
		options.StartSuite = func() (job.BoundaryHook, func()) { return suite.Start(timeout) }
	}
	for _, written := range f.afterPhase {
		command, err := job.ParsePhaseCommand(written)
		if err != nil {
			return options, err
		}
		options.AfterPhase = append(options.AfterPhase, command)
	}
	return options, nil
}

// DryRun prints what the job would do.
func DryRun(ctx context.Context, options job.Options) error {
	description, faults := UntilDone(ctx, func() (string, error) { return job.DryRun(ctx, options) })
	_, err := io.WriteString(console.Stdout, description)
	return cmp.Or(Usage(faults), err)
}
