// Package deployer is the program kubetest2-phasegate.
package deployer

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2"
	"github.com/phasegate/phasegate/internal/job"
)

// Execute runs the program, and returns its exit code.
func Execute(ctx context.Context, args []string) int {
	if err := run(ctx, args); err != nil {
		fmt.Fprintln(console.Stderr, text.Lines("Error: "+err.Error()))
		return 1
	}
	return 0
}

// commandLine is every flag.
type commandLine struct {
	flags  *pflag.FlagSet
	common kubetest2.Options
	job    cli.JobFlags
	plan   string
	// unknown joins an error for each flag that we do not have.
	unknown error
}

// parse goes on past an unknown flag, so that one try names them all.
func parse(args []string) (*commandLine, error) {
	var unknown []string
	for {
		c, err := parseBesides(args, unknown)
		missing, isUnknown := errors.AsType[*pflag.NotExistError](err)
		if !isUnknown || missing.GetSpecifiedShortnames() != "" || slices.Contains(unknown, missing.GetSpecifiedName()) {
			return c, err
		}
		unknown = append(unknown, missing.GetSpecifiedName())
	}
}

func parseBesides(args, unknown []string) (*commandLine, error) {
	c := &commandLine{flags: pflag.NewFlagSet("kubetest2 phasegate", pflag.ContinueOnError)}
	c.flags.SetOutput(io.Discard)
	c.flags.SortFlags = false
	c.common.AddFlags(c.flags)
	c.flags.StringVar(&c.plan, "plan", "", "a plan to run as the cluster comes up")
	c.job.Add(c.flags)
	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	logging.VisitAll(func(f *flag.Flag) {
		c.flags.AddGoFlag(f)
		c.flags.Lookup(f.Name).Hidden = f.Name != "v"
	})
	c.allowUnknown(unknown)
	if err := c.common.Parse(c.flags, args); err != nil || c.common.Help {
		return c, err
	}
	if id := c.common.RunID; strings.Contains(id, "/") || id == "." || id == ".." {
		return c, fmt.Errorf("--run-id %q cannot name a folder", id)
	}
	return c, nil
}

func (c *commandLine) allowUnknown(names []string) {
	var known []string
	c.flags.VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			known = append(known, f.Name)
		}
	})
	for _, name := range names {
		c.unknown = errors.Join(c.unknown, fmt.Errorf("unknown flag: --%s%s", name, closest(name, known)))
		c.flags.String(name, "", "")
		c.flags.Lookup(name).NoOptDefVal = "given"
		c.flags.Lookup(name).Hidden = true
	}
}

// closest leaves out the list that Suggest gives when nothing is close, which would be a long one.
func closest(name string, known []string) string {
	if suggestion := text.Suggest(name, known); strings.Contains(suggestion, "did you mean") {
		return suggestion
	}
	return "; --help lists the flags"
}

func (c *commandLine) jobOptions() (job.Options, error) {
	options, err := c.job.Options()
	options.Plan = c.plan
	options.RunDir = c.common.PrivateDir()
	options.Artifacts = c.common.Artifacts
	options.Run = c.common.RunID
	builds, buildErr := c.builds(options)
	if builds {
		options.Flags = maps.Clone(options.Flags)
		options.Flags[job.BuildPhase] = []string{"true"}
	}
	options.Kubetest2 = &job.Kubetest2{TesterDir: c.common.RunDir(), BuildOnly: builds && !c.common.Up}
	return options, errors.Join(err, buildErr)
}

func (c *commandLine) usage(testerUsage string) {
	fmt.Fprintf(console.Stderr, "Usage:\n  kubetest2 phasegate [flags] [-- tester arguments]\n\nFlags:\n%s", c.flags.FlagUsages())
	if testerUsage != "" {
		fmt.Fprintf(console.Stderr, "\nTester arguments (%s):\n%s", c.common.Test, testerUsage)
	}
}

func showLibraryLogs(onStderr bool) {
	// client-go lists all its feature gates when it first reads one, so that is done while nothing is shown.
	features.FeatureGates().Enabled(features.WatchListClient)
	klog.ClearLogger()
	if onStderr {
		// klog has applied -v already. Its own writes would block if nothing were reading.
		klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(console.Stderr), textlogger.Verbosity(math.MaxInt32))))
	}
}

func run(ctx context.Context, args []string) error {
	c, err := parse(args)
	if err != nil {
		return fmt.Errorf("%w; --help lists the flags", errors.Join(c.unknown, err))
	}
	var testerUsage string
	var testerErr error
	if c.common.Test != "" {
		testerUsage, testerErr = kubetest2.ProbeTester(ctx, c.common.Test, c.common.TesterArgs)
	}
	if c.common.Help && testerErr == nil {
		c.usage(testerUsage)
		return nil
	}
	options, optionsErr := c.jobOptions()
	faults := errors.Join(c.unknown, optionsErr, testerErr)
	if c.flags.Lookup("v").Value.String() != "0" {
		showLibraryLogs(c.flags.Lookup("logtostderr").Value.String() == "true")
	}
	switch {
	case c.job.DryRun && options.Kubetest2.BuildOnly:
		options.Until = job.BuildPhase
		options.Lease = job.LeaseOptions{}
		return errors.Join(faults, cli.DryRun(ctx, options))
	case c.job.DryRun && !c.common.Up:
		return errors.Join(faults, errors.New("--dry-run describes --up, which was not given"))
	case c.job.DryRun:
		return errors.Join(faults, cli.DryRun(ctx, options))
	case faults != nil:
		return faults
	}
	c.common.Grace = c.job.Grace()
	return cli.WithTerminal(func(events report.Sink) error {
		for _, word := range c.flags.Args() {
			events.Warnf("ignoring the stray word %q; a switch takes a value only as --switch=false", word)
		}
		return kubetest2.Run(ctx, &c.common, &deployer{ctx: ctx, commandLine: c, events: events}, events)
	})
}
