package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// resolveAction starts the journal first, so that Down can tell a run that had no credentials from one whose directory was lost.
func (p *Provider) resolveAction(ctx context.Context, events report.Sink) error {
	if err := p.journal.update(func(*record) {}); err != nil {
		return err
	}
	if err := p.Blockers(); err != nil {
		return err
	}
	return p.connected(resolve)(ctx, events)
}

// resolve checks every name and version that it can, before anything is billed.
func resolve(ctx context.Context, s *session) (err error) {
	r := s.journal.read()
	if !r.isFor(s.Account) {
		r.Zones = nil // each account has its own names for them
	}
	r.Account, r.Region = s.Caller.AccountID, s.Region
	owner := cmp.Or(s.options.Owner, notInTags.ReplaceAllString(s.Caller.String(), "_"))
	r.Tags = s.NewTags(s.options.Run, owner, time.Now().Add(cmp.Or(s.options.TTL, defaultTTL)))
	r.Version, err = s.resolveVersion(ctx)
	if err != nil {
		return err
	}
	s.events.Notef("Kubernetes %s, in %s of account %s", r.Version, r.Region, r.Account)
	if !s.predatesIdentities {
		r.Identities = []identity{}
	}
	if !s.isStatic() {
		if err := s.resolveCluster(ctx, &r); err != nil {
			return err
		}
	}
	r.NodeLogs = s.resolveNodeLogs(&r)
	return s.journal.update(func(saved *record) {
		r.Created = saved.Created
		*saved = r
	})
}

func (s *session) resolveCluster(ctx context.Context, r *record) error {
	// A cluster that has been upgraded already may not support the versions that it began with.
	offers, err := s.resolveAddons(ctx, s.addons, r.Version, r.Version == s.options.UpgradeTo)
	if err != nil {
		return err
	}
	r.Identities, err = s.resolveIdentities(ctx, r.Identities, offers)
	if err != nil {
		return err
	}
	if s.options.UpgradeTo != "" {
		if err := s.resolveUpgrade(ctx, r); err != nil {
			return err
		}
	}
	r.Addons = addonsOf(offers)
	if err := s.resolveAgent(ctx, r); err != nil {
		return err
	}
	if err := s.resolveMachines(ctx, r); err != nil {
		return err
	}
	return s.checkExistingRoles(ctx)
}

func (s *session) resolveVersion(ctx context.Context) (string, error) {
	asked := s.options.KubernetesVersion
	cluster, err := s.Cluster(ctx, s.name)
	switch {
	case err != nil:
		return "", err
	case cluster == nil && s.isStatic():
		return "", fmt.Errorf("there is no cluster %s in %s of account %s", s.name, s.Region, s.Caller.AccountID)
	case cluster != nil:
		if _, err := s.claim(cluster.Name, cluster.Tags); err != nil && !s.isStatic() {
			return "", fmt.Errorf("cluster %s: %w", s.name, err)
		} else if running := aws.ToString(cluster.Version); asked != "" && asked != running && running != s.options.UpgradeTo {
			return "", fmt.Errorf("cluster %s runs Kubernetes %s, not %s", s.name, running, asked)
		}
		return aws.ToString(cluster.Version), nil
	}
	if s.options.UpgradeTo != "" {
		if _, err := s.offeredVersion(ctx, s.options.UpgradeTo); err != nil {
			return "", fmt.Errorf("--upgrade-to: %w", err)
		}
	}
	return s.offeredVersion(ctx, asked)
}

// offeredVersion takes an empty version for EKS's default.
func (s *session) offeredVersion(ctx context.Context, asked string) (string, error) {
	offered, err := eksaccount.All(ctx, awseks.NewDescribeClusterVersionsPaginator(s.EKS, &awseks.DescribeClusterVersionsInput{}),
		func(page *awseks.DescribeClusterVersionsOutput) []types.ClusterVersionInformation {
			return page.ClusterVersions
		})
	if err != nil {
		return "", err
	}
	var known []string
	for _, offer := range offered {
		name := aws.ToString(offer.ClusterVersion)
		known = append(known, name)
		if name == asked || asked == "" && offer.DefaultVersion {
			if offer.VersionStatus == types.VersionStatusExtendedSupport {
				s.events.Warnf("Kubernetes %s is in extended support, for which EKS charges more by the hour", name)
			}
			return name, nil
		}
	}
	return "", fmt.Errorf("EKS does not offer Kubernetes %s; it has %v", cmp.Or(asked, "by default"), known)
}

// addonOffer is an add-on at an exact version, with what EKS says of it.
type addonOffer struct {
	addon
	namespace   string
	needsRights bool
}

