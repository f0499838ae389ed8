package kops_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/shlex"

	"github.com/phasegate/phasegate/deployer/kops"
	"github.com/phasegate/phasegate/internal/testing/fakekops"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

var kubetest2Programs = []string{"cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate"}

func kubetest2(flags ...string) []string {
	return append([]string{"kubetest2-phasegate", "--provider=kops", "--cloud-provider=aws", "--up", "--down"}, flags...)
}

func TestAProwJob(t *testing.T) {
	testkit.Long(t)
	shell, cloud := setUp(t, kubetest2Programs...)
	home := shell.Write(".kube/config", "the user's own")
	shell.Write("tools/kubetest2-tester-kops", `#!/bin/sh
[ "$1" = --help ] && exit
echo '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "hunter2"}}' | kubectl apply -f - || exit
kops get instancegroups --name "$(kubectl config current-context)" -o yaml >tester.txt
echo "$(command -v kops) $KOPS_BASE_URL $KOPS_FEATURE_FLAGS $KUBE_SSH_USER $(test -r "$KUBE_SSH_KEY_PATH" && echo with-key)" >>tester.txt
`)
	shell.Env = append(shell.Env, "KUBECONFIG=", "JOB_NAME=e2e-kops_AWS-cni-calico-and-more", "PULL_NUMBER=17", "KOPS_DNS_DOMAIN=example.test", "KUBE_SSH_USER=ubuntu")
	output := shell.Run(0, append([]string{"sh", "-c", `PATH=$PWD/tools:$PATH exec "$@"`, "sh"}, kubetest2(
		"-v=2", `--create-args=--networking=calico --bastion --cloud-labels "team=a b"`,
		"--kubernetes-version="+cloud.URL()+"/markers/v1.34.2/stable.txt", "--kops-version-marker="+cloud.URL()+"/markers/kops.txt",
		"--env=KOPS_FEATURE_FLAGS=One,Two", "--env=SECRET=hunter2", "--test=phasegate", "--", "--then=kops")...)...).Output

	testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml").Passed(t, "spec",
		"control-plane/gate/kops-validate/control-plane", "control-plane/apiserver", "nodes/apiserver", "validate/gate/kops-validate", "validate/apiserver", "down")
	testkit.Contains(t, calls(cloud, "create")[0],
		"--name=pr17-e2e-kops-aws-cni-ca-", ".example.test ", "--cloud=aws", "--zones=", "--node-count=4", "--control-plane-count=1", "--networking=calico",
		"--admin-access="+fakekops.PublicAddress+"/32", "--kubernetes-version="+cloud.URL()+"/markers/v1.34.2/v1.34.2", ",team=a b,phasegate-")
	testkit.Contains(t, shell.Read("tester.txt"), "role: Master", "kops-cluster/bin/kops "+cloud.URL()+"/markers/build One,Two ubuntu with-key")
	if last := calls(cloud, "toolbox dump", "delete"); len(last) != 3 || !strings.HasPrefix(last[2], "delete") {
		t.Errorf("the logs were not dumped before the deletion: %q", last)
	}
	testkit.Lacks(t, output, "hunter2")
	shell.Run(1, "grep", "-r", "-e", "hunter2", "-e", "PRIVATE KEY", "-e", "client-key-data", "_artifacts")
	if testkit.Read(t, home) != "the user's own" {
		t.Error("the user's kubeconfig changed")
	}
	isEmpty(t, cloud)
}

func TestAFaultAfterTheControlPlaneStopsTheWorkers(t *testing.T) {
	testkit.Long(t)
	shell, cloud := setUp(t, kubetest2Programs...)
	shell.Write("plan.yaml", "apiVersion: phasegate/v1\nphases:\n- {name: fault, before: nodes, run: [kops, fake, stop-apiserver]}\n")
	var output string
	var cases testkit.Cases
	testkit.AtTheLimit(t, 4*time.Second, func(limit string) string {
		shell.Run(0, "rm", "-rf", "_artifacts")
		output = shell.Run(1, kubetest2("--plan=plan.yaml", "--suite-timeout="+limit, "--test=phasegate")...).Output
		cases = testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml")
		return cases["fault/apiserver"]
	}, "failed: ", "connection refused")
	testkit.Contains(t, output, "the readiness suite failed")
	cases.Passed(t, "control-plane/apiserver", "down")
	dumped := shell.Read("_artifacts/logs/toolbox-dump.yaml")
	testkit.Contains(t, dumped, "machine control-plane-")
	testkit.Lacks(t, dumped, "machine nodes-")
	isEmpty(t, cloud)
}

