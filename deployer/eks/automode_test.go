package eks

import (
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestAutoModeWaitsForItsNodeClassAndCountsOnlyItsOwnPool(t *testing.T) {
	testkit.Long(t)
	account := newAccount(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Behaviour{AutoModeLag: time.Hour}})
	before, ctx := account.List(), testkit.Context(t)
	r := newRun(t, account, Options{Nodes: 1, AutoMode: true, LogBucket: "logs"})
	testkit.Must(t, r.up(createAddonsPhase))

	t.Log("the cluster works before it has the default NodeClass")
	if err := r.client().RESTClient().Get().AbsPath(nodeClasses.Path("", "default")).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		t.Errorf("reading it at once gave %v", err)
	}
	r.staysShut(r.alone(poolPhase), "EKS has not made the NodeClass default yet")
	account.Behave(fakeaws.Behaviour{})
	testkit.Must(t, r.up(poolPhase))

	t.Log("a count of all nodes is met by one that takes no ordinary pod")
	r.proves(checks.Nodes(1))
	if nodes := r.nodes(); len(nodes) != 1 || nodes[0].Labels[poolLabel] != "system" {
		t.Errorf("the nodes are %v", nodes)
	}
	withoutPlaceholder := r.alone(phase.Nodes)
	withoutPlaceholder[0].Gate = gateOf(r.provider().nodeChecks()...)
	r.staysShut(withoutPlaceholder, "no node of group phasegate is ready")

	r.Nodes = 2
	testkit.Must(t, r.up(""))
	testkit.Contains(t, r.output(), "2/2 ready")
	testkit.Lacks(t, r.output(), "aws-node", "X-Amz-Signature")
	if uploads := strings.Join(account.Uploads(), " "); strings.Count(uploads, "s3://logs/node-logs/phasegate-r1/up/i-") != 3 {
		t.Errorf("the nodes sent %q", uploads)
	}
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}

func TestAutoModesInstanceProfileIsStillFoundOnceItsRoleHasLeftIt(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	before := account.List()
	r := newRun(t, account, Options{Run: "emptied", AutoMode: true}).mustAct()
	allow := account.Deny("iam:DeleteInstanceProfile")
	fails(t, r.down(), "not authorized to perform iam:DeleteInstanceProfile")
	allow()
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}
