package fakeaws

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// machine is an instance, with the version of Kubernetes on its image.
type machine struct{ instance, version string }

func instancesOf(machines []machine) (ids []string) {
	for _, m := range machines {
		ids = append(ids, m.instance)
	}
	return ids
}

// managedImages are those of images.json that EKS launches, by version.
var managedImages = map[string]string{"1.32": "ami-0000000000000c001", "1.33": "ami-0000000000000b001", "1.34": "ami-0000000000000a002"}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

// launch starts an instance at the cluster's version, with more tags as keys and values in turn.
func (a *AWS) launch(ctx context.Context, c *cluster, subnet string, tags ...string) (machine, error) {
	out, err := a.EC2.RunInstances(ctx, &ec2.RunInstancesInput{
		ImageId: aws.String(managedImages[c.Version]), MinCount: aws.Int32(1), MaxCount: aws.Int32(1), SubnetId: &subnet,
		SecurityGroupIds: []string{c.VPC.SecurityGroup}, TagSpecifications: c.ownerTags(ec2types.ResourceTypeInstance, tags...),
	})
	if err != nil {
		return machine{}, err
	}
	return machine{*out.Instances[0].InstanceId, c.Version}, nil
}

func (a *AWS) terminate(ctx context.Context, machines []machine) error {
	if len(machines) == 0 {
		return nil
	}
	_, err := a.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: instancesOf(machines)})
	return errors.Join(err, a.releaseInterfaces(ctx))
}

// leakInterface makes one that outlives its node, as the VPC CNI sometimes does.
func (a *AWS) leakInterface(ctx context.Context, c *cluster, subnet string) error {
	_, err := a.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
		SubnetId: &subnet, Groups: []string{c.VPC.SecurityGroup}, Description: aws.String("aws-K8S-pods"),
		TagSpecifications: TagsFor(ec2types.ResourceTypeNetworkInterface, "node.k8s.amazonaws.com/createdAt", "2025-01-01T00:00:00Z"),
	})
	return err
}

// releaseInterfaces deletes those of terminated instances, which moto keeps.
func (a *AWS) releaseInterfaces(ctx context.Context) error {
	out, err := a.EC2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{})
	if err != nil {
		return err
	}
	live, err := a.liveInstances(ctx)
	if err != nil {
		return err
	}
	var orphans []string
	for _, eni := range out.NetworkInterfaces {
		if eni.Attachment != nil && aws.ToString(eni.Attachment.InstanceId) != "" && !slices.Contains(live, *eni.Attachment.InstanceId) {
			orphans = append(orphans, *eni.NetworkInterfaceId)
		}
	}
	return a.deleteInterfaces(ctx, orphans)
}

func (a *AWS) liveInstances(ctx context.Context) (ids []string, _ error) {
	out, err := a.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{
		Filters: []ec2types.Filter{{Name: aws.String("instance-state-name"), Values: []string{"pending", "running"}}},
	})
	if err != nil {
		return nil, err
	}
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			ids = append(ids, *instance.InstanceId)
		}
	}
	return ids, nil
}

func (a *AWS) deleteInterfaces(ctx context.Context, ids []string) (err error) {
	for _, id := range ids {
		_, deleteErr := a.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
		err = errors.Join(err, deleteErr)
	}
	return err
}
