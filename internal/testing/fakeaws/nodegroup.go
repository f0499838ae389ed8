package fakeaws

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type scaling struct {
	Min     int `json:"minSize"`
	Max     int `json:"maxSize"`
	Desired int `json:"desiredSize"`
}

type nodeGroup struct {
	lifecycle
	Name          string   `json:"nodegroupName"`
	Role          string   `json:"nodeRole"`
	Subnets       []string `json:"subnets"`
	Scaling       scaling  `json:"scalingConfig"`
	AMIType       string   `json:"amiType,omitempty"`
	InstanceTypes []string `json:"instanceTypes"`
	Version       string   `json:"version"`

	machines []machine
}

func withGroup(answer func(*cluster, *nodeGroup, *http.Request) (object, error)) func(*cluster, *http.Request) (object, error) {
	return func(c *cluster, r *http.Request) (object, error) {
		if group := c.groups[r.PathValue("group")]; group != nil {
			return answer(c, group, r)
		}
		return nil, notFound("No node group found for name: %s.", r.PathValue("group"))
	}
}

func (a *AWS) createNodeGroup(c *cluster, r *http.Request) (object, error) {
	group, err := decode[nodeGroup](r)
	if err != nil {
		return nil, err
	}
	switch existing := c.groups[group.Name]; {
	case existing != nil && existing.replays(group.lifecycle):
		return object{"nodegroup": existing}, nil
	case existing != nil:
		return nil, inUse("NodeGroup already exists with name %s and cluster name %s", group.Name, c.Name)
	case !nameForm.MatchString(group.Name) || len(group.Name) > 63 || len(group.Subnets) == 0:
		return nil, invalid("nodegroupName or subnets is not valid")
	case strings.HasPrefix(group.AMIType, "AL2_") && c.Version > "1.32":
		return nil, invalid("AMI Type %s is only supported for kubernetes versions 1.32 or earlier", group.AMIType)
	}
	if err := a.checkRole(r.Context(), group.Role, "ec2.amazonaws.com", "AmazonEKSWorkerNodePolicy"); err != nil {
		return nil, err
	}
	if err := a.checkOffered(r.Context(), group); err != nil {
		return nil, err
	}
	group.Version = c.Version
	group.Scaling = cmp.Or(group.Scaling, scaling{1, 2, 2})
	group.CreatedAt = time.Now().Unix()
	group.become(creating)
	c.groups[group.Name] = group
	a.bringUp(c, group)
	return object{"nodegroup": group}, nil
}

// checkOffered asks only about the types with accelerators, since moto is slow to answer and the others are everywhere.
func (a *AWS) checkOffered(ctx context.Context, group *nodeGroup) error {
	for _, name := range group.InstanceTypes {
		if strings.HasPrefix(name, "m") || strings.HasPrefix(name, "t3") {
			continue
		}
		subnets, subnetsErr := a.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: group.Subnets})
		offered, err := a.EC2.DescribeInstanceTypeOfferings(ctx, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{filter("instance-type", name)},
		})
		if err := errors.Join(subnetsErr, err); err != nil {
			return err
		}
		for _, subnet := range subnets.Subnets {
			there := func(offering types.InstanceTypeOffering) bool { return *offering.Location == *subnet.AvailabilityZone }
			if !slices.ContainsFunc(offered.InstanceTypeOfferings, there) {
				return invalid("Instance type %s is not supported in Availability Zone %s", name, *subnet.AvailabilityZone)
			}
		}
	}
	return nil
}

func (g *nodeGroup) nodes() nodeSet {
	return nodeSet{name: g.Name, role: g.Role, subnet: g.Subnets[0], labels: map[string]string{"eks.amazonaws.com/nodegroup": g.Name}}
}

func (a *AWS) bringUp(c *cluster, group *nodeGroup) {
	began := time.Now()
	a.later(func(ctx context.Context) (bool, error) {
		if group.Status == deleting {
			return true, nil
		}
		if err := a.setInstances(ctx, c, group, group.Scaling.Desired); err != nil {
			return true, err
		}
		trouble, err := a.join(ctx, c, group.nodes(), group.machines)
		if trouble == "" {
			group.become(active)
		} else if time.Since(began) > a.behaviour.JoinTimeout {
			group.become(createFailed, issue{Code: "NodeCreationFailure", Message: trouble, ResourceIDs: instancesOf(group.machines)})
		}
		return group.Status == active || group.Status == createFailed, err
	})
}

func (a *AWS) setInstances(ctx context.Context, c *cluster, group *nodeGroup, count int) error {
	if len(group.machines) > count {
		spare := group.machines[count:]
		group.machines = group.machines[:count]
		return a.terminate(ctx, spare)
	}
	for len(group.machines) < count {
		launched, err := a.launch(ctx, c, group.Subnets[len(group.machines)%len(group.Subnets)],
			"eks:cluster-name", c.Name, "eks:nodegroup-name", group.Name, "aws:autoscaling:groupName", "eks-"+group.Name)
		if err != nil {
			return err
		}
		group.machines = append(group.machines, launched)
		if len(group.machines) == 1 {
			if err := a.leakInterface(ctx, c, group.Subnets[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *AWS) resizeNodeGroup(c *cluster, group *nodeGroup, r *http.Request) (object, error) {
	request, err := decode[nodeGroup](r)
	if err != nil {
		return nil, err
	} else if group.Status != active && group.Status != degraded {
		return nil, inUse("Nodegroup cannot be updated as it is currently not in Active State")
	}
	group.Scaling = request.Scaling
	group.become(updating)
	a.bringUp(c, group)
	return object{"update": object{"id": request.Token, "status": "InProgress", "type": "ConfigUpdate"}}, nil
}

func (a *AWS) deleteNodeGroup(c *cluster, group *nodeGroup, _ *http.Request) (object, error) {
	if group.Status != deleting {
		group.become(deleting)
		a.later(func(ctx context.Context) (bool, error) {
			delete(c.groups, group.Name)
			_, err := c.plane.setNodes(ctx, group.nodes(), nil, true)
			return true, errors.Join(err, a.setInstances(ctx, c, group, 0))
		})
	}
	return object{"nodegroup": group}, nil
}
