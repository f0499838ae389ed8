package fakeaws

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// joining is how an Auto Scaling group's instances become nodes. With no cluster, they never do.
type joining struct {
	cluster *cluster
	set     nodeSet
	// version is that of the image of new instances.
	version string
	// hops is the hop limit of the metadata service. With two, pods get the node's credentials.
	hops     int32
	machines []machine
}

// followScaling gives an Auto Scaling group's instances the nodes that they would become.
func (a *AWS) followScaling(ctx context.Context, action string, form url.Values) error {
	name := form.Get("AutoScalingGroupName")
	switch action {
	case "ec2:TerminateInstances":
		return a.releaseInterfaces(ctx)
	case "autoscaling:DeleteAutoScalingGroup":
		err := a.releaseInterfaces(ctx)
		if j := a.joined[name]; j.cluster != nil && j.cluster.Status == active {
			_, nodesErr := j.cluster.plane.setNodes(ctx, j.set, nil, true)
			err = errors.Join(err, nodesErr)
		}
		delete(a.joined, name)
		return err
	case "autoscaling:TerminateInstanceInAutoScalingGroup":
		name, _ = a.scalingGroupOf(form.Get("InstanceId"))
		return a.syncScalingGroup(ctx, name)
	case "autoscaling:UpdateAutoScalingGroup":
		return a.syncScalingGroup(ctx, name)
	case "autoscaling:CreateAutoScalingGroup":
		if err := a.syncScalingGroup(ctx, name); err != nil || a.joined[name].cluster == nil {
			return err
		}
		return a.leakInterface(ctx, a.joined[name].cluster, a.joined[name].set.subnet)
	}
	return nil
}

func (a *AWS) scalingGroupOf(instance string) (name string, found bool) {
	for name, j := range a.joined {
		if j.versionOf(instance) != "" {
			return name, true
		}
	}
	return "", false
}

func (j joining) versionOf(instance string) string {
	for _, m := range j.machines {
		if m.instance == instance {
			return m.version
		}
	}
	return ""
}

func (a *AWS) syncScalingGroup(ctx context.Context, name string) error {
	out, err := a.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
		AutoScalingGroupNames: []string{name},
	})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return err
	}
	group, earlier := out.AutoScalingGroups[0], a.joined[name]
	j := earlier
	if policy := group.MixedInstancesPolicy; policy != nil { // which moto forgets at an update
		j, err = a.joiningBy(ctx, policy.LaunchTemplate.LaunchTemplateSpecification)
	}
	if j.cluster == nil {
		return err
	}
	j.set.name = name
	j.set.subnet, _, _ = strings.Cut(aws.ToString(group.VPCZoneIdentifier), ",")
	j.machines = nil
	for _, instance := range group.Instances {
		version := earlier.versionOf(*instance.InstanceId)
		if version == "" {
			version = j.version
		}
		j.machines = append(j.machines, machine{*instance.InstanceId, version})
	}
	a.joined[name] = j
	_, err = a.join(ctx, j.cluster, j.set, j.machines)
	return errors.Join(err, a.releaseInterfaces(ctx))
}

// createTemplateVersion keeps the user data from moto, which could launch no instance from a later version that has any.
func (a *AWS) createTemplateVersion(w http.ResponseWriter, r *http.Request, form url.Values) error {
	const userData = "LaunchTemplateData.UserData"
	a.userData[form.Get("LaunchTemplateId")+form.Get("LaunchTemplateData.ImageId")] = form.Get(userData)
	form.Del(userData)
	return a.forward(w, r, []byte(form.Encode()))
}

var versionInImage = regexp.MustCompile(`-(1\.\d+)-`)

// joiningBy has no cluster unless the template has all that a node needs: user data that its image
// reads, with the cluster's details; its security group; and a role with an access entry that fits the node's name.
func (a *AWS) joiningBy(ctx context.Context, template *scalingtypes.LaunchTemplateSpecification) (joining, error) {
	out, err := a.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: template.LaunchTemplateId, Versions: []string{*template.Version},
	})
	if err != nil {
		return joining{}, err
	}
	data := out.LaunchTemplateVersions[0].LaunchTemplateData
	images, err := a.EC2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{*data.ImageId}})
	if err != nil {
		return joining{}, err
	}
	image := *images.Images[0].Name
	told := readUserData(image, cmp.Or(aws.ToString(data.UserData), a.userData[*template.LaunchTemplateId+*data.ImageId]))
	c := a.clusters[told.name]
	if c == nil || !told.leadsTo(c) || !isEquipped(data, c) {
		return joining{}, nil
	}
	profile, err := a.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: data.IamInstanceProfile.Name})
	if err != nil || len(profile.InstanceProfile.Roles) == 0 {
		return joining{}, err
	}
	role, entry := *profile.InstanceProfile.Roles[0].Arn, "EC2_LINUX"
	if told.namedByID {
		entry = "EC2"
	}
	if c.entries[role] != entry {
		return joining{}, nil
	}
	j := joining{cluster: c, set: nodeSet{role: role, namedByID: told.namedByID}, version: versionInImage.FindStringSubmatch(image)[1]}
	if data.MetadataOptions != nil {
		j.hops = aws.ToInt32(data.MetadataOptions.HttpPutResponseHopLimit)
	}
	return j, nil
}

func isEquipped(data *ec2types.ResponseLaunchTemplateData, c *cluster) bool {
	return data.IamInstanceProfile != nil && len(data.SecurityGroupIds) > 0 && data.SecurityGroupIds[0] == c.VPC.SecurityGroup
}
