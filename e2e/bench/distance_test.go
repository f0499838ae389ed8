package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/peers"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// roundTrips are those of the two links that are compared.
var roundTrips = [2]time.Duration{20 * time.Millisecond, 100 * time.Millisecond}

// trip is a command's cost on one link.
type trip struct {
	took                  samples
	requests, connections []int
}

func median(counts []int) int { return slices.Sorted(slices.Values(counts))[len(counts)/2] }

// acrossLinks prints how many round trips each command takes, which is the slope of its time between the two links.
// It returns phasegate's, and how many more requests it sends on the slower one.
func (c cluster) acrossLinks(title string, commands map[string][]string, usualTrials map[string]int) (slope float64, moreRequests int) {
	distant := c.behindLink()
	heading(title)
	fmt.Printf("| | Round trips | At %s | At %s | Requests, besides watches | Connections |\n|%s\n", roundTrips[0], roundTrips[1], strings.Repeat(" --- |", 6))
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		var trips [2]trip
		for range cmp.Or(*trials, usualTrials[name], 7) {
			for i := range trips {
				distant.roundTrip.Store(int64(roundTrips[i]))
				distant.connections.Store(0)
				began := time.Now()
				trips[i].took = append(trips[i].took, timed(c.sh, commands[name]...))
				trips[i].connections = append(trips[i].connections, int(distant.connections.Load()))
				trips[i].requests = append(trips[i].requests, len(slices.DeleteFunc(c.requestsSince(began), isWatch)))
			}
		}
		near, far := trips[0], trips[1]
		count := float64(far.took.median()-near.took.median()) / float64(roundTrips[1]-roundTrips[0])
		fmt.Printf("| %s | %.1f | %s | %s | %d and %d | %d |\n", name, count,
			shown(near.took.median()), shown(far.took.median()), median(near.requests), median(far.requests), median(far.connections))
		if name == peers.Phasegate {
			slope, moreRequests = count, median(far.requests)-median(near.requests)
		}
	}
	fmt.Println()
	return slope, moreRequests
}

// isWatch picks the requests that the audit log may not have yet, since it notes each as it ends.
func isWatch(request lab.Request) bool { return request.Verb == "watch" }

func BenchmarkDistantCRDs(b *testing.B) {
	c := startCluster(b)
	defer c.close()
	c.attempt(func(bench *lab.Bench) {
		bench.Open(bench.Apply(crds("served", 100)...)...)
		slope, moreRequests := c.acrossLinks("Waiting for 100 served CRDs on a slow link", c.waitsForCRDs(bench), map[string]int{peers.Kubectl: 1})
		target(b, "round trips", slope, 10)
		target(b, "more requests on the slower link", float64(moreRequests), 0)
	})
}

func BenchmarkDistantCertManager(b *testing.B) {
	path := testkit.ThirdParty(b, "cert-manager/cert-manager.yaml")
	c := startCluster(b)
	defer c.close()
	c.sh.Run(0, "phasegate", "apply", "-f", path)
	const kubectl = "kubectl wait --for=condition=Established crd --all; kubectl rollout status deployment -n cert-manager"
	slope, _ := c.acrossLinks("Waiting for cert-manager on a slow link", map[string][]string{
		peers.Phasegate: {"phasegate", "wait", "-f", path}, peers.Kubectl: {"sh", "-ec", kubectl}, peers.Kstatus: {"peer", "kstatus", path},
	}, map[string]int{peers.Kubectl: 3})
	target(b, "round trips", slope, 14)
}
