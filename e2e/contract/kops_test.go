package contract

import (
	"slices"
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/testing/fakekops"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func init() {
	register("kops", withKops("1.35.0"))
	for _, version := range []string{"1.31.0", "1.36.0"} {
		register("kops@"+version, func(t *testing.T, shell *testkit.Shell) world {
			testkit.Long(t)
			return withKops(version)(t, shell)
		})
	}
}

func withKops(version string) setUp {
	return func(t *testing.T, shell *testkit.Shell) world {
		cloud := fakekops.In(t, shell)
		cloud.SetVersion(version)
		failing := func(f fakekops.Fault, reason string) fault {
			return fault{inject: func() func() { return cloud.Inject(f) }, reason: reason}
		}
		return world{
			flags:  []string{"--cloud-provider=aws"},
			phases: []string{"spec", "control-plane", "nodes", "validate"},
			faults: map[string]fault{
				"spec":          failing(fakekops.SpecCutShort, "RequestTimeout"),
				"control-plane": failing(fakekops.VPCQuota, "VpcLimitExceeded"),
				"nodes":         failing(fakekops.InstanceQuota, "VcpuLimitExceeded"),
			},
			logs: []string{"kops.log", "cluster.yaml", "instancegroups.yaml", "toolbox-dump.yaml", "control-plane-*/kube-apiserver.log"},
			left: func() []string { return slices.Collect(strings.Lines(cloud.Resources())) },
		}
	}
}
