package window

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/kubeconfig"
	"github.com/phasegate/phasegate/internal/local/controlplane"
)

// commandUser is the administrator in the command's kubeconfig.
const commandUser = "explored-command"

// proxy is the command's apiserver. It has a certificate of the cluster's, and passes each caller on as who it is.
type proxy struct {
	stage      *Stage
	server     *http.Server
	address    string
	apiserver  *url.URL
	serving    sync.WaitGroup
	transports sync.Map
}

type connectionKey struct{}

var quiet = log.New(io.Discard, "", 0)

func startProxy(stage *Stage) (*proxy, error) {
	admin := stage.cluster.RESTConfig(commandUser)
	apiserver, err := url.Parse(admin.Host)
	if err != nil {
		return nil, err
	}
	certificate, err := stage.cluster.ServingCertificate().TLS()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(admin.CAData)
	var connections atomic.Int64
	p := &proxy{stage: stage, address: "https://" + listener.Addr().String(), apiserver: apiserver}
	p.server = &http.Server{
		Handler: p, ReadHeaderTimeout: time.Minute, ErrorLog: quiet,
		TLSConfig:   &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: authorities},
		BaseContext: func(net.Listener) context.Context { return stage.life },
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, connections.Add(1))
		},
	}
	p.serving.Go(func() { _ = p.server.ServeTLS(listener, "", "") })
	return p, nil
}

func (p *proxy) kubeconfig() ([]byte, error) {
	admin := p.stage.cluster.RESTConfig(commandUser, controlplane.AdminGroup)
	return kubeconfig.Encode(controlplane.ContextName, []string{p.address}, admin.TLSClientConfig)
}

func (p *proxy) close() {
	p.server.Close()
	p.serving.Wait()
	for _, transport := range p.transports.Range {
		transport.(*http.Transport).CloseIdleConnections()
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	w.Header().Set(kube.ExploreHeader, "true")
	transport, err := p.transportFor(incoming.TLS.PeerCertificates)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	r, err := decodeRequest(incoming)
	if err != nil {
		return // the caller has hung up
	}
	r.connection = incoming.Context().Value(connectionKey{}).(int64)
	p.stage.before(incoming.Context(), r)
	defer p.stage.finish(r)
	if r.isGateAwaiting() {
		_ = http.NewResponseController(w).Flush()
		<-incoming.Context().Done()
		return
	}
	forwarder := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(outgoing *httputil.ProxyRequest) {
			outgoing.SetURL(p.apiserver)
			outgoing.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(response *http.Response) error {
			got, err := decodeAnswer(r, response)
			p.stage.after(r, got)
			return err
		},
	}
	forwarder.ServeHTTP(w, incoming)
}

// transportFor adds no credential for a caller that has no certificate. It speaks only HTTP/1.1, which exec and port-forward need.
func (p *proxy) transportFor(certificates []*x509.Certificate) (*http.Transport, error) {
	var caller pkix.Name
	if len(certificates) > 0 {
		caller = certificates[0].Subject
	}
	if known, ok := p.transports.Load(caller.String()); ok {
		return known.(*http.Transport), nil
	}
	config := p.stage.cluster.RESTConfig(caller.CommonName, caller.Organization...)
	if len(certificates) == 0 {
		config = rest.AnonymousClientConfig(config)
	}
	trust, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	known, _ := p.transports.LoadOrStore(caller.String(), &http.Transport{TLSClientConfig: trust, DisableCompression: true, MaxIdleConnsPerHost: 32})
	return known.(*http.Transport), nil
}
