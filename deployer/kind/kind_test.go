package kind_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/phasegate/phasegate/deployer/kind"
	"github.com/phasegate/phasegate/internal/testing/fakedocker"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func setUp(t *testing.T) (*testkit.Shell, *fakedocker.Engine) {
	t.Parallel()
	shell := testkit.NewShell(t)
	return shell, fakedocker.In(t, shell)
}

func phasegate(verb string, flags ...string) []string {
	return append([]string{"phasegate", verb, "--provider=kind"}, flags...)
}

func kubectl(shell *testkit.Shell, line string) string {
	shell.T.Helper()
	return shell.Run(0, strings.Fields("kubectl --kubeconfig=.phasegate/kubeconfig "+line)...).Stdout
}

func isEmpty(t *testing.T, engine *fakedocker.Engine) {
	t.Helper()
	if left := engine.Containers(); len(left) > 0 {
		t.Fatalf("containers are left: %q", left)
	}
}

func TestWorkersJoinOnlyAfterTheGates(t *testing.T) {
	shell, engine := setUp(t)
	shell.Env = append(shell.Env, "KUBECONFIG=")
	config := shell.Write("kind.yaml", header+"name: split\nnetworking: {podSubnet: 10.99.0.0/16}\n")
	shell.Run(0, phasegate("up", "--config=kind.yaml", "--nodes=1", "--image-name=kindest/node:v1.33.1", "--until=control-plane")...)
	testkit.Must(t, os.Remove(config))
	testkit.Contains(t, kubectl(shell, "get nodes"), "split-control-plane", "v1.33.1")
	testkit.Lacks(t, kubectl(shell, "get nodes,daemonsets -A"), "worker", "kindnet")

	// kind's own --wait would warn here, and exit 0.
	mend := engine.Inject(fakedocker.NeverReady)
	waiting := shell.Start("phasegate", "up")
	waiting.Await("node/split-control-plane")
	waiting.Signal(syscall.SIGINT)
	testkit.Contains(t, waiting.Exits(128+int(syscall.SIGINT)).Stderr, "error: phase cni: ")
	testkit.Contains(t, testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml")["cni/gate/nodes"], "failed: ", "node/split-control-plane")
	testkit.Lacks(t, engine.Calls(), "kubeadm join")
	mend()

	shell.Run(0, "phasegate", "up")
	testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml").
		Passed(t, "cni/gate/daemonset/kube-system/kindnet", "nodes/gate/deployment/kube-system/coredns")
	testkit.Contains(t, kubectl(shell, "get nodes,storageclasses"), "split-worker", "standard")
	testkit.Contains(t, kubectl(shell, "get daemonset/kindnet -n kube-system -o jsonpath={..env}"),
		`"value":"10.99.0.0/16"`, `{"name":"CONTROL_PLANE_ENDPOINT","value":"split-control-plane:6443"}`)
	testkit.Contains(t, shell.Run(2, "phasegate", "up", "--nodes=2").Stderr, "cannot add or remove a node")
	shell.Run(0, "phasegate", "down")
	isEmpty(t, engine)
	if shell.Exists(".kube") {
		t.Error("the user's kubeconfig was touched")
	}
}

func TestALoneNodeRunsTheUsersImagesAndNetwork(t *testing.T) {
	shell, engine := setUp(t)
	shell.Write("kind.yaml", header+"networking: {disableDefaultCNI: true}\n")
	shell.Write("plan.yaml", `apiVersion: phasegate/v1
provider: kind
options: {config: kind.yaml, cluster-name: lone}
phases:
- name: network
  before: nodes
  images: {network: "example.test/network:dev"}
  apply: [`+testkit.Root()+`/internal/testing/fakecluster/testdata/cni.yaml]
- name: app
  apply: [`+testkit.Root()+`/e2e/contract/testdata/app.yaml]
`)
	testkit.Contains(t, shell.Run(1, "phasegate", "up", "plan.yaml").Stderr, "example.test/network:dev must be built or pulled first")
	engine.AddMultiPlatformImage("example.test/network:dev")
	shell.Run(0, "phasegate", "up")
	testkit.Contains(t, shell.Run(0, "docker", "exec", "lone-control-plane", "crictl", "images").Stdout, "example.test/network:dev")
	if images := kubectl(shell, "get daemonsets -A -o jsonpath={..image}"); images != "example.test/network:dev" {
		t.Errorf("the DaemonSets have the images %s", images)
	}
}

func TestEachReplicaIsGated(t *testing.T) {
	shell, engine := setUp(t)
	shell.Write("kind.yaml", header+"name: ha\nnodes: [{role: control-plane}, {role: control-plane}]\n")
	engine.Inject(fakedocker.LastReplicaDies)
	running := shell.Start(phasegate("up", "--config=kind.yaml")...)
	running.Await("apiserver: ")
	second := strings.TrimSpace(shell.Run(0, "docker", "port", "ha-control-plane2", "6443/tcp").Stdout)
	running.Await("apiserver " + second)
	kubectl(shell, "get --raw=/readyz") // the load balancer hides it
	running.Signal(syscall.SIGTERM)
	testkit.Lacks(t, running.Wait().Output, "▸ cni")
	shell.Run(0, "phasegate", "down", "--artifacts=last")
	testkit.Contains(t, shell.Read("last/logs/ha-external-load-balancer.log"), "Reached target")
	isEmpty(t, engine)
}

func TestSeveralControlPlanes(t *testing.T) {
	testkit.Long(t)
	shell, engine := setUp(t)
	shell.Write("kind.yaml", header+"nodes: [{role: control-plane}, {role: control-plane}, {role: control-plane}, {role: worker}]\n")
	shell.Run(0, phasegate("run", "--config=kind.yaml")...)
	testkit.Contains(t, shell.Read("_artifacts/report.json"), "on 3 apiservers", "4/4 ready")
	isEmpty(t, engine)
}

func TestAMissingEngineIsSaidAtOnce(t *testing.T) {
	shell, engine := setUp(t)
	engine.Inject(fakedocker.NoDaemon)
	testkit.Contains(t, shell.Run(1, phasegate("run")...).Stderr, "does not answer", "daemon is running", "--provider=local", "✓ down")
	shell.Env = append(shell.Env, "KIND_EXPERIMENTAL_PROVIDER=", "PATH="+filepath.Dir(testkit.Build(t, "cmd/phasegate")))
	testkit.Contains(t, shell.Run(1, phasegate("run")...).Stderr, "found none on PATH", "--provider=local", "✓ down")
}

func TestAnothersClusterIsNeitherAdoptedNorDeleted(t *testing.T) {
	shell, engine := setUp(t)
	shell.Run(0, "docker", "run", "--name=theirs-control-plane", "--label=io.x-k8s.kind.cluster=theirs", "--label=io.x-k8s.kind.role=control-plane", "node")
	testkit.Contains(t, shell.Run(1, phasegate("run", "--cluster-name=theirs")...).Stderr, "which this run did not make")
	testkit.Contains(t, shell.Run(1, phasegate("down", "--cluster-name=theirs", "--run-id=lost")...).Stderr, "kind delete cluster --name theirs")
	if len(engine.Containers()) != 1 {
		t.Fatal("it was deleted")
	}
}

func TestALostRunIsFoundByItsName(t *testing.T) {
	shell, engine := setUp(t)
	engine.Inject(fakedocker.InitFails)
	shell.Run(1, phasegate("up", "--run-id=lost")...)
	if len(engine.Containers()) != 1 {
		t.Fatalf("the containers are %q", engine.Containers())
	}
	shell.Run(0, phasegate("down", "--run-id=lost", "--run-dir=elsewhere")...)
	isEmpty(t, engine)
}

func awaitBothRuns(t *testing.T, engine *fakedocker.Engine) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if strings.Count(engine.Calls(), "run --name") < 2 {
			return errors.New("docker was not asked to run both containers")
		}
		return nil
	})
}

