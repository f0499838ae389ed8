package fakeaws

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// lagging maps the calls that create something to the call that is slow to list it.
var lagging = map[string]string{
	"ec2:CreateVpc":                       "ec2:DescribeVpcs",
	"ec2:CreateSubnet":                    "ec2:DescribeSubnets",
	"ec2:CreateInternetGateway":           "ec2:DescribeInternetGateways",
	"ec2:AllocateAddress":                 "ec2:DescribeAddresses",
	"ec2:CreateNatGateway":                "ec2:DescribeNatGateways",
	"ec2:CreateRouteTable":                "ec2:DescribeRouteTables",
	"ec2:CreateEgressOnlyInternetGateway": "ec2:DescribeEgressOnlyInternetGateways",
}

// firstUses maps the calls that refer to something new to its parameter, and to the error while EC2 has not heard of it.
var firstUses = map[string]struct{ parameter, code string }{
	"ec2:ModifyVpcAttribute":    {"VpcId", "InvalidVpcID.NotFound"},
	"ec2:CreateSubnet":          {"VpcId", "InvalidVpcID.NotFound"},
	"ec2:ModifySubnetAttribute": {"SubnetId", "InvalidSubnetID.NotFound"},
	"ec2:AttachInternetGateway": {"InternetGatewayId", "InvalidInternetGatewayID.NotFound"},
	"ec2:CreateRoute":           {"GatewayId", "InvalidGatewayID.NotFound"},
	"ec2:AssociateRouteTable":   {"RouteTableId", "InvalidRouteTableID.NotFound"},
	"ec2:CreateNatGateway":      {"AllocationId", "InvalidAllocationID.NotFound"},
}

func (a *AWS) serveMoto(w *httptest.ResponseRecorder, r *http.Request, action string, form url.Values, body []byte) {
	service, verb, _ := strings.Cut(action, ":")
	if a.unlisted[action] > 0 {
		a.unlisted[action]--
		_, _ = fmt.Fprintf(w, "<%sResponse></%[1]sResponse>", verb)
		return
	}
	err := a.checkAsAWS(r.Context(), action, form)
	switch {
	case err != nil:
	case action == "iam:SimulatePrincipalPolicy":
		err = a.simulatePolicy(r.Context(), w, form)
	case action == "ec2:CreateLaunchTemplateVersion":
		err = a.createTemplateVersion(w, r, form)
	case service == "ssm":
		err = a.serveSSM(w, r, verb, body)
	default:
		err = a.forward(w, r, body)
	}
	if err == nil && w.Code == http.StatusOK {
		if list, ok := lagging[action]; ok {
			a.unlisted[list] = a.behaviour.ListLag
		}
		err = errors.Join(a.followScaling(r.Context(), action, form), a.followNetwork(r.Context(), w, action, form))
	}
	if err != nil {
		*w = *httptest.NewRecorder()
		a.asAPIError(err).write(w, service)
	}
}

// asAPIError takes any other error for a failure of the fake itself.
func (a *AWS) asAPIError(err error) *apiError {
	if refused, ok := errors.AsType[*apiError](err); ok {
		return refused
	} else if a.life.Err() == nil {
		a.failures = append(a.failures, err)
	}
	return refusal(http.StatusNotImplemented, "FakeFailure", "%v", err)
}

