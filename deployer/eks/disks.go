package eks

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// launchDisks are those of an unmanaged node.
func (s *session) launchDisks(ctx context.Context, from image) ([]types.LaunchTemplateBlockDeviceMappingRequest, error) {
	out, err := s.EC2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{from.ID}})
	if eksaccount.UnlessGone(err) != nil {
		return nil, err
	}
	var inImage []types.BlockDeviceMapping
	if err == nil && len(out.Images) > 0 { // a group that exists may outlive its image
		inImage = out.Images[0].BlockDeviceMappings
	}
	if from.Format == bottlerocketFormat {
		return disksOver(inImage, "/dev/xvdb"), nil // its root holds only the system
	}
	return disksOver(inImage, from.RootDevice), nil
}

// disksOver enlarges the device that holds the containers, but never shrinks it, which EC2 refuses.
// It has every disk deleted with its instance: one that the image says to keep has no tags, so no teardown could find it.
func disksOver(inImage []types.BlockDeviceMapping, containers string) []types.LaunchTemplateBlockDeviceMappingRequest {
	enlarged := &types.LaunchTemplateEbsBlockDeviceRequest{
		VolumeSize: aws.Int32(diskGiB), VolumeType: types.VolumeTypeGp3, DeleteOnTermination: aws.Bool(true),
	}
	disks := []types.LaunchTemplateBlockDeviceMappingRequest{{DeviceName: &containers, Ebs: enlarged}}
	for _, disk := range inImage {
		switch {
		case disk.Ebs == nil: // an instance store
		case aws.ToString(disk.DeviceName) == containers:
			enlarged.VolumeSize = aws.Int32(max(diskGiB, aws.ToInt32(disk.Ebs.VolumeSize)))
		case !aws.ToBool(disk.Ebs.DeleteOnTermination):
			deleted := &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: disk.Ebs.VolumeSize, DeleteOnTermination: aws.Bool(true)}
			disks = append(disks, types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: disk.DeviceName, Ebs: deleted})
		}
	}
	return disks
}
