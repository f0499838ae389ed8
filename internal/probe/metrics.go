package probe

import (
	"bytes"
	"context"
	"fmt"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apiserver/pkg/admission"

	"github.com/phasegate/phasegate/internal/kube"
)

// The stable duration histogram will not do: there, a call that fails open looks like a success.
const (
	requestsMetric   = "apiserver_admission_webhook_request_total"
	rejectionsMetric = "apiserver_admission_webhook_rejection_count"
	startMetric      = "process_start_time_seconds"
)

// series is how the apiserver tells webhooks apart: not by their configuration.
type series struct {
	name     string
	mutating bool
}

type seriesOperation struct {
	series
	operation admission.Operation
}

// counters are one apiserver's counts of webhook calls.
type counters struct {
	started  float64
	answers  map[seriesOperation]int
	failures map[series]int
}

func scrape(ctx context.Context, client *kube.Client) (counters, error) {
	response, err := client.Do(ctx, kube.Request{Path: "/metrics", Accept: "text/plain"})
	if err != nil {
		return counters{}, err
	}
	return parseCounters(response.Body)
}

func parseCounters(page []byte) (counters, error) {
	// The page runs to megabytes, of which a few lines matter.
	var wanted bytes.Buffer
	for line := range bytes.Lines(page) {
		for _, name := range []string{requestsMetric, rejectionsMetric, startMetric} {
			if bytes.HasPrefix(line, []byte(name)) {
				wanted.Write(line)
			}
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return counters{}, fmt.Errorf("reading /metrics: %w", err)
	}
	counts := counters{answers: map[seriesOperation]int{}, failures: map[series]int{}}
	for _, metric := range families[startMetric].GetMetric() {
		counts.started = metric.GetUntyped().GetValue()
	}
	for _, metric := range families[requestsMetric].GetMetric() {
		if label(metric, "rejected") == "false" { // rejections are counted below, by cause
			counts.add(metric, label(metric, "code") == "200")
		}
	}
	for _, metric := range families[rejectionsMetric].GetMetric() {
		counts.add(metric, label(metric, "error_type") == "no_error")
	}
	return counts, nil
}

func (c counters) add(metric *dto.Metric, answered bool) {
	hook := series{name: label(metric, "name"), mutating: label(metric, "type") == "admit"}
	if count := int(metric.GetUntyped().GetValue()); answered {
		c.answers[seriesOperation{hook, admission.Operation(label(metric, "operation"))}] += count
	} else {
		c.failures[hook] += count
	}
}

func label(metric *dto.Metric, name string) string {
	for _, pair := range metric.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
