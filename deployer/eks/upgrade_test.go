package eks

import (
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func (r *run) nodes() []corev1.Node {
	return got(r.client().CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{})).Items
}

func TestEachStepOfAnUpgradeSucceedsBeforeItIsOver(t *testing.T) {
	testkit.Long(t)
	slow := patient
	slow.VersionLag = time.Hour
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), APIServers: 2, Behaviour: slow})
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1, UpgradeTo: "1.34"})
	testkit.Must(t, r.up(waitAddonsPhase))

	t.Log("a client can still reach an old apiserver")
	testkit.Must(t, r.ungated(upgradePhase))
	testkit.Eventually(t, func() error {
		config := got(gate.LoadCluster(r.provider().Kubeconfig(), "")).Config
		config.Dial = new(net.Dialer).DialContext // which keeps it from sharing a connection
		if answered := got(got(kubernetes.NewForConfig(config)).ServerVersion()).GitVersion; !isMinor(answered, "1.33") {
			return errors.New(answered)
		}
		return nil
	})
	r.staysShut(r.alone(upgradePhase), "apiserver-versions pending", "is still at v1.33")
	account.Behave(patient)
	testkit.Must(t, r.up(upgradePhase))

	t.Log("a node whose instance has gone is still Ready")
	account.Behave(slow)
	old := r.nodes()[0]
	testkit.Must(t, r.ungated(upgradeNodesPhase))
	stale := got(r.client().CoreV1().Nodes().Get(t.Context(), old.Name, metav1.GetOptions{}))
	if !isReady(stale) || slices.Contains(account.List(), "instance "+path.Base(old.Spec.ProviderID)) {
		t.Errorf("%s is not ready, or its instance still runs", old.Name)
	}
	r.staysShut(r.alone(upgradeNodesPhase), "kubelet-versions pending: 1/2 at 1.34; node/"+old.Name)
	account.Behave(patient)
	testkit.Must(t, r.up(upgradeNodesPhase))

	t.Log("an add-on is ACTIVE at its new version while its old pods serve")
	r.readyPods("coredns", 2)
	setTaints := func(taints string) {
		patch := []byte(`{"spec":{"taints":` + taints + `}}`)
		got(r.client().CoreV1().Nodes().Patch(t.Context(), r.nodes()[0].Name, types.MergePatchType, patch, metav1.PatchOptions{}))
	}
	setTaints(`[{"key":"full","effect":"NoSchedule"}]`)
	testkit.Must(t, r.ungated(upgradeAddonsPhase))
	dns := got(got(r.provider().connect(t.Context())).Addon(t.Context(), "phasegate-r1", "coredns"))
	testkit.Contains(t, judgeAddon(addon{"coredns", defaultVersion}, dns).Reason, "ACTIVE at v1.12.3-eksbuild.1")
	r.staysShut(r.alone(upgradeAddonsPhase), "deployment/kube-system/coredns pending")
	setTaints("null")
	testkit.Must(t, r.up(""))
	testkit.Contains(t, r.readyPods("coredns", 2)[0].Spec.Containers[0].Image, "v1.12.3-eksbuild.1")

	for action, count := range map[string]int{"eks:UpdateClusterVersion": 1, "eks:UpdateNodegroupVersion": 1, "eks:UpdateAddon": 2} {
		if account.Count(action) != count {
			t.Errorf("%s was called %d times", action, account.Count(action))
		}
	}
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestUnmanagedNodesAreDrainedBeforeTheyGo(t *testing.T) {
	testkit.Long(t)
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t)})
	before := account.List()
	r := newRun(t, account, Options{Nodes: 2, UnmanagedNodes: true, UpgradeTo: "1.34"})
	testkit.Must(t, r.up(upgradeNodesPhase))
	if count := len(r.nodes()); count != 4 {
		t.Errorf("there are %d nodes", count)
	}
	testkit.Must(t, post(t.Context(), r.client(), "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets",
		`{"metadata":{"name":"dns"},"spec":{"maxUnavailable":0,"selector":{"matchLabels":{"k8s-app":"coredns"}}}}`))
	testkit.Eventually(t, func() error { // until then, an eviction is refused for another reason
		if budget := got(r.client().PolicyV1().PodDisruptionBudgets("kube-system").Get(t.Context(), "dns", metav1.GetOptions{})); budget.Status.ExpectedPods != 2 {
			return errors.New("the budget has no status")
		}
		return nil
	})
	r.staysShut(r.alone(drainPhase), "a disruption budget keeps it; --force-upgrade overrides that")

	r.ForceUpgrade = true
	testkit.Must(t, r.up(drainPhase))
	moved := r.readyPods("coredns", 2)
	testkit.Must(t, r.up(removePhase))
	if stayed := r.readyPods("coredns", 2); stayed[0].UID != moved[0].UID || stayed[1].UID != moved[1].UID || len(r.nodes()) != 2 {
		t.Errorf("pods went with the old nodes, or %d nodes are left", len(r.nodes()))
	}
	testkit.Must(t, r.up(""))
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestABlockedUpgradeSaysWhyAndCanBeForced(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{UpgradeBlocked: true}}), testkit.Context(t)
	r := newRun(t, account, Options{Nodes: 1, UpgradeTo: "1.34", Addons: []string{"coredns:v1.12.3-eksbuild.1", "kube-proxy:v1.33.3-eksbuild.4"}})
	fails(t, r.act(ctx, ""), "phase "+upgradePhase, "upgrade insights with an ERROR status", "--force-upgrade")
	r.ForceUpgrade = true
	testkit.Must(t, r.act(ctx, upgradePhase))
	r.ForceUpgrade = false
	fails(t, r.act(ctx, ""), "phase "+upgradeNodesPhase, "PodEvictionFailure", "--force-upgrade")
	r.ForceUpgrade = true
	r.mustAct()

	t.Log("a pinned add-on moves only if the new version does not support it")
	testkit.Contains(t, sent(account, "eks:UpdateAddon"), "v1.34.0-eksbuild.2")
	testkit.Lacks(t, sent(account, "eks:UpdateAddon"), "coredns")

	t.Log("a run that has lost its directory takes the upgrade as done")
	earlier := len(account.Calls())
	r.progress = nil
	testkit.Must(t, r.provider().forget())
	r.mustAct()
	testkit.Lacks(t, fmt.Sprint(mutations(account.Calls()[earlier:])), "eks:")
	testkit.Must(t, r.down())
}

