package races

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	held "github.com/phasegate/phasegate/internal/explore/window"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

var apiserviceUnavailable = race{
	Race: Race{
		Name: "apiservice-unavailable", Summary: "an aggregated API is registered, and its pod is Ready, before it answers",
		Upstream: "https://github.com/helm/helm/issues/6361", NeedsLocal: needsPods,
	},
	script: &scriptWindows{kind: held.APIService},
	open: func(b *lab.Bench, _ bool) window {
		mend := b.Break(simulation.Closed)
		manifests := []string{lab.Deployment("hook", 1, ""), lab.Service("hook"), lab.APIService}
		installed := b.Apply(manifests...)
		discover := func() error {
			_, err := b.Do(kube.Request{Path: "/apis/metrics.$NS.example.test/v1"})
			return err
		}
		b.Await("the API to be registered", func(context.Context, *kube.View) error {
			if err := discover(); apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
		return window{
			close: mend, naive: kstatusCurrent(b, manifests...),
			gate: installed, reason: "not Available: FailedDiscoveryCheck",
			request: discover, symptom: "service unavailable",
		}
	},
}
