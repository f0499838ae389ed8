package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/job/record"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// exploreAgainstOneRun returns the ratio of their times, and the last exploration. Both start their own clusters.
func exploreAgainstOneRun(sh *testkit.Shell, title, script string, code int) (float64, *record.Exploration) {
	const explore, plain = "phasegate explore", "one plain run, on a new cluster"
	var report record.Report
	results := compare(title, 3,
		contender{name: explore, run: func(float64) time.Duration {
			began := time.Now()
			printed := sh.Run(code, "phasegate", "explore", "-o", "json", "--", "sh", "-ec", script).Stdout
			testkit.Must(sh.T, json.Unmarshal([]byte(printed), &report))
			return time.Since(began)
		}},
		contender{name: plain, run: func(float64) time.Duration { return timed(sh, "phasegate", "run", "--", "sh", "-ec", script) }})
	fmt.Printf("- %s\n", report.Counts())
	return results.ratio(explore, plain), report.Exploration
}

func BenchmarkExploreSound(b *testing.B) {
	sh := testkit.NewShell(b)
	sh.Write("hook.yaml", "---\n"+strings.Join([]string{lab.Deployment("hook", 1, ""), lab.Service("hook"), lab.Webhook{}.String()}, "\n---\n"))
	const script = `for NS in a b c d; do
  kubectl create namespace $NS
  sed "s/\$NS/$NS/g" hook.yaml | kubectl -n $NS apply -f -
  phasegate wait webhook/$NS
  kubectl -n $NS create configmap next
done`
	ratio, found := exploreAgainstOneRun(sh, "Exploring a sound script", script, 0)
	if len(found.Windows) != 20 {
		b.Errorf("it opens %d windows, not 20", len(found.Windows))
	}
	target(b, "runs", float64(found.Runs), 6)
	target(b, "÷ one run", ratio, 6)
}

func BenchmarkExploreCertManager(b *testing.B) {
	sh := testkit.NewShell(b)
	sh.Write("install.yaml", testkit.Read(b, testkit.ThirdParty(b, "cert-manager/cert-manager.yaml")))
	sh.Write("issuer.yaml", "---\n"+issuer)
	const script = "kubectl apply -f install.yaml; kubectl -n cert-manager rollout status deployment; sleep 1; kubectl apply -f issuer.yaml"
	ratio, _ := exploreAgainstOneRun(sh, "Finding the race in an install of cert-manager", script, 1)
	target(b, "÷ one run", ratio, 10)
}
