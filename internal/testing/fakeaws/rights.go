package fakeaws

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// hasPolicy reports whether a role has a managed policy. One that does not exist has none.
func (a *AWS) hasPolicy(ctx context.Context, role, policy string) bool {
	name := path.Base(role)
	attached, err := a.IAM.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: &name})
	return err == nil && slices.ContainsFunc(attached.AttachedPolicies, func(p types.AttachedPolicy) bool {
		return *p.PolicyName == path.Base(policy)
	})
}

// inlineAllows reports whether one of a role's inline policies names all these actions and resources.
func (a *AWS) inlineAllows(ctx context.Context, role string, named ...string) bool {
	name := path.Base(role)
	listed, err := a.IAM.ListRolePolicies(ctx, &iam.ListRolePoliciesInput{RoleName: &name})
	return err == nil && slices.ContainsFunc(listed.PolicyNames, func(policyName string) bool {
		policy, err := a.IAM.GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: &name, PolicyName: &policyName})
		if err != nil {
			return false
		}
		document, _ := url.QueryUnescape(*policy.PolicyDocument) // one that is not escaped properly names nothing
		return !slices.ContainsFunc(named, func(word string) bool { return !strings.Contains(document, word) })
	})
}

// checkInProfile leaves a profile that does not exist to moto.
func (a *AWS) checkInProfile(ctx context.Context, role, profile string) error {
	found, err := a.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &profile})
	isAbsent := err == nil && !slices.ContainsFunc(found.InstanceProfile.Roles, func(r types.Role) bool { return *r.RoleName == role })
	if isAbsent {
		return refusal(http.StatusNotFound, "NoSuchEntity", "instance profile %s has no role %s", profile, role)
	}
	return nil
}

// simulatePolicy judges the first action, by the inline policies alone.
func (a *AWS) simulatePolicy(ctx context.Context, w io.Writer, form url.Values) error {
	action, decision := form.Get("ActionNames.member.1"), types.PolicyEvaluationDecisionTypeImplicitDeny
	if a.inlineAllows(ctx, form.Get("PolicySourceArn"), action) {
		decision = types.PolicyEvaluationDecisionTypeAllowed
	}
	_, err := fmt.Fprintf(w, "<SimulatePrincipalPolicyResponse><SimulatePrincipalPolicyResult><EvaluationResults><member>"+
		"<EvalActionName>%s</EvalActionName><EvalDecision>%s</EvalDecision>"+
		"</member></EvaluationResults></SimulatePrincipalPolicyResult></SimulatePrincipalPolicyResponse>", action, decision)
	return err
}
