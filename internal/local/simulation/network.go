// Package simulation stands in for what a cluster with no containers lacks:
// kubelets, the pod network, and the programs that would answer behind Services.
package simulation

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/pki"
	"github.com/phasegate/phasegate/internal/local/pods"
	"github.com/phasegate/phasegate/internal/local/refusals"
)

// Config is what a Network needs.
type Config struct {
	// REST reaches the cluster whose Services are simulated.
	REST *rest.Config
	// Socket is where apiservers send CONNECT requests.
	Socket string
	// State and Logs are folders for backends' certificates and output; Kubeconfig is given to them.
	State, Logs, Kubeconfig string
	// Hidden are the files and folders that a pod must not find.
	Hidden []string
	// Services is the range of ClusterIPs.
	Services netip.Prefix
	// Serving is an apiserver's certificate, for 127.0.0.1 and all the names and addresses of the kubernetes Service.
	Serving pki.Pair
	// Crashed is told when a backend crashes, and Warn of its lesser troubles.
	Crashed, Warn func(string)
}

// Network takes the apiservers' connections to Services, pods and nodes. It
// never dials those addresses: the far end is a stand-in in this process, or a backend on loopback.
type Network struct {
	config      Config
	session     *kube.Session
	authority   *pki.Authority
	backends    *backends
	pods        *pods.Runtime
	supervision *supervision
	stop        func()
	running     sync.WaitGroup
	// changed wakes the loops for a change that no watch sees.
	changed []chan struct{}
	// toldRefusals belongs to tellOfRefusals.
	toldRefusals []string
	// meddler is nil while there is none.
	meddler atomic.Pointer[Meddler]

	mu sync.Mutex
	// proxy is nil until a backend needs it.
	proxy *refusals.Proxy
	// tunnels are the open connections to pods.
	tunnels map[*tunnel]struct{}
	// turns counts the connections made to each Service.
	turns map[types.UID]int
	// fault says what is wrong with a pod. Nil means that nothing is.
	fault func(*corev1.Pod) Fault
}

// Listen starts to take connections.
func Listen(config Config) (*Network, error) {
	listener, err := net.Listen("unix", config.Socket)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	session, err := kube.Open(ctx, config.REST, nil, kube.Watch)
	if err != nil {
		cancel()
		listener.Close()
		return nil, err
	}
	n := &Network{
		config:      config,
		session:     session,
		authority:   pki.NewAuthority("phasegate-services"),
		tunnels:     map[*tunnel]struct{}{},
		turns:       map[types.UID]int{},
		supervision: newSupervision(),
	}
	n.backends = &backends{network: n, declared: map[string]*backend{}, served: map[string]*backend{}}
	n.pods = pods.New(pods.Config{
		Session: session, State: filepath.Join(config.State, "pods"), Logs: config.Logs, Hidden: config.Hidden,
		Services: config.Services, Relay: n.relay, Crashed: config.Crashed, Warn: config.Warn,
		IsHeld:     func(pod *corev1.Pod) bool { return labels.Set(pod.Labels).Has(StayPendingLabel) },
		Disconnect: func(pod types.UID) { n.closeTunnels(func(t *tunnel) bool { return t.uid == pod }) },
	})
	router := &http.Server{
		Handler:           http.HandlerFunc(n.connect),
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	n.stop = func() { cancel(); router.Close() }
	n.running.Go(func() { _ = router.Serve(listener) })
	loops := []func(context.Context, *kube.View) error{n.sweepTunnels, n.backends.reconcile, n.prepareCallers, n.markUncontrolled}
	loops = append(loops, n.issueCertificates, n.injectAuthorities)
	loops = append(loops, n.pods.Reconcile, n.notePods, n.tellOfRefusals)
	for range loops {
		n.changed = append(n.changed, make(chan struct{}, 1))
	}
	for i, reconcile := range loops {
		n.running.Go(func() { n.loop(ctx, n.changed[i], reconcile) })
	}
	return n, nil
}

// Close ends every connection and backend.
func (n *Network) Close() {
	n.stop()
	n.running.Wait()
	n.closeTunnels(func(*tunnel) bool { return true }) // a backend would wait for them
	n.pods.Close()
	n.backends.declare(nil)
	if proxy := n.startedProxy(); proxy != nil {
		proxy.Close()
	}
}

func (n *Network) poke() {
	for _, changed := range n.changed {
		signal(changed)
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// loop reconciles whenever something that the last pass read has changed, and soon after a pass that failed.
func (n *Network) loop(ctx context.Context, changed chan struct{}, reconcile func(context.Context, *kube.View) error) {
	const retry = 100 * time.Millisecond
	for ctx.Err() == nil {
		view := n.session.View(func() { signal(changed) })
		began := time.Now()
		if err := reconcile(ctx, view); err != nil && view.NeedsPolling() {
			view.WakeAfter(retry)
		}
		// In a large cluster something always changes, and this must not take a core from it.
		kube.Pause(ctx, min(time.Since(began), retry))
		select {
		case <-changed:
		case <-ctx.Done():
		}
		view.Release()
	}
}
