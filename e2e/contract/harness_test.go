// Package contract holds the tests that every provider must pass, with one plan.
// A provider joins by calling register from a file of its own.
package contract

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// world is what one provider needs around it, for one test.
type world struct {
	// flags go to every command that brings the cluster up, besides --provider.
	flags []string
	// phases are the provider's own, each after all that it needs.
	phases []string
	// faults make a phase's own work fail. A phase without one is failed at its
	// boundary instead, so those ahead of control-plane must have one.
	faults map[string]fault
	// logs are patterns, below the artifacts' logs folder, that must each match a file that is not empty.
	logs []string
	// left names whatever the provider has made and not removed.
	left func() []string
}

type fault struct {
	// inject starts the fault, and returns what ends it.
	inject func() (mend func())
	// reason must be in the error.
	reason string
}

// setUp may add to the shell's environment. Whatever it starts must end with the test.
type setUp func(t *testing.T, shell *testkit.Shell) world

var registered = map[string]setUp{}

// register takes a provider's name, with @VERSION after it for each further version of the program behind it.
func register(provider string, s setUp) { registered[provider] = s }

// subject is a provider under test.
type subject struct {
	world
	*testkit.Shell
	provider string
}

func onEachProvider(t *testing.T, test func(*testing.T, subject)) {
	for _, provider := range slices.Sorted(maps.Keys(registered)) {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			test(t, newSubject(t, provider))
		})
	}
}

func newSubject(t *testing.T, provider string) subject {
	shell := testkit.NewShell(t)
	name, _, _ := strings.Cut(provider, "@")
	s := subject{world: registered[provider](t, shell), Shell: shell, provider: name}
	t.Cleanup(func() { s.Start("phasegate", "down", "--run-dir=run").Wait() })
	return s
}

// planPhases are those of testdata/plan.yaml that follow the provider's.
var planPhases = []string{"app", "smoke"}

// command is phasegate run or up, on the plan.
func (s subject) command(verb string, more ...string) []string {
	plan := filepath.Join(testkit.Root(), "e2e", "contract", "testdata", "plan.yaml")
	return slices.Concat([]string{"phasegate", verb, plan, "--provider=" + s.provider, "--run-dir=run", "--artifacts=artifacts"}, s.flags, more)
}

func (s subject) cases() testkit.Cases {
	s.T.Helper()
	return testkit.ReadJUnit(s.T, s.Dir, "artifacts", "junit_phasegate.xml")
}

// failIn runs the verb with a fault in the phase, and requires the failure to be reported and to stop the plan.
func (s subject) failIn(verb, phase string) {
	s.T.Helper()
	const broken = "broken on purpose"
	reason, flags := broken, []string{"--after-phase=" + phase + "=sh -c 'echo " + broken + "; exit 1'"}
	if fault, ok := s.faults[phase]; ok {
		reason, flags = fault.reason, nil
		defer fault.inject()()
	}
	testkit.Contains(s.T, s.Run(1, s.command(verb, flags...)...).Stderr, "error: phase "+phase+": ", reason)
	cases := s.cases()
	testkit.Contains(s.T, cases[phase], "failed: ", reason)
	if last := planPhases[len(planPhases)-1]; phase != last && cases[last] != "skipped" {
		s.T.Fatalf("after %s failed, %s is %q", phase, last, cases[last])
	}
}

func (s subject) savedLogs(artifacts string) {
	s.T.Helper()
	for _, pattern := range s.logs {
		matches, _ := filepath.Glob(filepath.Join(s.Dir, artifacts, "logs", pattern))
		if len(matches) == 0 || testkit.Read(s.T, matches[0]) == "" {
			s.T.Errorf("no log matches %s", pattern)
		}
	}
}

func (s subject) nothingIsLeft() {
	s.T.Helper()
	if left := s.left(); len(left) > 0 {
		s.T.Fatalf("left behind:\n%s", strings.Join(left, "\n"))
	}
	for _, file := range []string{"run/kubeconfig", "run/journal.json", "no-kubeconfig"} {
		if s.Exists(file) {
			s.T.Fatalf("%s exists", file)
		}
	}
}
