package deployer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/phasegate/phasegate/internal/job"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const deployerProgram = "kubetest2-phasegate"

func newShell(t *testing.T) *testkit.Shell {
	t.Parallel()
	sh := testkit.NewShell(t, "cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate")
	sh.Env[0] += ":" + sh.Dir
	// Like upstream's, this tester answers --help and refuses metadata that already has its key.
	sh.Write("kubetest2-tester-script", `#!/bin/sh
[ "$1" != --help ] || { echo "usage of the script tester"; [ "$2" != --bad ]; exit; }
! grep -q tester-version "$ARTIFACTS/metadata.json" || exit 99
exec sh -c "$@"`)
	t.Cleanup(sh.NothingRuns)
	return sh
}

func runner(t *testing.T, sh *testkit.Shell) testkit.Cases {
	return testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_runner.xml")
}

func TestUsageAndFaultsBeforeAnyStep(t *testing.T) {
	sh := newShell(t)
	testkit.Contains(t, sh.Run(0, deployerProgram).Stderr, "--after-phase", "--nodes")
	testkit.Contains(t, sh.Run(0, deployerProgram, "--test=script", "--bogus", "--help").Stderr, "usage of the script tester")
	testkit.Contains(t, sh.Run(0, "kubetest2-tester-phasegate", "--help", "-f", "not-there-yet.yaml").Stdout, "--then")
	sh.Run(0, "PATH=/nowhere", testkit.Build(t, "cmd/kubetest2-phasegate"), "--test=phasegate", "--help")
	for args, want := range map[string]string{
		"--bogus": "Error: unknown flag: --bogus", "-up": "Error: unknown shorthand", "--up --build": "--build is not supported",
		"--up --test=missing": "kubetest2-tester-missing is not on PATH", "--up --test=script -- --bad": "--help: exit status 1",
		"--up --test=phasegate -- --then=missing": "kubetest2-tester-missing is not on PATH", "--up --run-id=../x": "cannot name a folder",
	} {
		testkit.Contains(t, sh.Run(1, append([]string{deployerProgram}, strings.Fields(args)...)...).Stderr, want)
	}
	if sh.Exists("_artifacts") || sh.Exists("_rundir") {
		t.Error("something was created")
	}
	for _, verbosity := range []string{"-v=2", "-v 2", "-v2", "--v=2", "--v 2"} {
		sh.Run(0, append([]string{deployerProgram, "--down"}, strings.Fields(verbosity)...)...)
	}
	sh.Run(1, deployerProgram, "--up", "--down", "--plan=missing.yaml")
	if cases := runner(t, sh); len(cases) != 1 || !strings.Contains(cases["Init"], "missing.yaml") {
		t.Errorf("got %v", cases)
	}
}

func TestUpTestAndDownInOneCall(t *testing.T) {
	sh := newShell(t)
	sh.Env = append(sh.Env, "PROW_JOB_ID=job-1", "KUBETEST2_VERSION=kubetest2 version v1", "WORD=expanded")
	sh.Run(0, deployerProgram, "--up", "--down", "--test=phasegate", "--rundir-in-artifacts",
		"--after-phase", `control-plane=sh -c "kubectl get nodes 2> $PWD/between"`,
		"--pre-test-cmd", `sh,-c,env > pre; echo $WORD > word; find _artifacts -type f -exec cat {} + > published`, "--post-test-cmd", `sh,-c,echo \$KUBETEST2_RUN_ID > post`)
	runner(t, sh).Passed(t, "Up", "PreTestCmd", "Test", "PostTestCmd", "Down")
	testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_phasegate.xml").Passed(t, "control-plane/after-phase", "nodes/apiserver")
	testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_readiness.xml").Passed(t, "readiness/apiserver", "readiness/crd-sync", "readiness/webhooks")
	runDir := filepath.Join(sh.Dir, "_artifacts/_rundir/job-1")
	testkit.Contains(t, sh.Read("pre"), "PATH="+runDir+":", "KUBETEST2_RUN_DIR="+runDir+"\n", "ARTIFACTS="+sh.Dir+"/_artifacts\n", "KUBECONFIG="+sh.Dir+"/_rundir/job-1/kubeconfig")
	testkit.Contains(t, sh.Read("between")+sh.Read("word")+sh.Read("post"), "No resources found\nexpanded\njob-1\n")
	testkit.Lacks(t, sh.Read("published"), "client-key-data", "PRIVATE KEY")
	var metadata map[string]string
	testkit.Must(t, json.Unmarshal([]byte(sh.Read("_artifacts/metadata.json")), &metadata))
	if metadata["kubetest-version"] != "kubetest2 version v1" || metadata["deployer-version"] == "" || metadata["tester-version"] == "" {
		t.Errorf("got %v", metadata)
	}
}

