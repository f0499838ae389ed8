package kops

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/phasegate/phasegate/framework/gate"
	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
)

func (p *Provider) earlierKubeconfig() string { return p.path("kubeconfig-earlier") }

// switchToNextKops is for good: the first kops may not understand what the second stores.
func (p *Provider) switchToNextKops(events report.Sink) error {
	saved := p.state.Get()
	if saved.Next == nil || saved.NextInUse {
		return nil
	}
	exported, err := files.Read(p.Kubeconfig())
	if err != nil {
		return err
	}
	if err := files.Write(p.earlierKubeconfig(), exported, files.Private); err != nil {
		return err
	}
	if err := p.state.Update(func(s *state) {
		s.NextInUse = true
		s.KopsVersion, s.BaseURL = s.Next.Version, s.Next.BaseURL
	}); err != nil {
		return err
	}
	events.Notef("using kops %s in place of %s", saved.Next.Version, saved.KopsVersion)
	return p.writeEnvFile()
}

// returnToFirstKops is for a cluster that has to be made again, and would otherwise be upgraded by the kops that made it.
func (p *Provider) returnToFirstKops() error {
	if !p.state.Get().NextInUse {
		return nil
	}
	if err := p.state.Update(func(s *state) {
		s.NextInUse = false
		s.KopsVersion, s.BaseURL = "", ""
	}); err != nil {
		return err
	}
	return files.Remove(p.program())
}

// machinesAreRolled is needed because no kubelet shows which kops set its machine up.
func (p *Provider) machinesAreRolled(part scope) gate.Check {
	check := gate.Check{Name: "kops-rolled", Expected: "kops to find no machine that needs replacing"}
	if part != wholeCluster {
		check.Name += "/control-plane"
	}
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		return paced(ctx, view, "kops rolling-update cluster", streak{passes: 1}, func() gate.Observation {
			switch rolled, err := p.kops().IsRolled(ctx, p.state.Get().Name, p.rolesOf(part)...); {
			case err != nil:
				return gate.Unable(withoutLogLines(err))
			case !rolled:
				return gate.NotYet("some machines are still to be replaced; kops rolling-update cluster lists them")
			}
			return gate.Proven("no rolling update is required")
		})
	}
	return check
}

// earlierKubeconfigWorks shows that the upgrade has not locked out the cluster's users.
func (p *Provider) earlierKubeconfigWorks() gate.Check {
	check := gate.Check{Name: "earlier-kubeconfig", Expected: "the kubeconfig that the first kops exported to go on working"}
	check.Observe = func(ctx context.Context, view *gate.View) gate.Observation {
		return paced(ctx, view, "listing nodes with the earlier kubeconfig", streak{passes: 1}, func() gate.Observation {
			if err := listNodesWith(ctx, p.earlierKubeconfig()); err != nil {
				return gate.NotYet("%v", err)
			}
			return gate.Proven("it can list nodes")
		})
	}
	return check
}

func listNodesWith(ctx context.Context, kubeconfig string) error {
	cluster, err := gate.LoadCluster(kubeconfig, "")
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(cluster.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, longestPause)
	defer cancel()
	_, err = client.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{Limit: 1})
	return err
}
