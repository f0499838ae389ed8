package feature_test

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/envfuncs"

	"github.com/phasegate/phasegate/deployer/local"
	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/feature"
	"github.com/phasegate/phasegate/framework/gate"
)

// An existing suite swaps its provider, and waits on a gate in place of a sleep.
func ExampleHook() {
	ctx, config := context.Background(), envconf.New()
	// In a TestMain, these go to the environment's Setup and Finish.
	for _, hook := range []env.Func{
		envfuncs.CreateCluster(local.NewE2EProvider(local.Options{Nodes: 2}), "example"),
		feature.Hook(gate.Gate{Checks: []gate.Check{checks.Nodes(2), checks.Namespace("default")}}, time.Minute),
		envfuncs.LoadImageToCluster("example", "example.test/app:1"),
		envfuncs.DestroyCluster("example"),
	} {
		next, err := hook(ctx, config)
		if err == nil {
			ctx = next
		}
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// load image: cannot load example.test/app:1: the local provider runs no containers, so give it the program as a backend; a cloud pulls from a registry
	// <nil>
}

func ExampleNew() {
	webhook := gate.Gate{Checks: []gate.Check{checks.CRD("widgets.example.test"), checks.Webhook("widget-operator")}}
	built := feature.New("the operator is ready", webhook, time.Minute).WithLabel("kind", "install").Feature()
	fmt.Println(built.Name(), "/", built.Steps()[0].Name())
	// Output: the operator is ready / gate opens
}
