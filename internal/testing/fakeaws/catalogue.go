package fakeaws

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/phasegate/phasegate/internal/kube"
)

// offer is an add-on that EKS has.
type offer struct {
	name, namespace string
	// versions are out of order, as EKS's may be. The first is the default.
	versions              []string
	deployment, daemonSet string
	// webhook names a Service and a mutating webhook that the Deployment answers for.
	webhook      string
	bootstrapped bool
	// older replaces versions for a Kubernetes before the default one.
	older map[string][]string
	// account is the service account that needs policy. The Deployment runs as it, and is unhealthy without, if callsAWS is set.
	account, policy string
	callsAWS        bool
}

func (o offer) versionsFor(kubernetes string) []string {
	if older, ok := o.older[kubernetes]; ok {
		return older
	}
	return o.versions
}

var catalogue = []offer{
	{name: "vpc-cni", namespace: "kube-system", daemonSet: "aws-node", bootstrapped: true, account: "aws-node", policy: "AmazonEKS_CNI_Policy",
		versions: []string{"v1.19.4-eksbuild.1", "v1.20.1-eksbuild.9", "v1.9.3-eksbuild.1", "v1.20.1-eksbuild.10", "v1.18.0-eksbuild.2"}},
	{name: "kube-proxy", namespace: "kube-system", daemonSet: "kube-proxy", bootstrapped: true, versions: []string{"v1.34.0-eksbuild.2"},
		older: map[string][]string{"1.32": {"v1.32.6-eksbuild.12"}, "1.33": {"v1.33.3-eksbuild.4"}}},
	{
		name:         "coredns",
		namespace:    "kube-system",
		deployment:   "coredns",
		bootstrapped: true,
		versions:     []string{"v1.12.3-eksbuild.1", "v1.12.4-eksbuild.1"},
		older:        map[string][]string{"1.33": {"v1.12.1-eksbuild.2", "v1.12.3-eksbuild.1"}},
	},
	{name: "eks-pod-identity-agent", namespace: "kube-system", daemonSet: "eks-pod-identity-agent", versions: []string{"v1.3.9-eksbuild.3"}},
	{
		name:       "aws-ebs-csi-driver",
		namespace:  "kube-system",
		deployment: "ebs-csi-controller",
		daemonSet:  "ebs-csi-node",
		versions:   []string{"v1.51.1-eksbuild.1"},
		account:    "ebs-csi-controller-sa", policy: "service-role/AmazonEBSCSIDriverPolicy", callsAWS: true,
	},
	{name: "metrics-server", namespace: "kube-system", deployment: "metrics-server", versions: []string{"v0.8.0-eksbuild.2"}},
	{name: "amazon-cloudwatch-observability", namespace: "amazon-cloudwatch", versions: []string{"v4.6.0-eksbuild.1"},
		deployment: "amazon-cloudwatch-observability-controller-manager", webhook: "amazon-cloudwatch-observability-webhook-service",
		account: "cloudwatch-agent", policy: "CloudWatchAgentServerPolicy"},
}

func offerOf(name string) (offer, bool) {
	if i := slices.IndexFunc(catalogue, func(o offer) bool { return o.name == name }); i >= 0 {
		return catalogue[i], true
	}
	return offer{}, false
}

// describeAddonVersions gives each version an entry of its own, so that one add-on spans pages.
func describeAddonVersions(r *http.Request) (object, error) {
	name := r.URL.Query().Get("addonName")
	kubernetes := r.URL.Query().Get("kubernetesVersion")
	var entries []object
	for _, o := range catalogue {
		computeTypes := []string{"ec2"}
		if !o.bootstrapped && o.name != identityAgent {
			computeTypes = append(computeTypes, "auto")
		}
		for _, supported := range kubernetesVersions {
			if name != "" && name != o.name || kubernetes != "" && kubernetes != supported {
				continue
			}
			for i, version := range o.versionsFor(supported) {
				entries = append(entries, object{"addonName": o.name, "defaultNamespace": o.namespace, "addonVersions": []object{{
					"addonVersion": version, "compatibilities": []object{{"clusterVersion": supported, "defaultVersion": i == 0}},
					"computeTypes": computeTypes, "requiresIamPermissions": o.policy != "", "requiresConfiguration": false,
				}}})
			}
		}
	}
	return page(r, "addons", entries), nil
}

func describeAddonConfiguration(r *http.Request) (object, error) {
	switch o, offered := offerOf(r.URL.Query().Get("addonName")); {
	case !offered:
		return nil, invalid("Addon specified is not supported")
	case o.policy == "":
		return object{"addonName": o.name}, nil
	default:
		return object{"addonName": o.name, "podIdentityConfiguration": []object{
			{"serviceAccount": o.account, "recommendedManagedPolicies": []string{"arn:aws:iam::aws:policy/" + o.policy}},
		}}, nil
	}
}

// manifest is an object's path, and its YAML.
type manifest struct{ path, content string }

// newManifest is given the YAML that follows the name, which may begin with more metadata.
func newManifest(resource kube.Resource, namespace, name, rest string) manifest {
	head := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s", resource.APIVersion(), resource.Kind, name)
	return manifest{resource.Path(namespace, name), head + rest}
}

const workloadSpec = `
spec:
  %[2]s
  selector: {matchLabels: {k8s-app: %[1]s}}
  template:
    metadata: {labels: {k8s-app: %[1]s}}
    spec:
      %[3]s
      containers: [{name: main, image: "example.test/%[1]s:%[4]s"}]`

const webhookSpec = `
webhooks:
- name: mpod.addons.example.test
  clientConfig: {service: {namespace: %s, name: %s, path: /mutate}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1]`

func (o offer) manifests(version string) (all []manifest) {
	add := func(resource kube.Resource, name, rest string) {
		all = append(all, newManifest(resource, o.namespace, name, rest))
	}
	if o.namespace != "kube-system" {
		add(kube.Namespaces, o.namespace, "")
	}
	runsAs := ""
	if o.callsAWS {
		add(kube.ServiceAccounts, o.account, "")
		runsAs = "serviceAccountName: " + o.account
	}
	if o.daemonSet != "" {
		add(kube.DaemonSets, o.daemonSet, fmt.Sprintf(workloadSpec, o.daemonSet, "", "tolerations: [{operator: Exists}]", version))
	}
	if o.deployment != "" {
		add(kube.Deployments, o.deployment, fmt.Sprintf(workloadSpec, o.deployment, "replicas: 2", runsAs, version))
	}
	if o.webhook != "" {
		add(kube.Services, o.webhook, fmt.Sprintf("\nspec: {selector: {k8s-app: %s}, ports: [{port: 443, targetPort: 9443}]}", o.deployment))
		add(kube.MutatingWebhooks, o.name, fmt.Sprintf(webhookSpec, o.namespace, o.webhook))
	}
	return all
}
