package kube

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIService has the fields of that kind that phasegate reads, which spares it a module.
type APIService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		// Service is nil for an API that kube-apiserver serves itself.
		Service               *admissionv1.ServiceReference `json:"service"`
		CABundle              []byte                        `json:"caBundle"`
		InsecureSkipTLSVerify bool                          `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}
