package eks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestLogsAreKeptAndTheirGroupGoesAfterTheCluster(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{Behaviour: fakeaws.Behaviour{AgentLag: 2}}), testkit.Context(t)
	before := account.List()
	r := newRun(t, account, Options{Nodes: 2, UnmanagedNodes: true, ClusterLogging: true, LogBucket: "s3://logs/ci/"})
	testkit.Must(t, r.act(ctx, waitAddonsPhase))
	testkit.Contains(t, string(got(account.CallLogs(ctx, "DescribeLogGroups", "{}"))), fmt.Sprintf(`"retentionInDays": %d`, logRetentionDays))

	t.Log("a command that does not wait for the SSM agent is refused")
	p := r.provider()
	connected := got(p.connect(ctx))
	_, err := connected.RunScript(ctx, *got(p.groupInstances(ctx, connected))[0].InstanceId, "true")
	fails(t, err, "InvalidInstanceId")

	dir := t.TempDir()
	testkit.Must(t, r.mustAct().provider().DumpLogs(ctx, dir))
	testkit.Contains(t, testkit.Read(t, dir, "control-plane-kube-apiserver-0a1b.log"), "the cluster is CREATING")
	uploads := strings.Join(account.Uploads(), " ")
	for _, moment := range []string{"up", "down"} {
		if strings.Count(uploads, "s3://logs/ci/node-logs/phasegate-r1/"+moment+"/i-") != 2 {
			t.Errorf("%s: the nodes sent %s", moment, uploads)
		}
	}

	t.Log("EKS makes a group that is deleted too soon again, without tags")
	got(account.CallLogs(ctx, "DeleteLogGroup", fmt.Sprintf(`{"logGroupName":%q}`, eksaccount.LogGroupName(r.Run))))
	testkit.Must(t, r.down())
	testkit.Contains(t, r.output(), "deleting log group /aws/eks/phasegate-r1/cluster")
	account.IsAsItWas(before)
}

func TestAStrangersLogGroupOfOurNameStays(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	got(account.CallLogs(ctx, "CreateLogGroup", `{"logGroupName":"/aws/eks/phasegate-taken/cluster","tags":{"team":"audit"}}`))
	before := account.List()
	r := newRun(t, account, Options{Run: "taken", ClusterLogging: true})
	fails(t, r.act(ctx, ""), "log group /aws/eks/phasegate-taken/cluster", "without the tags of run taken")
	testkit.Must(t, r.down())
	account.IsAsItWas(before)
}
