package kops

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/awsconfig"
)

// defaultZones spread runs over regions, and so over quotas. A cloud with none needs --zones.
var defaultZones = map[string][]string{
	aws:          {"us-east-2a", "us-west-2a", "eu-west-1a", "eu-west-2a", "eu-central-1a", "ca-central-1a"},
	gce:          {"us-central1-a", "us-east1-b", "us-west1-a"},
	azure:        {"eastus-1", "uksouth-1", "westus3-1"},
	digitalOcean: {"nyc1", "sfo3", "lon1"},
	"hetzner":    nil, "openstack": nil, "scaleway": nil,
}

// jobZones are where Kubernetes' CI has quota. The zones of a region are its prefix with each of the letters.
var jobZones = map[string]map[string]string{
	aws: {
		"ap-northeast-1": "acd", "ap-northeast-2": "ac", "ap-south-1": "abc", "ap-southeast-1": "abc", "ap-southeast-2": "abc",
		"ca-central-1": "abd", "eu-central-1": "abc", "eu-west-1": "abc", "eu-west-2": "abc", "eu-west-3": "abc", "sa-east-1": "abc",
		"us-east-1": "abcdf", "us-east-2": "abc", "us-west-2": "abcd",
	},
	gce: {
		"us-central1-": "abcf", "us-east1-": "bcd", "us-east4-": "abc",
		"us-west1-": "abc", "us-west2-": "abc", "us-west3-": "abc", "us-west4-": "abc",
	},
	azure:        {"uksouth-": "12"},
	digitalOcean: {"ams": "3", "blr": "1", "fra": "1", "lon": "1", "nyc": "13", "sfo": "3", "sgp": "1", "tor": "1"},
}

// startingAt turns a list so that each run starts at another place in it.
func startingAt[T any](all []T, run string) []T {
	start := crc32.ChecksumIEEE([]byte(run)) % uint32(len(all))
	return slices.Concat(all[start:], all[:start])
}

// zoneCount is one for each control-plane machine on AWS, as with kubetest2-kops.
func (o Options) zoneCount() int {
	if o.Kubetest2Defaults && o.CloudProvider == aws {
		return max(o.ControlPlaneCount, 1)
	}
	return 1
}

// candidateZones lists the zones of each region that has enough, in the order of the run's preference.
func (o Options) candidateZones() (regions [][]string) {
	known := jobZones[o.CloudProvider]
	if !o.Kubetest2Defaults || known == nil {
		return [][]string{startingAt(defaultZones[o.CloudProvider], o.Run)[:1]}
	}
	for _, prefix := range startingAt(slices.Sorted(maps.Keys(known)), o.Run) {
		var zones []string
		for _, letter := range known[prefix] {
			zones = append(zones, prefix+string(letter))
		}
		if len(zones) >= o.zoneCount() {
			regions = append(regions, startingAt(zones, prefix+o.Run))
		}
	}
	return regions
}

// uncheckedZones are the user's, or else the run's first choice. There are none if no region has enough.
func (o Options) uncheckedZones() []string {
	if given := createArgs(o.CreateArgs); given.has("zones") {
		return strings.Split(given.list("zones"), ",")
	}
	if regions := o.candidateZones(); len(regions) > 0 {
		return o.firstZones(regions[0])
	}
	return nil
}

func (o Options) firstZones(zones []string) []string {
	return slices.Sorted(slices.Values(zones[:o.zoneCount()]))
}

// chooseZones passes by the AWS zones that lack one of the cluster's instance types, as kubetest2-kops does.
func (o Options) chooseZones(ctx context.Context, events report.Sink) ([]string, error) {
	given := o.givenArgs()
	if !o.Kubetest2Defaults || o.CloudProvider != aws || given.has("zones") {
		return o.uncheckedZones(), nil
	}
	machines := o.jobMachines()
	listed := cmp.Or(given.list("control-plane-size"), machines.controlPlane) + "," + cmp.Or(given.list("node-size"), machines.node)
	wanted := slices.Compact(slices.Sorted(strings.FieldsFuncSeq(listed, func(r rune) bool { return r == ',' })))
	for _, zones := range o.candidateZones() {
		offered, err := o.offerings(ctx, o.regionOf(zones[0]), wanted)
		if err != nil {
			events.Warnf("the zones may not offer %s, since AWS could not be asked: %v", strings.Join(wanted, " and "), err)
			return o.uncheckedZones(), context.Cause(ctx)
		}
		zones = slices.DeleteFunc(zones, func(zone string) bool { return offered[zone] < len(wanted) })
		if len(zones) >= o.zoneCount() {
			return o.firstZones(zones), nil
		}
	}
	return nil, fmt.Errorf("no default region offers %s in enough zones; put --zones in --create-args", strings.Join(wanted, " and "))
}

// offerings counts, by zone, how many of the instance types it has.
func (o Options) offerings(ctx context.Context, region string, instanceTypes []string) (map[string]int, error) {
	loaded, err := awsconfig.Load(ctx, o.Lease, awsconfig.WithRequestLimit(20*time.Second))
	if err != nil {
		return nil, err
	}
	loaded.Region = region
	input := &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{{Name: new("instance-type"), Values: instanceTypes}},
	}
	offered := map[string]int{}
	for pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(ec2.NewFromConfig(loaded), input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, offering := range page.InstanceTypeOfferings {
			if offering.Location != nil {
				offered[*offering.Location]++
			}
		}
	}
	return offered, nil
}

// regionOf is empty on the clouds where we make no bucket.
func (o Options) regionOf(zone string) string {
	switch o.CloudProvider {
	case aws:
		return strings.TrimRight(zone, "abcdefghijklmnopqrstuvwxyz")
	case gce:
		return zone[:max(strings.LastIndex(zone, "-"), 0)]
	}
	return ""
}
