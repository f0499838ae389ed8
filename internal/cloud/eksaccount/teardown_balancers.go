package eksaccount

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

func (f *footprint) loadBalancers(ctx context.Context) ([]resource, error) {
	classic, classicErr := f.classicBalancers(ctx)
	balancers, err := All(ctx, elbv2.NewDescribeLoadBalancersPaginator(f.elbv2, &elbv2.DescribeLoadBalancersInput{}),
		func(page *elbv2.DescribeLoadBalancersOutput) []elbv2types.LoadBalancer { return page.LoadBalancers })
	vpcs := map[string]*string{}
	for _, balancer := range balancers {
		vpcs[aws.ToString(balancer.LoadBalancerArn)] = balancer.VpcId
	}
	found, tagsErr := f.madeByClusterAmong(ctx, vpcs, f.v2Tags, f.deleteBalancer)
	return append(classic, found...), errors.Join(classicErr, err, tagsErr)
}

// deleteBalancer turns off deletion protection, if that is what stands in the way.
func (f *footprint) deleteBalancer(ctx context.Context, arn string) error {
	deletion := &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &arn}
	if _, err := f.elbv2.DeleteLoadBalancer(ctx, deletion); !HasCode(err, "OperationNotPermitted") {
		return err
	}
	if _, err := f.elbv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &arn,
		Attributes:      []elbv2types.LoadBalancerAttribute{{Key: aws.String("deletion_protection.enabled"), Value: aws.String("false")}},
	}); err != nil {
		return err
	}
	return ErrorOf(f.elbv2.DeleteLoadBalancer(ctx, deletion))
}

func (f *footprint) classicBalancers(ctx context.Context) ([]resource, error) {
	balancers, err := All(ctx, elb.NewDescribeLoadBalancersPaginator(f.elb, &elb.DescribeLoadBalancersInput{}),
		func(page *elb.DescribeLoadBalancersOutput) []elbtypes.LoadBalancerDescription {
			return page.LoadBalancerDescriptions
		})
	if err != nil {
		return nil, err
	}
	vpcs := map[string]*string{}
	for _, balancer := range balancers {
		vpcs[aws.ToString(balancer.LoadBalancerName)] = balancer.VPCId
	}
	return f.madeByClusterAmong(ctx, vpcs, f.classicTags, func(ctx context.Context, name string) error {
		return ErrorOf(f.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &name}))
	})
}

func (f *footprint) targetGroups(ctx context.Context) ([]resource, error) {
	groups, err := All(ctx, elbv2.NewDescribeTargetGroupsPaginator(f.elbv2, &elbv2.DescribeTargetGroupsInput{}),
		func(page *elbv2.DescribeTargetGroupsOutput) []elbv2types.TargetGroup { return page.TargetGroups })
	if err != nil {
		return nil, err
	}
	vpcs := map[string]*string{}
	for _, group := range groups {
		vpcs[aws.ToString(group.TargetGroupArn)] = group.VpcId
	}
	return f.madeByClusterAmong(ctx, vpcs, f.v2Tags, func(ctx context.Context, arn string) error {
		return ErrorOf(f.elbv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &arn}))
	})
}

// madeByClusterAmong picks from candidates, given with their VPCs. It asks for tags one
// at a time, because a batch fails as a whole if another run has just deleted a member.
func (f *footprint) madeByClusterAmong(ctx context.Context, candidates map[string]*string,
	tagsOf func(context.Context, string) (Tags, error), remove func(context.Context, string) error,
) (found []resource, err error) {
	for id, vpc := range candidates {
		if used := f.usedVPCs(); len(used) > 0 && !slices.Contains(used, aws.ToString(vpc)) {
			continue
		}
		if f.balancerTags[id] == nil {
			f.balancerTags[id], err = tagsOf(ctx, id)
			if UnlessGone(err) != nil {
				return nil, err
			}
		}
		if f.madeByCluster(f.balancerTags[id], vpc) {
			found = append(found, resource{id: id, remove: func(ctx context.Context) error { return remove(ctx, id) }})
		}
	}
	return found, nil
}

func (f *footprint) classicTags(ctx context.Context, name string) (Tags, error) {
	out, err := f.elb.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: []string{name}})
	if err != nil || len(out.TagDescriptions) == 0 {
		return nil, err
	}
	return collect(out.TagDescriptions[0].Tags, func(t elbtypes.Tag) (_, _ *string) { return t.Key, t.Value }), nil
}

func (f *footprint) v2Tags(ctx context.Context, arn string) (Tags, error) {
	out, err := f.elbv2.DescribeTags(ctx, &elbv2.DescribeTagsInput{ResourceArns: []string{arn}})
	if err != nil || len(out.TagDescriptions) == 0 {
		return nil, err
	}
	return collect(out.TagDescriptions[0].Tags, func(t elbv2types.Tag) (_, _ *string) { return t.Key, t.Value }), nil
}
