package eks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

const webhookAddon = "amazon-cloudwatch-observability"

const gatewayCRD = `{"metadata":{"name":"gateways.gateway.networking.k8s.io","annotations":{"api-approved.kubernetes.io":"unapproved"}},
"spec":{"group":"gateway.networking.k8s.io","scope":"Namespaced","names":{"plural":"gateways","kind":"Gateway"},
"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`

func post(ctx context.Context, client *kubernetes.Clientset, path, object string) error {
	return client.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(ctx).Error()
}

func (r *run) client() *kubernetes.Clientset {
	return got(kubernetes.NewForConfig(got(gate.LoadCluster(r.provider().Kubeconfig(), "")).Config))
}

// staysShut runs phases until they have said all these things, and requires them not to have passed by then.
func (r *run) staysShut(phases []phase.Phase, reasons ...string) {
	r.t.Helper()
	ctx, stop := context.WithCancel(testkit.Context(r.t))
	defer stop()
	heard := &run{}
	err := phase.Runner{Provider: r.provider(), Phases: phases, Events: func(event report.Event) {
		heard.hear(event)
		if !slices.ContainsFunc(reasons, func(reason string) bool { return !strings.Contains(heard.output(), reason) }) {
			stop()
		}
	}}.Run(ctx, "")
	testkit.Contains(r.t, heard.output(), reasons...)
	if _, shut := errors.AsType[*gate.Error](err); !shut {
		r.t.Fatalf("the gate did not stay shut: %v", err)
	}
}

// proves waits for a check to hold.
func (r *run) proves(check gate.Check) {
	r.t.Helper()
	_, err := gateOf(check).Wait(testkit.Context(r.t), got(gate.LoadCluster(r.provider().Kubeconfig(), "")))
	testkit.Must(r.t, err)
}

// alone is one phase, needing no other.
func (r *run) alone(name string) []phase.Phase {
	phases := r.provider().Phases()
	chosen := phases[slices.IndexFunc(phases, func(p phase.Phase) bool { return p.Name == name })]
	chosen.Needs = nil
	return []phase.Phase{chosen}
}

