package tester

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cli/kubetest2"
	"github.com/phasegate/phasegate/internal/cli/suite"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/kube/kubeconfig"
)

func (t *tester) test(ctx context.Context, events report.Sink) error {
	loaded, err := kubeconfig.Load(t.kubeconfig, t.context)
	if err != nil {
		return err
	}
	cluster := gate.Cluster{Config: loaded.Config, Replicas: loaded.Replicas}
	t.DefaultNamespace = loaded.Namespace
	t.Stdin = os.Stdin
	wanted, err := t.gates(ctx)
	if err != nil {
		return err
	}
	if len(wanted) > 0 {
		if err := events.Step("gates", func(events report.Sink) error { return t.await(ctx, cluster, wanted, events) }); err != nil {
			return err
		}
	}
	var invariants []string
	if err := events.Step("readiness", func(events report.Sink) (err error) {
		invariants, err = t.runSuite(ctx, events)
		return err
	}); err != nil || t.next == "" {
		return err
	}
	return events.Step(t.next, func(events report.Sink) error { return t.handOver(ctx, cluster, invariants, events) })
}

// runSuite returns what the suite proved.
func (t *tester) runSuite(ctx context.Context, events report.Sink) (invariants []string, err error) {
	var mu sync.Mutex
	request := suite.Request{Kubeconfig: t.kubeconfig, Context: t.context, Ignore: append(t.suiteIgnores, t.Ignore...), Timeout: t.timeout}
	err = suite.Run(ctx, request, report.Tee(events, func(event report.Event) {
		mu.Lock()
		defer mu.Unlock()
		for _, result := range event.Results {
			if event.Kind == report.FeatureDone && result.Invariant != "" {
				invariants = append(invariants, result.Invariant)
			}
		}
	}))
	return invariants, err
}

// handOver guards only what was there before: the other tester's own CRDs and webhooks may come and go.
func (t *tester) handOver(ctx context.Context, cluster gate.Cluster, invariants []string, events report.Sink) error {
	guarded, err := checks.Targets(invariants, checks.Options{})
	if err != nil {
		return err
	}
	program, err := kubetest2.FindTester(t.next)
	if err != nil {
		return err
	}
	next := job.Command{Argv: append([]string{program}, t.nextArgs...), Grace: t.grace}
	if t.kubeconfig != "" {
		next.Env = []string{"KUBECONFIG=" + t.kubeconfig} // or it would test a cluster that nothing has proven
	}
	began := time.Now()
	lapses, err := gate.Gate{Checks: guarded}.Guard(ctx, cluster, func(ctx context.Context) error { return next.Run(ctx, events) })
	var lapsed error
	for _, lapse := range lapses {
		events.Lapsed(lapse)
		lapsed = errors.Join(lapsed, fmt.Errorf("%s", lapse))
	}
	events.Emit(report.Event{Kind: report.FeatureDone, Name: "invariants-held", Elapsed: time.Since(began), Err: lapsed})
	return errors.Join(err, lapsed)
}
