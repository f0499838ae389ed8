package kube

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is one served version of a kind.
type Resource struct {
	Group, Version string
	Plural, Kind   string
	Namespaced     bool
}

const (
	namespaced    = true
	clusterScoped = false
)

// Resources that every supported apiserver has.
var (
	Namespaces         = Resource{"", "v1", "namespaces", "Namespace", clusterScoped}
	Nodes              = Resource{"", "v1", "nodes", "Node", clusterScoped}
	Pods               = Resource{"", "v1", "pods", "Pod", namespaced}
	Services           = Resource{"", "v1", "services", "Service", namespaced}
	ServiceAccounts    = Resource{"", "v1", "serviceaccounts", "ServiceAccount", namespaced}
	Secrets            = Resource{"", "v1", "secrets", "Secret", namespaced}
	ConfigMaps         = Resource{"", "v1", "configmaps", "ConfigMap", namespaced}
	Events             = Resource{"", "v1", "events", "Event", namespaced}
	Claims             = Resource{"", "v1", "persistentvolumeclaims", "PersistentVolumeClaim", namespaced}
	Quotas             = Resource{"", "v1", "resourcequotas", "ResourceQuota", namespaced}
	Deployments        = Resource{"apps", "v1", "deployments", "Deployment", namespaced}
	DaemonSets         = Resource{"apps", "v1", "daemonsets", "DaemonSet", namespaced}
	StatefulSets       = Resource{"apps", "v1", "statefulsets", "StatefulSet", namespaced}
	ReplicaSets        = Resource{"apps", "v1", "replicasets", "ReplicaSet", namespaced}
	Jobs               = Resource{"batch", "v1", "jobs", "Job", namespaced}
	Leases             = Resource{"coordination.k8s.io", "v1", "leases", "Lease", namespaced}
	EndpointSlices     = Resource{"discovery.k8s.io", "v1", "endpointslices", "EndpointSlice", namespaced}
	StorageClasses     = Resource{"storage.k8s.io", "v1", "storageclasses", "StorageClass", clusterScoped}
	Roles              = Resource{rbacGroup, "v1", "roles", "Role", namespaced}
	RoleBindings       = Resource{rbacGroup, "v1", "rolebindings", "RoleBinding", namespaced}
	ClusterRoles       = Resource{rbacGroup, "v1", "clusterroles", "ClusterRole", clusterScoped}
	ClusterBindings    = Resource{rbacGroup, "v1", "clusterrolebindings", "ClusterRoleBinding", clusterScoped}
	CRDs               = Resource{"apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", clusterScoped}
	APIServices        = Resource{"apiregistration.k8s.io", "v1", "apiservices", "APIService", clusterScoped}
	MutatingWebhooks   = Resource{admissionGroup, "v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", clusterScoped}
	ValidatingWebhooks = Resource{admissionGroup, "v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", clusterScoped}
)

const (
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
)

// wellKnown spares a discovery request, and names kinds where there is no cluster to ask.
var wellKnown = map[Resource]string{
	Namespaces: "ns", Nodes: "no", Pods: "po", Services: "svc", ServiceAccounts: "sa", Secrets: "",
	ConfigMaps: "cm", Claims: "pvc", Quotas: "quota", Deployments: "deploy", DaemonSets: "ds",
	StatefulSets: "sts", ReplicaSets: "rs", Jobs: "", Leases: "", StorageClasses: "sc", Roles: "",
	RoleBindings: "", ClusterRoles: "", ClusterBindings: "", CRDs: "crd crds", APIServices: "",
	MutatingWebhooks: "", ValidatingWebhooks: "",
}

var builtInGroups = map[string]bool{
	"": true, "apps": true, "batch": true, "autoscaling": true, "policy": true, admissionGroup: true, rbacGroup: true,
	"apiextensions.k8s.io": true, "apiregistration.k8s.io": true, "authentication.k8s.io": true,
	"authorization.k8s.io": true, "certificates.k8s.io": true, "coordination.k8s.io": true,
	"discovery.k8s.io": true, "events.k8s.io": true, "flowcontrol.apiserver.k8s.io": true,
	"networking.k8s.io": true, "node.k8s.io": true, "resource.k8s.io": true, "scheduling.k8s.io": true,
	"storage.k8s.io": true, "storagemigration.k8s.io": true, "internal.apiserver.k8s.io": true,
}

// IsBuiltIn reports whether kube-apiserver itself defines the API group.
func IsBuiltIn(group string) bool { return builtInGroups[group] }

// WellKnown returns the resource of a kind that needs no discovery.
func WellKnown(kind schema.GroupVersionKind) (Resource, bool) {
	for resource := range wellKnown {
		if resource.GVK() == kind {
			return resource, true
		}
	}
	return Resource{}, false
}

// Describe adds the short names of a well-known resource.
func Describe(resource Resource) Served {
	return Served{Resource: resource, ShortNames: strings.Fields(wellKnown[resource])}
}

// GVK is the resource's group, version and kind.
func (r Resource) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// GVR is the resource's group, version and plural.
func (r Resource) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Plural}
}

// GroupKind is the kind without its version.
func (r Resource) GroupKind() schema.GroupKind { return r.GVK().GroupKind() }

// APIVersion is the resource's group and version as a manifest spells them.
func (r Resource) APIVersion() string { return r.GVK().GroupVersion().String() }

// Path is the URL path of the collection, or with more elements of an object and its subresource.
func (r Resource) Path(namespace string, elements ...string) string {
	prefix := GroupVersionPath(r.GVK().GroupVersion())
	if r.Namespaced && namespace != "" {
		prefix = path.Join(prefix, "namespaces", namespace)
	}
	return path.Join(append([]string{prefix, r.Plural}, elements...)...)
}

// GroupVersionPath is the URL path that lists a group version's resources.
func GroupVersionPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

// Singular names the kind as kubectl takes it, with the group only for custom kinds.
func (r Resource) Singular() string {
	switch {
	case r.GroupKind() == CRDs.GroupKind():
		return "crd"
	case IsBuiltIn(r.Group):
		return strings.ToLower(r.Kind)
	}
	return strings.ToLower(r.Kind) + "." + r.Group
}

// Name is how messages and checks name an object: KIND/NAME or KIND/NAMESPACE/NAME.
func (r Resource) Name(namespace, name string) string {
	if !r.Namespaced {
		namespace = ""
	}
	return path.Join(r.Singular(), namespace, name)
}
