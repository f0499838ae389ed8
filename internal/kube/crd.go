package kube

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// ResourceOf is one version of what a CRD defines.
func ResourceOf(crd *apiextensionsv1.CustomResourceDefinition, version string) Resource {
	names := crd.Spec.Names
	return Resource{Group: crd.Spec.Group, Version: version, Plural: names.Plural, Kind: names.Kind, Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped}
}

// StoredVersion is the version that needs no conversion. It has no Version if the CRD names none.
func StoredVersion(crd *apiextensionsv1.CustomResourceDefinition) Resource {
	if i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage }); i >= 0 {
		return ResourceOf(crd, crd.Spec.Versions[i].Name)
	}
	return ResourceOf(crd, "")
}