func TestAFailedHookFailsTheReport(t *testing.T) {
	sh := newShell(t)
	sh.Run(1, deployerProgram, "--up", "--down", "--until=control-plane", "--skip-suite", "--pre-test-cmd=false")
	var report struct{ Status string }
	testkit.Must(t, json.Unmarshal([]byte(sh.Read("_artifacts/report.json")), &report))
	if report.Status != "failed" {
		t.Errorf("the status is %q", report.Status)
	}
}

func TestARunThatNobodyNamedIsNotLostQuietly(t *testing.T) {
	sh := newShell(t)
	sh.Env = append(sh.Env, "PROW_JOB_ID=")
	testkit.Contains(t, sh.Run(0, deployerProgram, "--down").Stderr, "no --run-id")
	testkit.Contains(t, sh.Run(1, deployerProgram, "--up", "--provider=existing", "--kubeconfig=absent").Stderr, "--down --run-id=")
	testkit.Lacks(t, sh.Run(0, deployerProgram, "--down", "--run-id=named").Stderr, "no --run-id")
}

func TestTheTesterKeepsAPlansStableFor(t *testing.T) {
	sh := newShell(t)
	sh.Write("plan.yaml", "apiVersion: phasegate/v1\nphases: [{name: soak, wait: [apiserver], stableFor: 1h}]\n")
	sh.Run(1, deployerProgram, "--up", "--down", "--until=control-plane", "--skip-suite", "--test=phasegate", "--", "--plan=plan.yaml", "--timeout=3s")
	testkit.Contains(t, testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_readiness.xml")["gates"], "failed: ")
}

func TestTheTesterGivesEachPhaseItsOwnStableFor(t *testing.T) {
	sh := newShell(t)
	t.Cleanup(func() { sh.Run(0, deployerProgram, "--run-id=one", "--down") })
	sh.Run(0, deployerProgram, "--run-id=one", "--up", "--until=control-plane", "--skip-suite")
	test := func(code int, limit, phases string) testkit.Cases {
		sh.Write("plan.yaml", "apiVersion: phasegate/v1\nphases: "+phases)
		sh.Run(code, "kubetest2-tester-phasegate", "--kubeconfig=_rundir/one/kubeconfig", "--plan=plan.yaml", "--timeout="+limit)
		return testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_readiness.xml")
	}
	testkit.AtTheLimit(t, 2*time.Second, func(limit string) string {
		cases := test(1, limit, "[{name: soak, wait: [apiserver], stableFor: 1h}, {name: quick, wait: [apiserver, crd/a.b.c --for=delete]}]")
		return fmt.Sprintf("quick %s\nsoak %s", cases["gates/gate/crd/a.b.c for delete"], cases["gates/gate/apiserver"])
	}, "quick passed", "soak failed: holds, but all checks have not yet held for 1h")
	test(0, "1m", "[{name: soak, wait: [apiserver], stableFor: 10ms}, {name: quick, wait: [crd/a.b.c --for=delete]}]").
		Passed(t, "gates", "gates/gate/apiserver", "gates/gate/crd/a.b.c for delete")
}

func TestTheNextTesterGetsTheClusterThatWasProven(t *testing.T) {
	sh := newShell(t)
	sh.Run(0, deployerProgram, "--up", "--down", "--until=control-plane", "--skip-suite", "--run-id=one", "--test=script", "--",
		`KUBECONFIG=other kubetest2-tester-phasegate --kubeconfig="$KUBECONFIG" --then=script -- 'echo "$KUBECONFIG" > given'`)
	testkit.Contains(t, sh.Read("given"), "_rundir/one/kubeconfig")
	testkit.Contains(t, sh.Run(1, "kubetest2-tester-phasegate", "--help", "--context=other", "--then=script").Stderr, "--context")
}

// fakeBoskos has one account, and refuses what the real one refuses.
type fakeBoskos struct {
	sync.Mutex
	owner, state string
	calls        []string
}

func (b *fakeBoskos) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.Lock()
	defer b.Unlock()
	query := r.URL.Query()
	b.calls = append(b.calls, r.URL.Path)
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.URL.Path == "/acquire" && query.Get("type") != "aws-account":
		http.Error(w, fmt.Sprintf("resource type %q does not exist", query.Get("type")), http.StatusNotFound)
	case r.URL.Path == "/acquire" && (b.state != query.Get("state") || len(b.calls) == 1):
		w.WriteHeader(http.StatusNotFound)
	case r.URL.Path == "/acquire":
		b.owner, b.state = query.Get("owner"), query.Get("dest")
		_, _ = io.WriteString(w, `{"type": "aws-account", "name": "account-1", "userdata": {"access-key-id": "the-id", "secret-access-key": "canary-key"}}`)
	case query.Get("name") != "account-1":
		w.WriteHeader(http.StatusNotFound)
	case query.Get("owner") != b.owner:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/update" && query.Get("state") != b.state:
		w.WriteHeader(http.StatusConflict)
	case r.URL.Path == "/release":
		b.owner, b.state = "", query.Get("dest")
	}
}

