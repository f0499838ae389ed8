package kops

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestEachScopeCountsOnlyItsOwnFailures(t *testing.T) {
	with := func(kind, role, message string) string {
		failure := `{"type":"` + kind + `","name":"x","message":"` + message + `"`
		if role != "" {
			failure += `,"instanceGroup":{"metadata":{"name":"g"},"spec":{"role":"` + role + `"}}`
		}
		return `{"failures":[` + failure + `}],"nodes":[{"name":"i-1","role":"control-plane","status":"True"}]}`
	}
	const nothing scope = -1
	for output, widestThatHolds := range map[string]scope{
		`{"nodes":[{"role":"control-plane"}]}`: wholeCluster,
		`{}`:                                   nothing,
		`{"nodes":[{"role":"node"}]}`:          nothing,

		with("InstanceGroup", "Node", "is missing from the cloud provider"): controlPlane,
		with("InstanceGroup", "Bastion", "did not have enough nodes"):       controlPlane,
		with("Pod", "", "is pending"):                                       controlPlane,
		with("Pod", "ControlPlane", "is not ready (c1)"):                    controlPlane,
		with("Node", "ControlPlane", "is not ready"):                        controlPlaneWithoutCNI,
		with("Node", "ControlPlane", "is missing kube-scheduler pod"):       nothing,
		with("Machine", "APIServer", "has not yet joined cluster"):          nothing,
		with("Machine", "Master", "has not yet joined cluster"):             nothing,
		with("dns", "", "placeholder"):                                      nothing,
		with("SomethingNew", "", "unheard of"):                              nothing,
	} {
		var result kopscli.Validation
		testkit.Must(t, json.Unmarshal([]byte(output), &result))
		for _, s := range []scope{controlPlaneWithoutCNI, controlPlane, wholeCluster} {
			if seen := s.judge(result); (seen.State == gate.Holds) != (s <= widestThatHolds) {
				t.Errorf("scope %d is %s (%s) on %s", s, seen.State, seen.Reason, output)
			}
		}
	}
}

func TestAGroupIsAwaitedOnlyForNodesThatWillCome(t *testing.T) {
	for spec, want := range map[string]int{
		`{"role":"Node","minSize":3}`:           3,
		`{"role":"Node","minSize":0}`:           0,
		`{"role":"Node"}`:                       1,
		`{"role":"Node","manager":"Karpenter"}`: 0,
		`{"role":"Bastion","minSize":1}`:        0,
	} {
		var group kopscli.InstanceGroup
		testkit.Must(t, json.Unmarshal([]byte(`{"spec":`+spec+`}`), &group))
		if got := group.LeastNodes(); got != want {
			t.Errorf("%s is awaited for %d nodes, not %d", spec, got, want)
		}
	}
}

func TestALongIntervalAlsoSpacesTheValidationsThatFail(t *testing.T) {
	for interval, want := range map[time.Duration]time.Duration{0: longestPause, time.Second: longestPause, time.Minute: time.Minute} {
		soFar := tally{wanted: streak{passes: 1, interval: interval}, began: time.Now().Add(-time.Hour)}
		before := time.Now()
		soFar.add(gate.NotYet("a node is missing"))
		if soFar.next.Before(before.Add(want)) || soFar.next.After(time.Now().Add(want)) {
			t.Errorf("with an interval of %s, the pause is %s", interval, soFar.next.Sub(before))
		}
	}
}
