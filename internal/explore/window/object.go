package window

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/local/controlplane"
)

const registry = "/registry/"

// oddFolders are the resources that etcd keeps under another name.
var oddFolders = map[string]string{
	"services/specs": "services", "services/endpoints": "endpoints", "minions": "nodes",
	"ingress": "ingresses", "controllers": "replicationcontrollers",
}

// object is one as etcd has it.
type object struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            json.RawMessage `json:"status"`

	key      string
	raw      []byte
	resource kube.Resource
}

// parse returns nil for a value that is not an object in JSON, as the default roles of an earlier cluster are not.
func parse(key string, raw []byte) *object {
	parsed := &object{key: key, raw: raw}
	if json.Unmarshal(raw, parsed) != nil || parsed.Name == "" {
		return nil
	}
	folder := strings.TrimSuffix(strings.TrimPrefix(key, registry), "/"+path.Join(parsed.Namespace, parsed.Name))
	kind := parsed.GroupVersionKind()
	parsed.resource = kube.Resource{
		Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
		Plural: cmp.Or(oddFolders[folder], path.Base(folder)), Namespaced: parsed.Namespace != "",
	}
	if parsed.is(kube.CRDs) {
		parsed.resource = kube.CRDs // they are stored in a version that is no longer served
	}
	return parsed
}

// String is the object as a target of phasegate wait.
func (o *object) String() string { return o.resource.Name(o.Namespace, o.Name) }

// place is NAMESPACE/NAME, or NAME.
func (o *object) place() string { return path.Join(o.Namespace, o.Name) }

// title is KIND/NAMESPACE/NAME, with no group.
func (o *object) title() string { return path.Join(strings.ToLower(o.Kind), o.place()) }

func (o *object) groupResource() schema.GroupResource { return o.resource.GVR().GroupResource() }

func (o *object) is(resources ...kube.Resource) bool {
	return o != nil && slices.ContainsFunc(resources, func(r kube.Resource) bool { return r.GroupKind() == o.resource.GroupKind() })
}

// as decodes the object. A nil one gives the zero value.
func as[T any](o *object) *T {
	decoded := new(T)
	if o != nil {
		_ = json.Unmarshal(o.raw, decoded) // the apiserver has validated it
	}
	return decoded
}

// write is a change to one object.
type write struct {
	controlplane.Write
	// before is nil for a creation, and after for a deletion. object is the later of those that are not.
	before, after, object *object
}

func parseWrite(raw controlplane.Write) *write {
	w := &write{Write: raw, before: parse(raw.Key, raw.Before), after: parse(raw.Key, raw.After)}
	w.object = cmp.Or(w.after, w.before)
	return w
}

func (w *write) creates() bool { return w.Before == nil }

// deletes is also true of the write that starts a deletion which takes a while.
func (w *write) deletes() bool {
	return w.After == nil || w.before != nil && w.after != nil && w.before.DeletionTimestamp == nil && w.after.DeletionTimestamp != nil
}

// asksFor reports whether it creates an object of one of the resources, or changes its spec. With none, any will do.
func (w *write) asksFor(resources ...kube.Resource) bool {
	if w.after == nil || w.after.DeletionTimestamp != nil || len(resources) > 0 && !w.after.is(resources...) {
		return false
	}
	return w.before == nil || w.before.Generation != w.after.Generation || !bytes.Equal(w.before.Spec, w.after.Spec)
}

func (w *write) changesStatus() bool {
	return w.before != nil && w.after != nil && !bytes.Equal(w.before.Status, w.after.Status)
}

func (w *write) changesOnlyStatus() bool {
	return w.changesStatus() && bytes.Equal(w.before.Spec, w.after.Spec) && !w.deletes()
}

// stored returns the object that etcd has in a folder of its registry, or nil.
func (s *Stage) stored(folder string, namespace, name string) *object {
	key := registry + path.Join(folder, namespace, name)
	return parse(key, s.cluster.Stored(key))
}

// storedIn returns the objects in a folder, by key. With a text, it returns only those that contain it.
func (s *Stage) storedIn(folder, text string) []*object {
	var found []*object
	for key, raw := range s.cluster.StoredUnder(path.Join(registry, folder) + "/") {
		if !bytes.Contains(raw, []byte(text)) || isChatter(key) {
			continue
		}
		if parsed := parse(key, raw); parsed != nil {
			found = append(found, parsed)
		}
	}
	slices.SortFunc(found, func(a, b *object) int { return cmp.Compare(a.key, b.key) })
	return found
}

// isChatter is true of the keys that are written all the time, and deliver nothing.
func isChatter(key string) bool {
	folder, _, _ := strings.Cut(strings.TrimPrefix(key, registry), "/")
	return !strings.HasPrefix(key, registry) || slices.Contains([]string{"leases", "masterleases", "events", "ranges", "minions"}, folder)
}