func (b *fakeBoskos) String() string {
	b.Lock()
	defer b.Unlock()
	return fmt.Sprintf("%s by %q after %s", b.state, b.owner, slices.Compact(slices.Clone(b.calls)))
}

func withBoskos(t *testing.T, sh *testkit.Shell) *fakeBoskos {
	fake := &fakeBoskos{state: "free"}
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	sh.Env = append(sh.Env, "BOSKOS_HOST="+server.Listener.Addr().String(), "JOB_NAME=ci")
	return fake
}

func TestSeparateCallsShareOneClusterOneLeaseAndTheirReports(t *testing.T) {
	sh := newShell(t)
	leases, output := withBoskos(t, sh), ""
	call := func(code int, args ...string) {
		t.Helper()
		output += sh.Run(code, append([]string{deployerProgram, "--run-id=one"}, args...)...).Output
	}
	t.Cleanup(func() { call(0, "--down") })
	sh.Write("app.yaml", strings.ReplaceAll("---\n"+strings.Join([]string{lab.Deployment("hook", 1, ""), lab.Service("hook"), lab.Webhook{FailOpen: true}.String()}, "\n---\n"), "$NS", "default"))
	call(0, "--up", "--until=control-plane", "-f", "app.yaml", "--boskos-resource-type=aws-account")
	call(0, "--up")
	testkit.Contains(t, leases.String(), `busy by "ci-kubetest2-one"`)

	call(0, "--pre-test-cmd=test,$BOSKOS_RESOURCE_NAME,=,account-1", "--test=phasegate", "--", "-f", "app.yaml", "--then=script", "--", `kubectl get deploy/hook && test "$AWS_ACCESS_KEY_ID" = the-id`)
	testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_readiness.xml").Passed(t, "gates/gate/deployment/default/hook", "script/invariants-held")
	// The tester passes, but breaks a webhook on its way.
	call(1, "--test=phasegate", "--", "--then=script", "--",
		`kubectl annotate service/hook phasegate/fault=closed; while phasegate check webhook/default; do :; done`)
	testkit.Contains(t, testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_readiness.xml")["script/invariants-held"], "validatingwebhook/default/default.example.test lapsed at")

	call(0, "--down")
	cases := runner(t, sh)
	cases.Passed(t, "Up", "Down")
	testkit.Contains(t, cases["Test"], "failed: ")
	testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_phasegate.xml").Passed(t, "lease", "control-plane", "app/webhooks", "down")
	testkit.Contains(t, leases.String(), `dirty by "" after [/acquire /update /release]`)
	testkit.Lacks(t, output+sh.Run(0, "sh", "-c", "find _artifacts _rundir -type f -exec cat {} +").Stdout, "canary-key")
}

func TestALeaseThatCannotBeHadOrIsLost(t *testing.T) {
	sh := newShell(t)
	leases := withBoskos(t, sh)
	testkit.Contains(t, sh.Run(1, deployerProgram, "--up", "--down", "--boskos-resource-type=typo").Stderr, `resource type "typo" does not exist`)
	running := sh.Start(deployerProgram, "--up", "--down", "--until=control-plane", "--boskos-resource-type=aws-account", "--boskos-heartbeat-interval=50ms",
		"--test=script", "--", "echo testing; sleep 1000")
	running.Await("testing")
	leases.Lock()
	leases.owner = "the reaper"
	leases.Unlock()
	running.Exits(1)
	testkit.Contains(t, runner(t, sh)["Test"], "the lease was lost")
}

func TestTwoSignalsAtOnceLeaveNothingRunningAndAJUnitThatSaysSo(t *testing.T) {
	for during, c := range map[string]struct {
		cue, afterPhase, test string
		want                  map[string]string
	}{
		"Up":   {"holding", `sh -c "echo holding; sleep 1000"`, "true", map[string]string{"Up": "stopped by a signal", "Test": ""}},
		"Test": {"testing", "true", `trap "" TERM; sleep 1000 & echo testing; wait`, map[string]string{"Up": "passed", "Test": "stopped by a signal"}},
		// The cluster's process is stopped, so that Down cannot end before the signals are in.
		"Down": {"▸ down", "true", `cp _rundir/*/local-cluster/alive pid; kill -STOP $(cat pid)`, map[string]string{"Up": "passed", "Test": "passed"}},
	} {
		t.Run(during, func(t *testing.T) {
			sh := newShell(t)
			running := sh.Start(deployerProgram, "--up", "--down", "--until=control-plane", "--after-phase=control-plane="+c.afterPhase, "--test=script", "--", c.test)
			running.Await(c.cue)
			running.Signal(syscall.SIGINT)
			running.Signal(syscall.SIGTERM)
			if sh.Exists("pid") {
				sh.Run(0, "sh", "-c", "kill -CONT $(cat pid)")
			}
			if downs := strings.Count(running.Exits(1).Stderr, "▸ down"); downs != 1 || len(sh.Descendants()) > 0 {
				t.Errorf("%d downs left %q", downs, sh.Descendants())
			}
			cases := runner(t, sh)
			cases.Passed(t, "Down")
			testkit.Contains(t, cases["Interrupted"], "failed: stopped by a signal")
			for name, want := range c.want {
				if !strings.Contains(cases[name], want) || (want == "") != (cases[name] == "") {
					t.Errorf("%s is %q, want %q", name, cases[name], want)
				}
			}
			if !sh.Exists("_artifacts/logs/kube-apiserver.log") {
				t.Error("the logs were not saved")
			}
		})
	}
}

// Each example's command line must get as far as its plan of phases, with the real flags.
func TestTheProwExamples(t *testing.T) {
	sh := newShell(t)
	examples, err := filepath.Glob(filepath.Join(testkit.Root(), "examples/prow/*.yaml"))
	if err != nil || len(examples) != 4 {
		t.Fatalf("want four examples: %v, %v", examples, err)
	}
	type prowJob struct {
		Decoration struct {
			GracePeriod metav1.Duration `json:"grace_period"`
		} `json:"decoration_config"`
		Spec corev1.PodSpec `json:"spec"`
	}
	for _, example := range examples {
		var config struct {
			Periodics  []prowJob            `json:"periodics"`
			Presubmits map[string][]prowJob `json:"presubmits"`
		}
		testkit.Must(t, yaml.Unmarshal([]byte(testkit.Read(t, example)), &config))
		prow := slices.Concat(config.Periodics, config.Presubmits["example/widget-operator"])[0]
		argv := slices.Concat(prow.Spec.Containers[0].Command, prow.Spec.Containers[0].Args)
		if argv[0] == "phasegate" {
			sh.Run(0, append(argv, "--help")...)
			continue
		}
		line, err := parse(argv[2:])
		testkit.Must(t, err)
		options, err := line.job.Options()
		testkit.Must(t, err)
		build, err := options.Providers.Configure(cmp.Or(options.Provider, "local"), options.Flags)
		testkit.Must(t, err)
		_, err = build(job.Environment{Dir: t.TempDir(), Run: "example"})
		testkit.Must(t, err)
		if line.common.Test == "phasegate" && !slices.ContainsFunc(line.common.TesterArgs, func(arg string) bool { return strings.HasPrefix(arg, "--then") }) {
			sh.Run(0, append([]string{"kubetest2-tester-phasegate", "--help"}, line.common.TesterArgs...)...)
		}
		if grace := prow.Decoration.GracePeriod.Duration; grace < 30*time.Second || (options.Provider != "" && grace < 30*time.Minute) {
			t.Errorf("%s: a grace period of %s does not fit the teardown", example, grace)
		}
	}
}

func TestALaterCallDoesNotEraseAFailedTest(t *testing.T) {
	sh := newShell(t)
	t.Cleanup(func() { sh.Run(0, deployerProgram, "--run-id=one", "--down") })
	call := func(code int, args ...string) (status string) {
		t.Helper()
		sh.Run(code, append([]string{deployerProgram, "--run-id=one"}, args...)...)
		var report struct{ Status string }
		testkit.Must(t, json.Unmarshal([]byte(sh.Read("_artifacts/report.json")), &report))
		return report.Status
	}
	call(0, "--up", "--until=control-plane", "--skip-suite")
	call(1, "--post-test-cmd=false", "--test=script", "--", "exit 7")
	if status := call(0, "--post-test-cmd=true", "--test=script", "--", "true"); status != "failed" {
		t.Errorf("the report says %s", status)
	}
	cases := runner(t, sh)
	cases.Passed(t, "Test-2", "PostTestCmd-2")
	testkit.Contains(t, cases["Test"]+cases["PostTestCmd"], "exit status 7", "exit status 1")

	testkit.Must(t, os.RemoveAll(sh.Dir+"/_artifacts"))
	call(1, "--skip-test-junit-report", "--test=script", "--", "false")
	if status := call(0, "--down"); status != "failed" {
		t.Errorf("with no case for the tester, the report says %s", status)
	}
}

func TestWhatThePreTestHookLeavesRunningLivesThroughTheTests(t *testing.T) {
	sh := newShell(t)
	sh.Write("serve", "#!/bin/sh\nmkfifo requests\nnohup sh -c 'while :; do cat requests >> served; done' &")
	const request = "echo $0 | timeout 60 tee requests; timeout 60 sh -c \"until grep -q $0 served; do sleep 0.05; done\""
	sh.Write("request", "#!/bin/sh\nexec sh -c '"+request+"' $1")
	sh.Run(0, deployerProgram, "--pre-test-cmd=./serve", "--post-test-cmd=./request,hook", "--test=script", "--", "./request tester")
	if left := sh.Descendants(); len(left) > 0 {
		t.Errorf("still running: %q", left)
	}
}

// Upstream's ginkgo tester dies of SIGTERM at once, and ginkgo itself writes its report afterwards.
func TestATestersChildHasTheWholeGraceToWriteItsReport(t *testing.T) {
	for name, testers := range map[string][]string{
		"directly": {"--test=script", "--"}, "under ours": {"--test=phasegate", "--", "--then=script", "--"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			sh.Write("ginkgo", `#!/bin/sh
trap 'sleep 6; touch report; exit' TERM
echo testing
while :; do sleep 0.05; done`)
			argv := []string{deployerProgram, "--grace=1h"}
			if name == "under ours" {
				argv = append(argv, "--up", "--down", "--until=control-plane", "--skip-suite")
			}
			running := sh.Start(slices.Concat(argv, testers, []string{"./ginkgo & wait"})...)
			running.Await("testing")
			running.Signal(syscall.SIGTERM)
			running.Exits(1)
			if !sh.Exists("report") {
				t.Error("there is no report")
			}
		})
	}
}

func TestVerbosityShowsRequestsAndNoFeatureGates(t *testing.T) {
	sh := newShell(t)
	sh.Write("kubeconfig", `{clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}`)
	output := sh.Run(1, deployerProgram, "--up", "--down", "--provider=existing", "--kubeconfig=kubeconfig", "--timeout=100ms", "-v=6").Stderr
	testkit.Contains(t, output, "Config loaded from file")
	testkit.Lacks(t, output, "Feature gate")
}

func TestTheLeasesOwnerCanBeChosen(t *testing.T) {
	sh := newShell(t)
	leases := withBoskos(t, sh)
	sh.Run(1, deployerProgram, "--up", "--provider=existing", "--boskos-resource-type=aws-account", "--boskos-owner=ci-kubetest2")
	testkit.Contains(t, leases.String(), `busy by "ci-kubetest2" `)
}
