package eks

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestLogsFailOnAReadyNodeUntilItsKubeletAnswers(t *testing.T) {
	testkit.Long(t)
	slow := patient
	slow.SigningLag = time.Hour
	account, ctx := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: slow}), testkit.Context(t)
	r := newRun(t, account, Options{Nodes: 2, UnmanagedNodes: true})
	testkit.Must(t, r.up(createAddonsPhase))
	testkit.Must(t, r.ungated(phase.Nodes))
	r.proves(checks.Nodes(2))
	r.staysShut(r.alone(phase.Nodes), "kubelets pending: 0/2 answer", "tls: internal error")

	pod := r.readyPods("aws-node", 2)[0]
	logs := func() error {
		return r.client().CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).Do(ctx).Error()
	}
	fails(t, logs(), "tls: internal error")
	account.Behave(patient)
	testkit.Must(t, r.up(phase.Nodes))
	fails(t, logs(), "the container is simulated") // which is the answer of the kubelet itself
	testkit.Must(t, r.down())
}

func TestJudgingKubelets(t *testing.T) {
	nodes := []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}
	forbidden := apierrors.NewForbidden(corev1.Resource("nodes"), "a", errors.New(`User "ci" cannot get resource "nodes/proxy" in API group ""`))
	for reason, c := range map[string]struct {
		failures []error
		state    gate.State
		proof    gate.Proof
	}{
		"2 kubelets answered":         {[]error{nil, nil}, gate.Holds, gate.Full},
		"nodes/proxy":                 {[]error{forbidden, forbidden}, gate.Holds, gate.Partial},
		"1/2 answer; node/b: timeout": {failures: []error{nil, errors.New("timeout")}, state: gate.Pending},
		"there is no ready node":      {state: gate.Pending},
	} {
		seen := judgeKubelets(nodes[:len(c.failures)], c.failures)
		testkit.Contains(t, seen.Reason, reason)
		if seen.State != c.state || seen.Proof != c.proof {
			t.Errorf("%s: it is %v, with proof %v", reason, seen.State, seen.Proof)
		}
	}
}
