package checks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/kube"
	"github.com/phasegate/phasegate/internal/kube/probe"
	"github.com/phasegate/phasegate/internal/kube/sample"
)

type definition = apiextensionsv1.CustomResourceDefinition

// CRD holds when every replica serves every version of the CRD, and its conversion webhook converts.
func CRD(name string) gate.Check { return defaults().crd(name, "") }

// CRDVersion is CRD for one version, which needs no conversion webhook if it is the stored one.
func CRDVersion(name, version string) gate.Check { return defaults().crd(name, version) }

func (s *scope) crd(name, onlyVersion string) gate.Check {
	checkName := kube.CRDs.Name("", name)
	if onlyVersion != "" {
		checkName = "crdversion/" + name + "/" + onlyVersion
	}
	check := newCheck(checkName, "every apiserver to serve it", func(ctx context.Context, view *kube.View) (gate.Observation, error) {
		view.PreloadReplicas()
		outline, err := fetch[kube.Outline](ctx, view, kube.CRDs.All(), name)
		if err != nil {
			return none, err
		}
		crd := outline.CRD()
		if verdict := judgeEstablished(crd); verdict.State != gate.Holds {
			return verdict, nil
		}
		resources, names := servedVersions(crd, onlyVersion)
		if len(resources) == 0 && onlyVersion != "" {
			return gate.Failed("it does not serve %s", onlyVersion), nil
		} else if len(resources) == 0 {
			return gate.Proven("established; it serves no version"), nil
		}
		claim := fmt.Sprintf("%s served as of resourceVersion %s", strings.Join(names, ", "), crd.ResourceVersion)
		prover := crdProver{scope: s, view: view, crd: crd, whole: sync.OnceValues(func() (*definition, error) {
			return wholeCRD(ctx, view, name)
		})}
		served, err := onEachReplica(ctx, view, claim, func(replica *kube.Replica) (proof, error) {
			return prover.prove(ctx, replica, resources)
		})
		if err != nil {
			return none, despiteStatus(err)
		}
		if onlyVersion == "" && slices.Equal(resources, []kube.Resource{kube.StoredVersion(crd)}) {
			served, err = withOldObjects(ctx, view, crd, served)
			return served, despiteStatus(err)
		}
		served, err = s.withConversion(ctx, view, crd, resources, served)
		return served, despiteStatus(err)
	})
	check.Subject = subjectOf(kube.CRDs, "", name)
	if onlyVersion != "" {
		return check
	}
	return invariant(check)
}

func judgeEstablished(crd *definition) gate.Observation {
	established := false
	for _, condition := range crd.Status.Conditions {
		switch {
		case condition.Type == apiextensionsv1.NamesAccepted && condition.Status == apiextensionsv1.ConditionFalse:
			return gate.Failed("its names conflict with another CRD's: %s", explain(condition.Reason, condition.Message))
		case condition.Type == apiextensionsv1.Established:
			established = condition.Status == apiextensionsv1.ConditionTrue
		}
	}
	if !established {
		return gate.NotYet("not Established")
	}
	return gate.Proven("established")
}

func servedVersions(crd *definition, only string) (resources []kube.Resource, names []string) {
	for _, version := range crd.Spec.Versions {
		if version.Served && (only == "" || version.Name == only) {
			resources = append(resources, kube.ResourceOf(crd, version.Name))
			names = append(names, version.Name)
		}
	}
	return resources, names
}

// wholeCRD is not kept in the cache, since schemas take much memory.
func wholeCRD(ctx context.Context, view *kube.View, name string) (*definition, error) {
	cached, err := view.Object(ctx, kube.CRDs.All(), name)
	if err != nil {
		return nil, err
	}
	return kube.Decode[definition](cached)
}

// crdProver is one look at a CRD.
type crdProver struct {
	*scope
	view *kube.View
	// crd has no schemas, and whole has them.
	crd   *definition
	whole func() (*definition, error)
}

