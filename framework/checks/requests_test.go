package checks_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/labtest"
)

// pathLog keeps the path of each request that passes through it.
type pathLog struct {
	mu    sync.Mutex
	paths []string
}

type loggedTransport struct {
	*pathLog
	next http.RoundTripper
}

func (t loggedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	t.paths = append(t.paths, request.URL.Path)
	t.mu.Unlock()
	return t.next.RoundTrip(request)
}

func (l *pathLog) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.paths, "\n")+"\n", part)
}

func TestACRDThatHasAnsweredIsConfirmedByDiscoveryAlone(t *testing.T) {
	b := labtest.Bench(t)
	const kinds = 12
	var crds []string
	for i := range kinds {
		crds = append(crds, strings.ReplaceAll(lab.CRD{}.String(), "adget", fmt.Sprint("adget", i)))
	}
	served := b.Apply(crds...)
	b.Open(served...)
	var sent pathLog
	logged := gate.Cluster{Config: rest.CopyConfig(b.Config), Replicas: b.Replicas[:1]}
	logged.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return loggedTransport{&sent, next} })

	last := lab.ConfigMap("last", "fine")
	waiting := b.Watch(logged, append(served, b.Checks(last)...)...)
	waiting.Says("does not exist")
	b.Apply(last)
	waiting.Opens()

	if lists := sent.count(b.Expand("$NS.example.test/v1/gadget")); lists != kinds {
		t.Errorf("it sent %d lists for %d kinds", lists, kinds)
	}
	if discoveries := sent.count("/apis\n"); discoveries < 2 {
		t.Errorf("it read discovery %d times, so not again before it opened", discoveries)
	}
	if reads := sent.count("customresourcedefinitions/"); reads >= kinds {
		t.Errorf("it read %d CRDs singly, where one read answers for all", reads)
	}
}
