package kubetest2

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/panics"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/job/record"
)

// Deployer has the methods of kubetest2's Deployer interface, and of the optional ones that we use.
type Deployer interface {
	Init() error
	Build() error
	Up() error
	IsUp() (bool, error)
	Kubeconfig() (string, error)
	PostTest(testErr error) error
	DumpClusterLogs() error
	Down() error
	Finish() error
	Provider() string
	Version() string
}

// Surroundings is a Deployer with more to give the tester than a kubeconfig, and a report of its own.
type Surroundings interface {
	// ForTests returns extra variables, and a context that also ends if the cluster stops being ours.
	ForTests(context.Context) (context.Context, []string)
	// CheckFitForTests fails if no tester or hook may run.
	CheckFitForTests() error
	// Lease has the credentials for the tester and the hooks. It may be nil.
	Lease() *boskos.Grant
	// StepFailed is told of each failure, the hooks' and panics included.
	StepFailed(error)
	// FailedEarlier is told of each test or hook that failed in an earlier call of the run.
	FailedEarlier(error)
}

// ProbeTester returns a tester's usage, and so shows that it is there and takes its arguments.
func ProbeTester(ctx context.Context, name string, args []string) (string, error) {
	program, err := FindTester(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var usage bytes.Buffer
	var complaint process.Tail
	help := process.Spec{Argv: append([]string{program, "--help"}, args...), Stdout: &usage, Stderr: &complaint}
	if err := process.Run(ctx, help); err != nil {
		return "", fmt.Errorf("%s --help: %w%s", filepath.Base(program), err, text.Quote(complaint.String()))
	}
	return usage.String(), nil
}

// Run runs the steps that the options ask for. When ctx ends, it stops the
// step under way and waits for it, and then still saves the logs and runs Down, once.
func Run(ctx context.Context, options *Options, deployer Deployer, events report.Sink) error {
	r := &runner{options: options, deployer: deployer, events: events}
	if err := r.startFiles(); err != nil {
		return err
	}
	if options.Down && !options.Up && options.unnamed {
		events.Warnf("there is no --run-id, so --down cannot find the cluster of an earlier call")
	}
	if r.quietStep("Init", deployer.Init) {
		// A failed build may have leased a project and made a bucket, so Down follows it too.
		built := !options.Build || r.step("Build", deployer.Build)
		if built && ctx.Err() == nil && (!options.Up || r.step("Up", deployer.Up)) {
			r.test(ctx)
		}
		if options.Up || options.Down || len(r.errs) > 0 {
			r.quietStep("DumpClusterLogs", deployer.DumpClusterLogs)
		}
		if options.Down {
			r.step("Down", deployer.Down)
		} else if options.Up {
			events.Notef("what is up stays until --down --run-id=%s", shellescape.Quote(options.RunID))
		}
	}
	r.quietStep("Finish", deployer.Finish)
	if ctx.Err() != nil {
		r.quietStep("Interrupted", func() error { return context.Cause(ctx) })
	}
	return errors.Join(append(r.errs, r.writeJUnit())...)
}

type runner struct {
	options  *Options
	deployer Deployer
	events   report.Sink
	// cases are those of junit_runner.xml, an earlier call's included.
	cases []record.Case
	// errs has one for each step of this call that failed.
	errs []error
}

func (r *runner) junitPath() string { return filepath.Join(r.options.Artifacts, "junit_runner.xml") }

// startFiles carries on the files of an earlier call of the same run.
func (r *runner) startFiles() error {
	artifacts := r.options.Artifacts
	if err := errors.Join(os.MkdirAll(artifacts, files.PublicDir), os.MkdirAll(r.options.RunDir(), files.PrivateDir)); err != nil {
		return err
	}
	metadata := ReadMetadata(artifacts)
	if metadata[runKey] != r.options.RunID {
		metadata = Metadata{}
	} else if earlier, err := files.Read(r.junitPath()); err == nil {
		r.cases = record.ParseJUnit(earlier)
	}
	r.tellEarlierFailures(metadata)
	if r.options.Test != "" {
		delete(metadata, TesterVersionKey)
		delete(metadata, jobVersionKey)
	}
	metadata[runKey] = r.options.RunID
	metadata[runDirParentKey] = absolute(filepath.Dir(r.options.PrivateDir()))
	metadata["kubetest-version"] = os.Getenv("KUBETEST2_VERSION")
	metadata["deployer-version"] = r.deployer.Version()
	return errors.Join(metadata.Write(artifacts), r.writeJUnit())
}

func (r *runner) writeJUnit() error {
	total := 0.0
	for _, c := range r.cases {
		total += c.Seconds
	}
	encoded, err := record.JUnit("kubetest2", total, r.cases)
	if err != nil {
		return err
	}
	return files.Write(r.junitPath(), encoded, files.Public)
}

// put replaces an earlier case of the name, which TestGrid would otherwise show as flaky.
func (r *runner) put(name string, outcome record.Outcome) {
	if i := slices.IndexFunc(r.cases, func(c record.Case) bool { return c.Name == name }); i >= 0 {
		r.cases[i].Outcome = outcome
	} else {
		r.cases = append(r.cases, record.Case{Class: "kubetest2", Name: name, Outcome: outcome})
	}
	_ = r.writeJUnit() // the last write reports a fault, which must not keep Down from running
}

// step has a case that fails until the step has passed, in case we are killed first.
func (r *runner) step(name string, work func() error) bool {
	r.put(name, record.Outcome{Status: record.Running})
	outcome := r.do(name, work)
	r.put(name, outcome)
	return outcome.Status == record.Passed
}

// quietStep has a case only if it fails.
func (r *runner) quietStep(name string, work func() error) bool {
	outcome := r.do(name, work)
	if outcome.Status != record.Passed {
		r.put(name, outcome)
	}
	return outcome.Status == record.Passed
}

func (r *runner) do(name string, work func() error) record.Outcome {
	began := time.Now()
	err := panics.Recovered(work)
	outcome := record.Outcome{Status: record.Passed, Seconds: time.Since(began).Seconds()}
	if err != nil {
		outcome.Status, outcome.Error = record.Failed, err.Error()
		r.errs = append(r.errs, fmt.Errorf("%s: %w", name, err))
		if surroundings, ok := r.deployer.(Surroundings); ok {
			surroundings.StepFailed(err)
		}
	}
	return outcome
}
