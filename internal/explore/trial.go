package explore

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// trial is one run of the command.
type trial struct {
	window.Outcome
	// number counts the runs from 1.
	number int
	// failure is nil if the command exited 0.
	failure error
	output  string
}

// stall is the failure of a command that was stopped for making no progress.
type stall struct{ pause time.Duration }

func (s stall) Error() string {
	return fmt.Sprintf("it made no progress for %s", s.pause.Round(time.Second))
}

func (t *trial) stalled() bool {
	_, stalled := errors.AsType[stall](t.failure)
	return stalled
}

// passed is false of a command that exits 0 with a write lost or unchecked.
func (t *trial) passed() bool {
	return t.failure == nil && !slices.ContainsFunc(t.Windows, (*window.Report).IsHarmful)
}

func (t *trial) failureWithOutput() error { return fmt.Errorf("%w%s", t.failure, text.Quote(t.output)) }

// try runs the command on a new cluster, with some windows held.
func (e *explorer) try(ctx context.Context, held []window.ID) (*trial, error) {
	on, err := e.clusters.take()
	if err != nil {
		return nil, err
	}
	e.runs++
	e.Events.Notef("run %d: %s", e.runs, e.describeHeld(held))
	defer e.clusters.remove(on)
	defer func() { e.Progress(e.results()) }()
	dir := filepath.Join(on.dir, "command")
	stage, err := window.Begin(ctx, on.Cluster, window.Options{
		Dir: dir, Earlier: e.first.Requests, ReplicaLag: len(on.Servers()) > 1, Slack: on.startTime,
		Choose: func(id window.ID, ordinal int) (window.ID, bool) {
			id = e.firstName(id, ordinal)
			return id, slices.Contains(held, id)
		},
	})
	if err != nil {
		return nil, err
	}
	tried := e.runCommand(ctx, stage, dir)
	if tried.failure == nil || len(held) == 1 {
		tried.Outcome = stage.End()
	} else {
		tried.Outcome = stage.Abandon()
	}
	if e.runs == 1 && len(on.Network.Backends()) > 0 {
		tried.failure = errors.Join(tried.failure, e.backendFailure(ctx, on))
	}
	if e.runs > 1 && ctx.Err() == nil {
		e.Events.Notef("run %d %s", e.runs, tried.ending())
	}
	return tried, context.Cause(ctx)
}

func (t *trial) ending() string {
	switch {
	case t.passed():
		return "passed"
	case t.failure == nil:
		return "exited 0, but one of its writes was lost or went unchecked"
	}
	return "failed: " + t.failure.Error()
}

func (e *explorer) describeHeld(held []window.ID) string {
	switch {
	case e.runs == 1:
		return "with nothing held back"
	case len(held) == 0:
		return "with nothing held back, to see that the command can be run again"
	case len(held) == 1:
		return "holding " + held[0].String()
	}
	return "holding " + text.Count(len(held), "window")
}

// firstName is a window's name in the first run. One that was not there has a random name, and is known by its place among its kind.
func (e *explorer) firstName(id window.ID, ordinal int) window.ID {
	ofKind := slices.DeleteFunc(slices.Clone(e.first.Windows), func(w *window.Report) bool { return w.ID.Kind != id.Kind })
	if e.first.Window(id) != nil || ordinal >= len(ofKind) {
		return id
	}
	return ofKind[ordinal].ID
}

func (e *explorer) runCommand(ctx context.Context, stage *window.Stage, dir string) *trial {
	ctx, cancel := job.WithLimit(ctx, e.Timeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		e.watchProgress(ctx, stage, stop)
	}()
	var output process.Tail
	err := process.Run(ctx, process.Spec{
		Argv: e.Argv, Stdout: &output, Stderr: &output, Grace: e.Job.Grace,
		// A phasegate inside the command must not find a run directory of the user's.
		Env: append(stage.Environ(), job.RunDirVariable+"="+filepath.Join(dir, "run"), job.GraceVariable+"="+e.Job.Grace.String()),
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", e.Argv[0], err)
	}
	stop(nil)
	<-watched
	return &trial{number: e.runs, failure: err, output: output.String()}
}

// watchProgress stops a trial that has stalled. The first run sets the pace, so it is only told of.
func (e *explorer) watchProgress(ctx context.Context, stage *window.Stage, stop context.CancelCauseFunc) {
	patience := e.Patience + 2*e.first.LongestPause
	for kube.Pause(ctx, patience-stage.Pause()) {
		switch pause := stage.Pause(); {
		case pause < patience:
		case e.runs > 1:
			stop(stall{pause})
		default:
			e.Events.Notef("the command has made no progress for %s%s", pause.Round(time.Second), whileOn(stage.Awaiting()))
			kube.Pause(ctx, pause)
		}
	}
}

func whileOn(awaiting string) string {
	if awaiting == "" {
		return ""
	}
	return ", and is waiting with: " + awaiting
}

// backendFailure is that of a backend which never ran or has crashed.
func (e *explorer) backendFailure(ctx context.Context, on *cluster) error {
	found, err := on.Network.ReachBoundary(ctx, simulation.Boundary{Phase: "command", Last: true})
	for _, warning := range found.Warnings {
		e.Events.Emit(report.Event{Kind: report.Warning, Message: warning})
	}
	if len(found.Failures) > 0 {
		return errors.New(strings.Join(found.Failures, "\n"))
	}
	return err
}
