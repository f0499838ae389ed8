package window

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/kube"
)

const (
	// namespaceIdle is above the five seconds for which the namespace controller leaves a deleted namespace alone.
	namespaceIdle = 12 * time.Second
	// collectorIdle is above the 30 seconds that the garbage collector may take to learn of a kind.
	collectorIdle = 40 * time.Second
)

// deletionWindows keeps an object that does not go at once from going, and what it owns from being collected.
func deletionWindows(s *Stage, w *write) []*window {
	if !w.deletes() || w.After == nil && w.object.DeletionTimestamp != nil {
		return nil
	}
	deleted := w.object
	id := ID{Deletion, deleted.title()}
	var opened []*window
	if owned := s.ownedBy(deleted); len(owned) > 0 && !slices.Contains(deleted.Finalizers, metav1.FinalizerOrphanDependents) {
		opened = append(opened, collectionWindow(id, deleted, owned))
	}
	if w.After == nil {
		return opened
	}
	collection := slices.Clone(opened)
	isNamespace := deleted.is(kube.Namespaces)
	going := &window{
		id: id, subject: deleted,
		symptom: "it had been deleted, and was not gone yet",
		postpones: func(next *write) bool {
			return next.Key == deleted.key && next.before != nil && (next.after == nil || len(next.after.Finalizers) < len(next.before.Finalizers))
		},
		shows: reading(deleted),
		meets: func(r *Request) bool {
			return r.isAdmitted() && !r.isDeletion() && (r.Name != "" && r.isAbout(deleted) || isNamespace && r.Namespace == deleted.Name)
		},
		spoils: (*Request).Failed,
		needs: func(other *window) bool {
			switch {
			case slices.Contains(collection, other):
				return slices.Contains(deleted.Finalizers, metav1.FinalizerDeleteDependents)
			case isNamespace:
				// Its controller lists every kind and deletes every object, through whatever webhooks there are.
				return other.subject.Namespace == deleted.Name || other.silence != nil
			case other.id.Kind == Deletion:
				return len(deleted.Finalizers) > 0 && other.subject.Namespace == deleted.Namespace && other.subject.Kind != deleted.Kind
			}
			return !kube.IsBuiltIn(deleted.resource.Group) && s.controllerNeeds(deleted, other)
		},
		advice: always(Wait{For: "delete", Targets: []string{deleted.String()}}),
	}
	if isNamespace {
		going.idle = namespaceIdle
	}
	return append([]*window{going}, opened...)
}

// ownedBy returns what has no other owner than the object, and what those own in turn.
func (s *Stage) ownedBy(owner *object) []*object {
	dependents := s.storedIn("", `"ownerReferences":[`)
	family := []*object{owner}
	for i := 0; i < len(family); i++ {
		for _, other := range dependents {
			if len(other.OwnerReferences) == 1 && other.OwnerReferences[0].UID == family[i].UID && other.UID != owner.UID {
				family = append(family, other)
			}
		}
	}
	return family[1:]
}

func collectionWindow(id ID, owner *object, owned []*object) *window {
	opened := &window{
		id: id, subject: owner, part: "owned",
		symptom: "what it owned had not been collected yet",
		postpones: func(next *write) bool {
			return next.deletes() && slices.ContainsFunc(owned, func(o *object) bool { return o.UID == next.object.UID })
		},
		shows: func(r *Request) bool { return slices.ContainsFunc(owned, r.looksAt) },
		meets: func(r *Request) bool {
			return r.Verb == "create" && r.Name != "" && slices.ContainsFunc(owned, r.isAbout)
		},
		spoils: (*Request).Failed,
		advice: always(waitsForCollection(owner, owned)...),
	}
	var byName []string
	for _, one := range owned {
		byName = append(byName, one.String())
	}
	opened.checks = Wait{For: "delete", Targets: byName}.checks()
	if !kube.IsBuiltIn(owner.resource.Group) {
		opened.idle = collectorIdle
	}
	return opened
}

// waitsForCollection names by a selector the objects whose names would be others in another run.
func waitsForCollection(owner *object, owned []*object) []Wait {
	var waits []Wait
	for _, one := range append([]*object{owner}, owned...) {
		switch {
		case one.is(kube.ReplicaSets) && one != owner, one.GenerateName != "" && one != owner:
		case one.is(kube.Jobs):
			waits = append(waits, Wait{For: "delete", Namespace: one.Namespace, Selector: "job-name=" + one.Name, Targets: []string{"pods"}})
		case one.is(workloads...):
			selector := metav1.FormatLabelSelector(as[workload](one).Spec.Selector)
			waits = append(waits, Wait{For: "delete", Namespace: one.Namespace, Selector: selector, Targets: []string{"pods,replicasets"}})
		case one.is(kube.Services):
			selector := "kubernetes.io/service-name=" + one.Name
			waits = append(waits, Wait{For: "delete", Namespace: one.Namespace, Selector: selector, Targets: []string{"endpointslices"}})
		}
		if one != owner && one.GenerateName == "" && !one.is(kube.ReplicaSets) && one.Kind != "ControllerRevision" {
			waits = append(waits, Wait{For: "delete", Targets: []string{one.String()}})
		}
	}
	if len(waits) == 0 {
		return []Wait{{For: "delete", Namespace: owned[0].Namespace, Targets: []string{owned[0].groupResource().String()}}}
	}
	return joined(waits)
}
