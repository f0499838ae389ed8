package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Replica is a route whose requests all reach one apiserver.
type Replica struct {
	*Client
	Name string
	// lost is set once a connection through a load balancer has ended.
	lost *atomic.Bool
}

// Replicas are the apiservers that could be reached.
type Replicas struct {
	Reached []*Replica
	// Gap says why there may be others. It is empty when there are none.
	Gap string
}

func (r Replicas) String() string {
	if len(r.Reached) == 1 {
		return "1 apiserver"
	}
	return fmt.Sprintf("%d apiservers", len(r.Reached))
}

type replicaFinder struct {
	named []*Replica
	// ahead is the first round of the first search, begun before it is known how many there are to find.
	ahead atomic.Pointer[func() round]
	begin sync.Once

	mu       sync.Mutex
	found    Replicas
	expected int
	foundAt  time.Time
}

const (
	// firstDials is the least number of connections that are sampled. Each further round has twice as many.
	firstDials = 4
	// dialsPerReplica makes missing one of three under random balancing a one in a million event.
	dialsPerReplica = 12
	// searchAgainAfter spaces out searches that left a gap.
	searchAgainAfter = 5 * time.Second
)

func (s *Session) nameReplicas(addresses []string) error {
	for _, address := range addresses {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" {
			return fmt.Errorf("replica %q is not a URL such as https://10.0.0.1:6443", address)
		}
		replica := &Replica{Client: s.client, Name: parsed.Host}
		if address != s.config.Host {
			config := rest.CopyConfig(s.config)
			// Every replica's certificate covers the name that clients use, but not always its own address.
			config.Host = address
			config.ServerName = cmp.Or(config.ServerName, s.client.base.Hostname())
			replica.Client, err = NewClient(config)
			if err != nil {
				return fmt.Errorf("replica %s: %w", address, err)
			}
			context.AfterFunc(s.ctx, replica.Close)
		}
		s.replicas.named = append(s.replicas.named, replica)
	}
	return nil
}

// Replicas returns a route to each apiserver: the named ones, or else those
// met by opening connections until as many as the cluster lists have been seen.
func (v *View) Replicas(ctx context.Context) (Replicas, error) {
	v.Poll()
	finder := &v.session.replicas
	if len(finder.named) > 0 {
		return Replicas{Reached: finder.named}, nil
	}
	v.PreloadReplicas()
	expected, err := v.listedReplicas(ctx)
	uncounted := ""
	if LacksRight(err) {
		uncounted = "the apiserver's replicas could not be counted: " + err.Error()
	} else if err != nil {
		return Replicas{}, err
	}
	v.Doing("new connections to the apiserver")
	finder.mu.Lock()
	defer finder.mu.Unlock()
	if finder.stillGood(expected) {
		return finder.found, nil
	}
	reached, err := v.session.search(ctx, expected)
	if err != nil {
		return Replicas{}, err
	}
	finder.found = Replicas{Reached: finder.keepingRoutes(reached), Gap: uncounted}
	finder.expected = expected
	finder.foundAt = time.Now()
	if len(reached) < expected {
		finder.found.Gap = fmt.Sprintf("reached %d of %d apiservers; name each with --replica", len(reached), expected)
	}
	return finder.found, nil
}

// PreloadReplicas starts the search for replicas, so that it shares its round trips with whatever is read first.
func (v *View) PreloadReplicas() {
	finder := &v.session.replicas
	if len(finder.named) > 0 {
		return
	}
	finder.begin.Do(func() {
		v.Preload(apiserverEndpoints())
		ahead := sync.OnceValue(func() round { return v.session.dialRound(v.session.ctx, firstDials) })
		finder.ahead.Store(&ahead)
		go ahead()
	})
}

// keepingRoutes prefers the routes that other checks may be using to new ones to the same apiservers, and closes the spares.
func (f *replicaFinder) keepingRoutes(reached []*Replica) []*Replica {
	for _, earlier := range f.found.Reached {
		if earlier.lost == nil {
			continue // it is the session's own client
		}
		i := slices.IndexFunc(reached, func(r *Replica) bool { return r.lost != nil && r.Name == earlier.Name })
		if i < 0 || earlier.lost.Load() {
			earlier.Close()
			continue
		}
		reached[i].Close()
		reached[i] = earlier
	}
	return reached
}

