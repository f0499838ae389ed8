package kube

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ResourceOf is one version of what a CRD defines.
func ResourceOf(crd *apiextensionsv1.CustomResourceDefinition, version string) Resource {
	names := crd.Spec.Names
	return Resource{
		Group: crd.Spec.Group, Version: version, Plural: names.Plural, Kind: names.Kind,
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
	}
}

// StoredVersion is the version that needs no conversion. It has no Version if the CRD names none.
func StoredVersion(crd *apiextensionsv1.CustomResourceDefinition) Resource {
	if i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage }); i >= 0 {
		return ResourceOf(crd, crd.Spec.Versions[i].Name)
	}
	return ResourceOf(crd, "")
}

// Outline is a CRD without its schemas, which are nearly all of its size and of the time that decoding it takes.
type Outline struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		apiextensionsv1.CustomResourceDefinitionSpec
		Versions []struct {
			Name    string `json:"name"`
			Served  bool   `json:"served"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
	Status apiextensionsv1.CustomResourceDefinitionStatus `json:"status"`
}

// CRD gives the outline the usual type. Its versions have only the fields above.
func (o *Outline) CRD() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: o.ObjectMeta, Spec: o.Spec.CustomResourceDefinitionSpec, Status: o.Status}
	for _, version := range o.Spec.Versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version.Name, Served: version.Served, Storage: version.Storage,
		})
	}
	return crd
}
