package explore_test

import (
	"testing"

	"github.com/phasegate/phasegate/internal/testing/testkit"
)

// Each script has the steps that the project publishes, and then a first use of it.
func TestPublishedInstallSteps(t *testing.T) {
	testkit.Long(t)
	for name, c := range map[string]struct{ manifest, wait, use, lost string }{
		"cert-manager": {
			"cert-manager/cert-manager.yaml", "kubectl -n cert-manager wait --for=condition=Available deploy --all",
			"{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: first}, spec: {selfSigned: {}}}", "webhook/cert-manager-webhook",
		},
		"MetalLB": {
			"metallb/metallb-native.yaml", "kubectl -n metallb-system rollout status deploy/controller",
			"{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: first, namespace: metallb-system}, spec: {addresses: [192.0.2.0/24]}}",
			"webhook/metallb-webhook-configuration",
		},
		"ingress-nginx": {
			"ingress-nginx/deploy.yaml", "kubectl -n ingress-nginx rollout status deploy/ingress-nginx-controller",
			"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: first}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}",
			"webhook/ingress-nginx-admission",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := testkit.NewShell(t)
			sh.Write("install.yaml", testkit.Read(t, testkit.ThirdParty(t, c.manifest)))
			sh.Write("use.yaml", "---\n"+c.use)
			script := func(fix string) string {
				return "kubectl apply -f install.yaml\n" + c.wait + "\n" + fix + "\nkubectl apply -f use.yaml"
			}
			results, _ := explore(sh, 1, "--", "sh", "-ec", script("sleep 2"))
			requireLost(t, results, c.lost)
			explore(sh, 0, "--", "sh", "-ec", script(results.Findings[0].Fix))
		})
	}
}
