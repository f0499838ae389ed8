package eksaccount

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

func (f *footprint) roles(ctx context.Context) (found []resource, err error) {
	var names []string
	listed := &iam.ListRolesInput{}
	if f.run != "" {
		names = []string{ClusterRoleName(f.run), NodesName(f.run)}
		listed.PathPrefix = aws.String(PodRolePath(f.run))
	}
	more, err := All(ctx, iam.NewListRolesPaginator(f.IAM, listed), func(page *iam.ListRolesOutput) []iamtypes.Role { return page.Roles })
	for _, role := range more {
		names = append(names, aws.ToString(role.RoleName))
	}
	for _, name := range names {
		if !strings.HasPrefix(name, namePrefix) {
			continue
		}
		role, getErr := f.Role(ctx, name) // a list has no tags
		if err = errors.Join(err, getErr); role != nil && f.Owns(f.run, FromIAM(role.Tags)) {
			remove := func(ctx context.Context) error { return f.deleteRole(ctx, role) }
			found = append(found, resource{id: name, tags: FromIAM(role.Tags), remove: remove})
		}
	}
	return found, err
}

// deleteRole also undoes what EKS or a test has added to the role.
func (f *footprint) deleteRole(ctx context.Context, role *iamtypes.Role) error {
	name := role.RoleName
	profilePages := iam.NewListInstanceProfilesForRolePaginator(f.IAM, &iam.ListInstanceProfilesForRoleInput{RoleName: name})
	profiles, profilesErr := All(ctx, profilePages,
		func(page *iam.ListInstanceProfilesForRoleOutput) []iamtypes.InstanceProfile {
			return page.InstanceProfiles
		})
	attached, attachedErr := All(ctx, iam.NewListAttachedRolePoliciesPaginator(f.IAM, &iam.ListAttachedRolePoliciesInput{RoleName: name}),
		func(page *iam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy { return page.AttachedPolicies })
	inline, inlineErr := All(ctx, iam.NewListRolePoliciesPaginator(f.IAM, &iam.ListRolePoliciesInput{RoleName: name}),
		func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	err := errors.Join(profilesErr, attachedErr, inlineErr)
	for _, profile := range profiles {
		if f.isClustersProfile(aws.ToString(profile.InstanceProfileName)) {
			err = errors.Join(err, f.deleteClustersProfile(ctx, profile.InstanceProfileName, role))
		} else {
			err = errors.Join(err, f.leaveProfile(ctx, profile.InstanceProfileName, name))
		}
	}
	for _, policy := range attached {
		err = errors.Join(err, UnlessGone(ErrorOf(f.IAM.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{
			RoleName:  name,
			PolicyArn: policy.PolicyArn,
		}))))
	}
	for _, policy := range inline {
		err = errors.Join(err, UnlessGone(ErrorOf(f.IAM.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: name, PolicyName: &policy}))))
	}
	if err != nil {
		return err
	}
	return ErrorOf(f.IAM.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name}))
}

// isClustersProfile tells, of a profile that holds our role, whether EKS or Karpenter made it for that role. Both leave theirs behind.
func (f *footprint) isClustersProfile(name string) bool {
	return strings.HasPrefix(name, "eks-") || strings.HasPrefix(name, Name(f.run)+"_")
}

// deleteClustersProfile first gives it the role's tags, since once the role has left it, nothing else shows that it is ours.
func (f *footprint) deleteClustersProfile(ctx context.Context, profile *string, role *iamtypes.Role) error {
	if _, err := f.IAM.TagInstanceProfile(ctx, &iam.TagInstanceProfileInput{InstanceProfileName: profile, Tags: role.Tags}); err != nil {
		return UnlessGone(err)
	}
	if err := f.leaveProfile(ctx, profile, role.RoleName); err != nil {
		return err
	}
	return UnlessGone(ErrorOf(f.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: profile})))
}

func (f *footprint) leaveProfile(ctx context.Context, profile, role *string) error {
	return UnlessGone(ErrorOf(f.IAM.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{
		InstanceProfileName: profile,
		RoleName:            role,
	})))
}

// instanceProfiles include any of deleteClustersProfile's that a teardown did not finish with. Each has the cluster's name in its own.
func (f *footprint) instanceProfiles(ctx context.Context) (found []resource, err error) {
	pages := iam.NewListInstanceProfilesPaginator(f.IAM, &iam.ListInstanceProfilesInput{})
	names, err := All(ctx, pages, func(page *iam.ListInstanceProfilesOutput) (names []string) {
		for _, profile := range page.InstanceProfiles {
			names = append(names, aws.ToString(profile.InstanceProfileName))
		}
		return names
	})
	sought := namePrefix
	if f.run != "" {
		sought = Name(f.run)
		if own := NodesName(f.run); !slices.Contains(names, own) { // the list may lag
			names = append(names, own)
		}
	}
	for _, name := range names {
		if !strings.Contains(name, sought) {
			continue
		}
		profile, getErr := f.InstanceProfile(ctx, name)
		if err = errors.Join(err, getErr); profile == nil || !f.Owns(f.run, FromIAM(profile.Tags)) {
			continue
		}
		found = append(found, resource{id: name, tags: FromIAM(profile.Tags), remove: func(ctx context.Context) error {
			for _, role := range profile.Roles {
				if err := f.leaveProfile(ctx, &name, role.RoleName); err != nil {
					return err
				}
			}
			return ErrorOf(f.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name}))
		}})
	}
	return found, err
}
