package eks

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/testing/fakeaws"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestDisksFitTheImageAndGoWithTheInstance(t *testing.T) {
	kept := func(device string, size int32) types.BlockDeviceMapping {
		return types.BlockDeviceMapping{DeviceName: &device, Ebs: &types.EbsBlockDevice{VolumeSize: &size, DeleteOnTermination: aws.Bool(false)}}
	}
	instanceStore := types.BlockDeviceMapping{DeviceName: aws.String("/dev/sdc"), VirtualName: aws.String("ephemeral0")}
	for name, c := range map[string]struct {
		image []types.BlockDeviceMapping
		want  []string
	}{
		"a small root":  {[]types.BlockDeviceMapping{kept("/dev/xvda", 20)}, []string{"/dev/xvda 100 true"}},
		"a large root":  {[]types.BlockDeviceMapping{kept("/dev/xvda", 300)}, []string{"/dev/xvda 300 true"}},
		"further disks": {[]types.BlockDeviceMapping{kept("/dev/sdb", 50), instanceStore}, []string{"/dev/xvda 100 true", "/dev/sdb 50 true"}},
	} {
		var disks []string
		for _, disk := range disksOver(c.image, "/dev/xvda") {
			disks = append(disks, fmt.Sprintf("%s %d %t", *disk.DeviceName, *disk.Ebs.VolumeSize, *disk.Ebs.DeleteOnTermination))
		}
		if !slices.Equal(disks, c.want) {
			t.Errorf("%s: got %q, not %q", name, disks, c.want)
		}
	}
}

// The fake's images would keep their root disk, which for Bottlerocket is not the one that is enlarged.
func TestTheLaunchTemplateDeletesEveryDiskOfTheImage(t *testing.T) {
	account := newAccount(t, fakeaws.Config{})
	r := newRun(t, account, Options{Nodes: 1, UnmanagedNodes: true, UserDataFormat: bottlerocketFormat}).mustAct()
	template := got(url.ParseQuery(strings.TrimSpace(sent(account, "ec2:CreateLaunchTemplate"))))
	for i, device := range []string{"/dev/xvdb", "/dev/xvda"} {
		disk := fmt.Sprintf("LaunchTemplateData.BlockDeviceMapping.%d.", i+1)
		if template.Get(disk+"DeviceName") != device || template.Get(disk+"Ebs.DeleteOnTermination") != "true" {
			t.Errorf("the template does not delete %s", device)
		}
	}
	testkit.Must(t, r.down())
}
