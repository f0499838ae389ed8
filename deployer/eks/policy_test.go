package eks

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/framework/phase"
	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func documentedActions(t *testing.T, sid string) []string {
	_, block, _ := strings.Cut(testkit.Read(t, testkit.Root(), "docs", "eks.md"), "```json")
	block, _, _ = strings.Cut(block, "```")
	var policy struct {
		Statement []struct {
			Sid    string
			Action []string
		}
	}
	testkit.Must(t, json.Unmarshal([]byte(block), &policy))
	for _, statement := range policy.Statement {
		if statement.Sid == sid {
			return statement.Action
		}
	}
	t.Fatalf("the policy has no statement %s", sid)
	return nil
}

// newAccount checks the calls that arrive. This also covers those that no test brings about, and rights that are not needed.
func TestThePolicyIsExactlyTheCallsInTheSource(t *testing.T) {
	services := map[string]string{"awseks": "eks", "elb": "elasticloadbalancing", "elbv2": "elasticloadbalancing"}
	var called []string
	bySDK, byOwnClient := regexp.MustCompile(`(\w+)\.(\w+)Input\{`), regexp.MustCompile(`call\(ctx, (\w+)Service, "(\w+)"`)
	for _, dir := range []string{"deployer/eks", "internal/cloud/eksaccount"} {
		for _, file := range got(filepath.Glob(filepath.Join(testkit.Root(), dir, "*.go"))) {
			source := testkit.Read(t, file)
			for _, input := range append(bySDK.FindAllStringSubmatch(source, -1), byOwnClient.FindAllStringSubmatch(source, -1)...) {
				if renamed, ok := services[input[1]]; ok {
					input[1] = renamed
				}
				if !strings.HasSuffix(file, "_test.go") {
					called = append(called, input[1]+":"+input[2])
				}
			}
		}
	}
	documented := documentedActions(t, "Called")
	if missing, spare := fakeaws.Without(called, documented), fakeaws.Without(documented, called); len(missing)+len(spare) > 0 {
		t.Errorf("the policy lacks %q, and need not have %q", missing, spare)
	}
	if !slices.Contains(documentedActions(t, "Implied"), "iam:PassRole") {
		t.Error("the policy does not let EKS be given its roles")
	}
}

// Every option here was accepted by the release, whose policy a user may still have.
func TestTheReleasedPolicyStillServes(t *testing.T) {
	account, ctx := newAccount(t, fakeaws.Config{}), testkit.Context(t)
	before, released := account.List(), strings.Fields(testkit.Read(t, "testdata", "released-policy.txt"))
	account.Deny(fakeaws.Without(documentedActions(t, "Called"), released)...)
	r := newRun(t, account, Options{Run: "released", Nodes: 1, Addons: []string{ebsAddon}, LogBucket: "logs"})
	testkit.Must(t, r.act(ctx, phase.Nodes))
	r.settled(account).mustAct()
	testkit.Must(t, r.janitor().Delete(ctx, r.hear))
	account.IsAsItWas(before)
	testkit.Contains(t, r.output(), "needs IAM rights but gets none", "lacks the policy node-logs",
		"not authorized to perform ssm:SendCommand", "any nat gateway of the run is left")
}
