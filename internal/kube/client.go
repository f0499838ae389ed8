// Package kube is how checks reach a cluster: plain requests, one watch cache
// for each gate, and a route to each apiserver replica.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout is the apiserver's own limit; past it the connection is at fault.
	requestTimeout = time.Minute
	dialTimeout    = 10 * time.Second
	// maxInFlight keeps a gate of many checks inside the 49 seats that an apiserver gives an ordinary user's priority level.
	maxInFlight = 48
)

// Content types of the patches that phasegate sends.
const (
	ApplyPatch = "application/apply-patch+yaml"
	MergePatch = "application/merge-patch+json"
	JSONPatch  = "application/json-patch+json"
)

// Client sends requests to one apiserver address.
//
// client-go's REST client sleeps out every Retry-After, including the five
// seconds that a starting apiserver asks for, and hides the answers that a
// check wants to report. This one only waits when it is throttled.
type Client struct {
	base     *url.URL
	http     *http.Client
	inFlight chan struct{}
	throttle throttle
	first    firstConnection
	// explored is set once an answer has come from explore's proxy.
	explored atomic.Bool
	close    func()
}

// Request is one API call. The zero Method is GET and the zero types are JSON.
type Request struct {
	Method      string
	Path        string
	Query       url.Values
	Accept      string
	ContentType string
	Body        []byte
	// Answering, if set, is called when a successful answer begins, before its body is read.
	Answering func()

	// awaits marks it as GateAwaits.
	awaits bool
}

// Response is an answer with any status code.
type Response struct {
	Code   int
	Header http.Header
	Body   []byte
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// NewClient returns a client with connections of its own.
func NewClient(config *rest.Config) (*Client, error) {
	return newClient(config, dialerOf(config), 0)
}

func dialerOf(config *rest.Config) dialFunc {
	if config.Dial != nil {
		return config.Dial
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext
}

func newClient(config *rest.Config, dial dialFunc, maxConnections int) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = "phasegate"
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("apiserver address: %w", err)
	}
	client := &Client{base: base, inFlight: make(chan struct{}, maxInFlight), close: func() {}}
	transport := config.Transport
	if transport == nil {
		tlsConfig, err := rest.TLSConfigFor(config)
		if err != nil {
			return nil, fmt.Errorf("TLS settings: %w", err)
		}
		connections := newConnectionSet(dial)
		transport = utilnet.SetTransportDefaults(&http.Transport{
			Proxy:               config.Proxy,
			DialContext:         connections.dial,
			TLSClientConfig:     tlsConfig,
			MaxConnsPerHost:     maxConnections,
			MaxIdleConnsPerHost: maxInFlight,
			// Compressing a metrics page costs more than sending it over loopback.
			DisableCompression: config.DisableCompression || isLoopback(base.Hostname()),
		})
		client.close = connections.closeAll
	}
	transport, err = rest.HTTPWrappersForConfig(config, transport)
	if err != nil {
		return nil, fmt.Errorf("credentials: %w", err)
	}
	// A redirect from a proxied pod must not take our credentials elsewhere.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client.http = &http.Client{Transport: transport, CheckRedirect: noRedirects}
	return client, nil
}

func isLoopback(host string) bool {
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Close drops the client's connections.
func (c *Client) Close() { c.close() }

// Do sends the request. An answer outside 2xx is also returned as an API status error.
func (c *Client) Do(ctx context.Context, request Request) (Response, error) {
	select {
	case c.inFlight <- struct{}{}:
		defer func() { <-c.inFlight }()
	case <-ctx.Done():
		return Response{}, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, response, err := c.open(ctx, request)
	if err != nil {
		return response, err
	}
	defer stream.Close()
	if request.Answering != nil {
		request.Answering()
	}
	response.Body, err = io.ReadAll(stream)
	return response, plain(err)
}

// open returns the body of a successful answer, unread.
func (c *Client) open(ctx context.Context, request Request) (io.ReadCloser, Response, error) {
	const maxThrottles = 3
	var response Response
	var failure error
	refreshed := false
	for throttles := 0; ; {
		if !c.throttle.wait(ctx, request.Path) {
			return nil, response, cmp.Or(failure, context.Cause(ctx))
		}
		answer, err := c.send(ctx, request)
		if err != nil {
			return nil, Response{}, err
		}
		if answer.StatusCode/100 == 2 {
			return answer.Body, Response{Code: answer.StatusCode, Header: answer.Header}, nil
		}
		response = readRefusal(answer)
		answer.Body.Close()
		failure = statusError(response)
		switch {
		case apierrors.IsUnauthorized(failure) && !refreshed:
			// A credential plugin refreshes on a 401, but that request still fails.
			refreshed = true
		case apierrors.IsTooManyRequests(failure):
			c.throttle.note(request.Path, answer.Header)
			throttles++
			if throttles > maxThrottles {
				return nil, response, failure
			}
		default:
			return nil, response, failure
		}
	}
}

func readRefusal(answer *http.Response) Response {
	body, _ := io.ReadAll(io.LimitReader(answer.Body, 1<<20)) // the code alone is an answer
	return Response{Code: answer.StatusCode, Header: answer.Header, Body: body}
}

func (c *Client) send(ctx context.Context, request Request) (*http.Response, error) {
	target := c.url(request.Path)
	target.RawQuery = request.Query.Encode()
	ctx, sent := c.first.await(ctx)
	defer sent()
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, target.String(), bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Accept", orJSON(request.Accept))
	if len(request.Body) > 0 {
		outgoing.Header.Set("Content-Type", orJSON(request.ContentType))
	}
	c.markIfExplored(outgoing, request.awaits)
	countRequest(ctx)
	answer, err := c.http.Do(outgoing)
	if err == nil && answer.Header.Get(ExploreHeader) != "" {
		c.explored.Store(true)
	}
	return answer, plain(err)
}

func (c *Client) url(path string) url.URL {
	target := *c.base
	target.Path = strings.TrimSuffix(target.Path, "/") + path
	return target
}

func orJSON(contentType string) string {
	if contentType == "" {
		return "application/json"
	}
	return contentType
}

// Call sends the request and decodes the answer.
func Call[T any](ctx context.Context, client *Client, request Request) (*T, error) {
	response, err := client.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	result := new(T)
	if err := utiljson.Unmarshal(response.Body, result); err != nil {
		return nil, unexpectedAnswer(request, err)
	}
	return result, nil
}

func unexpectedAnswer(request Request, err error) error {
	return fmt.Errorf("the answer from %s is not what was asked for: %w", request.Path, err)
}

// Post creates the object at the path and returns what the server made of it.
func Post[T any](ctx context.Context, client *Client, path string, object *T) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return Call[T](ctx, client, Request{Method: http.MethodPost, Path: path, Body: body})
}
