package simulation

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

// dialKubelet connects to a kubelet's API that has port-forwarding, logs, exec and a health check.
func (n *Network) dialKubelet(context.Context) (net.Conn, error) {
	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{namespace}/{pod}", func(w http.ResponseWriter, r *http.Request) {
		options, err := portforward.NewV4Options(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		const idleTimeout, setupTimeout = time.Hour, 30 * time.Second
		forwarder := portForwarder{network: n, namespace: r.PathValue("namespace")}
		portforward.ServePortForward(w, r, forwarder, r.PathValue("pod"), "", options, idleTimeout, setupTimeout, portforward.SupportedProtocols)
	})
	routes.Handle("/containerLogs/{namespace}/{pod}/{container}", n.forContainer(n.pods.ServeLogs))
	routes.Handle("/exec/{namespace}/{pod}/{container}", n.forContainer(n.pods.ServeExec))
	routes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this node is simulated, and serves only logs, exec and port-forward", http.StatusBadRequest)
	})
	return serveTLS(n.authority.Server(), routes)
}

func (n *Network) forContainer(serve func(http.ResponseWriter, *http.Request, *corev1.Pod, string)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pod, err := n.pod(r.Context(), n.session.View(nil), r.PathValue("namespace"), r.PathValue("pod"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		serve(w, r, pod, r.PathValue("container"))
	})
}

type portForwarder struct {
	network   *Network
	namespace string
}

// PortForward ends the stream when the pod cannot be reached. An error would only be logged, and a library prints nothing.
func (f portForwarder) PortForward(ctx context.Context, name, _ string, port int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	view := f.network.session.View(nil)
	if pod, err := f.network.pod(ctx, view, f.namespace, name); err == nil {
		if connection, err := f.network.dialPod(ctx, view, pod, port, fromInside); err == nil {
			splice(stream, connection)
		}
	}
	return nil
}
