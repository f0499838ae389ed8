package eks

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

var prowJob = []string{
	"kubetest2-phasegate", "--provider=eks", "--addons=vpc-cni:latest,coredns:default", "--nodes=2", "--up", "--down", "--test=phasegate",
}

func newShell(t *testing.T, account fakeaws.Tested) *testkit.Shell {
	shell := testkit.NewShell(t, "cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate")
	shell.Env = append(shell.Env, account.Env()...)
	return shell
}

func TestAJobCanBeRehearsed(t *testing.T) {
	shell := testkit.NewShell(t, "cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate")
	output := shell.Run(0, slices.Concat([]string{filepath.Join(testkit.Root(), "hack", "fake-aws")}, prowJob, []string{"--emit-metrics", "--generate-ssh-key", "--up-cluster-header=X-Key:header-secret"})...).Output
	testkit.Contains(t, output, "warning: --emit-metrics has no effect", "fake-aws: nothing is left in the account")
	testkit.Lacks(t, output, "k8s-aws-v1", fakeaws.SecretKey, "header-secret")
	testkit.Must(t, filepath.WalkDir(filepath.Join(shell.Dir, "_artifacts"), func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			testkit.Lacks(t, testkit.Read(t, path), "k8s-aws-v1", fakeaws.SecretKey, "header-secret")
		}
		return err
	}))
	testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml").Passed(t,
		"resolve-addons", "network", "roles", "control-plane", "create-addons", "nodes", "wait-addons", "down",
		"control-plane/apiserver", "create-addons/apiserver", "nodes/apiserver", "wait-addons/apiserver")
	shell.NothingRuns()
}

func TestEachFeatureCanBeRehearsed(t *testing.T) {
	testkit.Long(t)
	// Each has its flags, and the phases that the suite must have followed besides the usual ones.
	for name, c := range map[string]struct{ flags, phases string }{
		"identity":     {"--addons=aws-ebs-csi-driver,amazon-cloudwatch-observability", "addon-identity"},
		"upgrade":      {"--upgrade-to=1.34 --addons=aws-ebs-csi-driver", "upgrade upgrade-nodes upgrade-addons"},
		"nodeadm":      {"--unmanaged-nodes --upgrade-to=1.34 --node-name-strategy=SessionName --nodeadm-feature-gates=FastImagePull=true", "upgrade upgrade-nodes drain-nodes remove-nodes upgrade-addons"},
		"bottlerocket": {"--unmanaged-nodes --user-data-format=bottlerocket --instance-type-archs=arm64 --set-cluster-dns-ip", ""},
		"bootstrap.sh": {"--unmanaged-nodes --user-data-format=bootstrap.sh --kubernetes-version=1.32 --ami=" + amazonLinux2, ""},
		"private":      {"--private-subnets --ip-family=ipv6", ""},
		"auto":         {"--auto-mode --upgrade-to=1.34 --log-bucket=logs", "node-pool upload-node-logs upgrade upgrade-nodes upgrade-addons"},
		"logs":         {"--log-bucket=logs --enable-cluster-logging", "upload-node-logs"},
	} {
		t.Run(name, func(t *testing.T) {
			shell := testkit.NewShell(t, "cmd/kubetest2-phasegate", "cmd/kubetest2-tester-phasegate")
			job := []string{filepath.Join(testkit.Root(), "hack", "fake-aws"), "kubetest2-phasegate", "--provider=eks", "--nodes=2", "--up", "--down", "--test=phasegate"}
			output := shell.Run(0, append(job, strings.Fields(c.flags)...)...).Output
			testkit.Contains(t, output, "fake-aws: nothing is left in the account")
			testkit.Lacks(t, output, "not all", "X-Amz-Signature")
			cases := testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml")
			for _, boundary := range strings.Fields("control-plane create-addons nodes wait-addons " + c.phases) {
				cases.Passed(t, boundary, boundary+"/apiserver")
			}
		})
	}
}

