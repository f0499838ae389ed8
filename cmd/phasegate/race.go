package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/phasegate/phasegate/e2e/races"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/console"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cli"
	"github.com/phasegate/phasegate/internal/cli/providers"
	"github.com/phasegate/phasegate/internal/cli/testmain"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/kube/kubeconfig"
	"github.com/phasegate/phasegate/internal/local/assets"
	"github.com/phasegate/phasegate/internal/local/localcluster"
)

var raceProgram = testmain.Program[races.Options]{Command: "__races", Test: testRaces, Grace: 10 * time.Second}

// testRaces keeps the tests' temporary files in the run's folder, where they are found after a kill.
func testRaces(ctx context.Context, t *testing.T, options races.Options, events report.Sink) {
	t.Setenv("TMPDIR", options.Dir)
	races.Test(ctx, t, options, events)
}

func raceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "race", Short: "Make readiness races happen on demand, to our tests or to your own script", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return cli.Usage(errors.New("use race list or race run")) },
	}
	command.AddCommand(raceListCommand(), raceRunCommand())
	return command
}

func raceListCommand() *cobra.Command {
	var output outputFlag
	command := &cobra.Command{Use: "list", Short: "Say what each race is", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		if output.wantsJSON() {
			return json.NewEncoder(console.Stdout).Encode(struct {
				Version int          `json:"version"`
				Races   []races.Race `json:"races"`
			}{record.Version, races.List()})
		}
		for _, race := range races.List() {
			notes := ""
			if race.TakesScript {
				notes += " (takes a script)"
			}
			if race.NeedsLocal == "" {
				notes += " (runs on any cluster)"
			}
			fmt.Fprintf(console.Stdout, "%s%s\n    %s\n    %s\n", race.Name, notes, race.Summary, race.Upstream)
		}
		return nil
	}}
	output.addOutputFlag(command)
	return command
}

type raceRun struct {
	races.Options
	provider, artifacts string
	window              time.Duration
	argv                []string
}

func raceRunCommand() *cobra.Command {
	var r raceRun
	command := &cobra.Command{
		Use: "run [NAME...] [-- COMMAND [ARG...]]", Short: "Run races, or run your own command inside one",
		Example: "  phasegate race run\n  phasegate race run crd-replica-lag --repeat 20\n" +
			"  phasegate race run webhook-not-serving -- ./install.sh",
		RunE: func(command *cobra.Command, args []string) error {
			r.Names = args
			if command.ArgsLenAtDash() >= 0 {
				r.Names = args[:command.ArgsLenAtDash()]
				r.argv = append([]string{}, args[command.ArgsLenAtDash():]...)
			}
			if err := r.validate(); err != nil {
				return cli.Usage(err)
			}
			return r.run(command.Context())
		},
	}
	for _, race := range races.List() {
		command.ValidArgs = append(command.ValidArgs, race.Name)
	}
	flags := command.Flags()
	flags.IntVar(&r.Repeat, "repeat", 1, "run each arm, or the command, this many times and count the failures")
	flags.DurationVar(&r.window, "window", 5*time.Second, "how long the window stays open on what the command installs")
	flags.StringVar(&r.provider, "provider", "local", "where to run: local, or for the races that need only the API, kind or existing")
	flags.StringVar(&r.Kubeconfig, "kubeconfig", "", "run on the existing cluster of this kubeconfig")
	flags.StringVar(&r.Context, "context", "", "run on the existing cluster of this context")
	flags.StringVar(&r.KubernetesVersion, "kubernetes-version", "", "the local cluster's version of Kubernetes")
	flags.StringVar(&r.artifacts, "artifacts", cli.DefaultArtifacts(), "the folder for junit_races.xml and the other reports")
	return command
}