func TestContainersThatStartAfterASignalAreRemoved(t *testing.T) {
	shell, engine := setUp(t)
	start := engine.Inject(fakedocker.SlowRun)
	running := shell.Start(phasegate("run", "--nodes=1")...)
	awaitBothRuns(t, engine)
	running.Signal(syscall.SIGTERM)
	running.Await("still starting")
	start()
	running.Exits(128 + int(syscall.SIGTERM))
	shell.NothingRuns()
	isEmpty(t, engine)
}

func TestContainersThatStartAfterAKillAreRemoved(t *testing.T) {
	for name, next := range map[string][]string{
		"by down":          {"phasegate", "down"},
		"with no journal":  phasegate("down", "--run-id=killed", "--run-dir=elsewhere"),
		"before a new try": {"phasegate", "up", "--until=control-plane"},
	} {
		t.Run(name, func(t *testing.T) {
			shell, engine := setUp(t)
			start := engine.Inject(fakedocker.SlowRun)
			killed := shell.Start(phasegate("up", "--nodes=1", "--run-id=killed")...)
			awaitBothRuns(t, engine)
			killed.Signal(syscall.SIGKILL)
			killed.Wait()
			running := shell.Start(next...)
			running.Await("still starting")
			start()
			running.Exits(0)
			if next[1] == "up" {
				shell.Run(0, "phasegate", "down")
			}
			shell.NothingRuns()
			isEmpty(t, engine)
		})
	}
}

