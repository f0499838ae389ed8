// Package boskos leases a resource, such as a cloud account, from Kubernetes CI's Boskos.
package boskos

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/phasegate/phasegate/internal/kube"
)

const (
	// acquirePoll is well inside the 30 seconds after which a request loses its place in the queue.
	acquirePoll    = 3 * time.Second
	requestTimeout = 30 * time.Second
	tries          = 4
)

const acquirePath = "/acquire"

// Client speaks for one owner.
type Client struct {
	// Location may lack its scheme, as BOSKOS_HOST often does.
	Location string `json:"location"`
	Owner    string `json:"owner"`
}

// Lease is a resource that we hold. Its UserData are credentials: never log them.
type Lease struct {
	Client
	Name     string            `json:"name"`
	UserData map[string]string `json:"userdata"`
}

// ErrLost says that a resource is no longer ours.
var ErrLost = errors.New("the lease was lost")

// Acquire waits until a resource of the type is free.
func (c Client) Acquire(ctx context.Context, resourceType string, waiting func()) (Lease, error) {
	query := url.Values{"type": {resourceType}, "state": {"free"}, "dest": {"busy"}, "request_id": {rand.Text()}}
	for {
		code, body, err := c.post(ctx, acquirePath, query)
		switch {
		case ctx.Err() != nil && code != http.StatusOK:
			return Lease{}, fmt.Errorf("no %s came free: %w", resourceType, context.Cause(ctx))
		case err != nil:
			return Lease{}, err
		case code == http.StatusOK:
			var lease Lease
			if json.Unmarshal(body, &lease) != nil || lease.Name == "" {
				return Lease{}, errors.New("the answer from Boskos is not a resource") // and may hold credentials
			}
			lease.Client = c
			return lease, nil
		case code != http.StatusNotFound && code != http.StatusUnauthorized, strings.Contains(string(body), "does not exist"):
			return Lease{}, refusal(code, body)
		}
		waiting()
		kube.Pause(ctx, acquirePoll)
	}
}

// Beat tells Boskos that the resource is still in use.
func (l Lease) Beat(ctx context.Context) error {
	return l.change(ctx, "/update", url.Values{"state": {"busy"}})
}

// Release hands the resource back to be wiped. One that is no longer ours counts as released, so it can be repeated.
func (l Lease) Release(ctx context.Context) error {
	if err := l.change(ctx, "/release", url.Values{"dest": {"dirty"}}); !errors.Is(err, ErrLost) {
		return err
	}
	return nil
}

func (l Lease) change(ctx context.Context, path string, query url.Values) error {
	query.Set("name", l.Name)
	switch code, body, err := l.post(ctx, path, query); {
	case err != nil || code == http.StatusOK:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx) // the answer may have been a stale one
	case code == http.StatusUnauthorized, code == http.StatusNotFound, code == http.StatusConflict:
		return fmt.Errorf("%w: %w", ErrLost, refusal(code, body))
	default:
		return refusal(code, body)
	}
}

// Keep beats at once and then at each interval, until ctx ends or the lease is lost.
func (l Lease) Keep(ctx context.Context, interval time.Duration, warn func(error)) error {
	for ctx.Err() == nil {
		if err := l.Beat(ctx); errors.Is(err, ErrLost) {
			return err
		} else if err != nil && ctx.Err() == nil {
			warn(err)
		}
		kube.Pause(ctx, interval)
	}
	return nil
}

func refusal(code int, body []byte) error {
	return fmt.Errorf("the Boskos server answered %d: %.200s", code, strings.TrimSpace(string(body)))
}

// post tries again after a fault of the server or the network. It also tries a refused change again: Boskos
// reads from a cache, and until that has caught up it denies that a resource is its owner's.
func (c Client) post(ctx context.Context, path string, query url.Values) (code int, body []byte, err error) {
	location := strings.TrimSuffix(c.Location, "/")
	if !strings.Contains(location, "://") {
		location = "http://" + location
	}
	query.Set("owner", c.Owner)
	sending := ctx
	if path == acquirePath {
		sending = context.WithoutCancel(ctx) // a resource that was granted meanwhile would be lost to everyone
	}
	for try := 1; ; try++ {
		code, body, err = send(sending, location+path+"?"+query.Encode())
		final := code == http.StatusOK || code == http.StatusBadRequest || (path == acquirePath && code < http.StatusInternalServerError)
		if (err == nil && final) || try == tries || ctx.Err() != nil {
			return code, body, err
		}
		kube.Pause(ctx, time.Duration(try*try)*time.Second)
	}
}

func send(ctx context.Context, target string) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var response *http.Response
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	if err != nil {
		return 0, nil, fmt.Errorf("reaching Boskos: %w", errors.Unwrap(err)) // the URL may hold a password
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return response.StatusCode, body, err
}
