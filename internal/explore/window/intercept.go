package window

import (
	"bytes"
	"slices"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/controlplane"
)

// interceptor is the stage, as etcd sees it.
type interceptor struct{ *Stage }

func (s interceptor) Intercept(raw controlplane.Write, commit func([]byte) bool) controlplane.Treatment {
	if isChatter(raw.Key) {
		commit(raw.After)
		return controlplane.Committed
	}
	w := parseWrite(raw)
	if w.object == nil {
		commit(raw.After)
		return controlplane.Committed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.underWay, w.isAskedBy); i >= 0 {
		s.storeForCommand(s.underWay[i], w, commit)
		return controlplane.Committed
	}
	treatment := s.treat(w)
	if treatment == controlplane.Postponed {
		s.postponed = append(s.postponed, w)
	} else if treatment == controlplane.Committed && commit(w.After) {
		s.noteStored(w)
	}
	return treatment
}

func (s interceptor) Hides(key string) bool {
	if isChatter(key) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.windows, func(w *window) bool { return w.isOpen() && w.hidden && w.subject.key == key })
}

// isAskedBy tells the command's write from a controller's, which may follow it before the command has had its answer.
func (w *write) isAskedBy(r *Request) bool {
	if !r.IsWrite() || r.Code != 0 || !r.isOf(w.object.resource) || !r.isIn(w.object.Namespace) {
		return false
	}
	named := r.Name == w.object.Name
	switch {
	case r.isDeletion() || r.Subresource == "eviction":
		return w.deletes() && (named || r.Name == "")
	case r.wrote != nil:
		return false
	case r.Verb == "create":
		return w.creates() && (named || r.Name == "" && w.object.GenerateName != "" && metav1.GetControllerOf(w.object) == nil)
	}
	return named && (!w.changesOnlyStatus() || r.Subresource == "status")
}

func (s *Stage) storeForCommand(r *Request, w *write, commit func([]byte) bool) {
	s.noteCaller(w)
	var opened []*window
	for _, opener := range openers {
		opened = append(opened, opener(s, w)...)
	}
	value := w.After
	for _, one := range opened {
		chosen := s.choose(one.id)
		one.opener = r
		one.name = chosen.name
		one.held = chosen.held
		if one.held && one.amend != nil {
			value = one.amend(value)
		}
	}
	if !commit(value) {
		return
	}
	r.wrote = w.object
	s.kinds[w.object.groupResource()] = strings.ToLower(w.object.Kind)
	s.noteStored(w)
	// Whoever made these will see the new object and write again, except that a status may be written only for a new spec.
	s.postponed = slices.DeleteFunc(s.postponed, func(kept *write) bool { return kept.Key == w.Key && !kept.changesOnlyStatus() })
	for _, one := range opened {
		s.open(one)
	}
}

// treat decides on a write that is not the command's. It is called with the lock held.
func (s *Stage) treat(w *write) controlplane.Treatment {
	treatment := controlplane.Committed
	for _, one := range s.windows {
		switch {
		case !one.isOpen():
		case is(one.postpones, w):
			one.caught = true
			treatment = controlplane.Postponed
		case is(one.refuses, w):
			one.caught = true
			return controlplane.Refused
		}
	}
	return treatment
}

func (s *Stage) noteStored(w *write) {
	s.lastWrite = time.Now()
	ended := slices.DeleteFunc(slices.Clone(s.windows), func(one *window) bool { return one.closed || !one.held || !is(one.endsWith, w) })
	if len(ended) > 0 {
		s.spawn(func() { s.close(ended) })
	}
}

// deliver stores the postponed writes that no window holds any more. It is called with the lock held.
func (s *Stage) deliver() {
	s.postponed = slices.DeleteFunc(s.postponed, func(w *write) bool {
		if s.treat(w) != controlplane.Committed {
			return false
		}
		if rebased, wanted := s.rebase(w); wanted && s.cluster.Store(rebased) {
			s.noteStored(w)
		}
		return true
	})
}

// rebase fits a postponed write to the object as it is now, and reports whether there is still something to store.
func (s *Stage) rebase(w *write) (controlplane.Write, bool) {
	current := s.cluster.Stored(w.Key)
	if w.creates() {
		namespace := s.stored(kube.Namespaces.Plural, "", w.object.Namespace)
		return w.Write, w.object.Namespace == "" || namespace != nil && namespace.DeletionTimestamp == nil
	}
	if bytes.Equal(current, w.Before) {
		return w.Write, true
	}
	rebased := controlplane.Write{Key: w.Key, Before: current}
	if now := parse(w.Key, current); now == nil || w.before == nil || now.UID != w.before.UID {
		return rebased, false
	}
	if w.After == nil {
		return rebased, true
	}
	// A list is patched as a whole, and this one would forget who has written since.
	const withoutManagers = `{"metadata": {"managedFields": null}}`
	patch, err := jsonpatch.CreateMergePatch(patched(w.Before, withoutManagers), patched(w.After, withoutManagers))
	rebased.After = patched(current, string(patch))
	return rebased, err == nil
}

// patched applies a merge patch to a stored value.
func patched(value []byte, patch string) []byte {
	result, err := jsonpatch.MergePatch(value, []byte(patch))
	if err != nil {
		return value
	}
	return result
}

// touch has every watch of an object hear of it again. It is called with the lock held.
func (s *Stage) touch(o *object) {
	if current := s.cluster.Stored(o.key); current != nil {
		s.cluster.Store(controlplane.Write{Key: o.key, Before: current, After: current})
	}
}
