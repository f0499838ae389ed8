package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
	"github.com/phasegate/phasegate/internal/testing/peers"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// settle is ample for a contender to start and to begin waiting.
const settle = 1500 * time.Millisecond

// afterEvent starts a command, makes the event happen within one interval once that has settled, and times its exit from there.
func afterEvent(sh *testkit.Shell, argv []string, interval time.Duration, offset float64, event func()) time.Duration {
	running := sh.Start(argv...)
	time.Sleep(settle + time.Duration(offset*float64(interval)))
	if running.HasEnded() {
		sh.T.Fatalf("%s ended before the event:\n%s", argv, running.Output())
	}
	event()
	happened := time.Now()
	running.Exits(0)
	return time.Since(happened)
}

func BenchmarkRollout(b *testing.B) {
	c := startCluster(b)
	defer c.close()
	rollout := func(name string, most int, interval time.Duration) contender {
		return contender{name: name, most: most, run: func(offset float64) (took time.Duration) {
			c.attempt(func(b *lab.Bench) {
				const replicas = 3
				b.Apply(lab.Deployment("web", replicas, lab.StayPending))
				pods := b.Pods("web", replicas)
				b.StartPods(pods[1:]...)
				argv := peers.Waits(c.sh, b.Name, b.Applied())[name]
				if name == peers.Kubectl {
					argv = []string{"kubectl", "rollout", "status", "-n", b.Name, "deployment/web"}
				}
				took = afterEvent(c.sh, argv, interval, offset, func() {
					b.Patch(kube.Pods.Path(b.Name, pods[0], "status"), `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`)
				})
			})
			return took
		}}
	}
	results := compare("From a Deployment's last pod turning ready to the exit", 41,
		rollout(peers.Phasegate, 0, 0), rollout(peers.Kubectl, 0, 0), rollout(peers.Kstatus, 0, 0), rollout(peers.Helm, 7, 0), rollout(peers.E2EFramework, 5, 5*time.Second))
	target(b, "÷ kubectl rollout status", results.ratio(peers.Phasegate, peers.Kubectl), 1)
	target(b, "÷ kstatus", results.ratio(peers.Phasegate, peers.Kstatus), 1.25)
}

func BenchmarkWebhook(b *testing.B) {
	c := startCluster(b)
	defer c.close()
	const failOpen, loop = "phasegate, failurePolicy Ignore", "kubectl in a 1 s retry loop"
	webhook := func(name, script string) contender {
		return contender{name: name, run: func(offset float64) (took time.Duration) {
			c.attempt(func(b *lab.Bench) {
				b.Serve(lab.Policy)
				b.Open(b.Apply(lab.Deployment("hook", 1, ""), lab.Service("hook"), lab.Webhook{FailOpen: name == failOpen}.String())...)
				script := fmt.Sprintf(b.Expand(script), peers.WriteChart(c.sh, b.Applied()))
				took = afterEvent(c.sh, []string{"sh", "-c", script}, time.Second, offset, b.Break(simulation.Closed))
			})
			return took
		}}
	}
	const wait = "exec phasegate wait -f %s"
	results := compare("From a webhook starting to answer to the exit", 15, webhook(peers.Phasegate, wait), webhook(failOpen, wait),
		webhook(loop, "until kubectl create configmap next -n $NS --dry-run=server; do sleep 1; done # %s"))
	target(b, "÷ the loop", results.ratio(peers.Phasegate, loop), 1.0/3)
	target(b, "÷ the loop, failurePolicy Ignore", results.ratio(failOpen, loop), 1.0/3)
}

func (c cluster) waitsForCRDs(bench *lab.Bench) map[string][]string {
	waits := peers.Waits(c.sh, bench.Name, bench.Applied())
	file := waits[peers.Phasegate][3]
	waits[peers.Kubectl] = []string{"kubectl", "wait", "--for=condition=Established", "--timeout=5m", "-f", file}
	delete(waits, peers.Helm) // it cannot wait without applying
	return waits
}

func BenchmarkServedCRDs(b *testing.B) {
	c := startCluster(b)
	defer c.close()
	c.attempt(func(bench *lab.Bench) {
		bench.Open(bench.Apply(crds("served", 100)...)...)
		contenders := each(c.waitsForCRDs(bench), func(argv []string, _ float64) time.Duration { return timed(c.sh, argv...) })
		for i := range contenders {
			if contenders[i].name == peers.Kubectl {
				contenders[i].most = 3
			}
		}
		results := compare("Waiting for 100 CRDs that are served already", 9, contenders...)
		target(b, "÷ kubectl wait", results.ratio(peers.Phasegate, peers.Kubectl), 1.0/20)
		target(b, "÷ kstatus", results.ratio(peers.Phasegate, peers.Kstatus), 1.4)
	})
}