func (f *replicaFinder) stillGood(expected int) bool {
	lost := slices.ContainsFunc(f.found.Reached, func(r *Replica) bool { return r.lost != nil && r.lost.Load() })
	short := len(f.found.Reached) < expected && time.Since(f.foundAt) > searchAgainAfter
	return len(f.found.Reached) > 0 && f.expected == expected && !lost && !short
}

// listedReplicas counts the endpoints of the kubernetes Service. Identity
// leases would miscount: they are shared by hostname and outlive a replica.
func (v *View) listedReplicas(ctx context.Context) (int, error) {
	slice, err := Get[discoveryv1.EndpointSlice](ctx, v, apiserverEndpoints(), "kubernetes")
	if apierrors.IsNotFound(err) {
		return 1, nil
	} else if err != nil {
		return 0, err
	}
	return max(len(slice.Endpoints), 1), nil
}

func apiserverEndpoints() Query {
	query := EndpointSlices.In(metav1.NamespaceDefault)
	query.FieldSelector = "metadata.name=kubernetes"
	return query
}

// round is a few new connections, made at once.
type round struct {
	met   []*Replica
	err   error
	ended time.Time
}

func (s *Session) dialRound(ctx context.Context, size int) round {
	met := make([]*Replica, size)
	errs := make([]error, size)
	var dials sync.WaitGroup
	for i := range met {
		dials.Go(func() { met[i], errs[i] = s.pin(ctx) })
	}
	dials.Wait()
	return round{slices.DeleteFunc(met, func(r *Replica) bool { return r == nil }), cmp.Or(errs...), time.Now()}
}

// nextRound takes the one that was begun ahead, if that shows how things are now.
func (s *Session) nextRound(ctx context.Context, size int) round {
	const freshFor = time.Second
	if ahead := s.replicas.ahead.Swap(nil); ahead != nil {
		made := (*ahead)()
		if time.Since(made.ended) < freshFor {
			return made
		}
		for _, replica := range made.met {
			replica.Close()
		}
	}
	return s.dialRound(ctx, size)
}

func (s *Session) search(ctx context.Context, expected int) ([]*Replica, error) {
	left := dialsPerReplica * max(expected, 1)
	seen := map[string]*Replica{}
	for size := firstDials; left > 0; size *= 2 {
		made := s.nextRound(ctx, min(size, left))
		left -= size
		for _, replica := range made.met {
			if spare, ok := seen[replica.Name]; ok {
				spare.Close()
			}
			seen[replica.Name] = replica
		}
		// A connection that fails for us may fail for the user's next request.
		if made.err != nil {
			for _, replica := range seen {
				replica.Close()
			}
			return nil, made.err
		}
		if expected > 0 && len(seen) >= expected {
			break
		}
	}
	reached := slices.SortedFunc(maps.Values(seen), func(a, b *Replica) int { return cmp.Compare(a.Name, b.Name) })
	if len(reached) == 1 && expected <= 1 {
		reached[0].Close()
		return []*Replica{{Client: s.client, Name: s.client.base.Host}}, nil
	}
	return reached, nil
}

var errRedial = errors.New("the connection to this apiserver ended, and a new one might reach another")

// pin opens one connection and learns which apiserver is at its end.
func (s *Session) pin(ctx context.Context) (*Replica, error) {
	replica := &Replica{lost: &atomic.Bool{}}
	var dialled atomic.Bool
	dial := dialerOf(s.config)
	client, err := newClient(s.config, func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialled.Swap(true) {
			replica.lost.Store(true)
			return nil, errRedial
		}
		return dial(ctx, network, address)
	}, 1)
	if err != nil {
		return nil, err
	}
	versions, err := Call[metav1.APIVersions](ctx, client, Request{Path: "/api"})
	if err != nil {
		client.Close()
		return nil, err
	}
	closeConnection := client.close
	forget := context.AfterFunc(s.ctx, closeConnection)
	client.close = func() {
		forget()
		closeConnection()
	}
	replica.Client = client
	replica.Name = client.base.Host
	if addresses := versions.ServerAddressByClientCIDRs; len(addresses) > 0 {
		replica.Name = addresses[0].ServerAddress
	}
	return replica, nil
}
