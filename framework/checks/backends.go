package checks

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/causes"
	"github.com/phasegate/phasegate/internal/kube/mark"
	"github.com/phasegate/phasegate/internal/kube/probe"
)

// backends are the pods that an apiserver's calls to a Service can land on.
// The zero value stands for a webhook that is called by URL.
type backends struct {
	call probe.Call
	// caller is the object that names the Service.
	caller metav1.Object
	pods   []backend
	// draining is set while an old pod may still hold the apiserver's open connection.
	draining bool
	standIn  bool
	// gap is why there may be more backends than these.
	gap string
}

type backend struct {
	pod  *corev1.Pod
	port int32
	// verify checks its certificate, once in a look.
	verify func() error
}

// findBackends requires the Service to exist and every pod behind it to be ready. The caller is the object that names the Service.
func findBackends(ctx context.Context, view *kube.View, caller metav1.Object, call probe.Call, servicePort *int32) (backends, error) {
	found := backends{call: call, caller: caller, standIn: mark.Lists(caller, mark.StandIn, call.Namespace, call.Service)}
	name := kube.Services.Name(call.Namespace, call.Service)
	unseen := func(err error) (backends, error) {
		found.gap, err = gapOf("the pods behind "+name+" were not seen", err)
		return found, err
	}
	preloadEndpoints(view, call.Namespace)
	service, err := fetch[corev1.Service](ctx, view, kube.Services.In(call.Namespace), call.Service)
	if err != nil {
		return unseen(err)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return found, nil
	}
	number := int32(443)
	if servicePort != nil {
		number = *servicePort
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == number })
	if i < 0 {
		return found, notYet("%s has no port %d", name, number)
	}
	behind, err := readEndpoints(ctx, view, service)
	if isNotReady(err) {
		return found, fmt.Errorf("%s%s%w", name, causes.LeadsTo, err)
	} else if err != nil {
		return unseen(err)
	}
	found.draining = behind.draining
	// A stand-in can answer a moment before its mark is written, so a simulated pod counts as one unless marked otherwise.
	if slices.ContainsFunc(behind.pods, mark.IsSimulatedPod) && !mark.Lists(caller, mark.Backend, call.Namespace, call.Service) {
		found.standIn = true
	}
	for _, pod := range behind.pods {
		if port, ok := kube.TargetPort(pod, service.Spec.Ports[i]); ok {
			found.pods = append(found.pods, backend{pod, port, sync.OnceValue(func() error { return call.Verify(ctx, view, pod, port) })})
		}
	}
	switch {
	case len(behind.pods) > 0 && len(found.pods) == 0:
		return found, notYet("%s: no pod has a port named %s", name, service.Spec.Ports[i].TargetPort.StrVal)
	case behind.foreign > 0 && behind.foreign+len(found.pods) > 1:
		found.gap = fmt.Sprintf("%s of %s are not pods and cannot be asked", text.Count(behind.foreign, "endpoint"), name)
	}
	return found, nil
}

// verifyAhead starts on the certificates, so that the tunnels open while the look waits for the apiserver.
func (b backends) verifyAhead() {
	if len(b.call.CABundle) > 0 {
		for _, one := range b.pods {
			go one.verify() //nolint:errcheck // it keeps its result for whoever calls it next
		}
	}
}

// ask has every pod answer for itself. It returns why some could not be asked, if so.
func (b backends) ask(ctx context.Context, view *kube.View) (gap string, err error) {
	errs := make([]error, len(b.pods))
	var asked sync.WaitGroup
	for i, one := range b.pods {
		asked.Go(func() {
			// One dropped tunnel should not cost the proof.
			errs[i] = b.call.Ask(ctx, view, one.pod, one.port, one.verify)
			if probe.IsUnasked(errs[i]) {
				errs[i] = b.call.Ask(ctx, view, one.pod, one.port, func() error { return b.call.Verify(ctx, view, one.pod, one.port) })
			}
		})
	}
	asked.Wait()
	for i, err := range errs {
		if probe.IsBusy(err) {
			return "", err
		} else if probe.IsUnasked(err) {
			gap = fmt.Sprintf("%s could not be asked directly: %v", b.pods[i], err)
		} else if err != nil {
			return "", b.blame(ctx, view, b.pods[i], err)
		}
	}
	return gap, nil
}

func (b backend) String() string { return kube.Pods.Name(b.pod.Namespace, b.pod.Name) }

// podFault is what asking pods gives, unless the apiserver is too busy to pass the question on.
type podFault struct {
	error
	pod         types.UID
	certificate bool
}

func (f podFault) Unwrap() error { return f.error }

func (b backends) blame(ctx context.Context, view *kube.View, one backend, err error) error {
	if b.lacksBundle(err.Error()) {
		return podFault{despiteStatus(notYet("%s", b.whyNoBundle(ctx, view))), one.pod.UID, true}
	}
	reason := because(kube.Services.Name(b.call.Namespace, b.call.Service), view.Blame(fmt.Sprintf("%s is Ready, but %v", one, err)))
	return podFault{despiteStatus(notYet("%s", reason)), one.pod.UID, probe.IsUntrusted(err)}
}

// complete extends an observation that holds to every backend. The apiserver
// keeps its connection open, so a call through it proves only one.
func (b backends) complete(
	ctx context.Context, view *kube.View, observation gate.Observation, calledThrough bool,
) (gate.Observation, error) {
	if len(b.pods) > 1 || (len(b.pods) == 1 && (b.draining || !calledThrough)) {
		gap, err := b.ask(ctx, view)
		if err != nil {
			return none, err
		}
		observation = observation.Weakened(gate.Partial, gap)
		if gap == "" {
			did := "answered directly, with a certificate that the caBundle verifies"
			if b.call.Review == nil {
				did = "served a certificate that the caBundle verifies"
			}
			observation = observation.With(text.Count(len(b.pods), "pod") + " " + did)
		}
	} else if len(b.pods) == 1 && len(b.call.CABundle) > 0 {
		// It has answered, but perhaps on a connection from before its certificate changed.
		switch err := b.pods[0].verify(); {
		case probe.IsUntrusted(err):
			return none, b.blame(ctx, view, b.pods[0], err)
		case probe.IsBusy(err):
			return none, err
		case probe.IsUnasked(err) && kube.MayPass(err):
			observation = observation.Weakened(gate.Partial, fmt.Sprintf("the certificate of %s was not seen: %v", b.pods[0], err))
		}
	}
	observation = observation.Weakened(gate.Partial, b.gap)
	if b.standIn {
		observation = observation.Weakened(gate.Simulated, "a stand-in answers for "+kube.Services.Name(b.call.Namespace, b.call.Service))
	}
	return observation, nil
}