func (r *raceRun) validate() error {
	chosen, err := races.Find(r.Names...)
	if err != nil {
		return err
	} else if _, err := assets.ParseVersion(r.KubernetesVersion); err != nil {
		return err
	}
	existing := r.Kubeconfig != "" || r.Context != ""
	local := r.provider == "local" && !existing
	switch {
	case !slices.Contains([]string{"local", "kind", "existing"}, r.provider), existing && r.provider == "kind":
		return errors.New("races run on local, on kind, or on an existing cluster")
	case r.Repeat < 1 || r.window <= 0:
		return errors.New("--repeat and --window must be above zero")
	case !local && !slices.ContainsFunc(chosen, func(race races.Race) bool { return race.NeedsLocal == "" }):
		return fmt.Errorf("%s needs a local cluster, because %s", chosen[0].Name, chosen[0].NeedsLocal)
	case existing:
		_, err = kubeconfig.Load(r.Kubeconfig, r.Context)
	}
	switch {
	case err != nil || r.argv == nil:
		return err
	case len(r.Names) != 1 || len(r.argv) == 0:
		return errors.New("write race run NAME -- COMMAND")
	case !chosen[0].TakesScript:
		return fmt.Errorf("%s cannot be opened on a command; race list says which can", chosen[0].Name)
	}
	_, err = exec.LookPath(r.argv[0])
	return err
}

func (r *raceRun) run(ctx context.Context) (err error) {
	if err := os.MkdirAll(r.artifacts, files.PublicDir); err != nil {
		return cli.Usage(err)
	}
	var remove func()
	r.Dir, remove, err = newRaceDir()
	if err != nil {
		return err
	}
	defer remove()
	began, recorder := time.Now(), record.NewRecorder("", nil)
	write := func() error {
		return recorder.Read(func(report *record.Report) error { return report.WriteFiles(r.artifacts, "junit_races.xml", "races") })
	}
	if err := write(); err != nil {
		return cli.Usage(err)
	}
	err = cli.WithTerminal(func(terminal report.Sink) error {
		removeAbandonedRaceDirs(ctx, terminal)
		events := report.Tee(recorder.Emit, terminal, record.AtEachPhase(write, terminal))
		if r.argv != nil {
			return r.runScript(ctx, events)
		}
		return r.runArms(ctx, events, terminal)
	})
	recorder.Finish(err)
	if err = errors.Join(err, write(), recorder.Read(record.TellGitHub)); err != nil {
		return &cli.ExitError{Code: cli.ExitNotReady, Err: err}
	}
	fmt.Fprintf(console.Stdout, "passed in %s\n", text.Duration(time.Since(began)))
	return nil
}

// runArms owns the teardown, whatever becomes of the tests' process.
func (r *raceRun) runArms(ctx context.Context, events, terminal report.Sink) (err error) {
	if r.provider == "local" || r.Kubeconfig != "" || r.Context != "" {
		return errors.Join(raceProgram.Run(ctx, r.Options, events), localcluster.Dir(r.Dir).Stop(context.WithoutCancel(ctx)))
	}
	opened, err := job.Open(ctx, job.Options{Providers: providers.All, Provider: r.provider, RunDir: r.Dir, Events: terminal})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Down(ctx), opened.Close(err)) }()
	if err := opened.Up(ctx); err != nil {
		return err
	}
	r.Kubeconfig = opened.Provider().Kubeconfig()
	return raceProgram.Run(ctx, r.Options, events)
}

func (r *raceRun) runScript(ctx context.Context, events report.Sink) error {
	return events.Step(r.Names[0], func(events report.Sink) (first error) {
		began, failures := time.Now(), 0
		for run := 0; run < r.Repeat && ctx.Err() == nil; run++ {
			script := races.Script{
				Race: r.Names[0], Argv: r.argv, Window: r.window,
				Dir: filepath.Join(r.Dir, fmt.Sprint(run)), KubernetesVersion: r.KubernetesVersion,
			}
			if err := races.RunScript(ctx, script, events); err != nil {
				failures++
				if first == nil {
					first = err
				}
			}
		}
		if r.Repeat > 1 {
			events.Notef("the command lost %d of %d times", failures, r.Repeat)
		}
		events.Emit(report.Event{Kind: report.FeatureDone, Name: "script", Elapsed: time.Since(began), Err: first})
		return first
	})
}
