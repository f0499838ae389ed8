package fakeaws

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const identityAgent = "eks-pod-identity-agent"

var credentialsVariable = corev1.EnvVar{Name: "AWS_CONTAINER_CREDENTIALS_FULL_URI", Value: "http://169.254.170.23/v1/credentials"}

type association struct {
	ID        string `json:"associationId"`
	Namespace string `json:"namespace"`
	Account   string `json:"serviceAccount"`
	Role      string `json:"roleArn"`
	Token     string `json:"clientRequestToken"`

	created time.Time
}

func (h *hosted) associationOf(namespace, account string) (association, bool) {
	for _, found := range h.all() {
		if found.Namespace == namespace && found.Account == account {
			return found, true
		}
	}
	return association{}, false
}

func (a *AWS) createAssociation(c *cluster, r *http.Request) (object, error) {
	added, err := decode[association](r)
	if err != nil {
		return nil, err
	}
	hosted := &c.plane.hosted
	if existing, exists := hosted.associationOf(added.Namespace, added.Account); exists && existing.Token == added.Token {
		return object{"association": existing}, nil
	} else if exists {
		return nil, inUse("Association already exists: %s", existing.ID)
	}
	if err := a.checkRole(r.Context(), added.Role, "pods.eks.amazonaws.com", ""); err != nil {
		return nil, err
	}
	added.ID, added.created = fmt.Sprintf("a-%017d", len(a.calls)), time.Now()
	hosted.mu.Lock()
	defer hosted.mu.Unlock()
	hosted.associations = append(hosted.associations, *added)
	return object{"association": added}, nil
}

func listAssociations(c *cluster, r *http.Request) (object, error) {
	namespace, account := r.URL.Query().Get("namespace"), r.URL.Query().Get("serviceAccount")
	return page(r, "associations", slices.DeleteFunc(c.plane.hosted.all(), func(found association) bool {
		return namespace != "" && found.Namespace != namespace || account != "" && found.Account != account
	})), nil
}

// injectCredentials is the Pod Identity webhook, which hears of an association late.
func (p *plane) injectCredentials(w http.ResponseWriter, r *http.Request) {
	var pod corev1.Pod
	review, err := decode[admissionv1.AdmissionReview](r)
	if err != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "this is no review of a pod", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	found, associated := p.hosted.associationOf(review.Request.Namespace, pod.Spec.ServiceAccountName)
	if associated && time.Since(found.created) >= p.behaviour().IdentityLag {
		var patch []object
		for i, container := range pod.Spec.Containers {
			variables := append(container.Env, credentialsVariable)
			patch = append(patch, object{"op": "add", "path": fmt.Sprintf("/spec/containers/%d/env", i), "value": variables})
		}
		response.Patch, _ = json.Marshal(patch) // it is plain data
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	writeJSON(w, http.StatusOK, object{"apiVersion": review.APIVersion, "kind": review.Kind, "response": response})
}

// hasCredentials reports whether an add-on's pods have the rights that it needs, from the node or from an association.
func (a *AWS) hasCredentials(ctx context.Context, c *cluster, o offer) bool {
	for _, j := range a.joined {
		if j.cluster == c && j.hops > 1 && a.hasPolicy(ctx, j.set.role, o.policy) {
			return true
		}
	}
	found, associated := c.plane.hosted.associationOf(o.namespace, o.account)
	if !associated || c.addons[identityAgent] == nil && !c.Compute.Enabled || !a.hasPolicy(ctx, found.Role, o.policy) {
		return false
	}
	pods, err := c.plane.client.CoreV1().Pods(o.namespace).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=" + o.deployment})
	return err == nil && !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return !slices.Contains(pod.Spec.Containers[0].Env, credentialsVariable)
	})
}
