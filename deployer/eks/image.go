package eks

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// image is what unmanaged nodes boot from.
type image struct {
	ID         string `json:"id"`
	RootDevice string `json:"rootDevice"`
	ARM        bool   `json:"arm,omitempty"`
	// Format is that of its user data. Empty means nodeadm.
	Format string `json:"userDataFormat,omitempty"`
	// kubernetes is the minor version in a name such as AWS gives its images, or empty. It is not stored.
	kubernetes string
}

// hardware is what an image must suit.
type hardware struct {
	arm bool
	// accelerator is nvidia, neuron or empty.
	accelerator string
}

func hardwareOf(info types.InstanceTypeInfo) hardware {
	found := hardware{arm: info.ProcessorInfo != nil && slices.Contains(info.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeArm64)}
	isNVIDIA := func(gpu types.GpuDeviceInfo) bool { return aws.ToString(gpu.Manufacturer) == "NVIDIA" }
	if info.NeuronInfo != nil && len(info.NeuronInfo.NeuronDevices) > 0 {
		found.accelerator = "neuron"
	} else if info.GpuInfo != nil && slices.ContainsFunc(info.GpuInfo.Gpus, isNVIDIA) {
		found.accelerator = "nvidia"
	}
	return found
}

// stockImages is the pattern for the names of AWS's images. Searching by name needs no SSM.
func stockImages(format, kubernetes string, h hardware) string {
	architecture := "x86_64"
	if format != bottlerocketFormat {
		if h.arm {
			architecture = "arm64"
		}
		return fmt.Sprintf("amazon-eks-node-al2023-%s-%s-%s-v*", architecture, cmp.Or(h.accelerator, "standard"), kubernetes)
	}
	if h.arm {
		architecture = "aarch64"
	}
	if h.accelerator == "nvidia" {
		architecture = "nvidia-" + architecture
	}
	return fmt.Sprintf("bottlerocket-aws-k8s-%s-%s-v*", kubernetes, architecture)
}

var (
	// imageRelease is a date for Amazon Linux, and a version for Bottlerocket.
	imageRelease = regexp.MustCompile(`-v(\d+\.\d+\.\d+|\d{8})\b`)
	al2Image     = regexp.MustCompile(`^amazon-eks-(arm64-|gpu-)?node-1\.\d+-`)
	imageMinor   = regexp.MustCompile(`^(?:amazon-eks-[\w-]+|bottlerocket-aws-k8s)-(1\.\d+)-`)
)

func releaseOf(found types.Image) string {
	release := strings.TrimPrefix(imageRelease.FindString(aws.ToString(found.Name)), "-v")
	if !strings.Contains(release, ".") {
		return release + ".0.0"
	}
	return release
}

// formatFor is the user data that an image reads, if its name tells.
func formatFor(name string) string {
	switch name = strings.ToLower(name); {
	case strings.Contains(name, "bottlerocket"):
		return bottlerocketFormat
	case strings.Contains(name, "al2023"):
		return nodeadmFormat
	case al2Image.MatchString(name):
		return bootstrapFormat
	}
	return ""
}

// resolveImage finds the image of that id, or with none AWS's newest for the version and the hardware.
func (s *session) resolveImage(ctx context.Context, id, kubernetes, format string, h hardware) (image, error) {
	sought := id
	input := &ec2.DescribeImagesInput{ImageIds: []string{id}}
	if sought == "" {
		if format == bootstrapFormat {
			return image{}, fmt.Errorf("AWS has no current image for %s; name one with --ami, and for an upgrade --upgrade-ami", format)
		}
		sought = stockImages(format, kubernetes, h)
		input = &ec2.DescribeImagesInput{Owners: []string{"amazon"}, Filters: []types.Filter{eksaccount.Filter("name", sought)}}
	}
	images, err := eksaccount.All(ctx, ec2.NewDescribeImagesPaginator(s.EC2, input), func(page *ec2.DescribeImagesOutput) []types.Image {
		return page.Images
	})
	if eksaccount.UnlessGone(err) != nil {
		return image{}, err
	} else if len(images) == 0 {
		return image{}, fmt.Errorf("%s has no image %s that this account can use", s.Region, sought)
	}
	newest := slices.MaxFunc(images, func(a, b types.Image) int { return compareVersions(releaseOf(a), releaseOf(b)) })
	name := aws.ToString(newest.Name)
	s.events.Notef("image %s is %s", aws.ToString(newest.ImageId), name)
	found := image{
		ID: aws.ToString(newest.ImageId), RootDevice: aws.ToString(newest.RootDeviceName),
		ARM: newest.Architecture == types.ArchitectureValuesArm64, Format: cmp.Or(format, formatFor(name), nodeadmFormat),
	}
	if minor := imageMinor.FindStringSubmatch(name); minor != nil {
		found.kubernetes = minor[1]
	}
	if reads := formatFor(name); reads != "" && reads != found.Format {
		s.events.Warnf("the nodes get user data for %s, but by its name the image reads that for %s; if so, they never join", found.Format, reads)
	} else if reads == "" && format == "" {
		s.events.Warnf("the nodes get user data for nodeadm; if the image lacks it, give --user-data-format, or they never join")
	}
	return found, s.options.checkUserData(found.Format)
}

// groupInstances are those of the run's group that are not on their way out.
func (p *Provider) groupInstances(ctx context.Context, account *eksaccount.Account) ([]types.Instance, error) {
	groupTag := "eks:nodegroup-name"
	if p.options.UnmanagedNodes {
		groupTag = "aws:autoscaling:groupName"
	}
	found, err := account.Instances(ctx, p.clusterFilter(), eksaccount.Filter("tag:"+groupTag, eksaccount.NodesName(p.options.Run)))
	return slices.DeleteFunc(found, func(instance types.Instance) bool { return !isUp(instance) }), err
}

func (p *Provider) clusterFilter() types.Filter {
	return eksaccount.Filter("tag:kubernetes.io/cluster/"+p.name, "owned")
}

func isUp(instance types.Instance) bool {
	return instance.State != nil && (instance.State.Name == types.InstanceStateNameRunning || instance.State.Name == types.InstanceStateNamePending)
}

// imageCheck keeps a job from testing another image than the one that it reports on.
func (p *Provider) imageCheck(expected string) gate.Check {
	ask := func(ctx context.Context, account *eksaccount.Account) (gate.Observation, error) {
		if p.journal.read().Upgrade.NodesBegun {
			return gate.Proven("the nodes had it before their upgrade"), nil
		}
		instances, err := p.groupInstances(ctx, account)
		for _, instance := range instances {
			if booted := aws.ToString(instance.ImageId); booted != expected {
				return gate.Failed("instance %s runs %s, not %s", aws.ToString(instance.InstanceId), booted, expected), nil
			}
		}
		if len(instances) < p.options.Nodes {
			return gate.NotYet("%d/%d instances are listed", len(instances), p.options.Nodes), err
		}
		return gate.Proven("%s of %s", text.Count(len(instances), "instance"), expected), nil
	}
	return gate.Check{Name: "ami", Expected: "every instance to run " + expected, Observe: p.paced(ask)}
}
