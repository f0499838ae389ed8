package fakeaws

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The states of an update.
const (
	inProgress = "InProgress"
	successful = "Successful"
	failed     = "Failed"
)

type update struct {
	ID     string   `json:"id"`
	Status string   `json:"status"`
	Params []object `json:"params"`
	Errors []object `json:"errors"`

	token string
	// group and addon are empty for an update of the cluster itself.
	group, addon string
}

type updateRequest struct {
	Version      string `json:"version"`
	AddonVersion string `json:"addonVersion"`
	Force        bool   `json:"force"`
	Token        string `json:"clientRequestToken"`
}

func (u *update) isAskedFor(r *http.Request) bool {
	return u.group == r.URL.Query().Get("nodegroupName") && u.addon == r.URL.Query().Get("addonName")
}

func (c *cluster) isUpdating() bool {
	return slices.ContainsFunc(c.updates, func(u *update) bool { return u.Status == inProgress && u.group+u.addon == "" })
}

func listUpdates(c *cluster, r *http.Request) (object, error) {
	var ids []string
	for _, u := range c.updates {
		if u.isAskedFor(r) {
			ids = append(ids, u.ID)
		}
	}
	return page(r, "updateIds", ids), nil
}

func describeUpdate(c *cluster, r *http.Request) (object, error) {
	for _, u := range c.updates {
		if u.ID == r.PathValue("update") && u.isAskedFor(r) {
			return object{"update": u}, nil
		}
	}
	return nil, notFound("No update found for ID: %s", r.PathValue("update"))
}

// beginUpdate sees to what all updates share. start refuses the request, or sets the update going.
func (c *cluster) beginUpdate(r *http.Request, start func(*updateRequest, *update) error) (object, error) {
	request, err := decode[updateRequest](r)
	if err != nil {
		return nil, err
	}
	u := &update{
		ID: fmt.Sprintf("update-%d", len(c.updates)+1), Status: inProgress, token: request.Token,
		group: r.PathValue("group"), addon: r.PathValue("addon"),
	}
	for _, earlier := range c.updates {
		if earlier.token == u.token {
			return object{"update": earlier}, nil
		} else if earlier.Status == inProgress && (earlier.group+earlier.addon == u.group+u.addon || c.isUpdating()) {
			return nil, inUse("Cannot update because cluster %s currently has update %s in progress", c.Name, earlier.ID)
		}
	}
	if err := start(request, u); err != nil {
		return nil, err
	}
	c.updates = append(c.updates, u)
	return object{"update": u}, nil
}

// upgradeCluster leaves the cluster ACTIVE throughout, as a stale read may show it.
func (a *AWS) upgradeCluster(c *cluster, r *http.Request) (object, error) {
	return c.beginUpdate(r, func(request *updateRequest, u *update) error {
		if slices.Index(kubernetesVersions, request.Version) != slices.Index(kubernetesVersions, c.Version)+1 {
			return invalid("Unsupported Kubernetes minor version update from %s to %s", c.Version, request.Version)
		} else if a.behaviour.UpgradeBlocked && !request.Force {
			return refusal(http.StatusBadRequest, "InvalidStateException", "Cluster has upgrade insights with an ERROR status")
		}
		u.Params = []object{{"type": "Version", "value": request.Version}, {"type": "PlatformVersion", "value": "eks.1"}}
		a.later(func(context.Context) (bool, error) {
			c.plane.upgrade(request.Version)
			c.Version, u.Status = request.Version, successful
			return true, nil
		})
		return nil
	})
}

// release is the version that a cluster's apiservers report.
type release struct {
	version, previous string
	since             time.Time
}

// upgrade ends every connection, since the new apiservers are other machines.
func (p *plane) upgrade(version string) {
	p.release.Store(&release{version: version, previous: p.release.Load().version, since: time.Now()})
	for _, stored := range p.connections.Range {
		if connection, ok := stored.(net.Conn); ok {
			connection.Close()
		}
	}
}

// serveVersion has the last apiserver lag behind the others.
func (p *plane) serveVersion(w http.ResponseWriter, replica int) {
	current := p.release.Load()
	version := current.version
	if replica == len(p.replicas)-1 && time.Since(current.since) < p.behaviour().VersionLag {
		version = current.previous
	}
	writeJSON(w, http.StatusOK, object{"major": "1", "minor": strings.TrimPrefix(version, "1.") + "+", "gitVersion": gitVersion(version)})
}

func (a *AWS) upgradeNodeGroup(c *cluster, group *nodeGroup, r *http.Request) (object, error) {
	return c.beginUpdate(r, func(request *updateRequest, u *update) error {
		if request.Version != "" && request.Version != c.Version {
			return invalid("Requested Nodegroup Kubernetes version %s is not the cluster's, %s", request.Version, c.Version)
		} else if group.Status != active && group.Status != degraded {
			return inUse("Nodegroup cannot be updated as it is currently not in Active State")
		}
		u.Params = []object{{"type": "Version", "value": c.Version}}
		group.become(updating)
		blocked, old := a.behaviour.UpgradeBlocked && !request.Force, len(group.machines)
		a.later(func(ctx context.Context) (bool, error) {
			if blocked {
				u.Errors = []object{{"errorCode": "PodEvictionFailure", "errorMessage": "Reached max retries while trying to evict pods from nodes"}}
				group.become(active)
			}
			if group.Status != updating {
				u.Status = failed
				return true, nil
			}
			return a.rollNodeGroup(ctx, c, group, u, old)
		})
		return nil
	})
}

// rollNodeGroup replaces the first so many machines, once their replacements are ready.
func (a *AWS) rollNodeGroup(ctx context.Context, c *cluster, group *nodeGroup, u *update, old int) (done bool, _ error) {
	if err := a.setInstances(ctx, c, group, old+group.Scaling.Desired); err != nil {
		return true, err
	}
	if trouble, err := a.join(ctx, c, group.nodes(), group.machines); trouble != "" || err != nil {
		return false, err
	}
	replaced := group.machines[:old]
	group.machines, group.Version, u.Status = group.machines[old:], c.Version, successful
	group.become(active)
	ended := time.Now()
	a.later(func(ctx context.Context) (bool, error) {
		if group.Status != active {
			return true, nil
		} else if time.Since(ended) < a.behaviour.VersionLag {
			return false, nil
		}
		_, err := a.join(ctx, c, group.nodes(), group.machines)
		return true, err
	})
	return true, a.terminate(ctx, replaced)
}

// upgradeAddon shows the new version at once, and succeeds without waiting for pods.
func (a *AWS) upgradeAddon(c *cluster, r *http.Request) (object, error) {
	return c.beginUpdate(r, func(request *updateRequest, u *update) error {
		found := c.addons[u.addon]
		if found == nil {
			return notFound("No addon: %s found in cluster: %s", u.addon, c.Name)
		} else if !slices.Contains(found.offer.versionsFor(c.Version), request.AddonVersion) {
			return invalid("Addon version specified is not supported")
		} else if found.Status == creating {
			return inUse("Addon %s cannot be updated as it is currently in CREATING state", u.addon)
		}
		u.Params = []object{{"type": "AddonVersion", "value": request.AddonVersion}}
		found.Version = request.AddonVersion
		found.become(updating)
		a.later(func(ctx context.Context) (bool, error) {
			if c.Status != active {
				return true, nil
			}
			found.become(active)
			u.Status = successful
			return true, c.plane.apply(ctx, found.offer.manifests(found.Version))
		})
		return nil
	})
}
