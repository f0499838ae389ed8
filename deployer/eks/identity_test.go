package eks

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const ebsAddon = "aws-ebs-csi-driver"

// readyPods waits until a workload of kube-system has so many, and no others.
func (r *run) readyPods(workload string, count int) (pods []corev1.Pod) {
	r.t.Helper()
	client := r.client().CoreV1().Pods(metav1.NamespaceSystem)
	testkit.Eventually(r.t, func() error {
		pods = got(client.List(r.t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=" + workload})).Items
		if len(pods) != count || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !kube.IsPodReady(&pod) }) {
			return fmt.Errorf("%s has %d pods, or some are not ready", workload, len(pods))
		}
		return nil
	})
	return pods
}

func TestAPodAdmittedBeforeTheWebhookKnowsItsRoleNeverGetsCredentials(t *testing.T) {
	testkit.Long(t)
	slow := patient
	slow.IdentityLag = time.Hour
	account, ctx := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: slow}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1, Addons: []string{ebsAddon}})
	testkit.Must(t, r.up(phase.Nodes))
	r.staysShut(r.alone(identityPhase), "credentials/kube-system/ebs-csi-controller-sa pending", "EKS's webhook did not add "+credentialsVariable)

	t.Log("without the gate the add-on stays DEGRADED, even once the webhook has caught up")
	testkit.Must(t, r.ungated(waitAddonsPhase))
	early := r.readyPods("ebs-csi-controller", 2)
	account.Behave(patient)
	testkit.Must(t, r.up(identityPhase))
	r.staysShut(r.alone(waitAddonsPhase), "addon/"+ebsAddon+" pending: DEGRADED")

	t.Log("pods admitted after the gate have them")
	for _, pod := range early {
		if len(pod.Spec.Containers[0].Env) > 0 {
			t.Errorf("%s was given %v", pod.Name, pod.Spec.Containers[0].Env)
		}
		testkit.Must(t, r.client().CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	}
	testkit.Must(t, r.up(""))

	t.Log("the probe is admitted at the restricted level")
	restricted := []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	got(r.client().CoreV1().Namespaces().Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, restricted, metav1.PatchOptions{}))
	delete(r.progress, identityPhase)
	testkit.Must(t, r.up(identityPhase))
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestWhichAddonsGetARole(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	nodeRole := strangersRole(t, account, "team-nodes", "ec2.amazonaws.com", "AmazonEKSWorkerNodePolicy")
	for name, c := range map[string]struct {
		options Options
		// accounts get a role, and agents is how many times the agent is created or upgraded.
		accounts string
		agents   int
	}{
		"none needs one":     {Options{Addons: []string{"vpc-cni", "coredns"}}, "[]", 0},
		"two need one":       {Options{Addons: []string{ebsAddon, webhookAddon}}, "[kube-system/ebs-csi-controller-sa amazon-cloudwatch/cloudwatch-agent]", 1},
		"the agent is named": {Options{Addons: []string{identityAgent, ebsAddon}}, "[kube-system/ebs-csi-controller-sa]", 1},
		"an upgrade":         {Options{Addons: []string{ebsAddon}, UpgradeTo: "1.34"}, "[kube-system/ebs-csi-controller-sa]", 2},
		"auto mode":          {Options{Addons: []string{ebsAddon}, AutoMode: true}, "[kube-system/ebs-csi-controller-sa]", 0},
		"managed nodes hide their role from pods": {Options{Addons: []string{ebsAddon}, NodeRoleARN: nodeRole}, "[kube-system/ebs-csi-controller-sa]", 1},
		"unmanaged nodes share theirs":            {Options{Addons: []string{ebsAddon}, NodeRoleARN: nodeRole, UnmanagedNodes: true}, "[]", 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRun(t, account, c.options)
			testkit.Must(t, r.act(testkit.Context(t), resolvePhase))
			resolved := r.provider().journal.read()
			addons := fmt.Sprint(resolved.Addons, resolved.Upgrade.Addons)
			if fmt.Sprint(resolved.Identities) != c.accounts || strings.Count(addons, identityAgent) != c.agents {
				t.Errorf("%v get a role, with the add-ons %s", resolved.Identities, addons)
			}
		})
	}
}

func TestAnExistingAddonRoleIsUsedAndStays(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	role := strangersRole(t, account, "team-addons", podsService, "service-role/AmazonEBSCSIDriverPolicy")
	before := account.List()
	r := newRun(t, account, Options{Nodes: 1, Addons: []string{ebsAddon}, AddonRoleARN: role}).mustAct()
	testkit.Contains(t, sent(account, "eks:CreatePodIdentityAssociation"), role)
	testkit.Lacks(t, sent(account, "iam:CreateRole"), podsService)
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}
