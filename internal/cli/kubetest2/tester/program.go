// Package tester is the program kubetest2-tester-phasegate.
package tester

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/version"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/kubetest2"
	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/job/selection"
)

// Execute runs the program, and returns its exit code.
func Execute(ctx context.Context, args []string) int {
	err := run(ctx, args)
	cli.Report(err)
	return cli.ExitCode(context.Background(), err) // as kubetest2's programs do, it exits 1 after a signal
}

type tester struct {
	selection.Selection
	flags        *pflag.FlagSet
	help, strict bool
	// plan is a file whose gates to wait for. It may be empty.
	plan string
	// kubeconfig and context are kubectl's when empty.
	kubeconfig, context string
	// timeout is the limit for all the gates, and then again for the suite.
	timeout time.Duration
	// next is the tester to hand over to, with nextArgs. Empty means none.
	next     string
	nextArgs []string
	// grace is that tester's.
	grace time.Duration
	// suiteIgnores is what the plan's phases ignore.
	suiteIgnores []string
}

func parse(args []string) (*tester, error) {
	t := &tester{flags: pflag.NewFlagSet("kubetest2-tester-phasegate", pflag.ContinueOnError)}
	t.flags.SetOutput(io.Discard)
	t.flags.SortFlags = false
	t.flags.BoolVarP(&t.help, "help", "h", false, "show this help")
	t.AddFlags(t.flags)
	t.flags.StringVar(&t.plan, "plan", "", "wait for the gates of this plan's phases, without running their actions")
	t.flags.DurationVar(&t.timeout, "timeout", phase.DefaultTimeout, "the limit for the gates, and then for the suite")
	t.flags.BoolVar(&t.strict, "strict", false, "accept only full proof of the gates")
	t.flags.StringVar(&t.kubeconfig, "kubeconfig", "", "the kubeconfig file (default kubectl's)")
	t.flags.StringVar(&t.context, "context", "", "the kubeconfig context")
	t.flags.StringVar(&t.next, "then", "",
		"then run kubetest2-tester-`NAME`, with the arguments after a second --, and guard the invariants meanwhile")
	cli.AddGraceFlag(t.flags, &t.grace)
	if split := slices.Index(args, "--"); split >= 0 {
		t.nextArgs = args[split+1:]
		args = args[:split]
	}
	err := t.flags.Parse(args)
	t.Targets = t.flags.Args()
	switch {
	case err != nil:
	case t.timeout <= 0:
		err = errors.New("--timeout must be above zero")
	case t.next == "" && len(t.nextArgs) > 0:
		err = errors.New("the arguments after -- need --then")
	case t.next != "" && t.context != "":
		err = errors.New("--context cannot be passed on to the tester of --then; give a --kubeconfig whose current context it is")
	}
	return t, err
}

func run(ctx context.Context, args []string) error {
	t, err := parse(args)
	if err != nil {
		return err
	}
	// A deployer calls us with --help before it makes a cluster, so a missing tester is told of in time.
	nextUsage := ""
	if t.next != "" {
		nextUsage, err = kubetest2.ProbeTester(ctx, t.next, t.nextArgs)
		if err != nil {
			return err
		}
	}
	if t.help {
		fmt.Fprintf(console.Stdout, "Usage:\n  kubetest2-tester-phasegate [flags] [TARGET...] [-- arguments for --then]\n\nFlags:\n%s%s",
			t.flags.FlagUsages(), nextUsage)
		return nil
	}
	artifacts, recorder := cli.DefaultArtifacts(), record.NewRecorder("", nil)
	if err := os.MkdirAll(artifacts, files.PublicDir); err != nil {
		return err
	}
	write := func() error {
		return recorder.Read(func(r *record.Report) error { return r.WriteFiles(artifacts, "junit_readiness.xml", "readiness") })
	}
	err = cli.WithTerminal(func(terminal report.Sink) error {
		return t.test(ctx, report.Tee(recorder.Emit, terminal, record.AtEachPhase(write, terminal)))
	})
	recorder.Finish(err)
	// This comes last, because upstream's testers fail if the key is there before them.
	metadata := kubetest2.ReadMetadata(artifacts)
	if metadata[kubetest2.TesterVersionKey] == "" {
		metadata[kubetest2.TesterVersionKey] = version.String()
	}
	return errors.Join(err, write(), metadata.Write(artifacts), recorder.Read(record.TellGitHub))
}
