package races

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/lab"
)

var statusUndefined = race{
	Race: Race{
		Name: "status-undefined", Summary: "a custom resource with no status is taken for a healthy one",
		Upstream: "https://github.com/fluxcd/kustomize-controller/issues/387",
	},
	open: func(b *lab.Bench, _ bool) window {
		b.Open(b.Apply(lab.CRD{}.String())...)
		gadget := lab.Gadget("v1", "one", "version: first")
		return window{
			close: func() { reconcileGadget(b, "first", 1) }, naive: kstatusCurrent(b, gadget),
			gate: b.Apply(gadget), reason: "no controller has written its status",
			request: useGadget(b, "first"), symptom: "not found",
		}
	},
}

// reconcileGadget does the work of the controller that is being held back: it makes a ConfigMap, and then says so.
func reconcileGadget(b *lab.Bench, version string, generation int) {
	b.Apply(lab.ConfigMap("made", version))
	b.Patch(lab.Gadgets.Path(b.Name, "one", "status"),
		fmt.Sprintf(`{"status": {"observedGeneration": %d, "conditions": [{"type": "Ready", "status": "True"}]}}`, generation))
}

func useGadget(b *lab.Bench, version string) func() error {
	return func() error {
		made, err := kube.Call[corev1.ConfigMap](b.Ctx, b.Client(b.Cluster), kube.Request{Path: kube.ConfigMaps.Path(b.Name, "made")})
		if err == nil && made.Data["verdict"] != version {
			return fmt.Errorf("what the controller made is still of the %s version", made.Data["verdict"])
		}
		return err
	}
}
