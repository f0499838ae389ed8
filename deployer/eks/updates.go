package eks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// versionUpdate takes the cluster, its node group or an add-on to a version.
type versionUpdate struct {
	// subject is for messages and the journal.
	subject string
	// group and addon are nil for the cluster itself.
	group, addon *string
	version      string
	// isThere reports whether the subject shows that version. That alone does not mean that its update has ended.
	isThere func(context.Context) (bool, error)
	request func(context.Context) (*types.Update, error)
}

// noUpdate stands for the id of an update that was never needed.
const noUpdate = "none"

// update goes by the update's own status, since its subject's lags. It takes over one that an earlier run began, unless that failed.
func (s *session) update(ctx context.Context, u versionUpdate) error {
	id, err := s.ensure(ctx, wanted{
		kind: "update", name: u.subject + " to " + u.version, waitsForTurn: true,
		find: func(ctx context.Context) (string, error) { return s.findUpdate(ctx, u) },
		create: func(ctx context.Context) (string, error) {
			begun, err := u.request(ctx)
			if err != nil {
				return "", err
			}
			return aws.ToString(begun.Id), nil
		},
	})
	if eksaccount.HasCode(err, "InvalidStateException") {
		return fmt.Errorf("%w; see the cluster's upgrade insights, or give --force-upgrade", err)
	} else if err != nil || id == noUpdate {
		return err
	}
	return eksaccount.Await(ctx, s.events, "the update of "+u.subject, func() (string, error) {
		switch found, err := s.describeUpdate(ctx, u, id); {
		case found == nil:
			return "EKS does not list it", err
		case found.Status == types.UpdateStatusSuccessful:
			return "", nil
		case hasFailed(found):
			return "", updateFailure(found)
		default:
			return string(found.Status), nil
		}
	})
}

func hasFailed(update *types.Update) bool {
	return update.Status == types.UpdateStatusFailed || update.Status == types.UpdateStatusCancelled
}

func updateFailure(update *types.Update) error {
	said := []string{string(update.Status)}
	for _, detail := range update.Errors {
		message := fmt.Sprintf("%s: %s", detail.ErrorCode, aws.ToString(detail.ErrorMessage))
		if len(detail.ResourceIds) > 0 {
			message += " (" + strings.Join(detail.ResourceIds, ", ") + ")"
		}
		if detail.ErrorCode == types.ErrorCodePodEvictionFailure {
			message += "; --force-upgrade overrides disruption budgets"
		}
		said = append(said, message)
	}
	return errors.New(strings.Join(said, "; "))
}

// describeUpdate is nil if there is none of that id.
func (s *session) describeUpdate(ctx context.Context, u versionUpdate, id string) (*types.Update, error) {
	out, err := s.EKS.DescribeUpdate(ctx, &awseks.DescribeUpdateInput{Name: &s.name, UpdateId: &id, NodegroupName: u.group, AddonName: u.addon})
	if err != nil {
		return nil, eksaccount.UnlessGone(err)
	}
	return out.Update, nil
}

// findUpdate is empty if an update must be requested.
func (s *session) findUpdate(ctx context.Context, u versionUpdate) (string, error) {
	// Asked first, so that an update which shows the version early is among those listed.
	there, err := u.isThere(ctx)
	if err != nil {
		return "", err
	}
	input := &awseks.ListUpdatesInput{Name: &s.name, NodegroupName: u.group, AddonName: u.addon}
	ids, err := eksaccount.All(ctx, awseks.NewListUpdatesPaginator(s.EKS, input), func(page *awseks.ListUpdatesOutput) []string {
		return page.UpdateIds
	})
	isToVersion := func(parameter types.UpdateParam) bool {
		return (parameter.Type == types.UpdateParamTypeVersion || parameter.Type == types.UpdateParamTypeAddonVersion) &&
			aws.ToString(parameter.Value) == u.version
	}
	for _, id := range ids {
		switch found, err := s.describeUpdate(ctx, u, id); {
		case err != nil:
			return "", err
		case found == nil, !slices.ContainsFunc(found.Params, isToVersion):
		case hasFailed(found):
			there = false
		default:
			return id, nil
		}
	}
	if there && err == nil {
		return noUpdate, nil
	}
	return "", err
}