func TestAFaultAfterTheControlPlaneFailsTheSuiteBeforeAnyNodeGroup(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Behaviour{BreakEndpointAt: "eks:CreateAddon"}})
	before := account.List()
	var output string
	var cases testkit.Cases
	testkit.AtTheLimit(t, 4*time.Second, func(limit string) string {
		shell := newShell(t, account)
		output = shell.Run(1, append(prowJob, "--suite-timeout="+limit)...).Output
		cases = testkit.ReadJUnit(t, shell.Dir, "_artifacts", "junit_phasegate.xml")
		return cases["create-addons/apiserver"]
	}, "failed: ", "no apiserver is behind the endpoint")
	testkit.Contains(t, output, "the readiness suite failed")
	cases.Passed(t, "control-plane/apiserver", "down")
	if cases["nodes"] != "skipped" || account.Count("eks:CreateNodegroup") > 0 {
		t.Errorf("nodes is %q, after %d calls", cases["nodes"], account.Count("eks:CreateNodegroup"))
	}
	account.IsAsItWas(before)
}

// killAt runs a command, and kills it as the account carries out its first call of an action.
func killAt(account fakeaws.Tested, shell *testkit.Shell, action string, argv ...string) {
	started := make(chan *testkit.Running, 1)
	account.Intercept(func(call fakeaws.Call) fakeaws.Fault {
		if call.Action != action {
			return fakeaws.NoFault
		}
		(<-started).Signal(syscall.SIGKILL)
		return fakeaws.LoseReply
	})
	command := shell.Start(argv...)
	started <- command
	command.Exits(128 + int(syscall.SIGKILL))
	account.Intercept(nil)
}

func TestUnmanagedNodesAfterAKillAndALostRunDirectory(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Behaviour{RoleLag: 2}})
	before, shell := account.List(), newShell(t, account)
	killAt(account, shell, "autoscaling:CreateAutoScalingGroup",
		"phasegate", "up", "--provider=eks", "--run-id=Killed.1", "--nodes=2", "--unmanaged-nodes", "--ami=ami-0000000000000a001", "--user-data-format=nodeadm")

	testkit.Contains(t, shell.Run(0, "phasegate", "up", "--nodes=3", "--timeout=90s").Output, "control-plane (done earlier)", "✓ wait-addons")
	if nodes := shell.Run(0, "kubectl", "--kubeconfig=.phasegate/kubeconfig", "get", "nodes").Stdout; strings.Count(nodes, " Ready ") != 3 {
		t.Errorf("the nodes are:\n%s", nodes)
	}
	if count := account.Count("autoscaling:CreateAutoScalingGroup"); count != 1 {
		t.Errorf("the group was created %d times", count)
	}
	testkit.Must(t, os.RemoveAll(filepath.Join(shell.Dir, ".phasegate")))
	shell.Run(0, "phasegate", "down", "--provider=eks", "--run-id=Killed.1")
	account.IsAsItWas(before)
}

func TestTheJanitorDeletesOnlyExpiredRunsAndOnlyWhenTold(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	strangersRole(t, account, "phasegate-untagged-cluster", "eks.amazonaws.com", "AmazonEKSClusterPolicy")
	strangersNetwork(t, account, []string{"a"}, "Name", "phasegate-old")
	live := newRun(t, account, Options{Run: "live", Nodes: 1}).mustAct().settled(account)
	faraway := newRun(t, account, Options{Run: "faraway", Region: "eu-west-1", TTL: time.Nanosecond})
	testkit.Must(t, faraway.act(testkit.Context(t), rolesPhase))
	before, shell := account.List(), newShell(t, account)

	newRun(t, account, Options{Run: "old", Owner: "ci", Nodes: 1, TTL: time.Nanosecond}).mustAct().settled(account)
	testkit.Must(t, newRun(t, account, Options{Run: "half", UnmanagedNodes: true, TTL: time.Nanosecond}).act(testkit.Context(t), rolesPhase))
	all := account.List()
	listed := shell.Run(0, "phasegate", "janitor").Stdout
	testkit.Contains(t, listed, "run old of ci", "cluster phasegate-old", "node group phasegate-old-nodes", "instance profile phasegate-half-nodes", "2 runs found")
	testkit.Lacks(t, listed, "live", "faraway", "untagged")
	account.IsAsItWas(all)

	shell.Run(0, "phasegate", "janitor", "--provider=eks", "--region=us-west-2", "--yes")
	account.IsAsItWas(before)
	testkit.Must(t, live.down())
	testkit.Must(t, faraway.down())
}

