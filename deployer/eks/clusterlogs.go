package eks

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
)

// logRetentionDays bounds the cost of a group that no teardown reaches.
const logRetentionDays = 7

var everyLog = &types.Logging{ClusterLogging: []types.LogSetup{{Enabled: aws.Bool(true), Types: types.LogTypeApi.Values()}}}

// createLogGroup comes before the cluster, for which EKS would make one that has no tags and never expires.
func (s *session) createLogGroup(ctx context.Context) error {
	name := eksaccount.LogGroupName(s.options.Run)
	if _, err := s.ensure(ctx, wanted{
		kind: eksaccount.LogGroup, name: name,
		find: func(ctx context.Context) (string, error) {
			groups, err := s.LogGroups(ctx, name)
			if tags, exists := groups[name]; !exists {
				return "", err
			} else if len(tags) > 0 {
				return s.claim(&name, tags)
			}
			return name, s.TagLogGroup(ctx, name, s.tags()) // EKS made it again, after an earlier teardown
		},
		create: func(ctx context.Context) (string, error) { return name, s.CreateLogGroup(ctx, name, s.tags()) },
	}); err != nil {
		return err
	}
	return s.adjust(ctx, "the retention of "+name, func() error { return s.ExpireLogs(ctx, name, logRetentionDays) })
}

// saveClusterLogs keeps the end of each log, since the teardown deletes them.
func (s *session) saveClusterLogs(ctx context.Context, dir string) error {
	streams, err := s.LastLogs(ctx, eksaccount.LogGroupName(s.options.Run))
	for name, lines := range streams {
		path := filepath.Join(dir, "control-plane-"+strings.ReplaceAll(name, "/", "-")+".log")
		err = errors.Join(err, files.Write(path, []byte(strings.Join(lines, "\n")+"\n"), files.Public))
	}
	return err
}