func TestTheControlPlaneGateFollowsEachStage(t *testing.T) {
	shell, cloud := setUp(t)
	d := drive(t, shell, cloud, kops.Options{Nodes: 2})
	stages := []struct {
		fault  fakekops.Fault
		reason string
	}{
		{fakekops.SilentValidate, "printed no result"},
		{fakekops.NoAddress, "no such host"},
		{fakekops.PlaceholderDNS, "dns apiserver: Validation Failed"},
		{fakekops.NoBoot, "connection refused"},
		{fakekops.NoJoin, "has not yet joined cluster"},
		{fakekops.NotReady, `of role "control-plane" is not ready`},
	}
	var mends []func()
	for _, stage := range stages {
		mends = append(mends, cloud.Inject(stage.fault))
	}
	wait := d.start(testkit.Context(t), "control-plane")
	for i, stage := range stages {
		d.await(stage.reason)
		testkit.Lacks(t, d.events(), "control-plane phase-done")
		mends[i]()
	}
	testkit.Must(t, wait())
	testkit.Lacks(t, cloud.Resources(), "machine nodes-")

	// The control plane is proven, and yet plain validation cannot pass, however long it waits.
	unfiltered := shell.Run(1, "kops", "validate", "cluster", "-o", "json", "--wait=1s")
	testkit.Contains(t, unfiltered.Stdout, "is missing from the cloud provider")
	testkit.Contains(t, unfiltered.Stderr, "wait time exceeded")
	testkit.Eventually(t, func() error {
		if latest := shell.Run(1, "kops", "validate", "cluster", "-o", "json").Stdout; !strings.Contains(latest, `"name":"kube-system/coredns-`) {
			return errors.New("CoreDNS is not among the failures: " + latest)
		}
		return nil
	})

	mend := cloud.Inject(fakekops.NotReady)
	wait = d.start(testkit.Context(t), "")
	d.await(`of role "node" is not ready`)
	testkit.Lacks(t, d.events(), "validate phase-started")
	mend()
	testkit.Must(t, wait())
	shell.Run(0, "kops", "validate", "cluster", "-o", "json")
}

func TestWorkersOfNoStatedSizeAreAwaited(t *testing.T) {
	shell, cloud := setUp(t)
	cloud.Inject(fakekops.SizesAbsent)
	shell.Run(0, phasegate("up", "--until=control-plane", "--skip-suite")...)
	cloud.Inject(fakekops.NoJoin)
	running := shell.Start("phasegate", "up", "--until=nodes", "--skip-suite")
	running.Await(`machine "nodes-`)
	running.Signal(syscall.SIGINT)
	testkit.Lacks(t, running.Exits(128+int(syscall.SIGINT)).Stderr, "✓ nodes")
}

func TestValidationMustPassManyTimesInARow(t *testing.T) {
	shell, cloud := setUp(t)
	shell.Run(0, phasegate("up", "--until=nodes", "--nodes=1", "--skip-suite")...)
	mend := cloud.Inject(fakekops.CrashLoop)
	earlier := len(calls(cloud, "validate"))
	running := shell.Start("phasegate", "up", "--skip-suite")
	// That many would hold ten passes, if a failure did not start the count again.
	testkit.Eventually(t, func() error {
		testkit.Lacks(t, running.Output(), "✓ validate")
		if len(calls(cloud, "validate")) < earlier+24 {
			return errors.New("kops was not asked again and again")
		}
		return nil
	})
	mend()
	running.Exits(0)
	testkit.Contains(t, shell.Read("_artifacts/report.json"), "10 times in a row")
}

func TestANetworkOfTheUsersOwnComesBeforeTheNodes(t *testing.T) {
	testkit.Long(t)
	shell, cloud := setUp(t)
	shell.Write("plan.yaml", "apiVersion: phasegate/v1\nphases:\n- {name: network, before: nodes, apply: ["+testkit.Root()+"/internal/testing/fakecluster/testdata/cni.yaml]}\n")
	testkit.Contains(t, shell.Run(0, phasegate("run", "plan.yaml", "--create-args=--networking=cni")...).Output, "✓ network/ready")
	isEmpty(t, cloud)
}

// realVariable holds the provider's flags for a cluster that costs money.
const realVariable = "PHASEGATE_TEST_KOPS"

func TestRealKops(t *testing.T) {
	flags, err := shlex.Split(os.Getenv(realVariable))
	testkit.Must(t, err)
	if len(flags) == 0 {
		t.Skipf("this makes a real cluster; set %s to flags such as --cloud-provider=aws", realVariable)
	}
	artifacts := t.TempDir()
	// A Shell would lose patience long before a cloud is done.
	run := exec.Command(testkit.Build(t, "cmd/phasegate"), slices.Concat([]string{"run", "--provider=kops", "--strict", "--artifacts=" + artifacts}, flags)...)
	run.Stdout, run.Stderr = t.Output(), t.Output()
	testkit.Must(t, run.Run())
	testkit.ReadJUnit(t, artifacts, "junit_phasegate.xml").Passed(t, "control-plane/apiserver", "nodes", "validate/gate/kops-validate", "down")
	testkit.Contains(t, testkit.Read(t, artifacts, "logs", "cluster.yaml"), "phasegate-run")
}