// prove asks in every way that a client does, because each answer is kept by a different controller.
func (p crdProver) prove(ctx context.Context, replica *kube.Replica, resources []kube.Resource) (proof, error) {
	view := p.view
	crd := p.crd
	memory := p.memoryOf(replica)
	ahead := p.askAhead(ctx, replica, resources, memory)
	catalog, err := view.Groups(ctx, replica.Client)
	if err != nil {
		return proof{}, err
	}
	shown := proof{evidence: "in aggregated and per-group discovery, and listed, at resourceVersion " + crd.ResourceVersion}
	for _, resource := range resources {
		if err := inDiscovery(ctx, view, replica, catalog, resource); err != nil {
			return proof{}, err
		}
		served := servedVersion{resource.Version, crd.ResourceVersion}
		view.Doing("a list of " + resource.Plural)
		if _, answered := memory.answered.Load(served); answered && ahead.answersStand() {
			continue
		}
		gap, err := p.answersRequests(ctx, replica, resource)
		if err != nil {
			return proof{}, err
		} else if gap != "" {
			shown = proof{evidence: "in aggregated and per-group discovery", gap: gap}
		} else {
			memory.answered.Store(served, true)
		}
	}
	view.Doing("a read of the CRD at resourceVersion " + crd.ResourceVersion)
	err = ahead.knowsCRD()
	if errors.Is(err, kube.ErrOtherVersion) {
		return proof{}, notReady{err}
	} else if kube.LacksRight(err) {
		shown.gap, err = gapOf("an older definition was not ruled out", err)
	}
	return shown, err
}

func inDiscovery(ctx context.Context, view *kube.View, replica *kube.Replica, catalog kube.Catalog, resource kube.Resource) error {
	if !catalog.Has(resource) {
		return notYet("Established, but %s is not in aggregated discovery", resource.Version)
	}
	listed, err := view.GroupVersion(ctx, replica.Client, resource.GVK().GroupVersion())
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || !slices.ContainsFunc(listed.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Plural }) {
		return notYet("Established, but /apis/%s does not list %s", resource.APIVersion(), resource.Plural)
	}
	return nil
}

var unknownField = regexp.MustCompile(`unknown field "[^"]+"`)

// shortList has a limit, with which a new CRD's first list is not turned away with a 429.
func shortList(resource kube.Resource) kube.Request {
	return kube.Request{Path: resource.Path(""), Query: url.Values{"limit": {"1"}}}
}

func (p crdProver) answersRequests(ctx context.Context, replica *kube.Replica, resource kube.Resource) (gap string, err error) {
	list := shortList(resource)
	_, err = replica.Do(ctx, list)
	if kube.LacksRight(err) && resource.Namespaced {
		list.Path = resource.Path(p.Namespace)
		_, err = replica.Do(ctx, list)
	}
	if kube.Answered(err) && !kube.IsDenied(err) {
		return "", notYet("Established, but a list of %s fails: %s", resource.Version, probe.Answer{Err: err})
	}
	if err != nil || p.crd.Generation == 1 {
		return gapOf("no request was made", err)
	}
	return p.servesCurrentSchema(ctx, replica, resource)
}

// servesCurrentSchema is needed because, under an older schema, a new field would be pruned without an error.
func (p crdProver) servesCurrentSchema(ctx context.Context, replica *kube.Replica, resource kube.Resource) (gap string, err error) {
	whole, err := p.whole()
	if err != nil {
		return "", err
	}
	schema := probe.SchemaOf(whole, resource.Version)
	if schema == nil {
		return "", nil
	}
	// An update of an absent object is decoded and then refused, before any admission.
	object := sample.EveryField(schema)
	object["apiVersion"] = resource.APIVersion()
	object["kind"] = resource.Kind
	object["metadata"] = metav1.ObjectMeta{Name: probe.Name, ResourceVersion: "1"}
	body, err := json.Marshal(object)
	if err != nil {
		return "", err
	}
	_, err = replica.Do(ctx, kube.Request{
		Method: http.MethodPut, Path: resource.Path(p.Namespace, probe.Name), Body: body,
		Query: url.Values{"dryRun": {metav1.DryRunAll}, "fieldValidation": {metav1.FieldValidationStrict}},
	})
	switch {
	case err != nil && unknownField.MatchString(err.Error()):
		return "", notYet("Established, but %s is served with an older schema: %s", resource.Version, unknownField.FindString(err.Error()))
	case apierrors.IsNotFound(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return "", nil
	}
	return gapOf("the current schema was not tried", err)
}
