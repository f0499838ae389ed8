package bench

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/testing/peers"
	"github.com/phasegate/phasegate/internal/testing/testkit"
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
	const controlPlane, whole, first = "up --until control-plane", "up --nodes 3", "up --until control-plane, the first time"
	cache := filepath.Join(sh.Dir, "cache")
	sh.Env = append(sh.Env, "XDG_CACHE_HOME="+cache)
	sh.Run(0, "phasegate", "run", "--until", "control-plane")
	up := func(name string, flags ...string) contender {
		return contender{name: name, run: func(float64) time.Duration {
			if name == first {
				testkit.Must(b, os.RemoveAll(cache))
			}
			defer func() {
				sh.Run(0, "phasegate", "down")
				testkit.Must(b, os.RemoveAll(filepath.Join(sh.Dir, "_artifacts")))
			}()
			return timed(sh, append([]string{"phasegate", "up"}, flags...)...)
		}}
	}
	results := compare("Starting a cluster", 11, up(controlPlane, "--until", "control-plane"), up(whole, "--nodes", "3"), envtestStart(sh), up(first, "--until", "control-plane"))
	target(b, controlPlane+" ÷ envtest", results.ratio(controlPlane, peers.Envtest), 0.8)
	target(b, whole+" ÷ envtest", results.ratio(whole, peers.Envtest), 0.95)
}

// envtestStart is a bare apiserver and etcd.
func envtestStart(sh *testkit.Shell) contender {
	return contender{name: peers.Envtest, run: func(float64) time.Duration {
		began, running := time.Now(), sh.Start("peer", "envtest")
		running.Await("started")
		defer running.Exits(0)
		return time.Since(began)
	}}
}
