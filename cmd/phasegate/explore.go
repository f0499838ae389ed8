package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/providers"
	"github.com/phasegate/phasegate/internal/explore"
	"github.com/phasegate/phasegate/internal/job/record"
)

type exploreRun struct {
	explore.Options
	outputFlag
}

func exploreCommand() *cobra.Command {
	var r exploreRun
	command := &cobra.Command{
		Use: "explore [PLAN] -- COMMAND [ARG...]", Short: "Find the readiness races in your own command, and say which line to add",
		Long: `Runs a command that uses KUBECONFIG several times, each on a new local cluster, and holds back
the effects of its writes until it shows that it is waiting for them. No sleep passes.

Exit codes: 0 no race; 1 a race was found; 2 bad usage or input;
3 the command fails for a cause that is no window, or a window was inconclusive.`,
		Example: "  phasegate explore -- ./install.sh\n  phasegate explore plan.yaml -- go test -count=1 ./e2e\n" +
			"  phasegate explore --only webhook/cert-manager-webhook -- ./install.sh",
		RunE: func(command *cobra.Command, args []string) error {
			if err := r.takeArgs(args, command.ArgsLenAtDash()); err != nil {
				return cli.Usage(err)
			}
			return r.run(command.Context())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&r.Only, "only", nil, "hold only these windows, each `KIND[/NAME]`")
	flags.DurationVar(&r.Patience, "patience", 30*time.Second,
		"how long a run may make no progress, on top of twice the first run's longest pause, before it is inconclusive")
	flags.DurationVar(&r.Timeout, "timeout", 0, "the limit for each run of the command (default none)")
	flags.StringSliceVarP(&r.Job.Files, "filename", "f", nil, "manifests to install before the command, after the plan's")
	flags.StringVar(&r.Artifacts, "artifacts", cli.DefaultArtifacts(), "the folder for junit_explore.xml and the other reports")
	r.addOutputFlag(command)
	cli.AddGraceFlag(flags, &r.Job.Grace)
	// A plan for any provider can be explored, on the local one.
	r.Job.Provider = providers.All[0].Name
	r.Job.Providers = slices.Clone(providers.All)
	r.Job.Providers[0].Define = providers.DefineExplored
	r.Job.Flags = r.Job.Providers[:1].AddFlags(flags)
	_ = flags.MarkHidden("audit-log") // the logs are not kept
	return command
}

func (r *exploreRun) takeArgs(args []string, dash int) error {
	switch {
	case dash < 0 || dash > 1 || dash == len(args):
		return errors.New("write phasegate explore [PLAN] -- COMMAND")
	case r.Patience <= 0 || r.Timeout < 0:
		return errors.New("--patience must be above zero, and --timeout cannot be negative")
	}
	r.Job.Plan = strings.Join(args[:dash], "")
	r.Argv = args[dash:]
	for _, file := range append([]string{r.Job.Plan}, r.Job.Files...) {
		if file == "-" || files.IsPipe(file) {
			return fmt.Errorf("%s can be read only once, and each run needs it; save it in a file", file)
		}
	}
	if err := explore.CheckOnly(r.Only); err != nil {
		return err
	}
	_, err := exec.LookPath(r.Argv[0])
	return err
}

func (r *exploreRun) run(ctx context.Context) error {
	recorder := record.NewRecorder("", nil)
	write := func(results *record.Exploration) error {
		return recorder.Read(func(report *record.Report) error {
			report.Exploration = results
			return report.WriteFiles(r.Artifacts, "junit_explore.xml", "explore")
		})
	}
	if err := os.MkdirAll(r.Artifacts, files.PublicDir); err != nil {
		return cli.Usage(err)
	} else if err := write(&record.Exploration{}); err != nil {
		return cli.Usage(err)
	}
	dir, remove, err := newRaceDir()
	if err != nil {
		return &cli.ExitError{Code: cli.ExitBroken, Err: err}
	}
	defer remove()
	r.Dir = dir
	r.Again = func(only string) string { return againLine(os.Args[1:], only) }
	r.Progress = func(results *record.Exploration) { _ = write(results) } // the last write reports a failure
	var results *record.Exploration
	err = cli.WithTerminal(func(terminal report.Sink) (err error) {
		removeAbandonedRaceDirs(ctx, terminal)
		r.Events = report.Tee(recorder.Emit, terminal)
		results, err = explore.Run(ctx, r.Options)
		return err
	})
	recorder.Finish(errors.Join(err, verdictOf(results)))
	err = errors.Join(err, write(results), recorder.Read(record.TellGitHub), recorder.Read(func(report *record.Report) error {
		return r.print(report, err == nil)
	}))
	switch _, misused := errors.AsType[explore.UsageError](err); {
	case misused:
		return cli.Usage(err)
	case len(results.Findings) > 0:
		return &cli.ExitError{Code: cli.ExitNotReady, Err: err}
	case err != nil || results.Count(record.Inconclusive) > 0:
		return &cli.ExitError{Code: cli.ExitBroken, Err: err}
	}
	return nil
}

func verdictOf(results *record.Exploration) error {
	if races := len(results.Findings); races > 0 {
		return fmt.Errorf("found %s", text.Count(races, "race"))
	} else if inconclusive := results.Count(record.Inconclusive); inconclusive > 0 {
		return fmt.Errorf("%s inconclusive", windowsWere(inconclusive))
	}
	return nil
}

func windowsWere(count int) string {
	if count == 1 {
		return "1 window was"
	}
	return fmt.Sprintf("%d windows were", count)
}

// againLine is our own command line, with one --only in place of any others.
func againLine(args []string, only string) string {
	dash := slices.Index(args, "--")
	words := []string{"phasegate"}
	for i := 0; i < dash; i++ {
		if args[i] == "--only" {
			i++
		} else if !strings.HasPrefix(args[i], "--only=") {
			words = append(words, args[i])
		}
	}
	return shellescape.QuoteCommand(slices.Concat(words, []string{"--only", only}, args[dash:]))
}

func (r *exploreRun) print(report *record.Report, finished bool) error {
	if r.wantsJSON() {
		return printJSON(report, "  ")
	}
	results := report.Exploration
	var lines []string
	heading := func(mark, name string) string { return mark + " " + strings.Replace(name, "/", "  ", 1) }
	for _, finding := range results.Findings {
		lines = append(lines, heading("✗", finding.Window), "    "+strings.Join(finding.Lines(), "\n    "))
	}
	for _, window := range results.Windows {
		if window.Verdict == record.Inconclusive {
			lines = append(lines, heading("?", window.Name), "    inconclusive: "+window.Reason)
		}
	}
	switch waited, unneeded := results.Count(record.Waited), results.Count(record.Unneeded); {
	case waited > 0 && unneeded > 0:
		lines = append(lines, fmt.Sprintf("✓ %s waited for, and %d not needed", windowsWere(waited), unneeded))
	case waited > 0:
		lines = append(lines, fmt.Sprintf("✓ %s waited for", windowsWere(waited)))
	case unneeded > 0:
		lines = append(lines, fmt.Sprintf("✓ %s not needed", windowsWere(unneeded)))
	}
	for _, window := range results.Windows {
		if window.Verdict == record.Unopened {
			lines = append(lines, heading("-", window.Name)+": "+window.Reason)
		}
	}
	if untried := results.Count(record.Untried); untried > 0 {
		lines = append(lines, "- "+windowsWere(untried)+" left with no verdict")
	}
	if finished && results.Count(record.Unopened) == len(results.Windows) {
		lines = append(lines, "no window opened, so nothing was tested")
	}
	for _, line := range lines {
		fmt.Fprintln(console.Stdout, text.Lines(line))
	}
	return nil
}
