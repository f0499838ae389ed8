package eks

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

const (
	identityPhase = "addon-identity"
	identityAgent = "eks-pod-identity-agent"
	// credentialsVariable is what EKS's webhook adds to a pod whose service account has an association.
	credentialsVariable = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
)

// roleless add-ons need no role of their own. The VPC CNI runs on the host's network, with the node's.
var roleless = []string{"vpc-cni", "kube-proxy", "coredns", "metrics-server", identityAgent}

// identity is a service account of an add-on, with the rights that it needs.
type identity struct {
	Namespace string `json:"namespace"`
	Account   string `json:"serviceAccount"`
	// Policies are ARNs.
	Policies []string `json:"policies"`
	// Role is an ARN, and is empty until the roles are there.
	Role string `json:"role,omitempty"`
}

func (i identity) String() string { return i.Namespace + "/" + i.Account }

// mayNeedIdentities decides on the phase without calling AWS.
// The pods of unmanaged nodes can reach the node's role, and one that the user supplies is taken to be meant for them.
func (p *Provider) mayNeedIdentities() bool {
	o := p.options
	usesNodeRole := o.UnmanagedNodes && o.NodeRoleARN != "" && o.AddonRoleARN == ""
	return !p.isStatic() && !p.predatesIdentities && !usesNodeRole &&
		slices.ContainsFunc(p.addons, func(a addon) bool { return !slices.Contains(roleless, a.Name) })
}

// resolveIdentities adds those of some add-ons to the ones that are known.
func (s *session) resolveIdentities(ctx context.Context, known []identity, offers []addonOffer) ([]identity, error) {
	for _, offer := range offers {
		if !offer.needsRights || slices.Contains(roleless, offer.Name) || !s.mayNeedIdentities() {
			continue
		}
		out, err := s.EKS.DescribeAddonConfiguration(ctx, &awseks.DescribeAddonConfigurationInput{
			AddonName: &offer.Name, AddonVersion: &offer.Version,
		})
		if eksaccount.IsDenied(err) { // as it is by the policy that earlier releases documented
			s.events.Warnf("add-on %s needs IAM rights but gets none: %s", offer.addon, eksaccount.Reason(err))
			continue
		} else if err != nil {
			return nil, fmt.Errorf("the rights that add-on %s needs: %w", offer.Name, err)
		} else if len(out.PodIdentityConfiguration) == 0 {
			s.events.Warnf("add-on %s needs IAM rights but does not support Pod Identity, so it gets none", offer.addon)
		}
		for _, needed := range out.PodIdentityConfiguration {
			found := identity{Namespace: offer.namespace, Account: aws.ToString(needed.ServiceAccount)}
			i := slices.IndexFunc(known, func(other identity) bool { return other.String() == found.String() })
			if i < 0 {
				i, known = len(known), append(known, found)
				s.events.Notef("add-on %s gets a role for the service account %s", offer.Name, found)
			}
			known[i].Policies = slices.Compact(slices.Sorted(slices.Values(append(known[i].Policies, needed.RecommendedManagedPolicies...))))
			if len(known[i].Policies) == 0 && s.options.AddonRoleARN == "" {
				s.events.Warnf("EKS recommends no policy for %s, so its role has no rights; give one with --addon-role-arn", found)
			}
		}
	}
	return known, nil
}

// resolveAgent adds the add-on that hands pods their credentials, unless it was asked for.
func (s *session) resolveAgent(ctx context.Context, r *record) error {
	isAgent := func(a addon) bool { return a.Name == identityAgent }
	if len(r.Identities) == 0 || s.options.AutoMode || slices.ContainsFunc(r.Addons, isAgent) { // Auto Mode has it built in
		return nil
	}
	agent := []addon{{identityAgent, defaultVersion}}
	offers, err := s.resolveAddons(ctx, agent, r.Version, false)
	r.Addons = append(r.Addons, addonsOf(offers)...)
	if err != nil || s.options.UpgradeTo == "" {
		return err
	}
	offers, err = s.resolveAddons(ctx, agent, s.options.UpgradeTo, false)
	r.Upgrade.Addons = append(r.Upgrade.Addons, addonsOf(offers)...)
	return err
}

