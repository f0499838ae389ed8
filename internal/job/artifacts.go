package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/abandon"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/base/panics"
	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/kube/diagnose"
)

// artifacts is the folder of the reports and logs.
type artifacts struct {
	// dir is empty when no file is to be written.
	dir      string
	recorder *record.Recorder
	// events reach the recorder, and the job's own sink.
	events report.Sink
}

// openArtifacts also shows that the folder can be written, before there is a cluster to lose the results of.
func openArtifacts(dir, run string, events report.Sink) (*artifacts, error) {
	var earlier *record.Report
	if dir != "" {
		if err := os.MkdirAll(dir, files.PublicDir); err != nil {
			return nil, fmt.Errorf("the artifacts folder: %w", err)
		}
		if encoded, err := files.Read(filepath.Join(dir, "report.json")); !errors.Is(err, fs.ErrNotExist) {
			earlier, _ = record.Parse(encoded) // one that cannot be read is not of this run
		}
	}
	a := &artifacts{dir: dir, recorder: record.NewRecorder(run, earlier)}
	a.events = report.Tee(a.recorder.Emit, events, record.AtEachPhase(a.write, events))
	return a, a.write()
}

func (a *artifacts) write() error {
	if a.dir == "" {
		return nil
	}
	return a.recorder.Read(func(r *record.Report) error { return r.WriteFiles(a.dir, "junit_phasegate.xml", "report") })
}

func (a *artifacts) finish(outcome error) error {
	a.recorder.Finish(outcome)
	return errors.Join(a.write(), a.recorder.Read(record.TellGitHub))
}

func (a *artifacts) proofs() (proofs report.Proofs) {
	_ = a.recorder.Read(func(r *record.Report) error { proofs = r.Proofs; return nil })
	return proofs
}

// DefaultLogsAfterSignal and DefaultGrace together leave time for a teardown within the 15 seconds that Prow gives by default.
const DefaultLogsAfterSignal = 5 * time.Second

func (a *artifacts) collect(ctx context.Context, provider phase.Provider, failed bool, afterSignal time.Duration) {
	const apiserverLimit = 10 * time.Second
	limit := 5 * time.Minute
	if slow, ok := provider.(SlowLogger); ok {
		limit += slow.LogsTime()
	}
	if a.dir == "" || (ctx.Err() != nil && afterSignal == 0) {
		return
	}
	signalled := ctx
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(limit, afterSignal))
	defer cancel()
	defer context.AfterFunc(signalled, func() { time.AfterFunc(afterSignal, cancel) })()
	var collecting sync.WaitGroup
	collecting.Go(func() {
		if err := panics.Recovered(func() error { return provider.DumpLogs(ctx, filepath.Join(a.dir, "logs")) }); err != nil {
			a.events.Warnf("not all logs were saved: %v", err)
		}
	})
	if cluster, err := gate.LoadCluster(provider.Kubeconfig(), ""); failed && err == nil {
		var concerned []diagnose.Object
		_ = a.recorder.Read(func(r *record.Report) error { concerned = r.FailedObjects(); return nil })
		collecting.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, apiserverLimit) // it may be what has hung
			defer cancel()
			// A request does not end with its context while a credential plugin runs.
			_ = abandon.IfOverdue(ctx, time.Second, func() error {
				diagnose.Save(ctx, cluster.Config, concerned, filepath.Join(a.dir, "cluster"))
				return nil
			})
		})
	}
	done := make(chan struct{})
	go func() { collecting.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
