package window

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/phasegate/phasegate/internal/kube"
)

// Request is one of the command's, with its answer.
type Request struct {
	// RequestInfo has the Name of an object that is being created, too.
	request.RequestInfo
	// Code is zero until there is an answer.
	Code int
	// Message is that of a refusal. It is empty for a Secret, which it might quote.
	Message string
	// Skipped names the webhooks that failed open on it.
	Skipped []string

	query  url.Values
	header http.Header
	// kind is in lower case. It is empty if the request does not say.
	kind   string
	dryRun bool
	// connection numbers the one that it came on.
	connection int64
	// user is who it is from or, for an access review, about. It is empty for the command's own administrator.
	user   string
	denied bool
	// pruned says that the apiserver dropped a field that it did not know.
	pruned       bool
	began, ended time.Time
	// unreached are the Services that the apiserver failed to reach while it was under way.
	unreached []types.NamespacedName
	// wrote is the object that it stored, if any.
	wrote *object
	// repeated says that the command sent it again in order to wait.
	repeated bool
}

// String is such as "create issuer/shop/ca".
func (r *Request) String() string {
	if !r.IsResourceRequest {
		return r.Verb + " " + r.Path
	}
	what := r.Resource
	if r.Name != "" {
		what = cmp.Or(r.kind, r.Resource)
	}
	described := r.Verb + " " + path.Join(what, r.namespace(), r.Name, r.Subresource)
	if selector := r.query.Get("labelSelector"); selector != "" {
		described += " -l " + selector
	}
	return described
}

// namespace is empty for a namespace itself, which the apiserver's parser takes to be inside itself.
func (r *Request) namespace() string {
	if r.isOf(kube.Namespaces) {
		return ""
	}
	return r.Namespace
}

// Failed reports whether it was refused.
func (r *Request) Failed() bool { return r.Code >= http.StatusBadRequest }

// WasDenied reports whether the authorizer refused it, or the access that it reviews.
func (r *Request) WasDenied() bool { return r.denied }

// IsWrite reports whether it asks to store, change or delete something, and not as a dry run.
func (r *Request) IsWrite() bool { return r.isAdmitted() && !r.dryRun }

// IsFromGate reports whether a phasegate gate sent it.
func (r *Request) IsFromGate() bool { return r.header.Get(kube.ExploreHeader) != "" }

func (r *Request) isGateAwaiting() bool { return r.header.Get(kube.ExploreHeader) == kube.GateAwaits }

// isAdmitted is true of the requests that go through admission and may be stored.
func (r *Request) isAdmitted() bool {
	return r.IsResourceRequest && !r.isRead() && !r.isReview() && !r.reachesPod()
}

func (r *Request) isRead() bool { return slices.Contains([]string{"get", "list", "watch"}, r.Verb) }

func (r *Request) isReview() bool {
	return r.APIGroup == "authorization.k8s.io" || r.APIGroup == "authentication.k8s.io"
}

func (r *Request) reachesPod() bool {
	return slices.Contains([]string{"proxy", "portforward", "exec", "attach", "log"}, r.Subresource)
}

func (r *Request) isDeletion() bool { return strings.HasPrefix(r.Verb, "delete") && !r.dryRun }

// isDiscovery is true of the documents that list every group.
func (r *Request) isDiscovery() bool {
	return slices.Contains([]string{"/apis", "/apis/"}, r.Path)
}

// discovers reports whether it asks what one API group has.
func (r *Request) discovers(group string) bool {
	return !r.IsResourceRequest && strings.HasPrefix(strings.TrimPrefix(r.Path, "/openapi/v3")+"/", "/apis/"+group+"/")
}

func (r *Request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.APIGroup, Resource: r.Resource}
}

func (r *Request) isOf(resources ...kube.Resource) bool {
	return r.IsResourceRequest && slices.ContainsFunc(resources, func(one kube.Resource) bool {
		return one.GVR().GroupResource() == r.groupResource()
	})
}

// isAbout reports whether it names the object, or a set that has it.
func (r *Request) isAbout(o *object) bool {
	return r.isOf(o.resource) && r.isIn(o.Namespace) && (r.Name == o.Name || r.Name == "" && r.selects(o.Labels))
}

