package kops_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/deployer/kops"
	"github.com/phasegate/phasegate/internal/testing/fakekops"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const (
	roles = " --instance-group-roles=control-plane,apiserver"
	skew  = " --ignore-kubelet-version-skew"
)

func TestARollingUpdateFailsUngatedAndPassesGated(t *testing.T) {
	shell, cloud := setUp(t)
	d := drive(t, shell, cloud, kops.Options{Nodes: 2, KubernetesVersion: "1.33.4", UpgradeTo: cloud.URL() + "/markers/v1.34.2/stable.txt"})
	testkit.Must(t, d.start(testkit.Context(t), "validate")())
	shell.Run(0, "phasegate", "apply", "-f", testkit.Root()+"/e2e/contract/testdata/app.yaml")
	cloud.Inject(fakekops.UpdateRestartsAPI)

	boot := cloud.Inject(fakekops.NoBoot)
	shell.Run(0, "kops", "edit", "cluster", "--set=cluster.spec.kubernetesVersion=1.34.0")
	shell.Run(0, strings.Fields("kops update cluster --yes"+roles)...)
	testkit.Contains(t, shell.Run(1, strings.Fields("kops rolling-update cluster --yes"+roles)...).Stderr, "Unable to reach the kubernetes API.")
	boot()
	shell.Run(0, "phasegate", "wait", "apiserver")

	// The same steps under the same fault, with gates between them.
	changes := func() []string { return calls(cloud, "edit", "update", "rolling-update") }
	earlier := len(changes())
	boot, rollWorkers := cloud.Inject(fakekops.NoBoot), cloud.Inject(fakekops.RollSkipsWorkers)
	ctx, stop := context.WithCancel(testkit.Context(t))
	wait := d.start(ctx, "")
	d.await("upgrade-control-plane waiting: apiserver: ")
	testkit.Lacks(t, strings.Join(changes()[earlier:], "\n"), "rolling-update")
	boot()

	// A cluster whose workers were not rolled validates, and must not pass for upgraded.
	d.await("roll-nodes waiting: kubelet-versions: 1/3 at v1.34.2")
	shell.Run(0, "kops", "validate", "cluster", "--wait=1m")
	stop()
	if wait() == nil {
		t.Fatal("the upgrade passed with old kubelets")
	}
	rollWorkers()
	testkit.Must(t, d.start(testkit.Context(t), "")())

	const update, roll = "update cluster --name=" + name + " --yes --create-kube-config=false", "rolling-update cluster --name=" + name + " --yes"
	want := []string{
		"edit cluster --name=" + name + " --set=cluster.spec.kubernetesVersion=" + cloud.URL() + "/markers/v1.34.2/v1.34.2",
		update + roles, roll + roles, update + skew, roll, roll, update + skew + " --prune",
	}
	if got := changes()[earlier:]; !slices.Equal(got, want) {
		t.Errorf("the steps were\n%s", strings.Join(got, "\n"))
	}
	for _, invariant := range []string{"apiserver", "crd/gadgets.example.test"} {
		if !regexp.MustCompile(`roll-control-plane lapse: ` + invariant + ` lapsed at \S+ for [\d.]+m?s`).MatchString(d.events()) {
			t.Errorf("no outage of %s was reported with its length:\n%s", invariant, d.events())
		}
	}
	if versions := shell.Run(0, "kubectl", "get", "nodes", "-o=jsonpath={..kubeletVersion}").Stdout; versions != "v1.34.2 v1.34.2 v1.34.2" {
		t.Errorf("the kubelets have %s", versions)
	}
}

func TestAnUpgradeWaitsForThePlan(t *testing.T) {
	shell, _ := setUp(t)
	early := "apiVersion: phasegate/v1\nphases:\n- {name: early, before: nodes, wait: [deploy/web]}\n"
	for plan, want := range map[string][]string{
		"apiVersion: phasegate/v1\n": {"upgrade-control-plane, after validate\n"},
		early:                        {"upgrade-control-plane, after validate and early/ready\n"},
		early + "- {name: late, run: [\"true\"]}\n": {"late, after validate and early/ready and nodes\n  upgrade-control-plane, after late\n"},
	} {
		shell.Write("plan.yaml", plan)
		testkit.Contains(t, shell.Run(0, phasegate("run", "plan.yaml", "--upgrade-to=1.34.3", "--dry-run")...).Stdout, want...)
	}
}
