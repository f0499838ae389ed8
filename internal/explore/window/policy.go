package window

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"github.com/phasegate/phasegate/internal/kube"
)

var (
	policies       = admissionResource("validatingadmissionpolicies", "ValidatingAdmissionPolicy")
	policyBindings = admissionResource("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding")
)

func admissionResource(plural, kind string) kube.Resource {
	return kube.Resource{Group: admissionv1.GroupName, Version: "v1", Plural: plural, Kind: kind}
}

// policyWindows keeps the apiserver from hearing of whichever comes later, an admission policy or its binding.
func policyWindows(s *Stage, w *write) []*window {
	if !w.asksFor(policies, policyBindings) {
		return nil
	}
	name := w.object.Name
	shows := reading(w.object) // its status is not written while it is hidden
	if w.object.is(policyBindings) {
		name = as[admissionv1.ValidatingAdmissionPolicyBinding](w.object).Spec.PolicyName
		shows = nil
	} else if len(s.storedIn(policyBindings.Plural, fmt.Sprintf(`"policyName":%q`, name))) == 0 {
		return nil
	}
	return []*window{{
		id: ID{Policy, name}, subject: w.object, part: w.Key, hidden: true,
		symptom: "the policy was stored, and was not in force yet",
		shows:   shows,
		meets: func(r *Request) bool {
			if !r.isAdmitted() {
				return false
			}
			constraints := as[admissionv1.ValidatingAdmissionPolicy](s.stored(policies.Plural, "", name)).Spec.MatchConstraints
			return constraints != nil && slices.ContainsFunc(constraints.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
				return r.isCoveredBy(rule.RuleWithOperations)
			})
		},
		// A gate's dry runs have names of their own, and it sends no more of them once it has had the answer that it wants.
		spoils: func(r *Request) bool {
			return !r.Failed() && (r.dryRun || s.wasRefusedEarlier(r, fmt.Sprintf("ValidatingAdmissionPolicy '%s'", name)))
		},
		advice: expectDenial,
		arrive: s.awaitPolicies,
	}}
}

// wasRefusedEarlier reports whether the same write, in the run with nothing held back, was refused with a text.
func (s *Stage) wasRefusedEarlier(r *Request, text string) bool {
	same := slices.DeleteFunc(slices.Clone(s.options.Earlier), func(other *Request) bool { return other.Purpose() != r.Purpose() })
	if len(same) == 0 {
		same = slices.DeleteFunc(slices.Clone(s.options.Earlier), func(other *Request) bool { return other.Sort() != r.Sort() })
	}
	return slices.ContainsFunc(same, func(other *Request) bool {
		return strings.Contains(other.Message, text) || other.isOf(kube.Secrets) && other.Failed()
	})
}

// expectDenial waits until a write that slipped through is refused. Only a refusal shows that a policy is in force.
func expectDenial(spoiled *Request) []Wait {
	manifest := []byte("# Put here an object that the policy denies.\n")
	if spoiled != nil && spoiled.wrote != nil && !spoiled.wrote.is(kube.Secrets) {
		const asWritten = `{"status": null, "metadata": {"uid": null, "creationTimestamp": null, "generation": null, "managedFields": null}}`
		manifest, _ = yaml.JSONToYAML(patched(spoiled.wrote.raw, asWritten)) // it has been parsed once
	}
	return []Wait{{Denied: manifest}}
}

// awaitPolicies returns when every stored policy is in force, which it knows by a later one of its own.
func (s *Stage) awaitPolicies(ctx context.Context) {
	client, err := kube.NewClient(s.own.Config)
	if err != nil {
		return
	}
	defer client.Close()
	name := "phasegate-marker-" + rand.String(8)
	specs := map[kube.Resource]string{
		policies: fmt.Sprintf(`{"validations": [{"expression": "false"}], "matchConstraints": {"resourceRules": [{"apiGroups": [""],
			"apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"], "resourceNames": [%q]}]}}`, name),
		policyBindings: fmt.Sprintf(`{"policyName": %q, "validationActions": ["Deny"]}`, name),
	}
	for resource, spec := range specs {
		body := fmt.Appendf(nil, `{"metadata": {"name": %q}, "spec": %s}`, name, spec)
		if _, err := client.Do(ctx, kube.Request{Method: http.MethodPost, Path: resource.Path(""), Body: body}); err != nil {
			return
		}
		defer client.Do(s.life, kube.Request{Method: http.MethodDelete, Path: resource.Path("", name)}) //nolint:errcheck // it denies only its own name
	}
	attempt := kube.Request{
		Method: http.MethodPost, Path: "/api/v1/namespaces/default/podtemplates", Query: url.Values{"dryRun": {"All"}},
		Body: fmt.Appendf(nil, `{"metadata": {"name": %q}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}`, name),
	}
	const lookEvery = 50 * time.Millisecond // the apiserver compiles policies once a second, and tells nobody
	for {
		if _, err := client.Do(ctx, attempt); err != nil && strings.Contains(err.Error(), "binding '"+name) || !kube.Pause(ctx, lookEvery) {
			return
		}
	}
}

// quotaWindows keeps a quota's limits out of its status, which is where the apiserver reads them.
func quotaWindows(s *Stage, w *write) []*window {
	if !w.asksFor(kube.Quotas) {
		return nil
	}
	quota := w.object
	limitsOf := func(o *object) corev1.ResourceList { return as[corev1.ResourceQuota](o).Status.Hard }
	return []*window{{
		id: ID{Policy, quota.place()}, subject: quota, mayLookDone: !w.creates(),
		symptom: "the quota was stored, and was not in force yet",
		postpones: func(next *write) bool {
			return next.Key == quota.key && next.after != nil && !equality.Semantic.DeepEqual(limitsOf(next.before), limitsOf(next.after))
		},
		shows: reading(quota),
		meets: func(r *Request) bool { return r.isAdmitted() && r.Namespace == quota.Namespace && !r.isOf(kube.Quotas) },
		spoils: func(r *Request) bool {
			refusal := "quota: " + quota.Name
			if r.Failed() {
				return !w.creates() && strings.Contains(r.Message, refusal) && !s.wasRefusedEarlier(r, refusal)
			}
			return s.wasRefusedEarlier(r, refusal)
		},
		advice: always(waitFor(quota.String())),
	}}
}
