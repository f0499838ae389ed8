package deployer

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// ways are the lines of a script in which a child misbehaves, in the order in which they can be joined.
var ways = []way{
	{"ignores SIGTERM", `trap "" TERM; sleep 1000 >/dev/null 2>&1 &`},
	{"own group", `timeout 1000 sleep 1000 >/dev/null 2>&1 &`},
	{"own session", `setsid sleep 1000 >/dev/null 2>&1 &`},
	{"daemonises", `(env -i KUBECACHEDIR="$KUBECACHEDIR" setsid sh -c 'cd /; sleep 1000 &' </dev/null >/dev/null 2>&1 &)`},
	{"holds the pipe open", `(setsid sleep 1000 &)`},
	{floods, `yes | head -c 200000 >&2; yes | head -c 20000000; yes | head -c 50000000 &`},
}

const floods = "floods an unread pipe"

type way struct{ name, script string }

// step is a moment at which a run can get a signal.
type step struct {
	// argv runs the script misbehave, which stays until there is a file named leave.
	argv []string
	// phases are those of plan.yaml.
	phases string
	// reach takes the run from that script to the step. It is nil if the script is the step, and then stderr too may go unread.
	reach func(*testing.T, *testkit.Shell, *testkit.Running)
	// stopped is the JUnit case that must blame the signal.
	stopped string
	// passed are cases besides the teardown's, and absent those that must not have run.
	passed, absent []string
}

func steps() map[string]step {
	run := func(args ...string) []string {
		return append([]string{"phasegate", "run", "plan.yaml", "--provider=existing", "--run-dir=_rundir/one", "--timeout=1h"}, args...)
	}
	deployer := func(args ...string) []string {
		return append([]string{deployerProgram, "--up", "--down", "--run-id=one", "--provider=existing", "--skip-suite"}, args...)
	}
	kops := func(args ...string) []string {
		return append([]string{
			deployerProgram, "--down", "--run-id=one", "--provider=kops", "--kops-binary-path=./kops",
			"--cloud-provider=aws", "--admin-access=127.0.0.1/32",
		}, args...)
	}
	const later = "{name: later, run: ['true']}"
	return map[string]step{
		"a run phase": {
			argv: run("--skip-suite"), phases: "[{name: step, run: [./misbehave]}, " + later + "]",
			stopped: "step", passed: []string{"nodes"}, absent: []string{"later"},
		},
		"helm": {
			argv: run("--skip-suite"), phases: "[{name: step, helm: {chart: some/chart}}]", stopped: "step",
		},
		"a gate": {
			argv: run("--skip-suite"), phases: "[{name: step, run: [./misbehave], wait: [configmap/never]}]", stopped: "step",
			reach: func(_ *testing.T, sh *testkit.Shell, running *testkit.Running) {
				sh.Write("leave", "")
				running.Await("waiting for configmap/default/never")
			},
		},
		"the suite": {
			argv: run("--suite-timeout=1h"), phases: "[{name: step, run: [./misbehave], wait: [apiserver]}, " + later + "]",
			reach: freezeTheSuite, stopped: "step", absent: []string{"later"},
		},
		"--after-phase": {
			argv: run("--skip-suite", "--after-phase=nodes=./misbehave"), phases: "[" + later + "]",
			stopped: "nodes/after-phase", absent: []string{"later"},
		},
		"--pre-test-cmd": {
			argv:    deployer("--pre-test-cmd=./misbehave", "--test=script", "--", "true"),
			stopped: "PreTestCmd", passed: []string{"Up"}, absent: []string{"Test"},
		},
		"the tester": {
			argv:    deployer("--post-test-cmd=true", "--test=script", "--", "./misbehave"),
			stopped: "Test", passed: []string{"Up"}, absent: []string{"PostTestCmd"},
		},
		"the tester, beside what --pre-test-cmd left": {
			argv:    deployer("--pre-test-cmd=./misbehave", "--test=script", "--", "echo testing >&2; sleep 1000"),
			stopped: "Test", passed: []string{"PreTestCmd"},
			reach: func(_ *testing.T, sh *testkit.Shell, running *testkit.Running) {
				sh.Write("leave", "")
				running.Await("testing")
			},
		},
		"the tester of --then": {
			argv: deployer("--test=phasegate", "--", "--then=script", "--", "./misbehave"), stopped: "Test",
		},
		"--post-test-cmd": {
			argv:    deployer("--post-test-cmd=./misbehave", "--test=script", "--", "true"),
			stopped: "PostTestCmd", passed: []string{"Test"},
		},
		"a provider's program": {argv: kops("--up", "--env=MISBEHAVES_IN=version"), stopped: "Up"},
		"the teardown":         {argv: kops("--env=MISBEHAVES_IN=delete"), stopped: "Interrupted"},
	}
}

