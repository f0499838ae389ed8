package races

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/assets"
)

// Options say which races run, and where.
type Options struct {
	// Names is empty for all.
	Names []string
	// Repeat is how many times each arm runs. Zero means once.
	Repeat int
	// Kubeconfig names a cluster to use. With neither it nor Context, a local one is started.
	Kubeconfig string
	// Context is the kubeconfig's context. Empty means its current one.
	Context string
	// Dir is the local cluster's folder. Empty means a temporary one.
	Dir string
	// KubernetesVersion is the local cluster's. Empty means the local provider's default.
	KubernetesVersion string
}

// Test runs races as e2e-framework features, with the assessments "naive" and
// "gated". To events, each race is a phase, each arm a feature, and the timeline is notes.
func Test(ctx context.Context, t *testing.T, options Options, events report.Sink) {
	chosen, err := Find(options.Names...)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := openLab(ctx, t, options, events)
	if err != nil {
		t.Fatal(err)
	}
	environment, err := env.NewWithContext(ctx, envconf.NewWithKubeConfig(cluster.Kubeconfig))
	if err != nil {
		t.Fatal(err)
	}
	for _, described := range chosen {
		if cluster.Local == nil && described.NeedsLocal != "" {
			why := "it needs a local cluster, because " + described.NeedsLocal
			events.Emit(report.Event{Kind: report.PhaseSkipped, Phase: described.Name, Message: why})
			events.Notef("%s is skipped: %s", described.Name, why)
			continue
		}
		i, _ := indexOf(described.Name)
		_ = events.Step(described.Name, func(events report.Sink) error { // the assessments fail the test
			runner := &armRunner{lab: cluster, repeat: max(options.Repeat, 1), events: events}
			environment.Test(t, features.New(described.Name).
				Assess("naive", runner.assess("naive", all[i].naiveArm)).
				Assess("gated", runner.assess("gated", all[i].gatedArm)).Feature())
			return runner.failure
		})
		if ctx.Err() != nil {
			t.Fatal(context.Cause(ctx))
		}
	}
}

func openLab(ctx context.Context, t *testing.T, options Options, events report.Sink) (*lab.Lab, error) {
	if options.Kubeconfig != "" || options.Context != "" {
		cluster, err := gate.LoadCluster(options.Kubeconfig, options.Context)
		return &lab.Lab{Cluster: cluster, Kubeconfig: options.Kubeconfig}, err
	}
	started, err := startLab(ctx, lab.Options{Dir: cmp.Or(options.Dir, t.TempDir()), Replicas: replicas}, options.KubernetesVersion, events)
	if err == nil {
		t.Cleanup(func() {
			if err := started.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	return started, err
}

// The first apiserver stays healthy for the controllers and the staging; faults go to the second.
const (
	replicas = 2
	faulty   = 1
)

func startLab(ctx context.Context, options lab.Options, version string, events report.Sink) (*lab.Lab, error) {
	parsed, err := assets.ParseVersion(version)
	if err != nil {
		return nil, err
	}
	events.Notef("starting a local cluster with %s", text.Count(options.Replicas, "apiserver"))
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	options.Version = parsed
	options.Progress = func(line string) { events.Notef("%s", line) }
	return lab.Start(ctx, options)
}

type armRunner struct {
	lab     *lab.Lab
	repeat  int
	events  report.Sink
	failure error
}

// assess tells the first run's story, and counts the failures of all.
func (r *armRunner) assess(name string, arm func(*lab.Bench, timeline)) features.Func {
	return func(ctx context.Context, t *testing.T, _ *envconf.Config) context.Context {
		var first error
		began := time.Now()
		failures := 0
		for run := 0; run < r.repeat && ctx.Err() == nil; run++ {
			err := r.lab.Attempt(ctx, func(b *lab.Bench) {
				arm(b, func(format string, args ...any) {
					if run == 0 {
						r.events.Notef("%s %6s  %s", name, text.Duration(time.Since(began)), text.Line(fmt.Sprintf(format, args...)))
					}
				})
			})
			if err != nil {
				failures++
				first = cmp.Or(first, err)
			}
		}
		if r.repeat > 1 {
			r.events.Notef("%s failed %d of %d times", name, failures, r.repeat)
		}
		if r.repeat > 1 && first != nil {
			first = fmt.Errorf("failed %d of %d times, first with: %w", failures, r.repeat, first)
		}
		first = cmp.Or(first, context.Cause(ctx))
		r.events.Emit(report.Event{Kind: report.FeatureDone, Name: name, Elapsed: time.Since(began), Err: first})
		r.failure = cmp.Or(r.failure, first)
		if first != nil {
			t.Error(first)
		}
		return ctx
	}
}
