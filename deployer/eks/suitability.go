package eks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// checkSuitability compares the named instance types with what will run on them. An image of the user's own is not judged.
func (s *session) checkSuitability(r *record, named []types.InstanceTypeInfo) error {
	switch o := s.options; {
	case o.AutoMode:
		return o.checkAutoModeSizes(named)
	case !o.UnmanagedNodes:
		s.warnOfDrivers(named)
		if strings.HasPrefix(string(s.amiType()), "AL2023") {
			return o.checkAL2023()
		}
	case o.AMI == "" && r.Image.Format == nodeadmFormat:
		return o.checkAL2023()
	}
	return nil
}

var tooSmallForAutoMode = regexp.MustCompile(`\.(nano|micro|small)$`)

// checkAutoModeSizes finds now what would show only as pods that stay pending.
func (o *Options) checkAutoModeSizes(named []types.InstanceTypeInfo) error {
	isLaunched := func(info types.InstanceTypeInfo) bool {
		hasOneCPU := info.VCpuInfo != nil && aws.ToInt32(info.VCpuInfo.DefaultVCpus) == 1
		return !hasOneCPU && !tooSmallForAutoMode.MatchString(string(info.InstanceType))
	}
	if len(named) == 0 || slices.ContainsFunc(named, isLaunched) {
		return nil
	}
	return fmt.Errorf("EKS Auto Mode launches none of %s: it needs two CPUs or more, and a size above small", strings.Join(o.InstanceTypes, ", "))
}

func (o *Options) checkAL2023() error {
	for _, name := range o.InstanceTypes {
		if strings.HasPrefix(name, "a1.") {
			return fmt.Errorf("AL2023 does not run on %s; choose a type with Graviton2 or later, such as m6g.large", name)
		}
	}
	return nil
}

var acceleratedAMIType = regexp.MustCompile(`_(NVIDIA|NEURON|GPU)`)

// warnOfDrivers is for managed nodes, which would be ready and yet have no accelerator to offer.
func (s *session) warnOfDrivers(named []types.InstanceTypeInfo) {
	amiType := s.amiType()
	if acceleratedAMIType.MatchString(string(amiType)) {
		if len(named) == 0 {
			s.events.Warnf("the default instance types have no accelerator for %s to drive; give --instance-types", amiType)
		}
		return
	}
	for _, info := range named {
		if accelerator := hardwareOf(info).accelerator; accelerator != "" {
			s.events.Warnf("%s has no driver for the %s devices of %s; choose another with --ami-type", amiType, accelerator, info.InstanceType)
		}
	}
}
