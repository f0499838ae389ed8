package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/probe"
)

// Allowed holds when every replica's authorizer allows the access.
func Allowed(access authorizationv1.SubjectAccessReviewSpec) gate.Check {
	title := "allowed/" + describeAccess(access)
	check := newCheck(title, "every apiserver to allow it", func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		return proveAllowed(ctx, view, "allowed", access)
	})
	return narrowed(check, asJSON(access))
}

func proveAllowed(
	ctx context.Context, view *kube.View, claim string, accesses ...authorizationv1.SubjectAccessReviewSpec,
) (gate.Observation, error) {
	return onEachReplica(ctx, view, claim, func(replica *kube.Replica) (proof, error) {
		for _, access := range accesses {
			if allowed, err := probe.Allowed(ctx, replica.Client, access); err != nil {
				return proof{}, err
			} else if !allowed {
				return proof{}, notYet("an access review refuses %s", describeAccess(access))
			}
		}
		return proof{evidence: "an access review allows " + describeAccess(accesses[0])}, nil
	})
}

func describeAccess(access authorizationv1.SubjectAccessReviewSpec) string {
	who := cmp.Or(access.User, strings.Join(access.Groups, ","))
	if path := access.NonResourceAttributes; path != nil {
		return fmt.Sprintf("%s to %s %s", who, path.Verb, path.Path)
	}
	what := cmp.Or(access.ResourceAttributes, &authorizationv1.ResourceAttributes{})
	words := fmt.Sprintf("%s to %s %s", who, what.Verb, what.Resource)
	for _, part := range [][2]string{{".", what.Group}, {"/", what.Subresource}, {" named ", what.Name}, {" in ", what.Namespace}} {
		if part[1] != "" {
			words += part[0] + part[1]
		}
	}
	return words
}

// bindingCheck tries a right that the binding grants, since a stored binding is not yet one in force.
func bindingCheck(resource kube.Resource, namespace, name string) gate.Check {
	const expected = "it to be in force"
	return objectCheck(resource, namespace, name, expected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		view.PreloadReplicas()
		binding, err := fetch[rbacv1.RoleBinding](ctx, view, resource.In(namespace), name)
		if err != nil {
			return none, err
		}
		roles := kube.ClusterRoles
		if binding.RoleRef.Kind == kube.Roles.Kind {
			roles = kube.Roles
		}
		// A Role has a ClusterRole's fields, but for the aggregation rule.
		role, err := fetch[rbacv1.ClusterRole](ctx, view, roles.In(namespace), binding.RoleRef.Name)
		if isMissing(err) {
			// Stock manifests bind roles that only some distributions have.
			return gate.Proven("exists").Weakened(gate.Partial, "it grants nothing, since "+err.Error()), nil
		}
		observation := none
		if err == nil {
			observation, err = proveBinding(ctx, view, binding, role)
		}
		if gap, _ := gapOf("it was not tried", err); gap != "" {
			return gate.Proven("exists").Weakened(gate.Partial, gap), nil
		}
		return observation, err
	})
}

func proveBinding(ctx context.Context, view *kube.View, binding *rbacv1.RoleBinding, role *rbacv1.ClusterRole) (gate.Observation, error) {
	if role.AggregationRule != nil {
		sources, err := kube.List[rbacv1.ClusterRole](ctx, view, kube.ClusterRoles.All(), nil)
		if err != nil && (len(role.Rules) == 0 || !kube.LacksRight(err)) {
			return none, err
		}
		for _, source := range sources {
			if lacksRulesOf(role, source) {
				return onlyLooksReady("clusterrole/%s does not have the rules of clusterrole/%s yet", role.Name, source.Name), nil
			}
		}
		if len(role.Rules) == 0 {
			return gate.Proven("exists").Weakened(gate.Partial, "it grants nothing until a role is aggregated into clusterrole/"+role.Name), nil
		}
	}
	accesses := grantedBy(binding, role.Rules)
	if len(accesses) == 0 {
		return gate.Proven("exists, and grants nothing"), nil
	}
	return proveAllowed(ctx, view, "in force", accesses...)
}

// lastGrant is the access that the last rule gives, which is where an edit usually adds. Only a cluster-wide binding grants a URL.
func lastGrant(namespace string, rules []rbacv1.PolicyRule) (grant authorizationv1.SubjectAccessReviewSpec, found bool) {
	for _, rule := range slices.Backward(rules) {
		if len(rule.Resources) > 0 {
			resource, subresource, _ := strings.Cut(last(rule.Resources), "/")
			grant.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: last(rule.Verbs), Group: last(rule.APIGroups),
				Resource: resource, Subresource: subresource, Name: last(rule.ResourceNames),
			}
			return grant, true
		}
		if len(rule.NonResourceURLs) > 0 && namespace == "" {
			grant.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: last(rule.Verbs), Path: last(rule.NonResourceURLs)}
			return grant, true
		}
	}
	return grant, false
}

// grantedBy pairs the last few subjects with the last grant.
func grantedBy(binding *rbacv1.RoleBinding, rules []rbacv1.PolicyRule) []authorizationv1.SubjectAccessReviewSpec {
	const mostSubjects = 3
	grant, found := lastGrant(binding.Namespace, rules)
	if !found {
		return nil
	}
	var accesses []authorizationv1.SubjectAccessReviewSpec
	for _, subject := range binding.Subjects[max(0, len(binding.Subjects)-mostSubjects):] {
		access := grant
		access.User = subject.Name
		switch subject.Kind {
		case rbacv1.GroupKind:
			access.User = ""
			access.Groups = []string{subject.Name}
		case rbacv1.ServiceAccountKind:
			access.User = serviceaccount.MakeUsername(cmp.Or(subject.Namespace, binding.Namespace), subject.Name)
			access.Groups = []string{user.AllAuthenticated}
		}
		accesses = append(accesses, access)
	}
	return accesses
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// clusterRoleCheck waits for aggregation both ways: into this role, and of this role into others.
func clusterRoleCheck(name string) gate.Check {
	const expected = "its rules to be aggregated"
	return objectCheck(kube.ClusterRoles, "", name, expected, func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		role, err := fetch[rbacv1.ClusterRole](ctx, view, kube.ClusterRoles.All(), name)
		if err != nil {
			return none, err
		}
		if role.AggregationRule == nil && len(role.Labels) == 0 {
			return gate.Proven("exists"), nil
		}
		others, err := kube.List[rbacv1.ClusterRole](ctx, view, kube.ClusterRoles.All(), nil)
		gap, err := gapOf("aggregation was not checked", err)
		if err != nil {
			return none, err
		}
		for _, other := range others {
			if lacksRulesOf(role, other) {
				return gate.NotYet("it does not have the rules of clusterrole/%s yet", other.Name), nil
			}
			if lacksRulesOf(other, role) {
				return gate.NotYet("clusterrole/%s does not have its rules yet", other.Name), nil
			}
		}
		return gate.Proven("exists, with %s", text.Count(len(role.Rules), "rule")).Weakened(gate.Partial, gap), nil
	})
}

func lacksRulesOf(aggregate, source *rbacv1.ClusterRole) bool {
	if aggregate.AggregationRule == nil || aggregate.Name == source.Name {
		return false
	}
	selected := slices.ContainsFunc(aggregate.AggregationRule.ClusterRoleSelectors, func(selector metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(&selector)
		return err == nil && parsed.Matches(labels.Set(source.Labels))
	})
	return selected && slices.ContainsFunc(source.Rules, func(rule rbacv1.PolicyRule) bool {
		return !slices.ContainsFunc(aggregate.Rules, func(has rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(has, rule) })
	})
}
