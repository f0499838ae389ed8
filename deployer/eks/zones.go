package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// zonesWithoutEKS are ids, since each account has its own names for zones.
var zonesWithoutEKS = []string{"use1-az3", "usw1-az2", "cac1-az3"}

// offerings are the zones that have each instance type.
type offerings map[string][]string

func (o offerings) has(zone, instanceType string) bool { return slices.Contains(o[instanceType], zone) }

// resolveZones gives the cluster its zones, and the nodes those of them that have the best type. It keeps the types that all those have.
func (s *session) resolveZones(ctx context.Context, r *record, asked []string) error {
	offered, err := s.offeringsOf(ctx, asked)
	if err != nil {
		return err
	}
	if len(s.options.SubnetIDs) > 0 {
		r.Zones, err = s.zonesOfExistingSubnets(ctx)
	} else if len(r.Zones) == 0 {
		r.Zones, err = s.chooseZones(ctx, asked, offered)
	}
	if err != nil {
		return err
	}
	for _, best := range asked {
		r.NodeZones = slices.DeleteFunc(slices.Clone(r.Zones), func(zone string) bool { return !offered.has(zone, best) })
		if len(r.NodeZones) == 0 {
			continue
		}
		r.InstanceTypes = slices.DeleteFunc(slices.Clone(asked), func(name string) bool {
			return slices.ContainsFunc(r.NodeZones, func(zone string) bool { return !offered.has(zone, name) })
		})
		if len(r.NodeZones) < len(r.Zones) {
			s.events.Notef("the nodes stay in %s, since no other zone of the cluster has %s", strings.Join(r.NodeZones, ", "), best)
		} else {
			r.NodeZones = nil
		}
		return nil
	}
	return fmt.Errorf("none of %s is offered in any of %s", strings.Join(asked, ", "), strings.Join(r.Zones, ", "))
}

func (s *session) offeringsOf(ctx context.Context, asked []string) (offerings, error) {
	input := &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{eksaccount.Filter("instance-type", asked...)},
	}
	listed, err := eksaccount.All(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(s.EC2, input),
		func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
	if err != nil {
		return nil, err
	}
	offered := offerings{}
	for _, offering := range listed {
		offered[string(offering.InstanceType)] = append(offered[string(offering.InstanceType)], aws.ToString(offering.Location))
	}
	for _, name := range s.options.InstanceTypes {
		if len(offered[name]) == 0 {
			return nil, fmt.Errorf("%s has no instance type %q", s.Region, name)
		}
	}
	return offered, nil
}

// chooseZones prefers those that have the better types.
func (s *session) chooseZones(ctx context.Context, asked []string, offered offerings) ([]string, error) {
	out, err := s.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{
		Filters: []types.Filter{eksaccount.Filter("zone-type", "availability-zone")},
	})
	if err != nil {
		return nil, err
	}
	var zones []string
	for _, zone := range out.AvailabilityZones {
		if zone.State == types.AvailabilityZoneStateAvailable && !slices.Contains(zonesWithoutEKS, aws.ToString(zone.ZoneId)) {
			zones = append(zones, aws.ToString(zone.ZoneName))
		}
	}
	if len(zones) < len(subnetBlocks) {
		return nil, fmt.Errorf("EKS needs two zones, and %s has only %v", s.Region, zones)
	}
	slices.SortFunc(zones, func(a, b string) int {
		for _, name := range asked {
			if offered.has(a, name) && !offered.has(b, name) {
				return -1
			} else if offered.has(b, name) && !offered.has(a, name) {
				return 1
			}
		}
		return cmp.Compare(a, b)
	})
	return zones[:len(subnetBlocks)], nil
}

// nodeSubnets are those of the cluster's that are in the nodes' zones.
func (s *session) nodeSubnets(ctx context.Context, r record) (ids []string, _ error) {
	if len(r.NodeZones) == 0 {
		return r.Subnets, nil
	}
	out, err := s.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: r.Subnets})
	if err != nil {
		return nil, err
	}
	for _, subnet := range out.Subnets {
		if slices.Contains(r.NodeZones, aws.ToString(subnet.AvailabilityZone)) {
			ids = append(ids, aws.ToString(subnet.SubnetId))
		}
	}
	return ids, nil
}
