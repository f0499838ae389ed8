package eks

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

func createScalingGroup(ctx context.Context, s *session) error {
	r := s.journal.read()
	name := eksaccount.NodesName(s.options.Run)
	size := aws.Int32(int32(s.options.Nodes))
	kind := "EC2_LINUX"
	if s.options.namesNodesByID() {
		kind = "EC2" // whose user is system:node:INSTANCE
	}
	if err := s.adjust(ctx, "the access entry of "+r.NodeRole, func() error {
		entry := &awseks.CreateAccessEntryInput{ClusterName: &s.name, PrincipalArn: &r.NodeRole, Type: &kind, Tags: r.Tags}
		_, err := s.EKS.CreateAccessEntry(ctx, entry)
		if eksaccount.IsTaken(err) {
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	template, err := s.createLaunchTemplate(ctx, r, name)
	if err != nil {
		return err
	}
	subnets, err := s.nodeSubnets(ctx, r)
	if err != nil {
		return err
	}
	resize := false
	if _, err := s.ensure(ctx, wanted{
		kind: eksaccount.ScalingGroup, name: name,
		find: func(ctx context.Context) (string, error) {
			groups, err := s.ScalingGroups(ctx, name)
			if len(groups) == 0 || groups[0].Status != nil { // one that is being deleted keeps the name taken until it has gone
				return "", err
			}
			resize = aws.ToInt32(groups[0].DesiredCapacity) != *size
			return s.claim(&name, eksaccount.FromAutoScaling(groups[0].Tags))
		},
		create: func(ctx context.Context) (string, error) {
			return name, eksaccount.ErrorOf(s.AutoScaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
				AutoScalingGroupName: &name, MinSize: size, MaxSize: size, DesiredCapacity: size,
				VPCZoneIdentifier:    aws.String(strings.Join(subnets, ",")),
				MixedInstancesPolicy: launchPolicy(r, template, "1"),
				Tags:                 r.Tags.With("Name", name).With("kubernetes.io/cluster/"+s.name, "owned").ForAutoScaling(),
			}))
		},
	}); err != nil || !resize {
		return err
	}
	return s.resizeScalingGroup(ctx, name)
}

func (s *session) resizeScalingGroup(ctx context.Context, name string) error {
	size := aws.Int32(int32(s.options.Nodes))
	return s.adjust(ctx, "the size of "+name, func() error {
		return eksaccount.ErrorOf(s.AutoScaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &name, MinSize: size, MaxSize: size, DesiredCapacity: size,
		}))
	})
}

func launchPolicy(r record, template, version string) *scalingtypes.MixedInstancesPolicy {
	launch := &scalingtypes.LaunchTemplate{
		LaunchTemplateSpecification: &scalingtypes.LaunchTemplateSpecification{LaunchTemplateId: &template, Version: &version},
	}
	for _, instanceType := range r.InstanceTypes {
		launch.Overrides = append(launch.Overrides, scalingtypes.LaunchTemplateOverrides{InstanceType: &instanceType})
	}
	return &scalingtypes.MixedInstancesPolicy{LaunchTemplate: launch}
}

func (s *session) createLaunchTemplate(ctx context.Context, r record, name string) (string, error) {
	data, err := s.launchData(ctx, r, r.Image)
	if err != nil {
		return "", err
	}
	return s.ensure(ctx, wanted{
		kind: eksaccount.LaunchTemplate, name: name,
		find: func(ctx context.Context) (string, error) {
			out, err := s.EC2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{name}})
			if err != nil || len(out.LaunchTemplates) == 0 {
				return "", eksaccount.UnlessGone(err)
			}
			return s.claim(out.LaunchTemplates[0].LaunchTemplateId, eksaccount.FromEC2(out.LaunchTemplates[0].Tags))
		},
		create: func(ctx context.Context) (string, error) {
			out, err := s.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
				LaunchTemplateName: &name,
				TagSpecifications:  r.Tags.ForEC2(ec2types.ResourceTypeLaunchTemplate),
				LaunchTemplateData: data,
			})
			if err != nil {
				return "", err
			}
			return *out.LaunchTemplate.LaunchTemplateId, nil
		},
	})
}

func (s *session) launchData(ctx context.Context, r record, from image) (*ec2types.RequestLaunchTemplateData, error) {
	cluster, err := s.Cluster(ctx, s.name)
	if err != nil || cluster == nil || cluster.CertificateAuthority == nil || cluster.KubernetesNetworkConfig == nil ||
		cluster.ResourcesVpcConfig == nil {
		return nil, cmp.Or(err, fmt.Errorf("cluster %s is not there for nodes to join", s.name))
	}
	userData, err := s.options.userData(from.Format, cluster)
	if err != nil {
		return nil, err
	}
	disks, err := s.launchDisks(ctx, from)
	if err != nil {
		return nil, err
	}
	profile := eksaccount.NodesName(s.options.Run)
	return &ec2types.RequestLaunchTemplateData{
		ImageId:            &from.ID,
		InstanceType:       ec2types.InstanceType(r.InstanceTypes[0]),
		UserData:           aws.String(base64.StdEncoding.EncodeToString([]byte(userData))),
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &profile},
		SecurityGroupIds:   []string{aws.ToString(cluster.ResourcesVpcConfig.ClusterSecurityGroupId)},
		// The second hop is for pods.
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpTokens:              ec2types.LaunchTemplateHttpTokensStateRequired,
			HttpPutResponseHopLimit: aws.Int32(2),
		},
		BlockDeviceMappings: disks,
	}, nil
}

// scalingGroupCheck says why instances are not launching, which the cluster cannot know.
// While it is surging, a group needs all that it has been asked for, which is more than the run's nodes.
func (p *Provider) scalingGroupCheck(surging bool) gate.Check {
	name := eksaccount.NodesName(p.options.Run)
	ask := func(ctx context.Context, account *eksaccount.Account) (gate.Observation, error) {
		groups, err := account.ScalingGroups(ctx, name)
		if len(groups) == 0 {
			return gate.NotYet("AWS does not list %s", name), err
		}
		serving, needed := 0, p.options.Nodes
		if surging {
			needed = int(aws.ToInt32(groups[0].DesiredCapacity))
		}
		for _, instance := range groups[0].Instances {
			if instance.LifecycleState == scalingtypes.LifecycleStateInService {
				serving++
			}
		}
		if serving >= needed {
			return gate.Proven("%s has %s in service", name, text.Count(serving, "instance")), nil
		}
		failures, err := failedActivities(ctx, account, name)
		reason := fmt.Sprintf("%d/%d in service", serving, needed)
		if len(failures) > 0 {
			reason += "; " + failures[0]
		}
		return gate.NotYet("%s", reason), err
	}
	return gate.Check{Name: "autoscalinggroup", Expected: "its instances to be in service", Observe: p.paced(ask)}
}

// failedActivities come newest first.
func failedActivities(ctx context.Context, account *eksaccount.Account, group string) (failures []string, _ error) {
	out, err := account.AutoScaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, eksaccount.UnlessGone(err)
	}
	for _, activity := range out.Activities {
		if activity.StatusCode == scalingtypes.ScalingActivityStatusCodeFailed {
			failures = append(failures, aws.ToString(activity.StatusMessage))
		}
	}
	return failures, nil
}