func (r *Request) isIn(namespace string) bool {
	return r.namespace() == "" || r.namespace() == namespace
}

// selects takes a label whose key is unknown to have any value.
func (r *Request) selects(known labels.Set, unknown ...string) bool {
	requirements, err := labels.ParseToRequirements(r.query.Get("labelSelector"))
	return err == nil && !slices.ContainsFunc(requirements, func(one labels.Requirement) bool {
		return !one.Matches(known) && !slices.Contains(unknown, one.Key())
	})
}

// kubectlReaders are the commands that read an object to show it. The others read it in order to change it.
var kubectlReaders = []string{"get", "wait", "describe", "rollout status", "delete", "run"}

// looks reports whether it is a read that the command might be waiting by.
func (r *Request) looks() bool {
	if !r.isRead() || r.reachesPod() || r.IsFromGate() && !r.isGateAwaiting() {
		return false
	}
	_, command, _ := strings.Cut(r.header.Get("Kubectl-Command"), " ")
	return command == "" || r.Verb == "watch" || slices.Contains(kubectlReaders, command)
}

func (r *Request) looksAt(o *object) bool { return r.looks() && r.isAbout(o) }

// reading picks the reads of one object.
func reading(o *object) func(*Request) bool { return func(r *Request) bool { return r.looksAt(o) } }

// awaitedByGate picks a gate's word that its check of one object is shut.
func awaitedByGate(o *object) func(*Request) bool {
	return func(r *Request) bool { return r.isGateAwaiting() && r.isAbout(o) }
}

// isCoveredBy reports whether an admission rule may apply to it. A patch may also create.
func (r *Request) isCoveredBy(rule admissionv1.RuleWithOperations) bool {
	operations := map[string][]admissionv1.OperationType{
		"create": {admissionv1.Create}, "update": {admissionv1.Update}, "patch": {admissionv1.Update, admissionv1.Create},
		"delete": {admissionv1.Delete}, "deletecollection": {admissionv1.Delete},
	}
	exempt := r.APIGroup == admissionv1.GroupName // or a broken webhook could not be removed
	return r.isAdmitted() && !exempt && slices.ContainsFunc(operations[r.Verb], func(operation admissionv1.OperationType) bool {
		return covers(rule, operation, r.groupResource(), r.Subresource)
	})
}

func covers(rule admissionv1.RuleWithOperations, operation admissionv1.OperationType, resource schema.GroupResource, subresource string) bool {
	return listsOrAll(rule.Operations, operation) && listsOrAll(rule.APIGroups, resource.Group) &&
		slices.ContainsFunc(rule.Resources, func(pattern string) bool {
			plural, sub, _ := strings.Cut(pattern, "/")
			return (plural == "*" || plural == resource.Resource) && (sub == "*" || sub == subresource)
		})
}

func listsOrAll[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

// sharesInstallWith reports whether one run of kubectl or Helm sent both requests, so that no line can go between them.
func (r *Request) sharesInstallWith(other *Request) bool {
	if session := r.header.Get("Kubectl-Session"); session != "" {
		return session == other.header.Get("Kubectl-Session")
	}
	return strings.HasPrefix(strings.ToLower(r.header.Get("User-Agent")), "helm/") && r.connection == other.connection
}

// Purpose is the same for the same request in another run, or in the next round of a loop.
func (r *Request) Purpose() string { return r.Sort() + " " + r.Name }

// Sort is the Purpose without the object's name, which a command may make up afresh each time.
func (r *Request) Sort() string {
	if !r.IsResourceRequest {
		return r.Verb + " " + r.Path
	}
	words := []string{r.Verb, r.groupResource().String(), r.Subresource, r.namespace(), r.user, r.query.Get("labelSelector")}
	if r.dryRun {
		words = append(words, "dry")
	}
	if r.isRead() {
		words = append(words, r.Name, r.header.Get("Accept"), r.header.Get("Kubectl-Command"))
	}
	return strings.Join(words, " ")
}
