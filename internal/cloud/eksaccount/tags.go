package eksaccount

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// The tags on all that we create.
const (
	RunTag     = "phasegate/run"
	OwnerTag   = "phasegate/owner"
	ExpiresTag = "phasegate/expires"
	// ProviderTag tells our runs from those of another provider in the same account.
	ProviderTag = "phasegate/provider"
	// RegionTag tells which region's janitor may delete a role, since IAM is global.
	RegionTag = "phasegate/region"
)

const (
	provider   = "eks"
	namePrefix = "phasegate-"
)

var notInNames = regexp.MustCompile(`[^a-z0-9-]`)

// Name is that of a run's cluster, and starts those of its other resources. It leaves room for a suffix in a role's 64 characters.
func Name(run string) string {
	if len(run) > 40 || notInNames.MatchString(run) {
		return fmt.Sprintf("%s%.31s-%.4x", namePrefix, notInNames.ReplaceAllString(strings.ToLower(run), "-"), sha256.Sum256([]byte(run)))
	}
	return namePrefix + run
}

// ClusterRoleName is the name of the role that a run makes for its control plane.
func ClusterRoleName(run string) string { return Name(run) + "-cluster" }

// NodesName is the name of a run's node role, instance profile, launch template and group.
func NodesName(run string) string { return Name(run) + "-nodes" }

// PodRolePath is the IAM path of the roles that a run makes for add-ons, by which a teardown lists them.
func PodRolePath(run string) string { return "/" + Name(run) + "/" }

// PodRoleName is the name of the role that a run makes for a service account.
func PodRoleName(run, namespace, account string) string {
	return fmt.Sprintf("%s-pods-%.4x", Name(run), sha256.Sum256([]byte(namespace+"/"+account)))
}

// Tags are a resource's tags.
type Tags map[string]string

// NewTags returns the tags for a run's resources.
func (a *Account) NewTags(run, owner string, expires time.Time) Tags {
	return Tags{ProviderTag: provider, RegionTag: a.Region, RunTag: run, OwnerTag: owner, ExpiresTag: expires.UTC().Format(time.RFC3339)}
}

// Owns reports whether the tags are those of the run, or with an empty run of any. A name proves nothing.
func (a *Account) Owns(run string, tags Tags) bool {
	return tags[ProviderTag] == provider && tags[RegionTag] == a.Region && tags[RunTag] != "" && (run == "" || tags[RunTag] == run)
}

// With returns a copy with one more tag.
func (t Tags) With(key, value string) Tags {
	more := maps.Clone(t)
	more[key] = value
	return more
}

func convert[T any](tags Tags, to func(key, value *string) T) []T {
	var converted []T
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		converted = append(converted, to(&key, aws.String(tags[key])))
	}
	return converted
}

// ForEC2 tags a resource in the call that creates it.
func (t Tags) ForEC2(kind ec2types.ResourceType) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{
		{ResourceType: kind, Tags: convert(t, func(k, v *string) ec2types.Tag { return ec2types.Tag{Key: k, Value: v} })},
	}
}

// ForIAM is the tags as IAM takes them.
func (t Tags) ForIAM() []iamtypes.Tag {
	return convert(t, func(k, v *string) iamtypes.Tag { return iamtypes.Tag{Key: k, Value: v} })
}

// ForAutoScaling tags a group and its instances.
func (t Tags) ForAutoScaling() []scalingtypes.Tag {
	return convert(t, func(k, v *string) scalingtypes.Tag {
		return scalingtypes.Tag{Key: k, Value: v, PropagateAtLaunch: aws.Bool(true)}
	})
}

func collect[T any](list []T, pair func(T) (key, value *string)) Tags {
	tags := Tags{}
	for _, tag := range list {
		key, value := pair(tag)
		tags[aws.ToString(key)] = aws.ToString(value)
	}
	return tags
}

// FromEC2 reads EC2's tags.
func FromEC2(list []ec2types.Tag) Tags {
	return collect(list, func(t ec2types.Tag) (_, _ *string) { return t.Key, t.Value })
}

// FromIAM reads IAM's tags.
func FromIAM(list []iamtypes.Tag) Tags {
	return collect(list, func(t iamtypes.Tag) (_, _ *string) { return t.Key, t.Value })
}

// FromAutoScaling reads a group's tags.
func FromAutoScaling(list []scalingtypes.TagDescription) Tags {
	return collect(list, func(t scalingtypes.TagDescription) (_, _ *string) { return t.Key, t.Value })
}

// Filter is an EC2 filter.
func Filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func runFilter(run string) []ec2types.Filter {
	if run == "" {
		return []ec2types.Filter{Filter("tag:"+ProviderTag, provider)}
	}
	return []ec2types.Filter{Filter("tag:"+RunTag, run)}
}
