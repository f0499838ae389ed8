package window

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/phasegate/phasegate/internal/kube"
)

// aggregation is the cause of every aggregated role's window, since one write brings a role all its new rules.
const aggregation = "aggregation"

// bindingWindows keeps the authorizer from hearing of a binding.
func bindingWindows(s *Stage, w *write) []*window {
	if !w.after.is(kube.RoleBindings, kube.ClusterBindings) {
		return nil
	}
	binding := as[rbacv1.RoleBinding](w.after)
	if slices.Equal(binding.Subjects, as[rbacv1.RoleBinding](w.before).Subjects) {
		return nil
	}
	grantsTo := func(user string) bool {
		return user != "" && slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
			if subject.Kind == rbacv1.ServiceAccountKind {
				return user == serviceaccount.MakeUsername(cmp.Or(subject.Namespace, binding.Namespace), subject.Name)
			}
			return subject.Kind == rbacv1.GroupKind || user == subject.Name
		})
	}
	return []*window{{
		id: ID{RBAC, w.after.place()}, subject: w.after, hidden: true,
		symptom: "the binding was stored, and was not in force yet",
		shows:   awaitedByGate(w.after),
		meets:   func(r *Request) bool { return grantsTo(r.user) },
		spoils:  (*Request).WasDenied,
		needs: func(other *window) bool {
			return other.cause == aggregation && bytes.Contains(s.stored(kube.ClusterRoles.Plural, "", binding.RoleRef.Name).bytes(), []byte("aggregationRule"))
		},
		// A real pod takes far longer to start than a binding takes to be in force.
		endsWith: func(next *write) bool {
			if len(s.backends) == 0 || !next.creates() || !next.object.is(kube.Pods) {
				return false
			}
			return grantsTo(serviceaccount.MakeUsername(next.object.Namespace, as[corev1.Pod](next.object).Spec.ServiceAccountName))
		},
		advice: always(waitFor(w.after.String())),
	}}
}

func (o *object) bytes() []byte {
	if o == nil {
		return nil
	}
	return o.raw
}

// aggregationWindows keeps a role's rules from reaching the roles that aggregate it, and theirs from reaching it.
func aggregationWindows(s *Stage, w *write) []*window {
	if !w.after.is(kube.ClusterRoles) {
		return nil
	}
	role := as[rbacv1.ClusterRole](w.after)
	aggregates := slices.DeleteFunc(s.storedIn(kube.ClusterRoles.Plural, "aggregationRule"), func(other *object) bool {
		aggregate := as[rbacv1.ClusterRole](other)
		return !selectsRole(aggregate, role) || !slices.ContainsFunc(role.Rules, lackedBy(aggregate))
	})
	if role.AggregationRule != nil && w.creates() {
		aggregates = append(aggregates, w.after)
	}
	if len(aggregates) == 0 {
		return nil
	}
	return []*window{{
		id: ID{RBAC, role.Name}, subject: w.after, part: aggregation, cause: aggregation,
		symptom: "the role's rules had not been aggregated yet",
		postpones: func(next *write) bool {
			if next.before == nil || !slices.ContainsFunc(aggregates, func(o *object) bool { return o.key == next.Key }) {
				return false
			}
			return slices.ContainsFunc(as[rbacv1.ClusterRole](next.after).Rules, lackedBy(as[rbacv1.ClusterRole](next.before)))
		},
		shows: func(r *Request) bool {
			// The roles that aggregate those are not known here.
			isDefault := r.isOf(kube.ClusterRoles) && slices.Contains([]string{"admin", "edit", "view"}, r.Name)
			return awaitedByGate(w.after)(r) || r.looks() && (isDefault || slices.ContainsFunc(aggregates, r.isAbout))
		},
		meets:  func(r *Request) bool { return r.user != "" && !strings.HasPrefix(r.Path, "/openapi") },
		spoils: (*Request).WasDenied,
		endsWith: func(next *write) bool {
			return next.creates() && next.object.is(kube.Pods) && s.runsBackend(as[corev1.Pod](next.object))
		},
		advice: always(waitFor(w.after.String())),
	}}
}

func selectsRole(aggregate, role *rbacv1.ClusterRole) bool {
	return aggregate.AggregationRule != nil && aggregate.Name != role.Name &&
		slices.ContainsFunc(aggregate.AggregationRule.ClusterRoleSelectors, func(selector metav1.LabelSelector) bool {
			return selects(&selector, role.Labels)
		})
}

func lackedBy(role *rbacv1.ClusterRole) func(rbacv1.PolicyRule) bool {
	return func(rule rbacv1.PolicyRule) bool {
		return !slices.ContainsFunc(role.Rules, func(has rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(has, rule) })
	}
}

// selects takes a nil selector to select nothing.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
