package main

import (
	"strings"
	"testing"

	"github.com/phasegate/phasegate/internal/lab"
	"github.com/phasegate/phasegate/internal/testing/testkit"
)

func TestEveryRaceIsReproducedAndWon(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	testkit.Contains(t, sh.Run(0, "phasegate", "race", "run").Stderr, "the next request fails: ", "the gate stays shut: ")
	cases, listed := testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_races.xml"), sh.Run(0, "phasegate", "race", "list").Stdout
	for _, name := range strings.Fields(`apiserver-not-answering validate-before-workers crd-sync-after-restart crd-replica-lag webhook-not-serving
		webhook-fail-open webhook-service-missing webhook-stale-ca webhook-one-bad-replica first-pod-running status-undefined status-stale
		conversion-not-serving apiservice-unavailable default-serviceaccount addon-before-nodes controllers-held`) {
		cases.Passed(t, name+"/naive", name+"/gated")
		testkit.Contains(t, listed, name)
	}
}

func TestRacesRepeatOnAnExistingCluster(t *testing.T) {
	t.Parallel()
	sh, _ := onBench(t)
	output := sh.Run(0, "phasegate", "race", "run", "status-stale", "crd-replica-lag", "--provider=existing", "--repeat=2").Stderr
	testkit.Contains(t, output, "gated failed 0 of 2 times", "crd-replica-lag is skipped: it needs a local cluster, because")
}

// contest runs a script with a naive wait, which must lose the race, and then with phasegate's, which must win it.
func contest(t *testing.T, sh *testkit.Shell, race, script, naive string, lost ...string) {
	t.Helper()
	sh.Write("install.sh", "#!/bin/sh -e\n"+script)
	// The naive script must still be inside the window on a busy machine, and it never waits for the end.
	testkit.Contains(t, sh.Run(1, "env", "WAIT="+naive, "phasegate", "race", "run", race, "--window=1h", "--", "./install.sh").Stderr, lost...)
	won := sh.Run(0, "env", "WAIT=phasegate wait -f first.yaml", "phasegate", "race", "run", race, "--window=2s", "--", "./install.sh")
	testkit.Contains(t, won.Stderr, "the window opens on", "the window closes on")
	testkit.ReadJUnit(t, sh.Dir, "_artifacts/junit_races.xml").Passed(t, race+"/script")
}

const twoSteps = "kubectl apply --server-side -f first.yaml\n$WAIT\nkubectl create -f second.yaml\n"

func TestAnInstallScriptForCertManager(t *testing.T) {
	manifest := testkit.ThirdParty(t, "cert-manager/cert-manager.yaml")
	t.Parallel()
	sh := newShell(t)
	sh.Write("first.yaml", testkit.Read(t, manifest))
	sh.Write("second.yaml", "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own}, spec: {selfSigned: {}}}")
	contest(t, sh, "webhook-not-serving", twoSteps, "kubectl wait -n cert-manager --for=condition=Available deploy --all",
		"create issuers/default/own: 500", `failed calling webhook "webhook.cert-manager.io"`)
}

// A CRD names MetalLB's Service before its webhook configuration does.
func TestAnInstallScriptForMetalLB(t *testing.T) {
	manifest := testkit.ThirdParty(t, "metallb/metallb-native.yaml")
	t.Parallel()
	sh := newShell(t)
	sh.Write("first.yaml", testkit.Read(t, manifest))
	sh.Write("second.yaml", "{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, "+
		"metadata: {name: own, namespace: metallb-system}, spec: {addresses: [192.0.2.0/24]}}")
	contest(t, sh, "webhook-not-serving", twoSteps, "kubectl -n metallb-system rollout status deploy/controller",
		"create ipaddresspools/metallb-system/own: 500")
}

func TestScriptsInOtherRaces(t *testing.T) {
	for race, c := range map[string]struct {
		first        []string
		second       string
		naive, loses string
	}{
		"webhook-fail-open": {[]string{lab.Deployment("hook", 1, ""), lab.Service("hook"), lab.Webhook{FailOpen: true}.String()}, lab.ConfigMap("next", "fine"),
			"kubectl rollout status deploy/hook", "1 request slipped through the window, first: create configmaps/default/next: 201, unchecked by default.example.test"},
		"crd-replica-lag": {[]string{lab.CRD{}.String()}, lab.Gadget("v1", "next", ""), "kubectl wait --for=condition=Established crd --all", `no matches for kind "Gadget"`},
		"default-serviceaccount": {[]string{"{apiVersion: v1, kind: Namespace, metadata: {name: new}}"},
			"{apiVersion: v1, kind: Pod, metadata: {name: next, namespace: new}, spec: {" + lab.PodSpec + "}}", "kubectl get namespace new", `serviceaccount "default" not found`},
	} {
		t.Run(race, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			sh.Write("first.yaml", strings.ReplaceAll("---\n"+strings.Join(c.first, "\n---\n"), "$NS", "default"))
			sh.Write("second.yaml", strings.ReplaceAll("---\n"+c.second, "$NS", "default"))
			contest(t, sh, race, twoSteps, c.naive, c.loses)
		})
	}
}

func TestAScriptThatMeetsNoWindowProvesNothing(t *testing.T) {
	t.Parallel()
	testkit.Contains(t, newShell(t).Run(1, "phasegate", "race", "run", "webhook-stale-ca", "--", "true").Stderr, "the window never opened")
}
