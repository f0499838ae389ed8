package window

import (
	"bytes"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/certs"
	"github.com/phasegate/phasegate/internal/local/certmanager"
)

// bundleWindows keeps an empty caBundle from being filled.
func bundleWindows(s *Stage, w *write) []*window {
	if w.after == nil || s.callers[w.Key] == nil || !s.callers[w.Key].lacksBundle() {
		return nil
	}
	one := s.callers[w.Key]
	isInjected := slices.ContainsFunc([]string{certs.InjectFrom, certs.InjectFromSecret}, func(key string) bool { return w.object.Annotations[key] != "" })
	return []*window{{
		id: ID{CA, w.object.Name}, subject: w.object, part: w.Key,
		symptom: "the caBundle had not been injected yet",
		postpones: func(next *write) bool {
			return next.Key == w.Key && next.after != nil && !bytes.Equal(as[caller](next.before).bundles(), as[caller](next.after).bundles())
		},
		shows: reading(w.object),
		// A watch of a CRD is more likely to be for Established.
		mayLookDone: w.object.is(kube.CRDs),
		needs: func(other *window) bool {
			switch {
			case other.template != nil:
				return isInjected && certmanager.Owns(other.template.Pod) || slices.ContainsFunc(one.calls(), func(c call) bool {
					return s.leadsTo(c.Service.Namespace, c.Service.Name, other.template.Pod)
				})
			case other.id.Kind == CRD:
				return other.subject.key == w.Key || isInjected && strings.HasSuffix(other.subject.Name, "."+certs.Group)
			}
			return other.secret != "" && (other.subject.place() == w.object.Annotations[certs.InjectFrom] ||
				path.Join(other.subject.Namespace, other.secret) == w.object.Annotations[certs.InjectFromSecret])
		},
		advice: always(waitFor(one.target())),
		checks: objectCheck(w.object, func(read *caller) bool { return !read.lacksBundle() }),
	}}
}

// secretWindows keeps a Certificate's Secret from being issued, and a ServiceAccount's from getting its token.
func secretWindows(s *Stage, w *write) []*window {
	secret := &object{resource: kube.Secrets}
	secret.Namespace = w.object.Namespace
	opened := &window{subject: w.object, symptom: "the Secret had not been filled yet", advice: always(waitFor(w.object.String()))}
	switch {
	case w.asksFor(certs.Certificates):
		secret.Name = as[certs.Certificate](w.object).Spec.SecretName
		opened.needs = func(other *window) bool { return other.subject.key != w.Key && s.controllerNeeds(w.object, other) }
		opened.mayLookDone = !w.creates()
		opened.checks = objectCheck(secret, func(*corev1.Secret) bool { return true })
	case w.creates() && w.object.is(kube.Secrets) && as[corev1.Secret](w.object).Type == corev1.SecretTypeServiceAccountToken:
		secret.Name = w.object.Name
		opened.needs = func(other *window) bool {
			return other.id == ID{Account, secret.Namespace} && isOfDefaultAccount(w.object)
		}
	default:
		return nil
	}
	opened.id = ID{CA, secret.place()}
	opened.secret = secret.Name
	// A Certificate is not Ready before its Secret is there.
	opened.postpones = func(next *write) bool {
		return next.after.is(kube.Secrets) && next.after.place() == secret.place() || next.Key == w.Key && next.changesStatus()
	}
	opened.shows = func(r *Request) bool { return r.looksAt(secret) || r.looksAt(w.object) }
	return []*window{opened}
}

func isOfDefaultAccount(token *object) bool {
	return token.Annotations[corev1.ServiceAccountNameKey] == "default"
}
