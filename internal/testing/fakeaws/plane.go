package fakeaws

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/internal/local/controlplane"
	"github.com/phasegate/phasegate/internal/local/localcluster"
	"github.com/phasegate/phasegate/internal/local/pki"
)

// creator is who moto says that the credentials belong to.
const creator = "arn:aws:sts::" + Account + ":user/moto"

// plane is a cluster's control plane, behind an endpoint that takes EKS's tokens.
type plane struct {
	url       string
	authority *pki.Authority
	// local and client are nil for a cluster that is only a record.
	local  *localcluster.Cluster
	client *kubernetes.Clientset
	began  time.Time
	close  func()

	dropped, unauthorized atomic.Int64
	broken                atomic.Bool
	// admitsVPC is set once the cluster's security group lets the VPC reach port 443.
	admitsVPC atomic.Bool
	behaviour func() *Behaviour
	hosted    hosted
	// replicas reach each apiserver as the cluster's creator. A connection keeps to one.
	replicas    []http.Handler
	turns       atomic.Int64
	connections sync.Map
	release     atomic.Pointer[release]
	// joins has when each node joined, by name.
	joins     sync.Map
	addresses int
}

func (a *AWS) startPlane(name, version string) (*plane, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &plane{url: "https://" + listener.Addr().String(), authority: pki.NewAuthority("kubernetes"), began: time.Now()}
	p.behaviour = a.current.Load
	p.release.Store(&release{version: version, previous: version})
	if a.config.Programs != "" {
		if err := p.startLocal(a.life, a.config); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	lag := int64(a.behaviour.EndpointLag)
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch err := VerifyToken(r.Context(), token, name, time.Now()); {
		case p.broken.Load(), p.local == nil:
			unavailable(w, r)
		case err != nil, p.unauthorized.Add(1) <= lag:
			writeStatus(w, http.StatusUnauthorized, "Unauthorized", "Unauthorized")
		default:
			r.Header.Del("Authorization")
			p.serve(w, r)
		}
	}))
	certificate, err := p.authority.Server("127.0.0.1").TLS()
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.ConnState = func(connection net.Conn, state http.ConnState) {
		switch {
		case state == http.StateClosed:
			p.connections.Delete(connection)
		case state != http.StateNew:
		case p.dropped.Add(1) <= lag, p.behaviour().CallerInVPC && !p.admitsVPC.Load():
			connection.Close()
		default:
			p.connections.Store(connection, connection)
		}
	}
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, turnKey{}, int(p.turns.Add(1)))
	}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends with close
	p.close = sync.OnceFunc(func() {
		server.Close()
		p.hosted.close()
		if p.local != nil {
			_ = p.local.Close() // what it could not remove is in the fake's own folder
		}
	})
	return p, err
}

// turnKey finds a connection's number in its requests' context.
type turnKey struct{}

var toKubelet = regexp.MustCompile(`^/api/v1/(?:nodes/([^/]+)/proxy|namespaces/([^/]+)/pods/([^/]+)/(?:log|exec|portforward)$)`)

func (p *plane) serve(w http.ResponseWriter, r *http.Request) {
	turn, _ := r.Context().Value(turnKey{}).(int)
	replica := turn % len(p.replicas)
	switch {
	case r.URL.Path == "/version":
		p.serveVersion(w, replica)
	case p.lacksCertificate(r):
		writeStatus(w, http.StatusServiceUnavailable, "ServiceUnavailable", "error trying to reach service: remote error: tls: internal error")
	default:
		p.replicas[replica].ServeHTTP(w, r)
	}
}

// lacksCertificate reports whether a request is for a kubelet whose serving certificate has not been signed yet.
func (p *plane) lacksCertificate(r *http.Request) bool {
	found := toKubelet.FindStringSubmatch(r.URL.Path)
	if found == nil {
		return false
	}
	node := found[1]
	if node == "" {
		pod, err := p.client.CoreV1().Pods(found[2]).Get(r.Context(), found[3], metav1.GetOptions{})
		if err != nil {
			return false
		}
		node = pod.Spec.NodeName
	}
	stored, _ := p.joins.Load(node)
	joined, _ := stored.(time.Time)
	return time.Since(joined) < p.behaviour().SigningLag
}

func writeStatus(w http.ResponseWriter, code int, reason, message string) {
	writeJSON(w, code, object{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": reason, "code": code})
}

func unavailable(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "no apiserver is behind the endpoint", http.StatusServiceUnavailable)
}

func (p *plane) breakEndpoint() { p.broken.Store(true) }

func (p *plane) startLocal(ctx context.Context, config Config) error {
	dir, err := os.MkdirTemp(config.Dir, "cluster-")
	if err != nil {
		return err
	}
	p.local, err = localcluster.New(ctx, localcluster.Config{
		Dir: localcluster.Dir(dir), Programs: config.Programs, Replicas: cmp.Or(config.APIServers, 1),
	})
	if err != nil {
		return err
	}
	own := p.local.RESTConfig("eks:manager", controlplane.AdminGroup)
	asCreator := p.local.RESTConfig(creator, controlplane.AdminGroup)
	own.Timeout = 30 * time.Second
	own.QPS = -1
	own.WarningHandler = rest.NoWarnings{}
	asCreator.NextProtos = []string{"http/1.1"} // which can be upgraded, for port-forward
	var clientErr error
	p.client, clientErr = kubernetes.NewForConfig(own)
	transport, err := rest.TransportFor(asCreator)
	for _, server := range p.local.Servers() {
		target, urlErr := url.Parse(server)
		err = errors.Join(err, urlErr)
		p.replicas = append(p.replicas, &httputil.ReverseProxy{
			Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:     transport,
			FlushInterval: -1,
			ErrorLog:      log.New(io.Discard, "", 0),
		})
	}
	if err := errors.Join(clientErr, err); err != nil {
		return errors.Join(err, p.local.Close())
	}
	p.local.StartAPIServers()
	return nil
}

// isReady starts the controllers once the apiservers can take them.
func (p *plane) isReady(ctx context.Context) (bool, error) {
	if p.local == nil {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var err error
	for _, replica := range p.replicas {
		answer := httptest.NewRecorder()
		replica.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil))
		if answer.Code != http.StatusOK {
			err = fmt.Errorf("an apiserver answers /readyz with %d", answer.Code)
		}
	}
	if err == nil {
		_, err = p.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	}
	if err == nil {
		p.local.StartControllers()
	} else if time.Since(p.began) < 3*time.Minute {
		return false, nil
	}
	return err == nil, err
}