// kopsScript has one cluster of the run until that is deleted.
const kopsScript = `#!/bin/sh
if [ "$1" = "$MISBEHAVES_IN" ] && [ ! -e underway ]; then ./misbehave; fi
case "$1" in
version) echo 1.34.0 ;;
delete) touch deleted ;;
get) [ -e deleted ] && echo '[]' || echo '{"metadata": {"name": "a"}, "spec": {"cloudLabels": {"phasegate-run": "one"}}}' ;;
esac`

// freezeTheSuite leaves the run waiting for a suite whose process cannot act on a signal.
func freezeTheSuite(t *testing.T, sh *testkit.Shell, running *testkit.Running) {
	processes := sh.Descendants()
	i := slices.IndexFunc(processes, func(line string) bool { return strings.Contains(line, "__readiness") })
	if i < 0 {
		t.Fatalf("the suite is not among %q", processes)
	}
	pid, err := strconv.Atoi(strings.Fields(processes[i])[0])
	testkit.Must(t, err)
	testkit.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	sh.Write("leave", "")
	running.Await("step gate")
}

func TestSIGTERMDuringEachStep(t *testing.T) {
	var scripts []string
	for _, one := range ways {
		scripts = append(scripts, one.script)
	}
	signalEachStep(t, []way{{"in every way, and " + floods, strings.Join(scripts, "\n")}})
}

func TestSIGTERMDuringEachStepWithEachWayAlone(t *testing.T) {
	testkit.Long(t)
	signalEachStep(t, ways)
}

func signalEachStep(t *testing.T, ways []way) {
	cluster := newShell(t)
	t.Cleanup(func() { cluster.Run(0, "phasegate", "down") })
	cluster.Run(0, "phasegate", "up", "--skip-suite")
	for name, during := range steps() {
		for _, misbehaviour := range ways {
			t.Run(name+"/"+misbehaviour.name, func(t *testing.T) {
				sh := newShell(t)
				sh.Env = append(sh.Env, "KUBECONFIG="+filepath.Join(cluster.Dir, ".phasegate/kubeconfig"))
				during.signal(t, sh, misbehaviour)
				during.checkEnd(t, sh)
			})
		}
	}
}

// signal returns once the run has ended.
func (s step) signal(t *testing.T, sh *testkit.Shell, misbehaviour way) {
	sh.Write("misbehave", "#!/bin/sh\n"+misbehaviour.script+"\ntouch underway\nuntil [ -e leave ]; do sleep 0.1; done")
	sh.Write("plan.yaml", "apiVersion: phasegate/v1\nphases: "+s.phases)
	sh.Write("kops", kopsScript)
	sh.Write("first/helm", "#!/bin/sh\nexec "+sh.Dir+"/misbehave")
	sh.Env = append(sh.Env, "KOPS_STATE_STORE=file:///nowhere", "PHASEGATE_GRACE=200ms")
	launch := `PATH="$PWD/first:$PATH" exec "$@"`
	if strings.Contains(misbehaviour.name, floods) {
		unread := filepath.Join(sh.Dir, "unread")
		testkit.Must(t, syscall.Mkfifo(unread, 0o600))
		reader, err := os.OpenFile(unread, os.O_RDWR, 0)
		testkit.Must(t, err)
		defer reader.Close()
		launch += " >unread"
		if s.reach == nil {
			launch += " 2>&1"
		}
	}
	running := sh.Start(append([]string{"sh", "-c", launch, "sh"}, s.argv...)...)
	testkit.Eventually(t, func() error {
		if !sh.Exists("underway") && !running.HasEnded() {
			return errors.New("the script is not under way")
		}
		return nil
	})
	if s.reach != nil {
		s.reach(t, sh, running)
	}
	running.Signal(syscall.SIGTERM)
	if s.stopped == "Interrupted" {
		sh.Write("leave", "") // a teardown is not stopped, and so has to end by itself
	}
	code := 1
	if s.argv[0] == "phasegate" {
		code = 128 + int(syscall.SIGTERM)
	}
	running.Exits(code)
}

func (s step) checkEnd(t *testing.T, sh *testkit.Shell) {
	if left := sh.Descendants(); len(left) > 0 {
		t.Errorf("still running: %q", left)
	}
	if sh.Exists("_rundir/one/journal.json") || sh.Exists("_rundir/one/kubeconfig") {
		t.Error("the teardown has not finished")
	}
	if s.stopped == "Interrupted" && !sh.Exists("deleted") {
		t.Error("the cluster was not deleted")
	}
	cases := testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_phasegate.xml")
	cases.Passed(t, "down")
	if s.argv[0] == deployerProgram {
		cases = runner(t, sh)
		cases.Passed(t, "Down")
	}
	cases.Passed(t, s.passed...)
	testkit.Contains(t, cases[s.stopped], "failed: ", "stopped by a signal (terminated)")
	for _, name := range s.absent {
		if cases[name] != "" && cases[name] != "skipped" {
			t.Errorf("%s is %q", name, cases[name])
		}
	}
}
