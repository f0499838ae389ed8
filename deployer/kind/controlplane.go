package kind

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kindbuild"
	"github.com/phasegate/phasegate/internal/cloud/userconfig"
	"github.com/phasegate/phasegate/internal/kube/kubeconfig"
)

const kubeadmConfig = "--config=/kind/kubeadm.conf"

// verbose is what kind gives kubeadm, without which a failure says little.
const verbose = "--v=6"

// oldest is the first Kubernetes whose kubeadm needs no steps but those here.
var oldest = version.MajorMinor(1, 25)

// startControlPlane begins afresh unless it has finished before, because kubeadm cannot resume.
func (p *Provider) startControlPlane(ctx context.Context, events report.Sink) error {
	if err := p.state.Update(func(s *state) { s.Config = p.config }); err != nil {
		return err
	}
	found, err := p.containers(ctx)
	switch saved := p.state.Get(); {
	case err != nil:
		return err
	case found.isOurs(saved) && found.isStarted(saved):
		return p.writeKubeconfig(ctx, events, found)
	case found.isOurs(saved), saved.Creating:
		events.Notef("removing the half-made cluster %s", p.config.Name)
		if err := p.remove(ctx, events, found.engine); err != nil {
			return err
		}
	case len(found.all()) > 0:
		return fmt.Errorf("there is already a kind cluster named %s, which this run did not make; "+
			"use another --cluster-name, or --provider=existing", p.config.Name)
	}
	if err := p.pullImages(ctx, events, found.engine); err != nil {
		return err
	}
	if err := p.state.Update(func(s *state) {
		*s = state{Config: p.config, Nodes: p.options.Nodes, Engine: string(found.engine), Claimed: true, Creating: true, outside: s.outside}
	}); err != nil {
		return err
	}
	events.Notef("starting the containers of cluster %s", p.config.Name)
	if err := p.createContainers(ctx, events, found.engine); err != nil {
		return err
	}
	if err := p.state.Update(func(s *state) { s.Creating = false }); err != nil {
		return err
	}
	found, err = p.running(ctx)
	if err != nil {
		return err
	}
	if err := setUpControlPlanes(found); err != nil {
		return err
	}
	if err := p.state.Update(func(s *state) {
		s.Started = true
		s.Container = found.firstID
	}); err != nil {
		return err
	}
	return p.writeKubeconfig(ctx, events, found)
}

// pullImages takes the one slow step out of kind's Create, so that it can be cancelled.
func (p *Provider) pullImages(ctx context.Context, events report.Sink, runner engine) error {
	if runner == "podman" {
		return nil // it needs the names that kind rewrites for it
	}
	present := map[string]bool{}
	for _, node := range p.config.Nodes {
		if present[node.Image] {
			continue
		}
		present[node.Image] = true
		if _, err := runner.output(ctx, "inspect", "--type=image", "--", node.Image); err == nil {
			continue
		}
		events.Notef("pulling %s", node.Image)
		const attempts = 3
		var err error
		for range attempts {
			if _, err = runner.output(ctx, "pull", "--", node.Image); err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) createContainers(ctx context.Context, events report.Sink, runner engine) error {
	p.creating.Lock()
	return untilDone(ctx, func() error {
		defer p.creating.Unlock()
		return runner.library(cluster.ProviderWithLogger(kindbuild.Logger{Warnings: warnings(events)})).Create(p.config.Name,
			cluster.CreateWithV1Alpha4Config(p.config.DeepCopy()), cluster.CreateWithKubeconfigPath(p.Kubeconfig()),
			cluster.CreateWithStopBeforeSettingUpKubernetes(true), cluster.CreateWithRetain(true), // for their logs
		)
	})
}

// warnings passes on those of kind's library, such as that for cgroup v1.
type warnings report.Sink

func (w warnings) Write(message []byte) (int, error) {
	report.Sink(w).Warnf("kind: %s", strings.TrimSpace(string(message)))
	return len(message), nil
}

// sharedFiles are what another control plane needs before it can join.
var sharedFiles = []string{
	"admin.conf", "pki/ca.crt", "pki/ca.key", "pki/front-proxy-ca.crt", "pki/front-proxy-ca.key",
	"pki/etcd/ca.crt", "pki/etcd/ca.key", "pki/sa.pub", "pki/sa.key",
}

func setUpControlPlanes(found containers) error {
	first := found.controlPlanes[0]
	release, err := nodeutils.KubeVersion(first)
	if err != nil {
		return withOutput(err)
	} else if parsed, err := version.ParseGeneric(release); err != nil || parsed.LessThan(oldest) {
		return fmt.Errorf("the node image has Kubernetes %s; use %s or later", release, oldest)
	}
	if err := first.run("", "kubeadm", "init", kubeadmConfig, "--skip-token-print", verbose); err != nil {
		return err
	}
	// etcd takes one new member at a time.
	for _, other := range found.controlPlanes[1:] {
		for _, file := range sharedFiles {
			if err := nodeutils.CopyNodeToNode(first, other, "/etc/kubernetes/"+file); err != nil {
				return err
			}
		}
		if err := other.run("", "kubeadm", "join", kubeadmConfig, verbose); err != nil {
			return err
		}
	}
	if len(found.all()) > 1 {
		return nil
	}
	// A lone node has to run the workloads too.
	if err := first.kubectl("", "taint", "nodes", "--all", "node-role.kubernetes.io/control-plane-"); err != nil {
		return err
	}
	return first.kubectl("", "label", "nodes", "--all", "node.kubernetes.io/exclude-from-external-load-balancers-")
}

// writeKubeconfig lists each replica's own port, since an answer through the load balancer proves only one of them.
func (p *Provider) writeKubeconfig(ctx context.Context, events report.Sink, found containers) error {
	written, err := answerOf(ctx, func() (string, error) { return found.engine.library().KubeConfig(p.config.Name, false) })
	if err != nil {
		return withOutput(err)
	}
	encoded := []byte(written)
	if len(found.controlPlanes) > 1 {
		var replicas []string
		for _, replica := range found.controlPlanes {
			published, err := found.engine.output(ctx, "port", replica.String(), "6443/tcp")
			if err != nil {
				return err
			}
			address, _, _ := strings.Cut(published, "\n")
			replicas = append(replicas, "https://"+address)
		}
		encoded, err = kubeconfig.WithReplicas(encoded, replicas)
		if err != nil {
			return err
		}
	}
	if err := files.Write(p.Kubeconfig(), encoded, files.Private); err != nil {
		return err
	}
	return p.shareKubeconfig(events)
}

func (p *Provider) shareKubeconfig(events report.Sink) error {
	return userconfig.Sharing{
		Runs: p.Kubeconfig(), Earlier: p.state.Get().SharedKubeconfig, Asked: p.options.ExportKubeconfig, ByDefault: p.options.Kubetest2Defaults,
		Remember: func(path string) error { return p.state.Update(func(s *state) { s.SharedKubeconfig = path }) },
	}.Share(events)
}
