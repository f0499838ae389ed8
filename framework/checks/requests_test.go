package checks_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/labtest"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// requestLog keeps the path and query of each request, other than a watch, that passes through it.
type requestLog struct {
	mu   sync.Mutex
	sent []string
}

// before returns the cluster's first apiserver, as seen through the log.
func (l *requestLog) before(b *lab.Bench) gate.Cluster {
	logged := through(b, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !isWatch(r) {
			l.mu.Lock()
			l.sent = append(l.sent, r.URL.RequestURI())
			l.mu.Unlock()
		}
		return next.RoundTrip(r)
	})
	logged.Replicas = logged.Replicas[:1]
	return logged
}

func (l *requestLog) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.sent, "\n")+"\n", part)
}

func TestACRDThatHasAnsweredIsConfirmedTogetherWithTheRest(t *testing.T) {
	b := labtest.Bench(t)
	const kinds = 12
	var crds []string
	for i := range kinds {
		crds = append(crds, strings.ReplaceAll(lab.CRD{}.String(), "adget", fmt.Sprint("adget", i)))
	}
	served := b.Apply(crds...)
	b.Open(served...)
	var sent requestLog
	last := lab.ConfigMap("last", "fine")
	waiting := b.Watch(sent.before(b), append(served, b.Checks(last)...)...)
	waiting.Says("does not exist")
	b.Apply(last)
	waiting.Opens()

	if lists := sent.count(b.Expand("$NS.example.test/v1/gadget")); lists != kinds+1 {
		t.Errorf("it sent %d lists for %d kinds", lists, kinds)
	}
	if discoveries := sent.count("/apis\n"); discoveries < 2 {
		t.Errorf("it read discovery %d times, so not again before it opened", discoveries)
	}
	if reads := sent.count("customresourcedefinitions/"); reads > 0 {
		t.Errorf("it read %d CRDs singly, where one read answers for all", reads)
	}
}

func TestACRDThatHasAnsweredIsNotConfirmedOnceItsStorageFails(t *testing.T) {
	b := labtest.Parallel(t)
	served := b.Apply(lab.CRD{}.String())
	b.Open(served...)
	lists := make(chan struct{})
	var answered atomic.Bool
	cluster := through(b, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, "/gadgets") {
			return next.RoundTrip(r)
		} else if answered.Swap(true) {
			return refusal(http.StatusInternalServerError), nil
		}
		defer close(lists)
		return next.RoundTrip(r)
	})
	cluster.Replicas = cluster.Replicas[:1]
	last := lab.ConfigMap("last", "fine")
	waiting := b.Watch(cluster, append(served, b.Checks(last)...)...)
	waiting.Says("does not exist")
	<-lists
	b.Apply(last)
	waiting.Says("a list of v1 fails")
}

func TestACRDIsNotProvenFromACacheThatIsBehind(t *testing.T) {
	for name, change := range map[string]func(b *lab.Bench, path string){
		"edited":  func(b *lab.Bench, path string) { b.Patch(path, `{"spec": {"names": {"shortNames": ["gdt"]}}}`) },
		"deleted": func(b *lab.Bench, path string) { b.Delete(path) },
	} {
		t.Run(name, func(t *testing.T) {
			b := labtest.Parallel(t)
			served := b.Apply(lab.CRD{}.String())
			b.Open(served...)
			path := kube.CRDs.Path("", b.Expand(lab.CRDName))
			b.Patch(path, `{"metadata": {"finalizers": ["example.test/stay"]}}`)
			defer b.Patch(path, `{"metadata": {"finalizers": null}}`)
			before, err := kube.Call[metav1.PartialObjectMetadata](b.Ctx, b.Client(b.Cluster), kube.Request{Path: path})
			testkit.Must(t, err)
			change(b, path)
			b.Watch(through(b, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.URL.Path == kube.CRDs.Path("") && !r.URL.Query().Has("resourceVersion") {
					r.URL.RawQuery += "&resourceVersionMatch=Exact&resourceVersion=" + before.ResourceVersion
				}
				return silentWatches(r, next)
			}), served...).Says("it changed while it was being checked")
		})
	}
}

func TestASearchForAProbeListsAKindOnce(t *testing.T) {
	b := labtest.Parallel(t)
	// With no object to send, the search tries both operations.
	installed := b.Apply(lab.Webhook{Client: newURLWebhook(t, lab.Policy).client, Rule: lab.Rule("", "limitranges", "UPDATE", "DELETE")}.String())
	var sent requestLog
	_, err := gate.Gate{Checks: installed}.Once(b.Ctx, sent.before(b))
	testkit.Must(t, err)
	if lists := sent.count(b.Expand("/namespaces/$NS/limitranges?")); lists != 1 {
		t.Errorf("it listed them %d times", lists)
	}
}

func TestAQuietWatchIsConfirmedBeforeTheLastChange(t *testing.T) {
	b := labtest.Parallel(t)
	installed := b.Apply(lab.Deployment("web", 1, lab.StayPending))
	pod := b.Pods("web", 1)[0]
	var sent requestLog
	waiting := b.Watch(sent.before(b), installed...)
	waiting.Says("web")
	changes := 0
	testkit.Eventually(t, func() error {
		changes++
		b.Patch(kube.Pods.Path(b.Name, pod), fmt.Sprintf(`{"metadata": {"annotations": {"change": "%d"}}}`, changes))
		if sent.count("/namespaces?") < 2 {
			return errors.New("the namespaces are not listed again while the pod changes")
		}
		return nil
	})
	b.StartPods(pod)
	waiting.Opens()
	if lists := sent.count("/events?"); lists > 1 {
		t.Errorf("it listed the events %d times, though no verdict that holds rests on them", lists)
	}
}
