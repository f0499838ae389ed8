package eks

import (
	"context"
	"slices"

	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// moment is when an add-on is created.
type moment string

const (
	beforeNodes moment = "before"
	afterNodes  moment = "after"
)

// nodeAgents are the add-ons that have only a DaemonSet. Any other may have a Deployment, and so
// be DEGRADED without nodes, and stay so for a quarter of an hour after its pods are ready.
var nodeAgents = []string{"vpc-cni", "kube-proxy", identityAgent}

func momentOf(name string) moment {
	if slices.Contains(nodeAgents, name) {
		return beforeNodes
	}
	return afterNodes
}

// createAddons creates those that are due by now, in place of any that has failed since an earlier phase. It waits for none.
func createAddons(now moment) step {
	return func(ctx context.Context, s *session) error {
		for _, a := range s.journal.read().Addons {
			if now == afterNodes || momentOf(a.Name) == beforeNodes {
				if err := s.createAddon(ctx, a); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// afterAgents lets a resumed run replace a network add-on whose failure has kept the nodes from being ready.
func afterAgents(next step) step {
	return func(ctx context.Context, s *session) error {
		if err := createAddons(beforeNodes)(ctx, s); err != nil {
			return err
		}
		return next(ctx, s)
	}
}

func (s *session) createAddon(ctx context.Context, a addon) error {
	const kind = "add-on"
	// EKS will not create or update one that has failed.
	if err := eksaccount.Await(ctx, s.events, keyOf(kind, a.Name), func() (string, error) {
		found, err := s.Addon(ctx, s.name, a.Name)
		switch {
		case found == nil:
			return "", err
		case found.Status == types.AddonStatusCreateFailed:
			deletion := &awseks.DeleteAddonInput{ClusterName: &s.name, AddonName: &a.Name}
			err = eksaccount.UnlessGone(eksaccount.ErrorOf(s.EKS.DeleteAddon(ctx, deletion)))
		case found.Status != types.AddonStatusDeleting:
			return "", nil
		}
		return "a failed one is being deleted", err
	}); err != nil {
		return err
	}
	_, err := s.ensure(ctx, wanted{
		kind: kind, name: a.Name,
		find: func(ctx context.Context) (string, error) {
			found, err := s.Addon(ctx, s.name, a.Name)
			if found == nil {
				return "", err
			}
			return a.String(), nil
		},
		create: func(ctx context.Context) (string, error) {
			// EKS has installed its own vpc-cni, kube-proxy and coredns, which would conflict.
			return a.String(), eksaccount.ErrorOf(s.EKS.CreateAddon(ctx, &awseks.CreateAddonInput{
				ClusterName: &s.name, AddonName: &a.Name, AddonVersion: &a.Version, ResolveConflicts: types.ResolveConflictsOverwrite, Tags: s.tags(),
			}))
		},
	})
	return err
}
