package explore_test

import (
	"strings"

	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// example is a script with one gap in it, at $WAIT.
type example struct {
	name string
	// window is the one that the script loses unless it waits, and problem is part of what the finding must say.
	window, problem string
	// files are manifests, by name. In them and in all the text here, $NS stands for a name that nothing else has.
	files  map[string][]string
	script string
	// waits each make the script sound, and decoys do not.
	waits, decoys []string
	// controller is a shell script that runs behind the Service "operator", for as long as that has a pod.
	controller string
	// replicaLag is for a cluster with several apiservers.
	replicaLag bool
	// compared says that the request to blame is known only by comparison with a run that holds nothing back.
	compared bool
}

// write puts the example in a shell's folder, as script.sh and its files.
func (e example) write(sh *testkit.Shell, namespace, wait string) {
	expand := strings.NewReplacer("$NS", namespace).Replace
	for name, manifests := range e.files {
		sh.Write(name+".yaml", expand("---\n"+strings.Join(manifests, "\n---\n")))
	}
	sh.Write("controller.sh", expand("#!/bin/sh\n"+e.controller+"\n"))
	sh.Write("script.sh", expand("#!/bin/sh -e\n"+strings.ReplaceAll(e.script, "$WAIT", wait)))
}

const (
	// inNamespace starts most scripts. It waits, so that the example has only its own race.
	inNamespace = "kubectl create namespace $NS\nkubectl config set-context --current --namespace $NS\nphasegate wait namespace/$NS\n"
	twoSteps    = inNamespace + "kubectl apply -f first.yaml\n$WAIT\nkubectl create -f second.yaml\n"
	image       = "--image example.test/app:1"
)

// retry is a loop that gives up, as people write them.
func retry(command string) string {
	return "for i in $(seq 300); do " + command + " && break; sleep 0.1; done"
}

var (
	served        = []string{lab.Deployment("hook", 1, ""), lab.Service("hook")}
	rolledOut     = "kubectl rollout status deploy/hook"
	job           = `{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, ` + lab.PodSpec + `}}}}`
	readerBinding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: $NS}]}`
	policy = []string{
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{` + lab.Rule("", "configmaps", "CREATE") + `}]},
  validations: [{expression: "!has(object.data.verdict) || object.data.verdict != 'forbidden'"}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {
  policyName: $NS, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`,
	}
)

// marksGadgetsReady is a controller.
const marksGadgetsReady = `until kubectl get gadgets.$NS.example.test; do sleep 0.1; done
kubectl -n $NS get gadgets.$NS.example.test -w -o name | while read -r name; do
  kubectl -n $NS patch "$name" --subresource status --type merge -p '{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}'
done`

func with(some []string, more ...string) []string {
	return append(append([]string{}, some...), more...)
}

func sized(properties string) string {
	return lab.CRD{Properties: "spec: {type: object, properties: {" + properties + "}}"}.String()
}