func addonsOf(offers []addonOffer) (addons []addon) {
	for _, offer := range offers {
		addons = append(addons, offer.addon)
	}
	return addons
}

// resolveAddons with orDefault takes the default in place of a pinned version that this Kubernetes does not support.
func (s *session) resolveAddons(ctx context.Context, addons []addon, kubernetes string, orDefault bool) (resolved []addonOffer, _ error) {
	describe := func(name *string) ([]types.AddonInfo, error) {
		input := &awseks.DescribeAddonVersionsInput{AddonName: name, KubernetesVersion: &kubernetes}
		found, err := eksaccount.All(ctx, awseks.NewDescribeAddonVersionsPaginator(s.EKS, input),
			func(page *awseks.DescribeAddonVersionsOutput) []types.AddonInfo { return page.Addons })
		return found, eksaccount.UnlessGone(err)
	}
	for _, asked := range addons {
		found, err := describe(&asked.Name)
		if err != nil {
			return nil, fmt.Errorf("add-on %s: %w", asked.Name, err)
		}
		if len(found) == 0 {
			var names []string
			all, _ := describe(nil) // only for the suggestion
			for _, info := range all {
				names = append(names, aws.ToString(info.AddonName))
			}
			slices.Sort(names)
			return nil, fmt.Errorf("there is no add-on %q for Kubernetes %s%s",
				asked.Name, kubernetes, text.Suggest(asked.Name, slices.Compact(names)))
		}
		chosen, err := chooseVersion(asked, kubernetes, found)
		if err != nil && orDefault {
			chosen, err = chooseVersion(addon{asked.Name, defaultVersion}, kubernetes, found)
		}
		if err != nil {
			return nil, err
		}
		s.events.Notef("add-on %s is %s for Kubernetes %s", asked, chosen, kubernetes)
		offer, err := s.examineAddon(addon{asked.Name, chosen}, found)
		if err != nil {
			return nil, err
		}
		resolved = append(resolved, offer)
	}
	return resolved, nil
}

func (s *session) examineAddon(chosen addon, found []types.AddonInfo) (addonOffer, error) {
	offer := addonOffer{addon: chosen}
	for _, info := range found {
		i := slices.IndexFunc(info.AddonVersions, func(v types.AddonVersionInfo) bool { return aws.ToString(v.AddonVersion) == chosen.Version })
		if i < 0 {
			continue
		}
		details := info.AddonVersions[i]
		if s.options.AutoMode && len(details.ComputeTypes) > 0 && !slices.Contains(details.ComputeTypes, "auto") {
			return offer, fmt.Errorf("add-on %s does not run on Auto Mode's nodes, which have their own network, DNS and storage", chosen)
		} else if details.RequiresConfiguration {
			s.events.Warnf("add-on %s needs configuration values, which phasegate cannot give it, so it may never be ACTIVE", chosen)
		}
		offer.namespace = cmp.Or(aws.ToString(info.DefaultNamespace), metav1.NamespaceSystem)
		offer.needsRights = details.RequiresIamPermissions
		break
	}
	return offer, nil
}

// chooseVersion does not rely on the order that EKS lists versions in.
func chooseVersion(asked addon, kubernetes string, found []types.AddonInfo) (string, error) {
	var offered []string
	for _, info := range found {
		for _, offer := range info.AddonVersions {
			i := slices.IndexFunc(offer.Compatibilities, func(c types.Compatibility) bool { return aws.ToString(c.ClusterVersion) == kubernetes })
			if i < 0 {
				continue
			}
			name := aws.ToString(offer.AddonVersion)
			offered = append(offered, name)
			if name == asked.Version || asked.Version == defaultVersion && offer.Compatibilities[i].DefaultVersion {
				return name, nil
			}
		}
	}
	if asked.Version == latestVersion && len(offered) > 0 {
		return slices.MaxFunc(offered, compareVersions), nil
	}
	return "", fmt.Errorf("add-on %s has no version %q for Kubernetes %s%s",
		asked.Name, asked.Version, kubernetes, text.Suggest(asked.Version, append(offered, latestVersion)))
}

// compareVersions puts eksbuild.10 after eksbuild.9, and what it cannot read first.
func compareVersions(a, b string) int {
	parse := func(text string) *version.Version {
		if parsed, err := version.ParseSemantic(text); err == nil {
			return parsed
		}
		return version.MustParseSemantic("0.0.0")
	}
	switch {
	case parse(a).LessThan(parse(b)):
		return -1
	case parse(b).LessThan(parse(a)):
		return 1
	}
	return cmp.Compare(a, b)
}
