package simulation

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Meddler is asked about each new connection to a pod. Unlike SetFault, it leaves open connections alone.
type Meddler interface {
	// FaultOf is given a Service that leads to the port that was dialled.
	FaultOf(service types.NamespacedName, pod *corev1.Pod) Fault
	// FoundNoEndpoint is told of a connection to a Service that had none.
	FoundNoEndpoint(service types.NamespacedName)
}

// SetMeddler takes effect at once.
func (n *Network) SetMeddler(meddler Meddler) { n.meddler.Store(&meddler) }

func (n *Network) meddledFault(pod *corev1.Pod, leading []*corev1.Service) Fault {
	meddler := n.meddler.Load()
	if meddler == nil {
		return Healthy
	}
	for _, service := range leading {
		if fault := (*meddler).FaultOf(nameOf(service), pod); fault != Healthy {
			return fault
		}
	}
	return Healthy
}

func (n *Network) tellOfNoEndpoint(service *corev1.Service) {
	if meddler := n.meddler.Load(); meddler != nil {
		(*meddler).FoundNoEndpoint(nameOf(service))
	}
}

func nameOf(service *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
}

// Backends returns those that are declared.
func (n *Network) Backends() []Backend {
	n.supervision.mu.Lock()
	defer n.supervision.mu.Unlock()
	return n.supervision.declared
}

// HasImage reports whether it is a backend by image, and stands for that one.
func (b Backend) HasImage(image string) bool { return b.Image != "" && b.byImage().Matches(image) }
