package eks

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/framework/checks"
	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

// knownWorkloads are targets in kube-system. EKS has no call that lists what an add-on installs.
var knownWorkloads = map[string][]string{
	"vpc-cni":                {"daemonset/aws-node"},
	"kube-proxy":             {"daemonset/kube-proxy"},
	"coredns":                {"deployment/coredns"},
	"eks-pod-identity-agent": {"daemonset/eks-pod-identity-agent"},
	"aws-ebs-csi-driver":     {"deployment/ebs-csi-controller", "daemonset/ebs-csi-node"},
	"aws-efs-csi-driver":     {"deployment/efs-csi-controller", "daemonset/efs-csi-node"},
	"metrics-server":         {"deployment/metrics-server"},
}

// bootstrapped are in every cluster that we create but for Auto Mode's, whether or not they are asked for.
var bootstrapped = []string{"vpc-cni", "kube-proxy", "coredns"}

// fieldManager is the name under which EKS applies an add-on's objects.
const fieldManager = "eks"

// addonChecks is told the version at which to expect each add-on, which may be known only once that has been resolved.
func (p *Provider) addonChecks(expect func(asked addon) addon) []gate.Check {
	var names []string
	if !p.isStatic() && !p.options.AutoMode {
		names = slices.Clone(bootstrapped)
	}
	var all []gate.Check
	for _, a := range p.addons {
		names = append(names, a.Name)
		all = append(all, p.addonCheck(a, expect))
	}
	slices.Sort(names)
	return append(all, workloadChecks(slices.Compact(names)...)...)
}

func workloadChecks(addons ...string) (all []gate.Check) {
	for _, name := range addons {
		known, _ := checks.Targets(knownWorkloads[name], checks.Options{Namespace: metav1.NamespaceSystem}) // a test parses them all
		all = append(all, known...)
	}
	return all
}

// addonCheck looks for what an add-on installed only once it is ACTIVE, since until then there may be more to come.
func (p *Provider) addonCheck(a addon, expect func(addon) addon) gate.Check {
	name := "addon/" + a.Name
	status := p.paced(func(ctx context.Context, account *eksaccount.Account) (gate.Observation, error) {
		found, err := account.Addon(ctx, p.name, a.Name)
		return judgeAddon(expect(a), found), err
	})
	return gate.Check{Name: name, Expected: "it to be ACTIVE", Observe: func(ctx context.Context, view *gate.View) gate.Observation {
		if seen := status(ctx, view); seen.State != gate.Holds {
			return seen
		}
		found, err := listInstalled(ctx, view)
		if err != nil {
			return gate.Unable(err)
		}
		members, err := checks.Targets(found.targets, checks.Options{})
		if err != nil {
			return gate.Unable(err)
		}
		observeStatus := func(ctx context.Context, view *gate.View) gate.Observation {
			seen := status(ctx, view)
			if seen.State != gate.Holds || knownWorkloads[a.Name] != nil {
				return seen
			}
			if found, err := listInstalled(ctx, view); err != nil {
				return gate.Unable(err)
			} else if !slices.ContainsFunc(found.workloads, func(workload metav1.ObjectMeta) bool { return isNamedFor(workload, a.Name) }) {
				return seen.Weakened(gate.Partial, "no workload could be traced to it")
			}
			return seen
		}
		return gate.Members(append(members, gate.Check{Name: name + " status", Expected: "it to be ACTIVE", Observe: observeStatus})...)
	}}
}

func judgeAddon(asked addon, found *types.Addon) gate.Observation {
	switch {
	case found == nil:
		return gate.NotYet("the cluster has no such add-on")
	case strings.HasSuffix(string(found.Status), "_FAILED"):
		return gate.Failed("%s", eksaccount.AddonState(found))
	case found.Status != types.AddonStatusActive:
		return gate.NotYet("%s", eksaccount.AddonState(found))
	case asked.isPinned() && asked.Version != aws.ToString(found.AddonVersion):
		return gate.Failed("it is at %s, not %s", aws.ToString(found.AddonVersion), asked.Version)
	}
	return gate.Proven("ACTIVE at %s", aws.ToString(found.AddonVersion))
}

func isNamedFor(workload metav1.ObjectMeta, addon string) bool {
	return strings.Contains(workload.Name, addon) || workload.Namespace == addon ||
		workload.Labels["app.kubernetes.io/name"] == addon || workload.Labels["app.kubernetes.io/instance"] == addon
}

// installed is all that EKS has applied, for whichever add-on.
type installed struct {
	workloads []metav1.ObjectMeta
	targets   []string
}

// installedList has the fields that matter of each kind in listInstalled.
type installedList struct {
	Items []struct {
		metav1.ObjectMeta `json:"metadata"`
		Webhooks          []struct {
			Name         string                          `json:"name"`
			ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
		} `json:"webhooks"`
		Spec struct {
			Service *admissionv1.ServiceReference `json:"service"`
		} `json:"spec"`
	} `json:"items"`
}

// listInstalled takes a webhook or an APIService by the Service that it calls, since an operator may have registered it.
// That leaves out the webhooks inside EKS's own control plane.
func listInstalled(ctx context.Context, view *gate.View) (found installed, _ error) {
	// Not view.List: a watch may lag behind EKS's word that the add-on is ACTIVE.
	client := clientOf(view)
	services := map[string]bool{}
	served := func(service *admissionv1.ServiceReference) bool {
		return service != nil && services[service.Namespace+"/"+service.Name]
	}
	for _, resource := range []kube.Resource{
		kube.Services, kube.Deployments, kube.DaemonSets, kube.StatefulSets, kube.MutatingWebhooks, kube.ValidatingWebhooks, kube.APIServices,
	} {
		list, err := kube.Call[installedList](ctx, client, kube.Request{Path: resource.Path("")})
		if err != nil {
			return found, err
		}
		for _, item := range list.Items {
			applied := slices.ContainsFunc(item.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
			switch {
			case resource == kube.Services:
				services[item.Namespace+"/"+item.Name] = applied
			case resource.Namespaced && applied:
				found.workloads = append(found.workloads, item.ObjectMeta)
				found.targets = append(found.targets, resource.Singular()+"/"+item.Namespace+"/"+item.Name)
			case served(item.Spec.Service):
				found.targets = append(found.targets, resource.Singular()+"/"+item.Name)
			}
			for _, hook := range item.Webhooks {
				if served(hook.ClientConfig.Service) {
					found.targets = append(found.targets, resource.Singular()+"/"+item.Name+"/"+hook.Name)
				}
			}
		}
	}
	return found, nil
}