var examples = []example{
	{
		name: "new CRD", window: "crd/" + lab.CRDName, problem: "create gadget/$NS/next failed: the CRD was not Established yet",
		files:  map[string][]string{"first": {lab.CRD{}.String()}, "second": {lab.Gadget("v1", "next", "")}},
		script: twoSteps, compared: true,
		waits:  []string{"kubectl wait --for=condition=Established crd/" + lab.CRDName, retry("kubectl create --dry-run=server -f second.yaml")},
		decoys: []string{"kubectl get crd " + lab.CRDName + "; phasegate wait nodes"},
	},
	{
		name: "an error that is ignored", window: "crd/" + lab.CRDName, problem: "create gadget/$NS/next failed: the CRD was not Established yet",
		files:  map[string][]string{"first": {lab.CRD{}.String()}, "second": {lab.Gadget("v1", "next", "")}},
		script: strings.TrimSpace(twoSteps) + " || true\n", compared: true,
	},
	{
		name: "CRD on a lagging replica", window: "crd/" + lab.CRDName, problem: "the CRD was Established, and this apiserver did not serve it yet",
		files:  map[string][]string{"first": {lab.CRD{}.String()}, "second": {lab.Gadget("v1", "next", "")}},
		script: twoSteps, replicaLag: true,
		waits:  []string{"phasegate wait -f first.yaml"},
		decoys: []string{"kubectl wait --for=condition=Established crd/" + lab.CRDName},
	},
	{
		name: "new schema", window: "crd/" + lab.CRDName, problem: "create gadget/$NS/next failed: the apiserver still served the CRD as it was before",
		files: map[string][]string{
			"old": {sized("old: {type: string}")}, "first": {sized("old: {type: string}, new: {type: string}")},
			"second": {lab.Gadget("v1", "next", "new: field")},
		},
		script: "phasegate apply -f old.yaml\n" + twoSteps,
		waits:  []string{retry("kubectl create --dry-run=server -f second.yaml")},
		decoys: []string{"kubectl wait --for=condition=Established crd/" + lab.CRDName},
	},
	{
		name: "webhook", window: "webhook/$NS", problem: "create configmap/$NS/next failed: the pods were Ready, and the webhook did not answer yet",
		files:  map[string][]string{"first": with(served, lab.Webhook{}.String()), "second": {lab.ConfigMap("next", "fine")}},
		script: twoSteps,
		waits:  []string{retry("kubectl create --dry-run=server -f second.yaml"), "phasegate wait -f first.yaml"},
		decoys: []string{rolledOut + "; phasegate wait service/hook"},
	},
	{
		name: "webhook that fails open", window: "webhook/$NS", problem: "create configmap/$NS/next slipped through",
		files:  map[string][]string{"first": with(served, lab.Webhook{FailOpen: true}.String()), "second": {lab.ConfigMap("next", "fine")}},
		script: twoSteps,
		waits:  []string{"phasegate wait -f first.yaml"},
		decoys: []string{rolledOut},
	},
	{
		name: "an install's own writes", window: "webhook/$NS", problem: "create configmap/$NS/next slipped through",
		files: map[string][]string{
			"first": with(served, lab.Webhook{FailOpen: true}.String(), lab.ConfigMap("own", "fine")), "second": {lab.ConfigMap("next", "fine")},
		},
		script: twoSteps,
	},
	{
		name: "new pods behind a webhook", window: "webhook/$NS", problem: "the webhook did not answer yet",
		files:  map[string][]string{"first": with(served, lab.Webhook{}.String()), "second": {lab.ConfigMap("next", "fine")}},
		script: inNamespace + "phasegate apply -f first.yaml\nkubectl delete pod -l app=hook\n" + rolledOut + "\n$WAIT\nkubectl create -f second.yaml\n",
		waits:  []string{retry("kubectl create --dry-run=server -f second.yaml")},
	},
	{
		name: "conversion", window: "conversion/" + lab.CRDName, problem: "the conversion webhook did not answer yet",
		files:  map[string][]string{"first": with(served, lab.CRD{Converted: true}.String()), "second": {lab.Gadget("v2", "next", "")}},
		script: strings.Replace(twoSteps, "$WAIT", "kubectl wait --for=condition=Established crd/"+lab.CRDName+"\n$WAIT", 1),
		waits:  []string{retry("kubectl create --dry-run=server -f second.yaml")},
		decoys: []string{rolledOut},
	},
	{
		name: "aggregated API", window: "apiservice/v1.metrics.$NS.example.test", problem: "the aggregated API did not answer yet",
		files:  map[string][]string{"first": with(served, lab.APIService)},
		script: inNamespace + "kubectl apply -f first.yaml\n$WAIT\nkubectl get --raw /apis/metrics.$NS.example.test/v1\n",
		waits:  []string{"kubectl wait --for=condition=Available apiservice/v1.metrics.$NS.example.test"},
		decoys: []string{rolledOut},
	},
	{
		name: "caBundle", window: "ca/$NS", problem: "came too soon: the caBundle had not been injected yet",
		files: map[string][]string{"first": with(served, lab.Webhook{}.String())},
		script: inNamespace + "kubectl apply -f first.yaml\n" + rolledOut + "\n$WAIT\n" +
			"kubectl get validatingwebhookconfiguration $NS -o jsonpath='{.webhooks[0].clientConfig.caBundle}' | grep -q .\n",
		waits: []string{"kubectl wait validatingwebhookconfiguration/$NS --for=jsonpath='{.webhooks[0].clientConfig.caBundle}'"},
	},
	{
		name: "token", window: "ca/$NS/token", problem: "get secret/$NS/token came too soon: the Secret had not been filled yet",
		files: map[string][]string{"first": {`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}}`}},
		script: inNamespace + "kubectl apply -f first.yaml\n$WAIT\nkubectl get secret token -o jsonpath='{.data.token}' | grep -q .\n",
		waits:  []string{retry("kubectl get secret token -o jsonpath='{.data.token}' | grep -q .")},
	},
	{
		name: "default account", window: "account/$NS", problem: "create pod/$NS/next failed: the namespace did not have its default ServiceAccount yet",
		script: "kubectl create namespace $NS\n$WAIT\nkubectl -n $NS run next " + image + "\n",
		waits: []string{
			"kubectl -n $NS wait --for=create serviceaccount/default",
			"kubectl -n $NS create deployment web " + image + "; kubectl -n $NS rollout status deploy/web",
		},
		decoys: []string{"kubectl wait --for=jsonpath={.status.phase}=Active namespace/$NS; phasegate wait namespace/default"},
	},
	{
		name: "binding", window: "rbac/$NS/reader", problem: "list configmaps/$NS failed: the binding was stored, and was not in force yet",
		files:  map[string][]string{"first": {readerBinding}},
		script: inNamespace + "kubectl apply -f first.yaml\n$WAIT\nkubectl get configmaps --as $NS\n",
		waits:  []string{retry("kubectl auth can-i list configmaps --as $NS")},
		decoys: []string{"kubectl wait --for=create rolebinding/reader"},
	},
	{
		name: "aggregated role", window: "rbac/$NS", problem: "the role's rules had not been aggregated yet",
		files: map[string][]string{"reader": {readerBinding}, "first": {`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: $NS, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}},
  rules: [{apiGroups: [""], resources: [secrets], resourceNames: [$NS], verbs: [get]}]}`}},
		script: inNamespace + "phasegate apply -f reader.yaml\nkubectl apply -f first.yaml\n$WAIT\nkubectl auth can-i get secret/$NS --as $NS\n",
		waits:  []string{retry("kubectl auth can-i get secret/$NS --as $NS")},
	},
	{
		name: "admission policy", window: "policy/$NS", problem: "create configmap/$NS/next slipped through: the policy was stored",
		files:  map[string][]string{"first": policy, "second": {lab.ConfigMap("next", "forbidden")}},
		script: strings.TrimSpace(twoSteps) + " || true\n", compared: true,
		waits:  []string{retry("! kubectl create --dry-run=server -f second.yaml")},
		decoys: []string{"kubectl wait validatingadmissionpolicy/$NS --for=jsonpath={.status.observedGeneration}=1"},
	},
	{
		name: "quota", window: "policy/$NS/none", problem: "create secret/$NS/next slipped through: the quota was stored",
		script:   inNamespace + "kubectl create quota none --hard secrets=0\n$WAIT\nif kubectl create secret generic next; then exit 1; fi\n",
		compared: true,
		waits:    []string{"kubectl wait quota/none --for=jsonpath={.status.used.secrets}=0"},
	},
	{
		name: "pods' existence", window: "pods/$NS/web", problem: "list pods/$NS -l app=web came too soon: its pods had not been created",
		script: inNamespace + "kubectl create deployment other " + image + "\nkubectl create deployment web " + image +
			"\n$WAIT\nkubectl wait --for=condition=Ready pods -l app=web\n",
		waits:  []string{"kubectl rollout status deploy/web", "kubectl wait --for=create pods -l app=web"},
		decoys: []string{"kubectl rollout status deploy/other; phasegate wait deploy/other"},
	},
	{
		name: "pods' readiness", window: "pods/$NS/web", problem: "came too soon: its pods were not Ready yet",
		script: inNamespace + "kubectl create deployment web " + image + "\nkubectl wait --for=create pods -l app=web\n$WAIT\n" +
			"kubectl get pods -l app=web | grep Running\n",
		waits: []string{"kubectl wait --for=condition=Ready pods -l app=web", retry("kubectl get deploy web | grep 1/1"),
			retry("kubectl get replicasets -l app=web -o jsonpath={..readyReplicas} | grep 1")},
	},
	{
		name: "a Job's end", window: "pods/$NS/once", problem: "get job/$NS/once came too soon",
		files:  map[string][]string{"first": {job}},
		script: inNamespace + "kubectl apply -f first.yaml\n$WAIT\nkubectl get job once -o jsonpath={.status.succeeded} | grep 1\n",
		waits:  []string{"kubectl wait --for=condition=Complete job/once"},
		decoys: []string{retry("kubectl get pods -l job-name=once | grep Running")},
	},
	{
		name: "endpoints", window: "endpoints/$NS/hook", problem: "came too soon: the Service did not have its endpoints yet",
		files: map[string][]string{"first": served},
		script: inNamespace + "kubectl apply -f first.yaml\n" + rolledOut + "\n$WAIT\n" +
			"kubectl get endpointslices -l kubernetes.io/service-name=hook -o yaml | grep 'ready: true'\n",
		waits: []string{"kubectl wait --for=create endpoints/hook; kubectl wait endpoints/hook --for=jsonpath='{.subsets[0].addresses}'"},
	},
	{
		name: "status", window: "status/gadget/$NS/next", problem: "get gadget/$NS/next came too soon: its controller had not written its status yet",
		files: map[string][]string{
			"first": {lab.CRD{}.String(), lab.Deployment("operator", 1, ""), lab.Service("operator")}, "second": {lab.Gadget("v1", "next", "")},
		},
		controller: marksGadgetsReady,
		script: inNamespace + "phasegate apply -f first.yaml\nkubectl create -f second.yaml\n$WAIT\n" +
			"kubectl get -f second.yaml -o jsonpath={.status} | grep Ready\n",
		waits: []string{"kubectl wait -f second.yaml --for=condition=Ready"},
	},
	{
		name: "a namespace's going", window: "deletion/namespace/$NS", problem: "create namespace/$NS failed: it had been deleted, and was not gone yet",
		script: "kubectl create namespace $NS\nkubectl delete namespace $NS --wait=false\n$WAIT\nkubectl create namespace $NS\n",
		waits:  []string{"kubectl wait --for=delete namespace/$NS"},
	},
	{
		name: "collection", window: "deletion/deployment/$NS/web", problem: "came too soon: what it owned had not been collected yet",
		script: inNamespace + "kubectl create deployment web " + image + "\nkubectl delete deployment web\n$WAIT\n" +
			"test -z \"$(kubectl get pods -l app=web -o name)\"\n",
		waits: []string{"kubectl wait --for=delete pods -l app=web"},
	},
}
