package explore_test

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/phasegate/phasegate/internal/base/process"
	"github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/local/simulation"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// The examples share a few clusters here, and hold only their own window. make test-long gives each to phasegate explore.
func TestEachWindowIsLostWithoutAWaitAndSurvivedWithOne(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", testkit.Programs(t))
	const clusters = 2
	shards := make(chan *lab.Lab, clusters)
	for range clusters {
		cluster, err := lab.Start(testkit.Context(t), lab.Options{Dir: t.TempDir(), Replicas: 1, APIServerFlags: controlplane.InterceptorFlags})
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, cluster.Close()) })
		shards <- cluster
	}
	var group sync.WaitGroup
	for _, e := range examples {
		group.Go(func() {
			t.Run(e.name, func(t *testing.T) {
				cluster := <-shards
				defer func() { shards <- cluster }()
				(&staged{Lab: cluster, t: t, example: e}).try()
			})
		})
	}
	group.Wait()
}

type staged struct {
	*lab.Lab
	example
	t *testing.T
	// unheld is the run with nothing held back, for an example that needs one.
	unheld *attempt
	// denied is the manifest that the advice names.
	denied string
}

// attempt is one run of an example's script.
type attempt struct {
	window.Outcome
	// own is the example's window.
	own       *window.Report
	namespace string
	survived  bool
}

func (s *staged) try() {
	if s.compared {
		s.unheld = s.run("", false)
	}
	lost := s.run("", true)
	if lost.survived {
		s.t.Fatal("it survived with no wait")
	}
	testkit.Contains(s.t, lost.general(lost.own.Problem()), s.problem)
	var advice []string
	for _, wait := range lost.own.Advice {
		advice = append(advice, lost.general(wait.Line("denied.yaml")))
		s.denied = cmp.Or(lost.general(string(wait.Denied)), s.denied)
	}
	for _, wait := range with(s.waits, strings.Join(advice, " && ")) {
		if !s.run(wait, true).survived {
			s.t.Errorf("%q did not count as a wait", wait)
		}
	}
	for _, decoy := range s.decoys {
		if s.run(decoy, true).survived {
			s.t.Errorf("%q counted as a wait", decoy)
		}
	}
}

func (a *attempt) general(text string) string { return strings.ReplaceAll(text, a.namespace, "$NS") }

// requestsIn returns the attempt's requests as they would have been in another namespace.
func (a *attempt) requestsIn(namespace string) (moved []*window.Request) {
	if a == nil {
		return nil
	}
	rename := strings.NewReplacer(a.namespace, namespace).Replace
	for _, request := range a.Requests {
		one := *request
		for _, field := range []*string{&one.Namespace, &one.Name, &one.APIGroup, &one.Message} {
			*field = rename(*field)
		}
		moved = append(moved, &one)
	}
	return moved
}

func (s *staged) run(wait string, held bool) *attempt {
	s.t.Helper()
	namespace := "ns-" + rand.String(6)
	sh := testkit.NewShell(s.t)
	s.write(sh, namespace, wait)
	sh.Write("denied.yaml", strings.ReplaceAll(s.denied, "$NS", namespace))
	var backends []simulation.Backend
	if s.controller != "" {
		backends = []simulation.Backend{{Namespace: namespace, Service: "operator", Argv: []string{filepath.Join(sh.Dir, "controller.sh")}, Env: sh.Env[:1]}}
	}
	s.Local.Network.SetBackends(backends)
	id := strings.ReplaceAll(s.window, "$NS", namespace)
	stage, err := window.Begin(testkit.Context(s.t), s.Local, window.Options{
		Dir: sh.Dir, Earlier: s.unheld.requestsIn(namespace), ReplicaLag: s.replicaLag,
		Choose: func(opened window.ID, _ int) (window.ID, bool) { return opened, held && opened.String() == id },
	})
	testkit.Must(s.t, err)
	var output process.Tail
	err = process.Run(testkit.Context(s.t), process.Spec{
		Argv: []string{"./script.sh"}, Dir: sh.Dir, Env: slices.Concat(sh.Env, stage.Environ(), sh.Env[:1]), Stdout: &output, Stderr: &output,
	})
	outcome := stage.End()
	s.t.Logf("with %q: %v\n%s", wait, err, &output)
	i := slices.IndexFunc(outcome.Windows, func(w *window.Report) bool { return w.ID.String() == id })
	if i < 0 || held && !outcome.Windows[i].Shown {
		s.t.Fatalf("with %q, %s did not open", wait, id)
	}
	own := outcome.Windows[i]
	return &attempt{Outcome: outcome, own: own, namespace: namespace, survived: err == nil && !own.IsHarmful()}
}