// createPodRoles returns the identities with their roles.
func (s *session) createPodRoles(ctx context.Context) (_ []identity, err error) {
	identities := s.journal.read().Identities
	for i, id := range identities {
		identities[i].Role, err = s.createRole(ctx, role{
			name: eksaccount.PodRoleName(s.options.Run, id.Namespace, id.Account), path: eksaccount.PodRolePath(s.options.Run),
			existing: s.options.AddonRoleARN, trusts: []string{podsService}, policies: id.Policies,
		})
		if err != nil {
			return nil, err
		}
	}
	return identities, nil
}

// createAssociations comes before the add-ons. CreateAddon could make them too, but would start the pods without waiting for the webhook.
func createAssociations(ctx context.Context, s *session) error {
	r := s.journal.read()
	for _, id := range r.Identities {
		if _, err := s.ensure(ctx, wanted{
			kind: "pod identity association", name: id.String(),
			find: func(ctx context.Context) (string, error) {
				out, err := s.EKS.ListPodIdentityAssociations(ctx, &awseks.ListPodIdentityAssociationsInput{
					ClusterName: &s.name, Namespace: &id.Namespace, ServiceAccount: &id.Account,
				})
				if err != nil || len(out.Associations) == 0 {
					return "", err
				}
				return id.String(), nil
			},
			create: func(ctx context.Context) (string, error) {
				return id.String(), eksaccount.ErrorOf(s.EKS.CreatePodIdentityAssociation(ctx, &awseks.CreatePodIdentityAssociationInput{
					ClusterName: &s.name, Namespace: &id.Namespace, ServiceAccount: &id.Account, RoleArn: &id.Role, Tags: r.Tags,
				}))
			},
		}); err != nil {
			return err
		}
	}
	return nil
}

// accountsTask makes the service accounts ahead of their add-ons, since no pod of one that is missing is admitted, even in a dry run.
func (p *Provider) accountsTask() gate.Check {
	return gate.Task("service-accounts", "them to be created", func(ctx context.Context, view *gate.View) gate.Observation {
		identities := p.journal.read().Identities
		for _, id := range identities {
			if err := createUnlessThere(ctx, view, kube.Namespaces, metav1.ObjectMeta{Name: id.Namespace}); err != nil {
				return refused(err)
			}
			if err := createUnlessThere(ctx, view, kube.ServiceAccounts, metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Account}); err != nil {
				return refused(err)
			}
		}
		if len(identities) == 0 {
			return gate.Proven("no add-on needs a role")
		}
		return gate.Proven("%v", identities)
	})
}

// identityCheck is needed because the webhook fails open and acts only at admission: a pod that it misses never gets credentials.
func (p *Provider) identityCheck() gate.Check {
	return gate.Check{Name: identityPhase, Expected: "pods to get credentials", Observe: func(context.Context, *gate.View) gate.Observation {
		var members []gate.Check
		for _, id := range p.journal.read().Identities {
			members = append(members, injectionCheck(id))
		}
		if len(members) > 0 && !p.options.AutoMode {
			members = append(members, workloadChecks(identityAgent)...)
		}
		return gate.Members(members...)
	}}
}

// probePod is one that even a namespace with the restricted Pod Security level admits.
func probePod(id identity) *unstructured.Unstructured {
	container := kube.Fields{"name": "probe", "image": pauseImage, "securityContext": kube.Fields{
		"runAsNonRoot": true, "allowPrivilegeEscalation": false,
		"capabilities": kube.Fields{"drop": []any{"ALL"}}, "seccompProfile": kube.Fields{"type": "RuntimeDefault"},
	}}
	return &unstructured.Unstructured{Object: kube.Fields{
		"apiVersion": "v1", "kind": "Pod",
		"metadata": kube.Fields{"namespace": id.Namespace, "name": "phasegate-identity-probe"},
		"spec":     kube.Fields{"serviceAccountName": id.Account, "containers": []any{container}},
	}}
}

func injectionCheck(id identity) gate.Check {
	injected := kube.Fields{"env": []any{kube.Fields{"name": credentialsVariable}}}
	check := checks.Mutated(probePod(id), kube.Fields{"spec": kube.Fields{"containers": []any{injected}}})
	check.Name = path.Join("credentials", id.String())
	check.Expected = "a dry-run pod of the service account to be given credentials by every apiserver"
	observe := check.Observe
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		seen := observe(ctx, view)
		// The wanted fields read as a pod's env, which a gate would redact.
		if apiserver, _, admitted := strings.Cut(seen.Reason, "it was admitted, but"); admitted {
			seen.Reason = apiserver + "it was admitted, but EKS's webhook did not add " + credentialsVariable
		}
		return seen
	}
	return check
}
