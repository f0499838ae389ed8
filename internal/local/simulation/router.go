package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/pods"
)

// HostedAnnotation makes a stand-in answer for a Service with no pods, as a managed control plane answers for some of its own.
const HostedAnnotation = "phasegate/hosted"

var errRefused = errors.New("connection refused")

// connect serves an apiserver's CONNECT. It reports a failure in the status
// line, the only part of the answer that the apiserver passes on.
func (n *Network) connect(w http.ResponseWriter, request *http.Request) {
	far, err := n.dial(request.Context(), request.RequestURI)
	near, _, hijackErr := http.NewResponseController(w).Hijack()
	if hijackErr != nil {
		return
	}
	defer near.Close()
	if err != nil {
		_, _ = fmt.Fprintf(near, "HTTP/1.1 503 %v\r\n\r\n", err)
		return
	}
	if _, err := io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		far.Close()
		return
	}
	splice(near, far)
}

// relay serves a pod's connection to a Service.
func (n *Network) relay(ctx context.Context, near net.Conn, to netip.AddrPort) {
	far, err := n.dial(ctx, to.String())
	if err != nil {
		near.Close()
		return
	}
	splice(near, far)
}

// splice copies both ways until either side ends.
func splice(a, b io.ReadWriteCloser) {
	ended := make(chan struct{}, 2)
	pour := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go pour(a, b)
	go pour(b, a)
	<-ended
	a.Close()
	b.Close()
}

func (n *Network) dial(ctx context.Context, target string) (net.Conn, error) {
	address, err := netip.ParseAddrPort(target)
	if err != nil {
		return nil, errors.New("no route: a local cluster reaches only its own Services, pods and nodes")
	}
	view := n.session.View(nil)
	ip, port := address.Addr().String(), int32(address.Port())
	services, err := kube.List[corev1.Service](ctx, view, kube.Services.All(), nil)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(services, func(s *corev1.Service) bool { return s.Spec.ClusterIP == ip }); i >= 0 {
		return n.dialService(ctx, view, services[i], port)
	}
	pods, err := kube.List[corev1.Pod](ctx, view, kube.Pods.All(), nil)
	if err != nil {
		return nil, err
	}
	// A pod may use the kubelet's port too, as cert-manager's webhook does.
	isPodsOwn := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Status.PodIP == ip && !pod.Spec.HostNetwork })
	if port == kubeletPort && !isPodsOwn {
		return n.dialKubelet(ctx)
	}
	refusal := errRefused
	for _, pod := range pods {
		// Pods on a node's own network share its address.
		if pod.Status.PodIP != ip {
			continue
		}
		connection, err := n.dialPod(ctx, view, pod, port, fromOutside)
		if err == nil {
			return connection, nil
		} else if errors.Is(err, errRefused) {
			refusal = err
		}
	}
	return nil, refusal
}

// dialService gives each ready endpoint its turn, so that a bad one is met for certain.
func (n *Network) dialService(ctx context.Context, view *kube.View, service *corev1.Service, port int32) (net.Conn, error) {
	if pods.IsAPIServer(service) {
		return n.dialAPIServer(ctx)
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 {
		return nil, errRefused
	}
	if _, hosted := service.Annotations[HostedAnnotation]; hosted {
		return serveStandIn(n.authority.Server())
	}
	owned := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	published, err := kube.List[discoveryv1.EndpointSlice](ctx, view, kube.EndpointSlices.In(service.Namespace), owned)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, slice := range published {
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready) {
				names = append(names, endpoint.TargetRef.Name)
			}
		}
	}
	if len(names) == 0 {
		n.tellOfNoEndpoint(service)
		return nil, fmt.Errorf("%w: the Service has no ready endpoint", errRefused)
	}
	slices.Sort(names)
	n.mu.Lock()
	n.turns[service.UID]++
	turn := n.turns[service.UID]
	n.mu.Unlock()
	pod, err := n.pod(ctx, view, service.Namespace, names[turn%len(names)])
	if err != nil {
		return nil, errRefused
	}
	target, ok := kube.TargetPort(pod, service.Spec.Ports[i])
	if !ok {
		return nil, errRefused
	}
	return n.dialPod(ctx, view, pod, target, fromOutside)
}

func (n *Network) dialAPIServer(ctx context.Context) (net.Conn, error) {
	proxy, err := n.apiProxy()
	if err != nil {
		return nil, err
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", proxy.Address)
}

func (n *Network) pod(ctx context.Context, view *kube.View, namespace, name string) (*corev1.Pod, error) {
	return kube.GetAnywhere[corev1.Pod](ctx, view, kube.Pods, namespace, name)
}

// servicesOf returns the Services that select the pod.
func servicesOf(ctx context.Context, view *kube.View, pod *corev1.Pod) ([]*corev1.Service, error) {
	services, err := kube.List[corev1.Service](ctx, view, kube.Services.All(), nil)
	return slices.DeleteFunc(services, func(s *corev1.Service) bool {
		return s.Namespace != pod.Namespace || !kube.Selects(s, pod.Labels)
	}), err
}

// podsOf returns the pods that the Service selects.
func podsOf(ctx context.Context, view *kube.View, service *corev1.Service) ([]*corev1.Pod, error) {
	if len(service.Spec.Selector) == 0 {
		return nil, nil
	}
	pods, err := kube.List[corev1.Pod](ctx, view, kube.Pods.All(), labels.SelectorFromSet(service.Spec.Selector))
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Namespace != service.Namespace }), err
}

// origin is where a connection to a pod comes from.
type origin bool

const (
	fromOutside origin = false
	// fromInside is a port-forward's, and reaches what listens only on the pod's loopback address.
	fromInside origin = true
)

// dialPod connects to whatever answers on a pod's port. A stand-in answers only on one that some Service leads to.
func (n *Network) dialPod(ctx context.Context, view *kube.View, pod *corev1.Pod, port int32, from origin) (net.Conn, error) {
	services, err := servicesOf(ctx, view, pod)
	if err != nil {
		return nil, err
	}
	served := leadingTo(pod, port, services)
	own := n.faultOf(pod, services)
	fault := cmp.Or(own, n.meddledFault(pod, served))
	program := n.backends.behind(services)
	runsByImage := n.runsByImage(pod, port)
	runsByService := program != nil && program.handler == nil
	var connection net.Conn
	switch {
	case fault == Closed, len(served) == 0 && !runsByImage && !runsByService:
		return nil, errRefused
	case fault == Silent:
		connection = silence()
	case fault == WrongCertificate:
		connection, err = serveStandIn(strangersCertificate(services))
	case runsByImage:
		connection, err = n.pods.Dial(ctx, pod, port, from == fromInside)
		if err != nil {
			return nil, fmt.Errorf("%w: nothing in %s listens on port %d", errRefused, kube.Pods.Name(pod.Namespace, pod.Name), port)
		}
	case runsByService:
		connection, err = n.backends.dial(ctx, program, port, served) // a program reads its own certificate
	default:
		supplied, readErr := n.suppliedCertificate(ctx, view, pod, served)
		if readErr != nil {
			return nil, readErr
		}
		if program != nil {
			connection, err = serveTLS(n.orOwn(supplied, services), program.handler)
		} else {
			connection, err = serveStandIn(n.orOwn(supplied, services))
		}
	}
	if err != nil {
		return nil, errRefused
	}
	return n.track(connection, pod, own, program), nil
}

// runsByImage reports whether it is for a backend by image to answer on a pod's port.
func (n *Network) runsByImage(pod *corev1.Pod, port int32) bool {
	return n.pods.Runs(pod) && !n.pods.IsSimulatedPort(pod, port)
}