// One cluster serves every step, since starting one is most of the cost.
func TestAddonsAreAwaitedAfterTheNodes(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Awkward})
	newVolume := func() string {
		return *got(account.EC2.CreateVolume(t.Context(), &ec2.CreateVolumeInput{AvailabilityZone: aws.String(fakeaws.Region + "a"), Size: aws.Int32(1)})).VolumeId
	}
	retained, imported := newVolume(), newVolume()
	before := account.List()
	r := newRun(t, account, Options{Nodes: 2, Addons: []string{"vpc-cni:latest", "coredns:default", webhookAddon}})
	testkit.Must(t, r.up(createAddonsPhase))

	t.Log("waiting before the nodes takes neither ACTIVE nor 0 of 0 for ready")
	r.staysShut(r.alone(waitAddonsPhase),
		"addon/coredns pending: DEGRADED; InsufficientNumberOfReplicas", "aws-node pending: 0 of 0 pods, because there is no ready node")

	t.Log("the split order passes, through DEGRADED")
	testkit.Must(t, r.up(""))
	testkit.Contains(t, r.output(),
		"addon/vpc-cni status holds: ACTIVE at v1.20.1-eksbuild.10", "aws-node holds", "coredns holds",
		"controller-manager holds", "mpod.addons.example.test holds")
	testkit.Lacks(t, r.output(), "no workload could be traced")

	t.Log("an add-on that is ACTIVE with ready pods is still not proven while its webhook is down")
	client, ctx := r.client(), testkit.Context(t)
	setFault := func(fault string) {
		got(client.CoreV1().Services("amazon-cloudwatch").Patch(ctx, webhookAddon+"-webhook-service", types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"phasegate/fault":`+fault+`}}}`), metav1.PatchOptions{}))
	}
	setFault(`"closed"`)
	testkit.Eventually(t, func() error { // the fault reaches the simulation through a watch
		results, _ := gate.Gate{Checks: []gate.Check{checks.Webhook(webhookAddon)}}.Once(ctx, got(gate.LoadCluster(r.provider().Kubeconfig(), "")))
		if !slices.ContainsFunc(results, func(result gate.Result) bool { return result.State == gate.Pending }) {
			return fmt.Errorf("the webhook is not down: %v", results)
		}
		return nil
	})
	r.staysShut(r.alone(waitAddonsPhase), "mpod.addons.example.test pending")
	setFault("null")

	t.Log("a static cluster is proven and left alone")
	earlier := len(account.Calls())
	static := newRun(t, account, Options{Run: "guest", StaticClusterName: "phasegate-r1", Addons: []string{"coredns"}})
	testkit.Must(t, static.up(""))
	static.Addons, static.progress = []string{"coredns:v1.12.4-eksbuild.1"}, nil
	fails(t, static.up(""), "broken", "it is at v1.12.3-eksbuild.1, not v1.12.4-eksbuild.1")
	if testkit.Must(t, static.down()); len(mutations(account.Calls()[earlier:])) > 0 {
		t.Errorf("it called %v", mutations(account.Calls()[earlier:]))
	}

	t.Log("a later up resizes the group")
	r.Nodes = 3
	testkit.Must(t, r.up(phase.Nodes))
	testkit.Contains(t, r.output(), "nodes holds: 3/3 ready")

	t.Log("a Service's load balancer is removed by its own controller")
	got(client.CoreV1().Services("default").Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}))
	testkit.Eventually(t, func() error {
		if len(got(client.CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})).Finalizers) == 0 {
			return errors.New("it has no load balancer")
		}
		return nil
	})

	t.Log("volumes that no tag ties to the cluster go too, if they would have gone with their claims")
	for name, spec := range map[string]string{
		"csi":      `"persistentVolumeReclaimPolicy":"Delete","csi":{"driver":"ebs.csi.aws.com","volumeHandle":"` + newVolume() + `"}`,
		"in-tree":  `"persistentVolumeReclaimPolicy":"Delete","awsElasticBlockStore":{"volumeID":"aws://us-west-2a/` + newVolume() + `"}`,
		"gone":     `"persistentVolumeReclaimPolicy":"Delete","csi":{"driver":"ebs.csi.aws.com","volumeHandle":"vol-0123456789abcdef0"}`,
		"retained": `"persistentVolumeReclaimPolicy":"Retain","csi":{"driver":"ebs.csi.aws.com","volumeHandle":"` + retained + `"}`,
		"imported": `"persistentVolumeReclaimPolicy":"Delete","csi":{"driver":"ebs.csi.aws.com","volumeHandle":"` + imported + `"}`,
	} {
		annotations := `{"pv.kubernetes.io/provisioned-by":"ebs.csi.aws.com"}`
		if name == "imported" {
			annotations = "{}"
		}
		testkit.Must(t, post(ctx, client, "/api/v1/persistentvolumes",
			`{"metadata":{"name":"`+name+`","annotations":`+annotations+`},"spec":{"capacity":{"storage":"1Gi"},"accessModes":["ReadWriteOnce"],`+spec+`}}`))
	}
	testkit.Must(t, post(ctx, client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", gatewayCRD))
	testkit.Eventually(t, func() error {
		return post(ctx, client, "/apis/gateway.networking.k8s.io/v1/namespaces/default/gateways", `{"apiVersion":"gateway.networking.k8s.io/v1","kind":"Gateway","metadata":{"name":"edge"}}`)
	})
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
	testkit.Contains(t, r.output(), "deleting service/default/web", "deleting gateway/default/edge")
	testkit.Lacks(t, r.output(), "deleting load balancer", "may be left")
}

func TestOnlyAddonsThatNodesNeedComeBeforeThem(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{Addons: []string{"vpc-cni", "kube-proxy", "coredns", "metrics-server", webhookAddon}})
	testkit.Must(t, r.act(testkit.Context(t), createAddonsPhase))
	made := slices.DeleteFunc(account.List(), func(line string) bool { return !strings.HasPrefix(line, "add-on ") })
	const ours = " of phasegate-r1"
	if !slices.Equal(made, []string{"add-on " + identityAgent + ours, "add-on kube-proxy" + ours, "add-on vpc-cni" + ours}) {
		t.Errorf("before the nodes there is %q", made)
	}
	testkit.Must(t, r.down())
}

func TestAResizeWaitsOutAnUpdateOfEKSsOwn(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{Nodes: 1}).mustAct().settled(account)
	account.Behave(fakeaws.Behaviour{HiddenUpdates: 2})
	r.Nodes = 2
	testkit.Contains(t, r.mustAct().output(), "update in progress")
	testkit.Must(t, r.down())
}

func TestNodesThatFailAreExplainedAndReplaced(t *testing.T) {
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Behaviour{NodesNeverJoin: true}})
	before := account.List()
	r := newRun(t, account, Options{Nodes: 2})
	consoles := func() []string {
		logs := t.TempDir()
		testkit.Must(t, r.provider().DumpLogs(testkit.Context(t), logs))
		return append(got(filepath.Glob(filepath.Join(logs, "console-i-*.log"))), filepath.Join(logs, "eks-health.txt"))
	}
	fails(t, r.up(""), "phase nodes: broken", "CREATE_FAILED; NodeCreationFailure: Instances failed to join the kubernetes cluster (i-")
	saved := consoles()
	if len(saved) != 3 || testkit.Read(t, saved[0]) == "" {
		t.Fatalf("the logs are %v", saved)
	}
	testkit.Contains(t, testkit.Read(t, saved[2]), "node group phasegate-r1-nodes: CREATE_FAILED; NodeCreationFailure")

	t.Log("with no CNI the nodes join, but are never ready")
	account.Behave(fakeaws.Behaviour{})
	daemonSets, ctx := r.client().AppsV1().DaemonSets(metav1.NamespaceSystem), testkit.Context(t)
	cni := got(daemonSets.Get(ctx, "aws-node", metav1.GetOptions{}))
	testkit.Must(t, daemonSets.Delete(ctx, cni.Name, metav1.DeleteOptions{}))
	fails(t, r.up(""), "NodeCreationFailure: Unhealthy nodes in the kubernetes cluster")

	account.Behave(fakeaws.Behaviour{JoinTimeout: time.Minute})
	cni.ObjectMeta = metav1.ObjectMeta{Name: cni.Name}
	got(daemonSets.Create(ctx, cni, metav1.CreateOptions{}))
	testkit.Must(t, r.up(""))
	if saved := consoles(); len(saved) != 1 {
		t.Errorf("the consoles of ready nodes were saved: %v", saved)
	}
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestAFailedAddonIsBrokenAndThenReplacedWhereverTheRunResumes(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{Nodes: 1, Addons: []string{"vpc-cni"}}).mustAct()
	connected, cluster, name := got(r.provider().connect(t.Context())), "phasegate-r1", "vpc-cni"
	becomes := func(state gate.State, reason string) {
		testkit.Eventually(t, func() error {
			if seen := judgeAddon(addon{name, defaultVersion}, got(connected.Addon(t.Context(), cluster, name))); seen.State != state || !strings.Contains(seen.Reason, reason) {
				return errors.New(seen.Reason)
			}
			return nil
		})
	}
	for _, resumed := range []string{createAddonsPhase, phase.Nodes, waitAddonsPhase} {
		got(eksOf(account).DeleteAddon(t.Context(), &awseks.DeleteAddonInput{ClusterName: &cluster, AddonName: &name}))
		testkit.Eventually(t, func() error {
			return eksaccount.ErrorOf(eksOf(account).CreateAddon(t.Context(), &awseks.CreateAddonInput{ClusterName: &cluster, AddonName: &name}))
		})
		becomes(gate.Broken, "CREATE_FAILED; ConfigurationConflict")
		delete(r.progress, resumed)
		testkit.Must(t, r.act(testkit.Context(t), resumed))
		becomes(gate.Holds, "ACTIVE")
	}
	testkit.Must(t, r.down())
}

func TestALibrarysTokenIsRenewedUntilDown(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{})
	testkit.Must(t, r.act(testkit.Context(t), phase.ControlPlane))
	p := r.provider()
	p.tokens.every = 10 * time.Millisecond
	config := got(gate.LoadCluster(p.Kubeconfig(), "")).Config
	testkit.Lacks(t, testkit.Read(t, p.Kubeconfig()), "k8s-aws-v1", fakeaws.SecretKey)
	first := testkit.Read(t, config.BearerTokenFile)
	testkit.Eventually(t, func() error {
		if token := testkit.Read(t, config.BearerTokenFile); token != first {
			return fakeaws.VerifyToken(t.Context(), token, "phasegate-r1", time.Now())
		}
		return errors.New("the token is the same")
	})
	testkit.Must(t, p.Down(testkit.Context(t), nil))
	if left := got(os.ReadDir(r.Dir)); len(left) > 0 {
		t.Errorf("Down left %v", left)
	}
}
