package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/testing/peers"
)

// BenchmarkApply gives each trial a fresh cluster, so that every write is a creation.
func BenchmarkApply(b *testing.B) {
	var manifest strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&manifest, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: small-%d\ndata:\n  number: '%[1]d'\n", i)
	}
	commands := map[string][]string{
		peers.Phasegate: {"phasegate", "apply", "-f", "small.yaml"},
		peers.Kubectl:   {"kubectl", "apply", "--server-side", "-f", "small.yaml"},
	}
	results := compare("Applying 4,000 small objects", 3, each(commands, func(argv []string, _ float64) time.Duration {
		c := startCluster(b)
		defer c.close()
		c.sh.Write("small.yaml", manifest.String())
		return timed(c.sh, argv...)
	})...)
	target(b, "÷ kubectl apply --server-side", results.ratio(peers.Phasegate, peers.Kubectl), 0.5)
}
