// Package window holds back the effects of a command's writes on a local cluster, until the command shows that it is waiting for them.
//
// A Stage sees each request of the command through a proxy, and each write to etcd before it is stored.
// Each kind of window has a file that says what opens it, how it is held, what counts as waiting for it, and what to wait for.
package window

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/phasegate/phasegate/framework/gate"
)

// Kind is a sort of effect that Kubernetes delivers later than the write that causes it.
type Kind string

// The kinds.
const (
	RBAC       Kind = "rbac"
	CRD        Kind = "crd"
	Account    Kind = "account"
	Policy     Kind = "policy"
	Pods       Kind = "pods"
	Status     Kind = "status"
	CA         Kind = "ca"
	Endpoints  Kind = "endpoints"
	Conversion Kind = "conversion"
	APIService Kind = "apiservice"
	Webhook    Kind = "webhook"
	Deletion   Kind = "deletion"
)

// layers has the kinds in the order in which their effects usually arrive.
var layers = [][]Kind{{RBAC, CRD, Account, Policy}, {Pods}, {Status, CA, Endpoints}, {Conversion, APIService, Webhook}, {Deletion}}

// Kinds are all of them.
var Kinds = slices.Concat(layers...)

// openers each return the windows that one of the command's writes opens.
var openers = []func(*Stage, *write) []*window{
	bindingWindows, aggregationWindows, crdWindows, accountWindows, policyWindows, quotaWindows, podsWindows,
	statusWindows, bundleWindows, secretWindows, endpointsWindows, answerWindows, deletionWindows,
}

// ID names a window. Several effects may share one, such as the steps of a workload's start.
type ID struct {
	Kind Kind
	Name string
}

func (id ID) String() string { return string(id.Kind) + "/" + id.Name }

// window is one effect. A nil function stands for one that is always false.
type window struct {
	// id is zero for an effect that is never held, and is followed only for what it needs.
	id ID
	// subject is the object whose write opened it.
	subject *object
	// part tells it from other windows with that id.
	part string
	// symptom says how things stand while it is open.
	symptom string

	// amend changes the value of the write that opens it.
	amend func(stored []byte) []byte
	// postpones and refuses pick, from the writes that are not the command's, those that would deliver the effect.
	postpones, refuses func(*write) bool
	// hidden keeps the apiserver and the controllers from hearing of the subject.
	hidden bool
	// nudges has the controllers look at the subject again when it closes, since they would otherwise be backing off.
	nudges bool
	// silence is set if it is held by keeping a Service's pods from answering.
	silence *silence
	// template is set for a workload's pods.
	template *podTemplate
	// secret is the name of the Secret that it fills, if any.
	secret string

	// shows picks the reads whose answers say whether the effect has come. To watch or repeat one is to wait for it.
	shows func(*Request) bool
	// tooEarly picks those of them that do not count as repeats, because they show only that an earlier step is missing.
	tooEarly func(*Request) bool
	// mayLookDone is set if a watch might be content with the subject as it is.
	mayLookDone bool
	// inDiscovery is set if discovery shows the effect.
	inDiscovery bool
	// meets picks the requests that may go wrong in the window, and spoils says from the answer whether one did.
	meets, spoils func(*Request) bool
	// needs picks the windows that must close before the effect can come.
	needs func(*window) bool
	// cause is the same for windows that can only be open together. It may be empty.
	cause string
	// endsWith picks a write of the cluster's that no real lag would outlast.
	endsWith func(*write) bool

	// advice returns the waits that close it, given the request that it spoiled, which may be nil.
	advice func(spoiled *Request) []Wait
	// checks hold when the effect has come. Nil means those of the advice.
	checks []gate.Check
	// arrive waits for an effect that no check can see.
	arrive func(context.Context)
	// idle is how long the cluster may write nothing before the effect comes. Zero means usualIdle.
	idle time.Duration

	state
}

// state is what has become of a window on this stage. The stage's lock guards it.
type state struct {
	// opener is the request that opened it.
	opener *Request
	// name is its id in the first run, in which a random name was another.
	name ID
	held bool
	// closed is set as soon as it is to end, and released once it has.
	closed, released bool
	// waited says that it was closed on evidence.
	waited bool
	// caught says that the effect was ready and was kept back.
	caught bool
	// shown says that its symptom has been seen.
	shown bool
	// masked says that a request touched it while an earlier window was in the way.
	masked bool
	// arrival is closed when the effect has come, or is not going to. It is nil until something waits for that.
	arrival      chan struct{}
	began, ended time.Time
	tallies      map[string]*tally
	// spoiled are the requests that went wrong in it, and looked is the last read that showed it.
	spoiled []*Request
	looked  *Request
}

func (w *window) isOpen() bool { return w.held && !w.released }

// silence is a window on the answers of one Service.
type silence struct {
	service types.NamespacedName
	// warm are the pods that had answered before it opened.
	warm map[types.UID]bool
	// faulty is the one pod with the fault, where not all have it.
	faulty types.UID
}

// is reports whether a predicate that may be nil is true of the value.
func is[T any](predicate func(T) bool, value T) bool { return predicate != nil && predicate(value) }

func always(waits ...Wait) func(*Request) []Wait { return func(*Request) []Wait { return waits } }
