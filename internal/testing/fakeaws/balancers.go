package fakeaws

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const balancerFinalizer = "service.kubernetes.io/load-balancer-cleanup"

// runCloudController gives each LoadBalancer Service a classic load balancer, for as long as the cluster lives.
func (a *AWS) runCloudController(c *cluster) {
	if c.plane.local == nil {
		return
	}
	a.later(func(ctx context.Context) (bool, error) {
		if c.Status != active {
			return true, nil
		}
		services, err := c.plane.client.CoreV1().Services("").List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
		if err != nil {
			return false, nil // a controller tries again
		}
		for _, service := range services.Items {
			if err := a.reconcileBalancer(ctx, c, &service); err != nil {
				return true, err
			}
		}
		return false, nil
	})
}

// checkUnprotected is given no ARN for a classic load balancer, which cannot be protected.
func (a *AWS) checkUnprotected(ctx context.Context, arn string) error {
	if arn == "" {
		return nil
	}
	out, err := a.ELBv2.DescribeLoadBalancerAttributes(ctx, &elbv2.DescribeLoadBalancerAttributesInput{LoadBalancerArn: &arn})
	if err != nil {
		return nil // it has gone, which moto will say
	}
	for _, attribute := range out.Attributes {
		if aws.ToString(attribute.Key) == "deletion_protection.enabled" && aws.ToString(attribute.Value) == "true" {
			return refusal(http.StatusBadRequest, "OperationNotPermitted",
				"Load balancer '%s' cannot be deleted because deletion protection is enabled", arn)
		}
	}
	return nil
}

func (a *AWS) reconcileBalancer(ctx context.Context, c *cluster, service *corev1.Service) (err error) {
	name := aws.String("a" + strings.ReplaceAll(string(service.UID), "-", "")[:31])
	switch made := slices.Contains(service.Finalizers, balancerFinalizer); {
	case made && service.DeletionTimestamp != nil:
		service.Finalizers = slices.DeleteFunc(service.Finalizers, func(finalizer string) bool { return finalizer == balancerFinalizer })
		_, err = a.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: name})
	case !made && service.DeletionTimestamp == nil:
		service.Finalizers = append(service.Finalizers, balancerFinalizer)
		_, err = a.ELB.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
			LoadBalancerName: name, Subnets: c.VPC.Subnets, SecurityGroups: []string{c.VPC.SecurityGroup},
			Listeners: []elbtypes.Listener{{Protocol: aws.String("TCP"), LoadBalancerPort: 80, InstancePort: aws.Int32(30080)}},
			Tags:      []elbtypes.Tag{{Key: aws.String("kubernetes.io/cluster/" + c.Name), Value: aws.String("owned")}},
		})
	default:
		return nil
	}
	if err == nil {
		_, err = c.plane.client.CoreV1().Services(service.Namespace).Update(ctx, service, metav1.UpdateOptions{})
	}
	return err
}
