package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// crds have schemas of about 10 kB, in groups of ten.
func crds(domain string, count int) []string {
	var fields []string
	for i := range 50 {
		fields = append(fields, fmt.Sprintf("field%d: {type: string, description: %q}", i, strings.Repeat("What the field is for. ", 7)))
	}
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kind%[1]ds.%[2]s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: Kind%[1]d, plural: kind%[1]ds}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s}}}}}}]}}`, i, fmt.Sprintf("g%d.%s.example.test", i/10, domain), strings.Join(fields, ", ")))
	}
	return all
}

// tenant is a namespace with 20 CRDs, a webhook and 100 pods. Every other one's webhook fails open.
func tenant(number int) string {
	name := fmt.Sprint("tenant-", number)
	manifests := append(crds(name, 20), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}", lab.Webhook{FailOpen: number%2 == 1}.String())
	namespaced := []string{lab.Service("hook"), lab.Deployment("hook", 2, "")}
	for i := range 7 {
		namespaced = append(namespaced, lab.Deployment(fmt.Sprint("app-", i), 14, ""))
	}
	for _, manifest := range namespaced {
		manifests = append(manifests, strings.Replace(manifest, "metadata: {", "metadata: {namespace: $NS, ", 1))
	}
	return strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "$NS", name)
}

const nodesPerTenant = 10

// digestion lets the install's own load pass: the controller manager takes up new kinds every 30 seconds.
const digestion = 45 * time.Second

// BenchmarkScale grows one cluster tenfold, and waits for all of it at both sizes.
func BenchmarkScale(b *testing.B) {
	c := startCluster(b)
	defer c.close()
	var seconds, mebibytes, sent []float64
	var rows []string
	installed := 0
	for _, tenants := range []int{5, 50} {
		testkit.Must(b, c.Local.SetNodes(b.Context(), simulation.NodeGroup{Name: lab.Workers.Name, Count: tenants * nodesPerTenant}))
		for ; installed < tenants; installed += 5 {
			apply := []string{"phasegate", "apply"}
			for i := range 5 {
				apply = append(apply, "-f", c.sh.Write(fmt.Sprint(installed+i, ".yaml"), tenant(installed+i)))
			}
			c.sh.Run(0, apply...)
		}
		time.Sleep(digestion)
		var took samples
		var peaks []float64
		var requests, readings []int
		for range cmp.Or(*trials, 7) {
			began := time.Now()
			result := c.sh.Run(0, "peer", "peak-memory", "phasegate", "wait", "-A")
			took = append(took, time.Since(began))
			testkit.Contains(b, result.Stderr, " 0 partial")
			peak, err := strconv.ParseFloat(result.Stdout, 64)
			testkit.Must(b, err)
			peaks = append(peaks, peak/1024)
			audited := c.requestsSince(began)
			requests = append(requests, len(audited))
			readings = append(readings, scrapes(audited))
		}
		seconds, mebibytes = append(seconds, took.median().Seconds()), append(mebibytes, slices.Max(peaks))
		sent = append(sent, float64(median(requests)))
		rows = append(rows, fmt.Sprintf("| %d CRDs, %d webhooks, %d nodes, %d pods | %s | %.0f MiB | %d | %d |",
			20*tenants, tenants, nodesPerTenant*tenants, 100*tenants, took.cells(), slices.Max(peaks), median(requests), median(readings)))
	}
	heading("wait -A on a large cluster")
	fmt.Printf("| | Median | Middle half | Trials | Peak memory | Requests | Scrapes |\n|%s\n%s\n\n", strings.Repeat(" --- |", 7), strings.Join(rows, "\n"))
	target(b, "time for ten times the work", seconds[1]/seconds[0], 12)
	target(b, "requests for ten times the work", sent[1]/sent[0], 10)
	target(b, "memory for ten times the work", mebibytes[1]/mebibytes[0], 12)
	target(b, "peak MiB", mebibytes[1], 300)
}

func scrapes(requests []lab.Request) (count int) {
	for _, request := range requests {
		if request.RequestURI == "/metrics" {
			count++
		}
	}
	return count
}
