package explore_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const namespace = "shop"

func expand(text string) string { return strings.ReplaceAll(text, "$NS", namespace) }

// explore gives the example, with one wait, to phasegate explore.
func (e example) explore(sh *testkit.Shell, code int, wait string, args ...string) *record.Exploration {
	sh.T.Helper()
	e.write(sh, namespace, wait)
	if e.controller != "" {
		args = append(args, sh.Write("plan.yaml", expand("{apiVersion: phasegate/v1, backends: [{service: $NS/operator, run: [./controller.sh]}]}")))
	}
	if e.replicaLag {
		args = append(args, "--apiservers=2")
	}
	results, _ := explore(sh, code, append(args, "--", "./script.sh")...)
	return results
}

// sleeps is ample for every effect to arrive on a cluster that holds nothing back.
func (e example) sleeps() string {
	if strings.HasPrefix(e.window, "deletion/namespace") {
		return "sleep 8"
	}
	return "sleep 2"
}

func TestEveryExampleIsCaughtAndThenMendedByItsAdvice(t *testing.T) {
	testkit.Long(t)
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			sh := testkit.NewShell(t)
			results := e.explore(sh, 1, e.sleeps())
			requireLost(t, results, expand(e.window))
			testkit.Contains(t, results.Findings[0].Problem, expand(e.problem))
			e.explore(sh, 0, results.Findings[0].Fix)
		})
	}
}

func firstOf(kind window.Kind) example {
	return examples[slices.IndexFunc(examples, func(e example) bool { return strings.HasPrefix(e.window, string(kind)+"/") })]
}

// Each race is explored with only its own kind held, which halves the clusters. The sound twins have every window held.
func TestEachKindGetsTheSameVerdictsUnderLoad(t *testing.T) {
	testkit.Long(t)
	hog, err := process.Start(process.Spec{Argv: []string{"sh", "-c", "while :; do :; done"}})
	testkit.Must(t, err)
	t.Cleanup(hog.Stop)
	for repeat := range 10 {
		for _, kind := range window.Kinds {
			t.Run(fmt.Sprintf("%d %s", repeat, kind), func(t *testing.T) {
				t.Parallel()
				e := firstOf(kind)
				requireLost(t, e.explore(testkit.NewShell(t), 1, e.sleeps(), "--only", string(kind)), expand(e.window))
			})
		}
		t.Run(fmt.Sprintf("%d sound twins", repeat), func(t *testing.T) {
			t.Parallel()
			exploreSoundTwins(testkit.NewShell(t))
		})
	}
}

// exploreSoundTwins makes one script of them all, each in a folder and a namespace named after its kind.
func exploreSoundTwins(sh *testkit.Shell) {
	script := "#!/bin/sh -e\n"
	for _, kind := range window.Kinds {
		e := firstOf(kind)
		e.write(&testkit.Shell{T: sh.T, Dir: filepath.Join(sh.Dir, string(kind))}, string(kind), e.waits[0])
		script += fmt.Sprintf("(cd %s && ./script.sh)\n", kind)
	}
	sh.Write("all.sh", script)
	sh.Write("plan.yaml", "{apiVersion: phasegate/v1, backends: [{service: status/operator, run: [status/controller.sh]}]}")
	results, _ := explore(sh, 0, "plan.yaml", "--", "./all.sh")
	for _, kind := range window.Kinds {
		name := strings.ReplaceAll(firstOf(kind).window, "$NS", string(kind))
		if !slices.ContainsFunc(results.Windows, func(w record.Window) bool { return w.Name == name && w.Verdict == record.Waited }) {
			sh.T.Errorf("%s was not waited for: %+v", name, results.Windows)
		}
	}
}

func TestOtherToolsWaitsCount(t *testing.T) {
	testkit.Long(t)
	const check = "\nkubectl get pods -l app=web | grep Running"
	for name, c := range map[string]struct {
		code   int
		script string
	}{
		"helm with a sleep":   {1, "helm install web ./chart; sleep 2"},
		"helm's watch":        {0, "helm install --wait web ./chart"},
		"helm's older poll":   {0, "helm install --wait=legacy web ./chart"},
		"kstatus's informers": {0, "kubectl apply -f chart/templates; peer kstatus chart/templates/web.yaml"},
		"e2e-framework":       {0, "kubectl apply -f chart/templates; peer e2e-framework chart/templates/web.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := testkit.NewShell(t, "hack/peer")
			sh.AddHelm()
			sh.Write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
			sh.Write("chart/templates/web.yaml", "---\n"+strings.Replace(lab.Deployment("web", 1, ""), "name: web", "namespace: default, name: web", 1))
			if results, _ := explore(sh, c.code, "--", "sh", "-ec", c.script+check); len(results.Windows) != 1 {
				t.Errorf("got %+v", results.Windows)
			}
		})
	}
}

func TestTwoWebhooksAreTwoRaces(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	sh := testkit.NewShell(t)
	var script string
	for _, name := range []string{"a", "b"} {
		sh.Write(name+".yaml", strings.ReplaceAll("---\n"+strings.Join(with(served, lab.Webhook{}.String()), "\n---\n"), "$NS", name))
		script += strings.ReplaceAll("kubectl create ns $NS; kubectl -n $NS apply -f $NS.yaml; kubectl -n $NS create configmap next\n", "$NS", name)
	}
	results, _ := explore(sh, 1, "--", "sh", "-ec", script)
	requireLost(t, results, "webhook/a", "webhook/b")
}
