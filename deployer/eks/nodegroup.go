package eks

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

func createNodeGroup(ctx context.Context, s *session) error {
	name := eksaccount.NodesName(s.options.Run)
	size := aws.Int32(int32(s.options.Nodes))
	scaling := &types.NodegroupScalingConfig{MinSize: size, MaxSize: size, DesiredSize: size}
	if err := eksaccount.Await(ctx, s.events, keyOf(eksaccount.NodeGroup, name), func() (string, error) {
		group, err := s.NodeGroup(ctx, s.name, name)
		switch {
		case group == nil:
			return "", err
		case group.Status == types.NodegroupStatusCreateFailed:
			input := &awseks.DeleteNodegroupInput{ClusterName: &s.name, NodegroupName: &name}
			return "a failed one is being deleted", eksaccount.UnlessGone(eksaccount.ErrorOf(s.EKS.DeleteNodegroup(ctx, input)))
		case group.Status == types.NodegroupStatusDeleting:
			return "a failed one is being deleted", nil
		case group.ScalingConfig != nil && aws.ToInt32(group.ScalingConfig.DesiredSize) == *size:
			return "", nil
		case group.Status == types.NodegroupStatusCreating, group.Status == types.NodegroupStatusUpdating:
			return "it cannot be resized while it is " + string(group.Status), nil
		}
		input := &awseks.UpdateNodegroupConfigInput{ClusterName: &s.name, NodegroupName: &name, ScalingConfig: scaling}
		return "", eksaccount.ErrorOf(s.EKS.UpdateNodegroupConfig(ctx, input))
	}); err != nil {
		return err
	}
	r := s.journal.read()
	subnets, err := s.nodeSubnets(ctx, r)
	if err != nil {
		return err
	}
	_, err = s.ensure(ctx, wanted{
		kind: eksaccount.NodeGroup, name: name,
		find: func(ctx context.Context) (string, error) {
			group, err := s.NodeGroup(ctx, s.name, name)
			if group == nil {
				return "", err
			}
			return name, nil
		},
		create: func(ctx context.Context) (string, error) {
			return name, eksaccount.ErrorOf(s.EKS.CreateNodegroup(ctx, &awseks.CreateNodegroupInput{
				ClusterName: &s.name, NodegroupName: &name, NodeRole: &r.NodeRole, Subnets: subnets, Tags: r.Tags,
				ScalingConfig: scaling, AmiType: s.amiType(), InstanceTypes: r.InstanceTypes, DiskSize: aws.Int32(diskGiB),
			}))
		},
	})
	return err
}

// nodeGroupCheck ends the wait as soon as EKS gives up, and says why it did.
func (p *Provider) nodeGroupCheck() gate.Check {
	name := eksaccount.NodesName(p.options.Run)
	ask := func(ctx context.Context, account *eksaccount.Account) (gate.Observation, error) {
		switch group, err := account.NodeGroup(ctx, p.name, name); {
		case group == nil:
			return gate.NotYet("EKS does not list %s", name), err
		case strings.HasSuffix(string(group.Status), "_FAILED"):
			return gate.Failed("%s", eksaccount.NodeGroupState(group)), nil
		case group.Status != types.NodegroupStatusActive:
			return gate.NotYet("%s", eksaccount.NodeGroupState(group)), nil
		}
		return gate.Proven("%s is ACTIVE", name), nil
	}
	return gate.Check{Name: "nodegroup", Expected: "it to be ACTIVE", Observe: p.paced(ask)}
}
