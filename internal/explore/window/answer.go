package window

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/simulation"
)

// Webhooks, conversions and APIServices are held in the same way: the Service's pods are Ready, and do not answer.

// answerWindows opens one when a Service that has yet to answer is registered, and when one that is registered gets new pods.
func answerWindows(s *Stage, w *write) (opened []*window) {
	template := s.templateOf(w)
	for _, one := range s.allCallers() {
		for _, used := range one.calls() {
			service := used.service()
			registered := one.object == w.after && w.asksFor() && !s.proven[service]
			renewed := template != nil && s.leadsTo(service.Namespace, service.Name, template.Pod) && s.cluster.Stored(one.object.key) != nil
			if !registered && !renewed {
				continue
			}
			if next := s.answerWindow(one, service); next != nil {
				opened = append(opened, next)
			}
		}
	}
	return opened
}

func (s *Stage) answerWindow(of *caller, service types.NamespacedName) *window {
	var opened *window
	switch of.kind() {
	case Conversion:
		opened = conversionWindow(of)
	case APIService:
		opened = apiServiceWindow(of)
	default:
		opened = s.webhookWindow(service)
	}
	if opened == nil {
		return nil
	}
	opened.subject = of.object
	opened.part = service.String()
	opened.cause = "service/" + service.String()
	opened.silence = &silence{service: service, warm: map[types.UID]bool{}}
	if s.proven[service] {
		for _, pod := range s.storedIn(kube.Pods.Plural+"/"+service.Namespace, "") {
			opened.silence.warm[pod.UID] = true
		}
	}
	ownNeeds := opened.needs
	opened.needs = func(other *window) bool {
		switch other.id.Kind {
		case Pods:
			return s.leadsTo(service.Namespace, service.Name, other.template.Pod)
		case Endpoints:
			return other.subject.place() == service.String()
		case CA:
			return s.callers[other.subject.key] != nil && s.callers[other.subject.key].callsService(service)
		}
		return is(ownNeeds, other)
	}
	// The command may also try the Service, or one of its pods, by itself.
	throughAPIServer := opened.meets
	spoils := opened.spoils
	opened.meets = func(r *Request) bool {
		return throughAPIServer(r) || r.isProxyTo(service.Namespace, service.Name) || s.reachesPodOf(r, service)
	}
	opened.spoils = func(r *Request) bool {
		if r.reachesPod() {
			return slices.Contains(r.unreached, service)
		}
		return spoils(r)
	}
	return opened
}

func (s *Stage) reachesPodOf(r *Request, service types.NamespacedName) bool {
	return r.isOf(kube.Pods) && r.reachesPod() &&
		s.leadsTo(service.Namespace, service.Name, as[corev1.Pod](s.stored(kube.Pods.Plural, r.Namespace, podName(r))))
}

// meddler is the stage, as the pod network sees it.
type meddler struct{ *Stage }

func (s meddler) FaultOf(service types.NamespacedName, pod *corev1.Pod) simulation.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	fault := simulation.Healthy
	for _, w := range s.windows {
		if !w.isOpen() || w.silence == nil || w.silence.service != service || w.silence.warm[pod.UID] {
			continue
		}
		w.silence.faulty = cmp.Or(w.silence.faulty, pod.UID)
		if !s.options.OnePod || w.silence.faulty == pod.UID {
			w.caught = true
			fault = s.options.Fault
		}
	}
	if fault != simulation.Healthy {
		s.noteUnreached(service)
	}
	return fault
}

func (s meddler) FoundNoEndpoint(service types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteUnreached(service)
}

func (s *Stage) noteUnreached(service types.NamespacedName) {
	for _, r := range s.underWay {
		if r.Verb != "watch" && !slices.Contains(r.unreached, service) {
			r.unreached = append(r.unreached, service)
		}
		// A port-forward is answered first, and reaches the pod later.
		if r.Subresource == "portforward" && r.Code != 0 {
			s.countAnswer(r)
		}
	}
}
