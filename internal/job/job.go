// Package job is the main job: a provider's phases and a plan's, run in one
// run directory, with their reports. The commands are thin layers over it.
package job

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/abandon"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// Options describe a job.
type Options struct {
	Inputs
	// Providers are those to choose from. There must be one.
	Providers ProviderKinds
	// Provider names one of them. Empty means an earlier command's, or else the plan's, or else the first.
	Provider string
	// RunDir is the folder for the journal, the kubeconfig and other credentials.
	RunDir string
	// Artifacts is the folder for reports and logs. Empty writes none.
	Artifacts string
	// Run names the run. Empty means an earlier command's, or else a made-up name.
	Run string
	// Command is a program to run after every other phase. It may be empty, and a later command does not remember it.
	Command []string
	// Until is the last phase to run. Empty runs them all.
	Until string
	// Lease is zero for a job that asks nothing of Boskos.
	Lease LeaseOptions
	// Timeout is for each phase that has none of its own. Zero means phase.DefaultTimeout.
	Timeout time.Duration
	// Strict makes every gate accept only full proof.
	Strict bool
	// Tethered is passed on in the Environment.
	Tethered bool
	// Kubetest2 is passed on in the Environment.
	Kubetest2 *Kubetest2
	// StartSuite returns a hook to run at every boundary. Nil runs no suite.
	StartSuite func() (hook BoundaryHook, stop func())
	// AfterPhase are run at their boundaries, after that hook.
	AfterPhase []PhaseCommand
	// AfterPhaseTimeout is the limit for each of those. Zero means none.
	AfterPhaseTimeout time.Duration
	// Grace is that of each of the user's commands. Zero kills them at once.
	Grace time.Duration
	// LogsAfterSignal is how long Collect goes on after its context has ended. Zero saves no logs then.
	LogsAfterSignal time.Duration
	// Env is added to the environment of the user's commands.
	Env []string
	// Stdin has the manifests of the file "-". It may be nil if there is no such file.
	Stdin io.Reader
	// Events is told of all that happens. It may be nil.
	Events report.Sink
}

// Job puts a run's steps in order. It has its run directory's lock until Close.
type Job struct {
	options  Options
	dir      *runDir
	lease    *lease
	provider phase.Provider
	// phases is nil in a job from Reopen.
	phases []phase.Phase
	// artifacts is nil in a dry run.
	artifacts *artifacts
	dryRun    bool
}

// Provider is the job's provider.
func (j *Job) Provider() phase.Provider { return j.provider }

// ProviderName is its name.
func (j *Job) ProviderName() string { return j.dir.journal.Provider }

// Phases are the provider's and the plan's. A job from Reopen has none.
func (j *Job) Phases() []phase.Phase { return j.phases }

// Events takes the events of a step that the caller runs, so that they reach the reports.
func (j *Job) Events() report.Sink { return j.artifacts.events }

// Proofs counts the checks of every phase's gate so far.
func (j *Job) Proofs() report.Proofs { return j.artifacts.proofs() }

// Environ is what a user's command gets on top of our own environment and the Lease.
func (j *Job) Environ() []string { return j.commands().environ() }

// Lease has the name and credentials of the job's Boskos resource, once there is one.
func (j *Job) Lease() *boskos.Grant { return j.lease.grant }

// WhileLeased returns a context that also ends if the lease is lost, since the resource is then someone else's.
func (j *Job) WhileLeased(ctx context.Context) (context.Context, func()) { return j.lease.while(ctx) }

func (j *Job) commands() commands {
	o := j.options
	return commands{
		provider: j.provider, lease: j.Lease(), env: o.Env, runDir: o.RunDir, artifacts: o.Artifacts,
		grace: o.Grace, afterPhase: o.AfterPhase, afterPhaseTimeout: o.AfterPhaseTimeout,
	}
}

// Up runs the phases that are not done.
func (j *Job) Up(ctx context.Context) error { return j.UpTo(ctx, j.options.Until) }

