package fakeaws

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type addon struct {
	lifecycle
	Name             string `json:"addonName"`
	Version          string `json:"addonVersion"`
	ResolveConflicts string `json:"resolveConflicts,omitempty"`

	offer offer
	// recovered is when a DEGRADED add-on's pods were first seen ready.
	recovered time.Time
}

func (p *plane) apply(ctx context.Context, manifests []manifest) error {
	if p.local == nil {
		return nil
	}
	for _, m := range manifests {
		request := p.client.RESTClient().Patch(types.ApplyPatchType).AbsPath(m.path).Param("fieldManager", "eks").Param("force", "true")
		if err := request.Body([]byte(m.content)).Do(ctx).Error(); err != nil {
			return err
		}
	}
	return nil
}

func (p *plane) remove(ctx context.Context, manifests []manifest) error {
	if p.local == nil {
		return nil
	}
	for _, m := range manifests {
		if err := p.client.RESTClient().Delete().AbsPath(m.path).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (a *AWS) createAddon(c *cluster, r *http.Request) (object, error) {
	added, err := decode[addon](r)
	if err != nil {
		return nil, err
	}
	var offered bool
	added.offer, offered = offerOf(added.Name)
	switch existing := c.addons[added.Name]; {
	case existing != nil && existing.replays(added.lifecycle):
		return object{"addon": existing}, nil
	case existing != nil:
		return nil, inUse("Addon already exists.")
	case !offered:
		return nil, invalid("Addon specified is not supported")
	case added.Version != "" && !slices.Contains(added.offer.versionsFor(c.Version), added.Version):
		return nil, invalid("Addon version specified is not supported")
	}
	added.Version = cmp.Or(added.Version, added.offer.versionsFor(c.Version)[0])
	added.CreatedAt = time.Now().Unix()
	added.become(creating)
	c.addons[added.Name] = added
	a.later(func(ctx context.Context) (bool, error) {
		switch {
		case c.Status != active || added.Status != creating:
			return true, nil
		case added.offer.bootstrapped && c.isBootstrapped() && added.ResolveConflicts != "OVERWRITE":
			added.become(createFailed, issue{
				Code:    "ConfigurationConflict",
				Message: "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode.",
			})
			return true, nil
		}
		added.become(active)
		return true, c.plane.apply(ctx, added.offer.manifests(added.Version))
	})
	return object{"addon": added}, nil
}

// describeAddon goes by the Deployment alone: a DaemonSet is complete at 0 of 0.
func (a *AWS) describeAddon(c *cluster, r *http.Request) (object, error) {
	found := c.addons[r.PathValue("addon")]
	if found == nil {
		return nil, notFound("No addon: %s found in cluster: %s", r.PathValue("addon"), c.Name)
	} else if found.offer.deployment == "" || c.Status != active || found.Status != active && found.Status != degraded {
		return object{"addon": found}, nil
	}
	ready := len(c.groups) > 0
	if c.plane.local != nil {
		deployment, err := c.plane.client.AppsV1().Deployments(found.offer.namespace).Get(r.Context(),
			found.offer.deployment, metav1.GetOptions{})
		ready = err == nil && deployment.Status.AvailableReplicas >= *deployment.Spec.Replicas
		ready = ready && (!found.offer.callsAWS || a.hasCredentials(r.Context(), c, found.offer))
	}
	switch {
	case !ready:
		found.recovered = time.Time{}
		found.become(degraded, issue{
			Code:    "InsufficientNumberOfReplicas",
			Message: "The add-on is unhealthy because it doesn't have the desired number of replicas.",
		})
	case found.recovered.IsZero():
		found.recovered = time.Now()
	case time.Since(found.recovered) >= a.behaviour.RecoveryLag:
		found.become(active)
	}
	return object{"addon": found}, nil
}

func (a *AWS) deleteAddon(c *cluster, r *http.Request) (object, error) {
	found := c.addons[r.PathValue("addon")]
	if found == nil {
		return nil, notFound("No addon: %s found in cluster: %s", r.PathValue("addon"), c.Name)
	} else if found.Status != deleting {
		found.become(deleting)
		a.later(func(ctx context.Context) (bool, error) {
			if delete(c.addons, found.Name); c.Status != active {
				return true, nil
			}
			return true, c.plane.remove(ctx, found.offer.manifests(found.Version))
		})
	}
	return object{"addon": found}, nil
}
