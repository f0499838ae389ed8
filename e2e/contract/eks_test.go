package contract

import (
	"testing"

	"github.com/phasegate/phasegate/internal/fakeaws"
	"github.com/phasegate/phasegate/internal/testkit"
)

func init() {
	register("eks", func(t *testing.T, shell *testkit.Shell) world {
		account := fakeaws.ForTest(t, fakeaws.Config{Programs: testkit.Programs(t), Behaviour: fakeaws.Awkward})
		shell.Env = append(shell.Env, account.Env()...)
		before := account.List()
		// A stalled call keeps the phase that runs beside the failing one from finishing.
		denied := func(action string, stalled ...string) fault {
			faults := map[string]fakeaws.Fault{action: fakeaws.Deny}
			for _, other := range stalled {
				faults[other] = fakeaws.Throttle
			}
			return fault{reason: "not authorized to perform " + action, inject: func() func() {
				account.Intercept(func(call fakeaws.Call) fakeaws.Fault { return faults[call.Action] })
				return func() { account.Intercept(nil) }
			}}
		}
		return world{
			flags:  []string{"--nodes=2", "--addons=vpc-cni:latest,coredns"},
			phases: []string{"resolve-addons", "network", "roles", "control-plane", "create-addons", "nodes", "wait-addons"},
			faults: map[string]fault{
				"resolve-addons": denied("eks:DescribeAddonVersions"), "network": denied("ec2:CreateSubnet", "iam:GetRole"),
				"roles":         denied("iam:AttachRolePolicy", "ec2:ModifyVpcAttribute"),
				"create-addons": denied("eks:CreateAddon"), "nodes": denied("eks:CreateNodegroup"),
			},
			logs: []string{"eks-health.txt"},
			left: func() []string { return fakeaws.Without(account.List(), before) },
		}
	})
}
