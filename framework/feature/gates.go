// Package feature puts gates and phases into e2e-framework suites.
package feature

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
)

// Cluster returns the cluster of a suite's configuration: its kubeconfig file, or else its client, or else kubectl's.
func Cluster(config *envconf.Config) (gate.Cluster, error) {
	if client := config.GetClient(); client != nil && config.KubeconfigFile() == "" {
		return gate.Cluster{Config: client.RESTConfig()}, nil
	}
	return gate.LoadCluster(config.KubeconfigFile(), config.KubeContext())
}

// Wait awaits the gate on the configuration's cluster. A zero timeout means five minutes.
func Wait(ctx context.Context, config *envconf.Config, g gate.Gate, timeout time.Duration) ([]gate.Result, error) {
	cluster, err := Cluster(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, phase.DefaultTimeout))
	defer cancel()
	return g.Wait(ctx, cluster)
}

// Hook is Wait for an environment's Setup.
func Hook(g gate.Gate, timeout time.Duration) env.Func {
	return func(ctx context.Context, config *envconf.Config) (context.Context, error) {
		_, err := Wait(ctx, config, g, timeout)
		return ctx, err
	}
}

// Assess is Wait as a step of a feature. It logs any proof that is not full.
func Assess(g gate.Gate, timeout time.Duration) features.Func {
	return func(ctx context.Context, t *testing.T, config *envconf.Config) context.Context {
		t.Helper()
		results, err := Wait(ctx, config, g, timeout)
		if err != nil {
			t.Fatal(err)
		}
		for _, result := range results {
			if result.Proof != gate.Full {
				t.Logf("%s: %s proof: %s", result.Name, result.Proof, result.Reason)
			}
		}
		return ctx
	}
}

// New starts a feature whose first assessment is the gate.
func New(name string, g gate.Gate, timeout time.Duration) *features.FeatureBuilder {
	return features.New(name).Assess("gate opens", Assess(g, timeout))
}

// Condition looks once each time that wait.For calls it, and stops the wait if
// a check is broken. Assess is quicker, and says why when it times out.
func Condition(config *envconf.Config, g gate.Gate) wait.ConditionWithContextFunc {
	return func(ctx context.Context) (bool, error) {
		cluster, err := Cluster(config)
		if err != nil {
			return false, err
		}
		_, err = g.Once(ctx, cluster)
		if shut, ok := errors.AsType[*gate.Error](err); ok && !shut.Broken() {
			return false, nil
		}
		return err == nil, err
	}
}