func TestAContainerThatStartsAfterAnotherHasFailedIsRemoved(t *testing.T) {
	shell, engine := setUp(t)
	engine.Inject(fakedocker.ControlPlaneRunFails)
	start := engine.Inject(fakedocker.SlowRun)
	running := shell.Start(phasegate("run", "--nodes=1")...)
	running.Await("still starting")
	start()
	testkit.Contains(t, running.Exits(1).Stderr, "port is already allocated")
	shell.NothingRuns()
	isEmpty(t, engine)
}

func TestWhatAnUnfinishedDownLeavesIsOursButNotACluster(t *testing.T) {
	for _, second := range []string{"worker", "control-plane"} {
		t.Run(second, func(t *testing.T) {
			shell, engine := setUp(t)
			shell.Write("kind.yaml", header+"nodes: [{role: control-plane}, {role: "+second+"}]\n")
			shell.Run(0, phasegate("up", "--config=kind.yaml", "--until=control-plane")...)
			mend := engine.Inject(fakedocker.RemoveStopsShort)
			shell.Run(1, "phasegate", "down")
			mend()
			testkit.Contains(t, shell.Run(0, "phasegate", "up", "--until=control-plane").Stderr, "removing the half-made cluster")
			testkit.Lacks(t, shell.Run(0, "phasegate", "down").Stderr, "still starting")
			isEmpty(t, engine)
		})
	}
}

func TestADryRunListsTheContainersOfThePlansOwnConfig(t *testing.T) {
	shell, engine := setUp(t)
	shell.Write("ci/kind.yaml", header+"name: ha\nnodes: [{role: control-plane}, {role: control-plane}, {role: worker, image: mine}]\n")
	shell.Write("ci/plan.yaml", "apiVersion: phasegate/v1\nprovider: kind\noptions: {config: kind.yaml}\n")
	testkit.Contains(t, shell.Run(0, "phasegate", "up", "ci/plan.yaml", "--dry-run").Stdout,
		"container ha-control-plane, from kindest/node:", "container ha-control-plane2, ", "container ha-worker, from mine", "container ha-external-load-balancer")
	testkit.Lacks(t, shell.Run(0, phasegate("up", "--dry-run")...).Stdout, "load-balancer")
	if engine.Calls() != "" {
		t.Fatalf("docker ran: %s", engine.Calls())
	}
}

func TestBadOptions(t *testing.T) {
	dir := t.TempDir()
	for want, bad := range map[string]struct {
		kind.Options
		config string
	}{
		"no such file":              {Options: kind.Options{Config: filepath.Join(dir, "absent")}},
		"lower-case":                {Options: kind.Options{Name: "Big"}},
		"field nodez not found":     {config: header + "nodez: []"},
		"must have kind: Cluster":   {config: "kind: Pod"},
		`not "master"`:              {config: header + "nodes: [{role: master}]"},
		"lists no control-plane":    {config: header + "nodes: [{role: worker}]"},
		"--nodes is 3, but the wor": {Options: kind.Options{Nodes: 3}, config: header + "nodes: [{role: control-plane}]"},
	} {
		if bad.Dir = dir; bad.config != "" {
			bad.Config = testkit.Write(t, dir, "kind.yaml", bad.config)
		}
		_, err := kind.New(bad.Options)
		if err == nil {
			t.Fatalf("%+v was accepted", bad)
		}
		testkit.Contains(t, err.Error(), want)
	}
}
