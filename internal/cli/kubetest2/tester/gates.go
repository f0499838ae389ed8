package tester

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/job/plan"
)

// gates returns those of the plan's phases, and one for the targets and manifests of the command line.
func (t *tester) gates(ctx context.Context) ([]gate.Gate, error) {
	if err := t.ReadHealth(); err != nil {
		return nil, err
	}
	gates, err := t.planGates(ctx)
	if err != nil {
		return nil, err
	}
	if t.IsEmpty() && !t.AllNamespaces && t.Namespace == "" && t.Selector == "" && t.Nodes == 0 {
		return gates, nil
	}
	selected, err := t.Checks(ctx)
	if len(selected) > 0 {
		gates = append(gates, gate.Gate{Checks: selected})
	}
	return gates, err
}

func (t *tester) planGates(ctx context.Context) ([]gate.Gate, error) {
	if t.plan == "" {
		return nil, nil
	}
	loaded, err := plan.Load(t.plan)
	if err != nil {
		return nil, err
	}
	loaded.AddHealth(t.Health, t.NoBuiltInHealth)
	for i, step := range loaded.Phases {
		loaded.Phases[i].Ignore = slices.Concat(step.Ignore, t.Ignore)
		if !step.Hold && !step.Release {
			t.suiteIgnores = append(t.suiteIgnores, step.Ignore...)
		}
	}
	return job.Gates(ctx, loaded)
}

// await reports all the gates as one, under one limit.
func (t *tester) await(ctx context.Context, cluster gate.Cluster, gates []gate.Gate, events report.Sink) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	began := time.Now()
	results, err := t.prove(ctx, cluster, gates, events)
	events.Emit(report.Event{Kind: report.GateDone, Results: results, Elapsed: time.Since(began), Err: err})
	return err
}

// prove ends with every check in one gate, since what opened early may have lapsed while another gate was waited for.
func (t *tester) prove(ctx context.Context, cluster gate.Cluster, gates []gate.Gate, events report.Sink) ([]gate.Result, error) {
	together := gate.Gate{Strict: t.strict, Progress: events.Waiting}
	for _, one := range gates {
		together.Checks = append(together.Checks, one.Checks...)
	}
	if !slices.ContainsFunc(gates, func(one gate.Gate) bool { return one.StableFor > 0 }) {
		return together.Wait(ctx, cluster)
	}
	earlier, err := waitSideBySide(ctx, cluster, gates, events)
	if err != nil {
		return earlier, err
	}
	results, err := together.Wait(ctx, cluster)
	for i, result := range results {
		if first := indexOf(earlier, result.Key); first >= 0 {
			results[i].Waited += earlier[first].Waited
		}
	}
	return results, err
}

// waitSideBySide gives each gate its own StableFor. One that is broken stops the others.
func waitSideBySide(ctx context.Context, cluster gate.Cluster, gates []gate.Gate, events report.Sink) ([]gate.Result, error) {
	var mu sync.Mutex
	shut := make([][]gate.Result, len(gates))
	results := make([][]gate.Result, len(gates))
	errs := make([]error, len(gates))
	waiting, shared := errgroup.WithContext(ctx)
	for i, one := range gates {
		one.Progress = func(now []gate.Result) {
			mu.Lock()
			defer mu.Unlock()
			shut[i] = now
			events.Waiting(merged(shut))
		}
		waiting.Go(func() error {
			results[i], errs[i] = one.Wait(shared, cluster)
			if ctx.Err() != nil {
				return nil // the limit ends them all, and each says what it was waiting for
			}
			return errs[i]
		})
	}
	if err := waiting.Wait(); err != nil {
		return merged(results), err
	}
	return merged(results), errors.Join(errs...)
}

// merged lists a check that several gates have only once, and as shut if it is in any of them.
func merged(byGate [][]gate.Result) []gate.Result {
	var all []gate.Result
	for _, results := range byGate {
		ofOthers := len(all)
		for _, result := range results {
			if i := indexOf(all[:ofOthers], result.Key); i < 0 {
				all = append(all, result)
			} else if all[i].State == gate.Holds || result.State == gate.Broken {
				all[i] = result
			}
		}
	}
	return all
}

func indexOf(results []gate.Result, key string) int {
	return slices.IndexFunc(results, func(result gate.Result) bool { return result.Key == key })
}