func TestADryRunAndBadFlagsTouchNothing(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	shell := newShell(t, account)
	for _, command := range [][]string{{"phasegate", "up"}, {"phasegate", "run"}, {"kubetest2-phasegate", "--up", "--down"}} {
		testkit.Contains(t, shell.Run(0, append(command, "--provider=eks", "--run-id=x", "--addons=coredns", "--dry-run")...).Stdout,
			"control-plane, after network and roles\n", "wait-addons, after nodes\n", "vpc phasegate-x", "role phasegate-x-cluster",
			"add-on coredns:default, after the nodes", "node group phasegate-x-nodes: 3 nodes")
	}
	testkit.Contains(t, shell.Run(0, "phasegate", "up", "--provider=eks", "--run-id=x", "--dry-run", "--private-subnets", "--ip-family=ipv6",
		"--enable-cluster-logging", "--addons=aws-ebs-csi-driver", "--upgrade-to=1.34").Stdout,
		"nat, after network\n", "nodes, after create-addons and nat\n", "a nat gateway and its elastic ip", "egress-only gateway",
		"log group /aws/eks/phasegate-x/cluster", "a role and a pod identity association", "Kubernetes 1.33", "upgrade-addons, after upgrade-nodes\n")
	testkit.Lacks(t, shell.Run(0, "phasegate", "up", "--dry-run", "--until=controllers").Stdout, "nodes")
	for flag, want := range map[string]string{
		"--efa": "does not support kubetest2-eksapi's --efa", "--zone-type=local-zone": "--zone-type=local-zone, only availability-zone",
		"--nodeadm-feature-gates=Fast": "NAME=true or NAME=false", "--up-cluster-header=x": "NAME:VALUE", "--node-ready-timeout=-1s": "negative",
	} {
		testkit.Contains(t, shell.Run(2, "phasegate", "up", "--provider=eks", flag).Stderr, want)
	}
	blocked := shell.Run(2, "phasegate", "up", "--provider=eks", "--dry-run",
		"--ami-type=AL2_x86_64", "--upgrade-to=1.33", "--log-bucket=a b", "--up-cluster-header=Bearer hunter2:x")
	testkit.Contains(t, blocked.Stderr, "ends at Kubernetes 1.32", "--log-bucket takes", "--up-cluster-header has a name or a value")
	testkit.Lacks(t, blocked.Stdout+blocked.Stderr, "hunter2")
	if written := got(os.ReadDir(shell.Dir)); len(written) > 0 || len(account.Calls()) > 0 {
		t.Errorf("it wrote %v, and made %d calls", written, len(account.Calls()))
	}
}

func TestTheTimeoutFlagShortensACloudsLimits(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{Delay: time.Hour}})
	account.List() // moto is slow the first time that each service is called
	testkit.AtTheLimit(t, 3*time.Second, func(limit string) string {
		said := newShell(t, account).Run(1, "phasegate", "up", "--provider=eks", "--timeout="+limit, "--run-id=slow").Stderr
		return strings.ReplaceAll(said, "after "+limit, "after LIMIT")
	}, "phase control-plane: cluster phasegate-slow: timed out after LIMIT; last seen: CREATING")
}