func (a *AWS) forward(w http.ResponseWriter, r *http.Request, body []byte) error {
	request, err := http.NewRequestWithContext(r.Context(), r.Method, a.config.Moto.URL+r.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = r.Header
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The SDK would retry it, and so hide that moto lacks one of AWS's answers.
	if response.StatusCode == http.StatusInternalServerError {
		return fmt.Errorf("moto crashed on %.200s", body)
	}
	maps.Copy(w.Header(), response.Header)
	w.Header().Del("Connection")
	w.WriteHeader(response.StatusCode)
	_, err = io.Copy(w, response.Body)
	return err
}

// checkAsAWS refuses what AWS would, and moto does not.
func (a *AWS) checkAsAWS(ctx context.Context, action string, form url.Values) error {
	if use, ok := firstUses[action]; ok && a.firstFew(action+form.Get(use.parameter), a.behaviour.UseLag) {
		return refusal(http.StatusBadRequest, use.code, "%s does not exist", form.Get(use.parameter))
	}
	var id string
	switch action {
	case "ec2:CreateRoute":
		if gateway := form.Get("GatewayId"); gateway != "" && a.firstFew("attached "+gateway, a.behaviour.UseLag) {
			return refusal(http.StatusBadRequest, "InvalidParameterValue",
				"route table %s and network gateway %s belong to different networks", form.Get("RouteTableId"), gateway)
		}
		return nil
	case "ec2:DescribeNetworkInterfaces":
		if !form.Has("MaxResults") {
			return refusal(http.StatusBadRequest, "OperationNotPermitted", "This account must paginate DescribeNetworkInterfaces")
		}
		return nil
	case "ec2:TerminateInstances":
		return a.checkNotAutoMode(form.Get("InstanceId.1"))
	case "iam:RemoveRoleFromInstanceProfile":
		return a.checkInProfile(ctx, form.Get("RoleName"), form.Get("InstanceProfileName"))
	case "ec2:ReleaseAddress":
		return a.checkAddressIsFree(form.Get("AllocationId"))
	case "elasticloadbalancing:DeleteLoadBalancer":
		return a.checkUnprotected(ctx, form.Get("LoadBalancerArn"))
	case "autoscaling:CreateAutoScalingGroup":
		exists, err := a.hasScalingGroup(ctx, form.Get("AutoScalingGroupName"))
		if exists {
			return refusal(http.StatusBadRequest, "AlreadyExists", "AutoScalingGroup by this name already exists")
		}
		return err
	case "autoscaling:DeleteAutoScalingGroup":
		exists, err := a.hasScalingGroup(ctx, form.Get("AutoScalingGroupName"))
		if err == nil && !exists {
			return refusal(http.StatusBadRequest, "ValidationError", "AutoScalingGroup name not found")
		}
		return err
	case "ec2:DeleteSubnet":
		id = form.Get("SubnetId")
	case "ec2:DeleteSecurityGroup":
		id = form.Get("GroupId")
	case "ec2:DeleteVpc":
		id = form.Get("VpcId")
		if err := a.checkNoEgressGateway(ctx, id); err != nil {
			return err
		}
	case "ec2:DetachInternetGateway":
		id = publicAddressesOf(form.Get("VpcId"))
	case "ec2:DeleteNetworkInterface":
		id = form.Get("NetworkInterfaceId")
	default:
		return nil
	}
	return a.checkUnused(ctx, id)
}

func (a *AWS) hasScalingGroup(ctx context.Context, name string) (bool, error) {
	out, err := a.AutoScaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	return err == nil && len(out.AutoScalingGroups) > 0, err
}

func publicAddressesOf(vpc string) string { return "the public addresses of " + vpc }

func (a *AWS) checkUnused(ctx context.Context, id string) error {
	used, err := a.inUse(ctx)
	switch {
	case err != nil || !slices.Contains(used, id):
		return err
	case strings.HasPrefix(id, "eni-"):
		return refusal(http.StatusBadRequest, "InvalidNetworkInterface.InUse", "Interface: [%s] in use.", id)
	}
	return refusal(http.StatusBadRequest, "DependencyViolation", "resource %s has a dependent object", id)
}

// inUse lists all that something else depends on.
func (a *AWS) inUse(ctx context.Context) (used []string, _ error) {
	interfaces, interfacesErr := a.EC2.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{})
	groups, groupsErr := a.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{})
	gateways, gatewaysErr := a.EC2.DescribeInternetGateways(ctx, &ec2.DescribeInternetGatewaysInput{})
	classic, classicErr := a.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})
	balancers, balancersErr := a.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{})
	if err := errors.Join(interfacesErr, groupsErr, gatewaysErr, classicErr, balancersErr); err != nil {
		return nil, err
	}
	for _, nat := range a.nats {
		if !nat.released {
			used = append(used, publicAddressesOf(nat.vpc))
		}
	}
	for _, eni := range interfaces.NetworkInterfaces {
		used = append(used, aws.ToString(eni.SubnetId))
		for _, group := range eni.Groups {
			used = append(used, aws.ToString(group.GroupId))
		}
		if eni.Status == types.NetworkInterfaceStatusInUse {
			used = append(used, *eni.NetworkInterfaceId, publicAddressesOf(aws.ToString(eni.VpcId)))
		}
	}
	for _, group := range groups.SecurityGroups {
		if aws.ToString(group.GroupName) != "default" {
			used = append(used, aws.ToString(group.VpcId))
		}
		for _, rule := range slices.Concat(group.IpPermissions, group.IpPermissionsEgress) {
			for _, pair := range rule.UserIdGroupPairs {
				if aws.ToString(pair.GroupId) != *group.GroupId {
					used = append(used, aws.ToString(pair.GroupId))
				}
			}
		}
	}
	for _, gateway := range gateways.InternetGateways {
		for _, attachment := range gateway.Attachments {
			used = append(used, aws.ToString(attachment.VpcId))
		}
	}
	for _, balancer := range classic.LoadBalancerDescriptions {
		used = slices.Concat(used, balancer.Subnets, balancer.SecurityGroups, []string{publicAddressesOf(aws.ToString(balancer.VPCId))})
	}
	for _, balancer := range balancers.LoadBalancers {
		used = slices.Concat(used, balancer.SecurityGroups, []string{publicAddressesOf(aws.ToString(balancer.VpcId))})
		for _, zone := range balancer.AvailabilityZones {
			used = append(used, aws.ToString(zone.SubnetId))
		}
	}
	return used, nil
}
