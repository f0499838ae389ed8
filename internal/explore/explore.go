// Package explore finds the readiness races in a command, by running it again and again with windows held open.
package explore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/record"
)

// Options describe an exploration.
type Options struct {
	// Argv is the command. It must not be empty.
	Argv []string
	// Job is each cluster, less its folders and events. Its provider must use the hosting localcluster.Intercepted.
	Job job.Options
	// Dir is an empty folder for the clusters, and Artifacts the one for any file that a fix needs.
	Dir, Artifacts string
	// Only limits it to some windows, each KIND or KIND/NAME. Empty means all.
	Only []string
	// Patience is how long a trial may make no progress, on top of twice the first run's longest pause.
	Patience time.Duration
	// Timeout is the limit for each run of the command. Zero means none.
	Timeout time.Duration
	// Again returns the command line that explores one window, or one kind, alone.
	Again func(only string) string
	// Progress is given the results so far after each run.
	Progress func(*record.Exploration)
	Events   report.Sink
}

// UsageError is a fault in what was asked for.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// CheckOnly refuses a filter that could match no window.
func CheckOnly(filters []string) error {
	var kinds []string
	for _, kind := range window.Kinds {
		kinds = append(kinds, string(kind))
	}
	for _, filter := range filters {
		if kind, _, _ := strings.Cut(filter, "/"); !slices.Contains(kinds, kind) {
			return fmt.Errorf("--only: there is no kind of window %q%s", kind, text.Suggest(kind, kinds))
		}
	}
	return nil
}

// explorer is one exploration.
type explorer struct {
	Options
	clusters *clusters
	runs     int
	// first is the run with nothing held back.
	first window.Outcome
	// wanted are those of its windows that are to be judged.
	wanted   []window.ID
	verdicts map[window.ID]verdict
	findings []*finding
	// passesAgain is set once the command has passed a second time with nothing held back.
	passesAgain bool
}

type verdict struct {
	record.Verdict
	reason string
}

// Run explores the command. The error is for an exploration that could not be finished, and the results are never nil.
func Run(ctx context.Context, options Options) (*record.Exploration, error) {
	e := &explorer{Options: options, clusters: newClusters(ctx, options), verdicts: map[window.ID]verdict{}}
	err := e.runFirst(ctx)
	if err == nil && len(e.wanted) > 0 {
		e.Events.Notef("it will now be run several more times, each on a new cluster; whatever else it does is repeated too")
		err = e.search(ctx, e.wanted)
	}
	return e.results(), errors.Join(err, e.clusters.close())
}

func (e *explorer) runFirst(ctx context.Context) error {
	first, err := e.try(ctx, nil)
	if err != nil {
		return err
	} else if first.failure != nil {
		return fmt.Errorf("the command fails with nothing held back, so the cause is no window: %w", first.failureWithOutput())
	}
	e.first = first.Outcome
	var opened []string
	for _, one := range e.first.Windows {
		opened = append(opened, one.ID.String())
		if len(e.Only) == 0 || slices.ContainsFunc(e.Only, matches(one.ID)) {
			e.wanted = append(e.wanted, one.ID)
		}
	}
	for _, filter := range e.Only {
		if strings.Contains(filter, "/") && !slices.Contains(opened, filter) {
			return UsageError{fmt.Errorf("--only: the command opens no window %q%s", filter, text.Suggest(filter, opened))}
		}
	}
	if len(e.first.Requests) == 0 {
		e.Events.Warnf("the command sent no request to the cluster in $KUBECONFIG")
	}
	e.Events.Notef("passes with nothing held back, and opens %s", text.Count(len(opened), "window"))
	return nil
}

func matches(id window.ID) func(filter string) bool {
	return func(filter string) bool { return filter == string(id.Kind) || filter == id.String() }
}

func (e *explorer) results() *record.Exploration {
	results := &record.Exploration{Runs: e.runs, Findings: []record.Finding{}, Windows: []record.Window{}}
	for _, found := range e.findings {
		results.Findings = append(results.Findings, found.Finding)
	}
	for _, id := range e.wanted {
		judged, ok := e.verdicts[id]
		if !ok {
			judged = verdict{record.Untried, "the exploration ended before it had a verdict"}
		}
		results.Windows = append(results.Windows, record.Window{Name: id.String(), Kind: string(id.Kind), Verdict: judged.Verdict, Reason: judged.reason})
	}
	return results
}
