package kubetest2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/record"
)

// The steps whose failure is a result. Up and Down differ: a later call that succeeds has made good their failure.
const (
	preTestStep  = "PreTestCmd"
	testStep     = "Test"
	postTestStep = "PostTestCmd"
)

// test runs the tester and its hooks.
func (r *runner) test(ctx context.Context) {
	var extra []string
	var lease *boskos.Grant
	if surroundings, ok := r.deployer.(Surroundings); ok {
		hasTests := r.options.Test != "" || len(r.options.PreTestCmd)+len(r.options.PostTestCmd) > 0
		if hasTests && !r.quietStep("Init", surroundings.CheckFitForTests) {
			return
		}
		ctx, extra = surroundings.ForTests(ctx)
		lease = surroundings.Lease()
	}
	if kubeconfig, err := r.deployer.Kubeconfig(); err == nil {
		extra = append(extra, "KUBECONFIG="+kubeconfig)
	}
	command := func(argv []string) job.Command {
		return job.Command{Argv: argv, Env: r.options.environ(extra), Lease: lease, Grace: r.options.Grace}
	}
	if words := r.options.PreTestCmd; len(words) > 0 {
		stop, passed := r.preTest(ctx, command(expand(words, lease.Getenv)))
		if !passed {
			return
		}
		defer stop()
		defer context.AfterFunc(ctx, stop)() // after a signal, its grace runs beside the tester's
	}
	var testErr error
	if r.options.Test != "" {
		program, _ := FindTester(r.options.Test) // ProbeTester found it
		testErr = r.runTester(ctx, command(append([]string{program}, r.options.TesterArgs...)))
	}
	if words := r.options.PostTestCmd; len(words) > 0 && ctx.Err() == nil {
		r.step(r.unfailed(postTestStep), func() error { return r.runLimited(ctx, command(expand(words, lease.Getenv))) })
	}
	if r.options.Test != "" {
		r.quietStep("PostTest", func() error { return r.deployer.PostTest(testErr) })
	}
}

// preTest leaves running what the hook started, such as a port-forward, until stop is called.
func (r *runner) preTest(ctx context.Context, hook job.Command) (stop func(), passed bool) {
	ctx, cancel := job.WithLimit(ctx, r.options.TestTimeout)
	defer cancel()
	passed = r.step(r.unfailed(preTestStep), func() (err error) {
		stop, err = hook.RunAndLeave(ctx, r.events)
		return err
	})
	return stop, passed
}

func (r *runner) runTester(ctx context.Context, tester job.Command) (err error) {
	work := func() error {
		err = r.runLimited(ctx, tester)
		return err
	}
	if !r.options.SkipTestJUnitReport {
		r.step(r.unfailed(testStep), work)
	} else if r.do(testStep, work).Status != record.Passed {
		metadata := ReadMetadata(r.options.Artifacts)
		metadata[failedTesterKey] = r.options.Test
		r.errs = append(r.errs, metadata.Write(r.options.Artifacts))
	}
	return err
}

func (r *runner) runLimited(ctx context.Context, command job.Command) error {
	ctx, cancel := job.WithLimit(ctx, r.options.TestTimeout)
	defer cancel()
	return command.Run(ctx, r.events)
}

// unfailed names a step's case so that it does not replace a failure: Test, or else Test-2, and so on.
func (r *runner) unfailed(step string) string {
	name := step
	hasFailed := func(c record.Case) bool { return c.Name == name && c.Status == record.Failed }
	for number := 2; slices.ContainsFunc(r.cases, hasFailed); number++ {
		name = fmt.Sprint(step, "-", number)
	}
	return name
}

func (r *runner) tellEarlierFailures(metadata Metadata) {
	surroundings, ok := r.deployer.(Surroundings)
	if !ok {
		return
	}
	for _, c := range r.cases {
		step, _, _ := strings.Cut(c.Name, "-")
		if c.Status == record.Failed && slices.Contains([]string{preTestStep, testStep, postTestStep}, step) {
			surroundings.FailedEarlier(fmt.Errorf("%s, in an earlier call: %s", c.Name, c.Error))
		}
	}
	if tester := metadata[failedTesterKey]; tester != "" {
		surroundings.FailedEarlier(errors.New("the tester " + tester + " failed in an earlier call"))
	}
}
