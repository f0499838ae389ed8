package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

const (
	podsService = "pods.eks.amazonaws.com"
	ssmPolicy   = "AmazonSSMManagedInstanceCore"
)

type role struct {
	name string
	// path is IAM's. Empty means the root.
	path string
	// existing is the ARN of a role to use instead.
	existing string
	trusts   []string
	// policies are each an ARN, or the name of one of AWS's.
	policies []string
	inline   []inlinePolicy
}

type inlinePolicy struct {
	name       string
	statements []statement
	// optional is for one that the cluster works without, so that lacking the right to add it is only a warning.
	optional bool
}

type statement struct {
	Effect, Resource string
	Action           []string
}

func allow(resource string, actions ...string) statement {
	return statement{Effect: "Allow", Resource: resource, Action: actions}
}

// roles are the cluster's and the nodes', without their inline policies.
func (p *Provider) roles() [2]role {
	o := p.options
	cluster := role{
		name: eksaccount.ClusterRoleName(o.Run), existing: o.ClusterRoleARN,
		trusts: []string{"eks.amazonaws.com"}, policies: []string{"AmazonEKSClusterPolicy"},
	}
	if o.ClusterRoleServicePrincipal != "" {
		cluster.trusts = append(cluster.trusts, o.ClusterRoleServicePrincipal)
	}
	nodes := role{
		name: eksaccount.NodesName(o.Run), existing: o.NodeRoleARN, trusts: []string{"ec2.amazonaws.com"},
		policies: []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"},
	}
	if o.AutoMode {
		cluster.policies = append(cluster.policies, autoClusterPolicies...)
		nodes.policies = autoNodePolicies
	} else if o.LogBucket != "" {
		nodes.policies = append(nodes.policies, ssmPolicy)
	}
	return [2]role{cluster, nodes}
}

func createRoles(ctx context.Context, s *session) error {
	if s.isStatic() {
		return nil
	}
	own := s.roles()
	cluster, nodes := own[0], own[1]
	if s.options.isIPv6() && !s.options.AutoMode {
		nodes.inline = append(nodes.inline, ipv6Policy(s.Caller.Partition))
	}
	if folder := s.journal.read().NodeLogs; folder != "" && !s.options.AutoMode {
		nodes.inline = append(nodes.inline, uploadPolicy(s.Caller.Partition, folder))
	}
	clusterARN, err := s.createRole(ctx, cluster)
	if err != nil {
		return err
	}
	nodesARN, err := s.createRole(ctx, nodes)
	if err != nil {
		return err
	}
	if s.options.UnmanagedNodes {
		if err := s.createInstanceProfile(ctx, path.Base(nodesARN)); err != nil {
			return err
		}
	}
	identities, err := s.createPodRoles(ctx)
	if err != nil {
		return err
	}
	return s.journal.update(func(r *record) { r.ClusterRole, r.NodeRole, r.Identities = clusterARN, nodesARN, identities })
}

const trustPolicy = `{"Version":"2012-10-17",` +
	`"Statement":[{"Effect":"Allow","Principal":{"Service":%s},"Action":["sts:AssumeRole","sts:TagSession"]}]}`

func (s *session) createRole(ctx context.Context, r role) (string, error) {
	if r.existing != "" {
		return r.existing, nil
	}
	services, err := json.Marshal(r.trusts)
	if err != nil {
		return "", err
	}
	arn, err := s.ensure(ctx, wanted{
		kind: eksaccount.Role, name: r.name,
		find: func(ctx context.Context) (string, error) {
			found, err := s.Role(ctx, r.name)
			if found == nil {
				return "", err
			}
			return s.claim(found.Arn, eksaccount.FromIAM(found.Tags))
		},
		create: func(ctx context.Context) (string, error) {
			out, err := s.IAM.CreateRole(ctx, &iam.CreateRoleInput{
				RoleName: &r.name, Path: aws.String(cmp.Or(r.path, "/")), Tags: s.tags().ForIAM(),
				AssumeRolePolicyDocument: aws.String(fmt.Sprintf(trustPolicy, services)),
			})
			if err != nil {
				return "", err
			}
			return *out.Role.Arn, nil
		},
	})
	if err != nil {
		return "", err
	}
	return arn, s.grant(ctx, r)
}

func (s *session) grant(ctx context.Context, r role) error {
	for _, policy := range r.policies {
		if !strings.HasPrefix(policy, "arn:") {
			policy = fmt.Sprintf("arn:%s:iam::aws:policy/%s", s.Caller.Partition, policy)
		}
		if err := s.adjust(ctx, "attaching "+path.Base(policy), func() error {
			return eksaccount.ErrorOf(s.IAM.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &r.name, PolicyArn: &policy}))
		}); err != nil {
			return err
		}
	}
	for _, policy := range r.inline {
		statements, err := json.Marshal(policy.statements)
		if err != nil {
			return err
		}
		document := fmt.Sprintf(`{"Version":"2012-10-17","Statement":%s}`, statements)
		err = s.adjust(ctx, "the policy "+policy.name, func() error {
			input := &iam.PutRolePolicyInput{RoleName: &r.name, PolicyName: &policy.name, PolicyDocument: &document}
			return eksaccount.ErrorOf(s.IAM.PutRolePolicy(ctx, input))
		})
		if policy.optional && eksaccount.IsDenied(err) {
			s.events.Warnf("role %s lacks the policy %s: %s", r.name, policy.name, eksaccount.Reason(err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) createInstanceProfile(ctx context.Context, role string) error {
	name := eksaccount.NodesName(s.options.Run)
	if _, err := s.ensure(ctx, wanted{
		kind: eksaccount.InstanceProfile, name: name,
		find: func(ctx context.Context) (string, error) {
			found, err := s.InstanceProfile(ctx, name)
			if found == nil {
				return "", err
			}
			return s.claim(&name, eksaccount.FromIAM(found.Tags))
		},
		create: func(ctx context.Context) (string, error) {
			input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Tags: s.tags().ForIAM()}
			return name, eksaccount.ErrorOf(s.IAM.CreateInstanceProfile(ctx, input))
		},
	}); err != nil {
		return err
	}
	return s.adjust(ctx, "the role of instance profile "+name, func() error {
		// A profile holds one role, so the limit is met when an earlier attempt has added it.
		return unless(eksaccount.ErrorOf(s.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{
			InstanceProfileName: &name,
			RoleName:            &role,
		})), "LimitExceeded")
	})
}
