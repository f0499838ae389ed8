package fakeaws

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

// object is a JSON reply.
type object = map[string]any

// operation is one call of the EKS API.
type operation struct {
	account *AWS
	name    string
	answer  func(*http.Request) (object, error)
}

func (o operation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if reply, err := o.answer(r); err != nil {
		o.account.asAPIError(err).write(w, "eks")
	} else {
		writeJSON(w, http.StatusOK, reply)
	}
}

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it is plain data, going to a buffer
}

func (a *AWS) eksRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	add := func(pattern, name string, answer func(*http.Request) (object, error)) {
		routes.Handle(pattern, operation{a, name, answer})
	}
	inCluster := func(method, path, name string, answer func(*cluster, *http.Request) (object, error)) {
		add(method+" /clusters/{cluster}"+path, name, func(r *http.Request) (object, error) {
			switch c := a.clusters[r.PathValue("cluster")]; {
			case c == nil && a.firstFew("missing "+r.PathValue("cluster"), 1): // EKS has two ways to say it
				return nil, refusal(http.StatusBadRequest, "ClientException", "No cluster found for name: %s.", r.PathValue("cluster"))
			case c == nil:
				return nil, notFound("No cluster found for name: %s.", r.PathValue("cluster"))
			case method == http.MethodPost && c.Status != active:
				return nil, refusal(http.StatusBadRequest, "InvalidRequestException", "Cluster '%s' is not in ACTIVE status", c.Name)
			case method != http.MethodGet && path != "" && path != "/access-entries" && a.firstFew(name+c.Token, a.behaviour.HiddenUpdates):
				return nil, inUse("Cluster %s currently has an update in progress", c.Name)
			default:
				return answer(c, r)
			}
		})
	}
	add("GET /cluster-versions", "DescribeClusterVersions", describeClusterVersions)
	add("GET /addons/supported-versions", "DescribeAddonVersions", describeAddonVersions)
	add("POST /clusters", "CreateCluster", a.createCluster)
	add("GET /clusters", "ListClusters", func(r *http.Request) (object, error) { return namesPage(r, "clusters", a.clusters), nil })
	inCluster("GET", "", "DescribeCluster", a.describeCluster)
	inCluster("DELETE", "", "DeleteCluster", a.deleteCluster)
	inCluster("POST", "/access-entries", "CreateAccessEntry", a.createAccessEntry)
	inCluster("POST", "/addons", "CreateAddon", a.createAddon)
	inCluster("GET", "/addons/{addon}", "DescribeAddon", a.describeAddon)
	inCluster("DELETE", "/addons/{addon}", "DeleteAddon", a.deleteAddon)
	inCluster("POST", "/node-groups", "CreateNodegroup", a.createNodeGroup)
	inCluster("GET", "/node-groups", "ListNodegroups", func(c *cluster, r *http.Request) (object, error) {
		return namesPage(r, "nodegroups", c.groups), nil
	})
	inCluster("GET", "/node-groups/{group}", "DescribeNodegroup", withGroup(func(_ *cluster, g *nodeGroup, _ *http.Request) (object, error) {
		return object{"nodegroup": g}, nil
	}))
	inCluster("POST", "/node-groups/{group}/update-config", "UpdateNodegroupConfig", withGroup(a.resizeNodeGroup))
	inCluster("DELETE", "/node-groups/{group}", "DeleteNodegroup", withGroup(a.deleteNodeGroup))
	add("GET /addons/configuration-schemas", "DescribeAddonConfiguration", describeAddonConfiguration)
	inCluster("POST", "/pod-identity-associations", "CreatePodIdentityAssociation", a.createAssociation)
	inCluster("GET", "/pod-identity-associations", "ListPodIdentityAssociations", listAssociations)
	inCluster("POST", "/updates", "UpdateClusterVersion", a.upgradeCluster)
	inCluster("POST", "/node-groups/{group}/update-version", "UpdateNodegroupVersion", withGroup(a.upgradeNodeGroup))
	inCluster("POST", "/addons/{addon}/update", "UpdateAddon", a.upgradeAddon)
	inCluster("GET", "/updates", "ListUpdates", listUpdates)
	inCluster("GET", "/updates/{update}", "DescribeUpdate", describeUpdate)
	inCluster("POST", "/fargate-profiles", "CreateFargateProfile", createFargateProfile)
	inCluster("GET", "/fargate-profiles", "ListFargateProfiles", func(c *cluster, r *http.Request) (object, error) {
		return namesPage(r, "fargateProfileNames", c.profiles), nil
	})
	inCluster("DELETE", "/fargate-profiles/{profile}", "DeleteFargateProfile", a.deleteFargateProfile)
	return routes
}

// The states that EKS's resources share.
const (
	creating     = "CREATING"
	active       = "ACTIVE"
	updating     = "UPDATING"
	degraded     = "DEGRADED"
	createFailed = "CREATE_FAILED"
	deleting     = "DELETING"
)

// lifecycle is what clusters, node groups and add-ons have in common.
type lifecycle struct {
	Status string `json:"status"`
	Health struct {
		Issues []issue `json:"issues"`
	} `json:"health"`
	CreatedAt int64             `json:"createdAt"`
	Tags      map[string]string `json:"tags"`
	Token     string            `json:"clientRequestToken"`
}

type issue struct {
	Code        string   `json:"code"`
	Message     string   `json:"message"`
	ResourceIDs []string `json:"resourceIds,omitempty"`
}

func (l *lifecycle) become(status string, issues ...issue) {
	l.Status, l.Health.Issues = status, issues
}

// replays reports whether a request is the one that created this, sent again.
func (l *lifecycle) replays(request lifecycle) bool { return l.Token != "" && l.Token == request.Token }

func notFound(format string, args ...any) error {
	return refusal(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

func inUse(format string, args ...any) error {
	return refusal(http.StatusConflict, "ResourceInUseException", format, args...)
}

func invalid(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "InvalidParameterException", format, args...)
}

func decode[T any](r *http.Request) (*T, error) {
	request := new(T)
	if err := json.NewDecoder(r.Body).Decode(request); err != nil {
		return nil, invalid("%v", err)
	}
	return request, nil
}

// page is tiny, so that a client that does not page goes wrong at once.
func page[T any](r *http.Request, key string, items []T) object {
	const size = 2
	start, _ := strconv.Atoi(r.URL.Query().Get("nextToken")) // none is the start
	items = items[max(0, min(start, len(items))):]
	if len(items) > size {
		return object{key: items[:size], "nextToken": strconv.Itoa(start + size)}
	}
	return object{key: items}
}

func namesPage[T any](r *http.Request, key string, byName map[string]T) object {
	return page(r, key, slices.Sorted(maps.Keys(byName)))
}
