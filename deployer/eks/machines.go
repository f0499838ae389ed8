package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

var (
	x86Types    = []string{"m6i.xlarge", "m6i.large", "m5.large", "t3.large"}
	armTypes    = []string{"m7g.xlarge", "m7g.large", "m6g.xlarge", "m6g.large"}
	lastWithAL2 = version.MajorMinor(1, 32)
)

const diskGiB = 100

func isARM(architecture string) bool { return architecture == "arm64" || architecture == "aarch64" }

func (o *Options) asksForARM() bool { return len(o.Architectures) > 0 && isARM(o.Architectures[0]) }

func (p *Provider) amiType() types.AMITypes {
	if p.options.AMIType == "" && p.options.asksForARM() {
		return types.AMITypesAl2023Arm64Standard
	}
	return cmp.Or(types.AMITypes(p.options.AMIType), defaultAMIType)
}

// resolveMachines chooses the image, the instance types and the zones.
func (s *session) resolveMachines(ctx context.Context, r *record) error {
	if err := s.checkAMIType(cmp.Or(s.options.UpgradeTo, r.Version)); err != nil {
		return err
	}
	named, err := s.describeTypes(ctx)
	if err != nil {
		return err
	}
	arm := strings.Contains(string(s.amiType()), "ARM_64")
	if s.options.UnmanagedNodes {
		if err := s.resolveImages(ctx, r, named); err != nil {
			return err
		}
		arm = r.Image.ARM
	}
	if err := s.checkArchitecture(named, arm); err != nil {
		return err
	}
	if err := s.checkSuitability(r, named); err != nil {
		return err
	}
	if s.options.isIPv6() {
		if err := s.checkIPv6(ctx, named); err != nil {
			return err
		}
	}
	return s.resolveZones(ctx, r, s.askedTypes(arm))
}

// checkAMIType is given the last version that the nodes will have, which is empty if it is not known yet.
func (p *Provider) checkAMIType(kubernetes string) error {
	last, err := version.ParseGeneric(kubernetes)
	switch amiType := p.options.AMIType; {
	case strings.HasPrefix(amiType, "WINDOWS"):
		return fmt.Errorf("the AMI type %s cannot be a cluster's only one, since CoreDNS needs a Linux node", amiType)
	case strings.HasPrefix(amiType, "AL2_") && err == nil && last.GreaterThan(lastWithAL2):
		return fmt.Errorf("the AMI type %s ends at Kubernetes %s; choose an AL2023 one", amiType, lastWithAL2)
	}
	return nil
}

// describeTypes describes those that the options name, in their order.
func (s *session) describeTypes(ctx context.Context) (found []ec2types.InstanceTypeInfo, _ error) {
	for _, name := range s.options.InstanceTypes {
		input := &ec2.DescribeInstanceTypesInput{InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(name)}}
		out, err := s.EC2.DescribeInstanceTypes(ctx, input)
		if eksaccount.HasCode(err, "InvalidInstanceType", "InvalidInstanceType.NotFound") || err == nil && len(out.InstanceTypes) == 0 {
			return nil, fmt.Errorf("%s has no instance type %q", s.Region, name)
		} else if err != nil {
			return nil, err
		}
		found = append(found, out.InstanceTypes[0])
	}
	return found, nil
}

// resolveImages chooses those of unmanaged nodes, before and after an upgrade, by the first instance type.
func (s *session) resolveImages(ctx context.Context, r *record, named []ec2types.InstanceTypeInfo) (err error) {
	o := s.options
	needs := hardware{arm: o.asksForARM()}
	if len(named) > 0 {
		needs = hardwareOf(named[0])
	}
	r.Image, err = s.resolveImage(ctx, o.AMI, r.Version, o.UserDataFormat, needs)
	if err != nil {
		return err
	}
	if built := r.Image.kubernetes; built != "" && built != r.Version && r.Version != o.UpgradeTo {
		s.events.Warnf("by its name, image %s is for Kubernetes %s, and the cluster gets %s", r.Image.ID, built, r.Version)
	}
	if o.ExpectedAMI != "" && o.ExpectedAMI != r.Image.ID {
		return fmt.Errorf("the nodes would run %s, not the %s of --expected-ami", r.Image.ID, o.ExpectedAMI)
	} else if o.UpgradeTo == "" {
		return nil
	}
	r.Upgrade.Image, err = s.resolveImage(ctx, o.UpgradeAMI, o.UpgradeTo, o.UserDataFormat, needs)
	switch {
	case err != nil:
		return err
	case r.Upgrade.Image.ARM != r.Image.ARM:
		return fmt.Errorf("the images %s and %s are for different architectures", r.Image.ID, r.Upgrade.Image.ID)
	case r.Upgrade.Image.kubernetes != "" && r.Upgrade.Image.kubernetes != o.UpgradeTo:
		return fmt.Errorf("by its name, image %s is for Kubernetes %s, so the nodes would never reach %s",
			r.Upgrade.Image.ID, r.Upgrade.Image.kubernetes, o.UpgradeTo)
	case r.Version == o.UpgradeTo: // the cluster has been upgraded already, and has lost its nodes
		r.Image = r.Upgrade.Image
	case r.Upgrade.Image.ID == r.Image.ID:
		return fmt.Errorf("the nodes would run %s both before and after the upgrade", r.Image.ID)
	}
	return nil
}

// checkArchitecture finds now what EKS would only after the ten minutes of the control plane.
func (s *session) checkArchitecture(named []ec2types.InstanceTypeInfo, arm bool) error {
	if s.options.AutoMode {
		return nil // it has an image for each
	}
	architecture := ec2types.ArchitectureTypeX8664
	if arm {
		architecture = ec2types.ArchitectureTypeArm64
	}
	const advice = "cannot run the nodes' %s image; choose another with --ami-type or --ami"
	if len(s.options.Architectures) > 0 && s.options.asksForARM() != arm {
		return fmt.Errorf("instances of --instance-type-archs=%s "+advice, s.options.Architectures[0], architecture)
	}
	for _, info := range named {
		if info.ProcessorInfo != nil && !slices.Contains(info.ProcessorInfo.SupportedArchitectures, architecture) {
			return fmt.Errorf("instance type %s "+advice, info.InstanceType, architecture)
		}
	}
	return nil
}

// askedTypes are best first.
func (s *session) askedTypes(arm bool) []string {
	o := s.options
	switch {
	case len(o.InstanceTypes) > 0:
		return o.InstanceTypes
	case slices.ContainsFunc(o.Architectures, func(other string) bool { return isARM(other) != o.asksForARM() }):
		return slices.Concat(x86Types, armTypes)
	case arm:
		return armTypes
	}
	return x86Types
}