func TestAnUpgradeResumesAfterAKillInEachPhase(t *testing.T) {
	testkit.Long(t)
	for flag, actions := range map[string][]string{
		"--unmanaged-nodes=false": {"eks:UpdateClusterVersion", "eks:UpdateNodegroupVersion", "eks:UpdateAddon"},
		"--unmanaged-nodes": {
			"ec2:CreateLaunchTemplateVersion", "autoscaling:UpdateAutoScalingGroup", "autoscaling:TerminateInstanceInAutoScalingGroup",
		},
	} {
		t.Run(flag, func(t *testing.T) {
			behaviour := patient
			behaviour.Delay = time.Second // so that the next run meets the update in progress
			account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: behaviour})
			before, shell := account.List(), newShell(t, account)
			up := []string{"phasegate", "up", "--provider=eks", "--nodes=2", "--upgrade-to=1.34", flag}
			for _, action := range actions {
				killAt(account, shell, action, up...)
			}
			shell.Run(0, up...)
			versions := shell.Run(0, "kubectl", "--kubeconfig=.phasegate/kubeconfig", "get", "nodes", "-o=jsonpath={..kubeletVersion}").Stdout
			if versions != "v1.34.0-eks-fa4e000 v1.34.0-eks-fa4e000" || account.Count("eks:UpdateClusterVersion") != 1 {
				t.Errorf("the kubelets are %q, after %d updates of the cluster", versions, account.Count("eks:UpdateClusterVersion"))
			}
			shell.Run(0, "phasegate", "down")
			account.IsAsItWas(before)
		})
	}
}
