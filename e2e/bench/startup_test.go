package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/peers"
	"github.com/phasegate/phasegate/internal/testkit"
)

func BenchmarkVersion(b *testing.B) {
	sh := testkit.NewShell(b)
	results := compare("Printing the version", 41, each(
		map[string][]string{peers.Phasegate: {"phasegate", "version"}, peers.Kubectl: {"kubectl", "version", "--client"}},
		func(argv []string, _ float64) time.Duration { return timed(sh, argv...) })...)
	target(b, "÷ kubectl version --client", results.ratio(peers.Phasegate, peers.Kubectl), 1)
}

func BenchmarkUp(b *testing.B) {
	sh := peers.NewShell(b)
	sh.Env = append(sh.Env, "TEST_ASSET_ETCD="+testkit.Tool(b, "etcd", "etcd"))
	up := func(name string, flags ...string) contender {
		return contender{name: name, run: func(float64) time.Duration {
			defer func() {
				sh.Run(0, "phasegate", "down")
				testkit.Must(b, os.RemoveAll(filepath.Join(sh.Dir, "_artifacts")))
			}()
			return timed(sh, append([]string{"phasegate", "up"}, flags...)...)
		}}
	}
	envtest := contender{name: peers.Envtest, run: func(float64) time.Duration {
		began, running := time.Now(), sh.Start("peer", "envtest")
		running.Await("started")
		defer running.Exits(0)
		return time.Since(began)
	}}
	const controlPlane, whole = "up --until control-plane", "up --nodes 3"
	results := compare("Starting a cluster", 11, up(controlPlane, "--until", "control-plane"), up(whole, "--nodes", "3"), envtest)
	for name, most := range map[string]float64{controlPlane: 0.8, whole: 1} {
		target(b, fmt.Sprintf("%s ÷ envtest", name), results.ratio(name, peers.Envtest), most)
	}
}