// UpTo is Up with another last phase than that of the options.
func (j *Job) UpTo(ctx context.Context, until string) error {
	j.artifacts.recorder.Retry()
	progress, err := j.survivingProgress(ctx)
	if err != nil {
		return err
	}
	if err := j.dir.journal.Save(progress); err != nil {
		return err
	}
	if err := j.lease.acquire(ctx, j.dir.journal.Run, j.Events()); err != nil {
		return err
	}
	ctx, stop := j.WhileLeased(ctx)
	defer stop()
	atBoundary, stopSuite := j.startBoundaries()
	defer stopSuite()
	return phase.Runner{
		Provider: j.provider, Phases: j.boundedPhases(), Journal: j.dir.journal, AtBoundary: j.watchingBackends(atBoundary),
		Events: j.Events(), Timeout: j.options.Timeout, Strict: j.options.Strict,
	}.Run(ctx, until)
}

// overdue is how long a step may go on after it was told to stop, besides any grace. It outlasts the requests
// that are left to finish because a teardown must not overtake them.
const overdue = 30 * time.Second

// boundedPhases keeps an action that does not heed its context from holding up the teardown.
func (j *Job) boundedPhases() []phase.Phase {
	phases := slices.Clone(j.phases)
	for i, p := range j.phases {
		if p.Action == nil {
			continue
		}
		phases[i].Action = func(ctx context.Context, events report.Sink) error {
			return abandon.IfOverdue(ctx, j.options.Grace+overdue, func() error { return p.Action(ctx, events) })
		}
	}
	return phases
}

// survivingProgress is an earlier command's, unless its cluster is gone.
func (j *Job) survivingProgress(ctx context.Context) (phase.Progress, error) {
	progress := j.dir.journal.Progress()
	attacher, ok := j.provider.(phase.Attacher)
	if !ok || len(progress) == 0 {
		return progress, nil
	}
	alive, err := attacher.Attach(ctx)
	if err != nil {
		return nil, err
	} else if alive {
		return j.withoutOutdated(ctx, progress)
	}
	j.Events().Warnf("the cluster of an earlier command is gone, so every phase runs again")
	return nil, nil
}

// startBoundaries returns the hook that runs the suite, if there is one, and then the user's commands.
func (j *Job) startBoundaries() (hook BoundaryHook, stop func()) {
	afterPhase := j.commands().atBoundary
	if j.options.StartSuite == nil {
		return afterPhase, func() {}
	}
	suite, stop := j.options.StartSuite()
	return func(ctx context.Context, boundary phase.Boundary) error {
		if err := suite(ctx, boundary); err != nil {
			return err
		}
		return afterPhase(ctx, boundary)
	}, stop
}

// Collect saves the cluster's logs, and after a failure its events and the
// objects concerned. It works after ctx has ended, but then only for LogsAfterSignal, because a SIGKILL is on its way.
func (j *Job) Collect(ctx context.Context, failed bool) {
	j.artifacts.collect(ctx, j.provider, failed, j.options.LogsAfterSignal)
}

// DownPhase is the teardown's name in reports.
const DownPhase = "down"

// downTimeout is for a cloud; it only has to end a teardown that is stuck.
const downTimeout = 90 * time.Minute

// TearDown runs the removal of one cluster within the limit for that, whether or not it heeds its context.
func TearDown(ctx context.Context, events report.Sink, remove func(context.Context, report.Sink) error) error {
	ctx, cancel := WithLimit(ctx, downTimeout)
	defer cancel()
	return abandon.IfOverdue(ctx, overdue, func() error { return remove(ctx, events) })
}

// Down removes the cluster, whether or not ctx has ended. Until that has worked, the journal and the lease stay for another try.
func (j *Job) Down(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	journal := j.dir.journal
	return j.Events().Step(DownPhase, func(events report.Sink) error {
		if j.lease.isMissing() && len(journal.Progress()) == 0 {
			events.Notef("no resource was leased, so nothing was made")
			return journal.remove()
		}
		if err := journal.undoPhases(); err != nil {
			events.Warnf("the journal does not show that a teardown has begun: %v", err)
		}
		if err := TearDown(ctx, events, j.provider.Down); err != nil {
			return errors.Join(err, j.lease.unreleased())
		}
		if err := j.lease.release(ctx); err != nil {
			return err
		}
		return journal.remove()
	})
}

// Close records how the command ended, writes the reports a last time and frees the run directory.
func (j *Job) Close(outcome error) error {
	defer j.dir.unlock()
	j.lease.stop()
	return j.artifacts.finish(outcome)
}
