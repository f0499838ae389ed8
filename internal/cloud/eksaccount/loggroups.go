package eksaccount

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// logsRequest has the fields of each call of CloudWatch Logs that we make.
type logsRequest struct {
	Group     string `json:"logGroupName,omitempty"`
	Prefix    string `json:"logGroupNamePrefix,omitempty"`
	Stream    string `json:"logStreamName,omitempty"`
	ARN       string `json:"resourceArn,omitempty"`
	Tags      Tags   `json:"tags,omitempty"`
	Days      int    `json:"retentionInDays,omitempty"`
	NextToken string `json:"nextToken,omitempty"`
}

// logsReply has the fields that matter of each of their replies.
type logsReply struct {
	LogGroups  []struct{ LogGroupName string }
	LogStreams []struct{ LogStreamName string }
	Events     []struct{ Message string }
	Tags       Tags
	NextToken  string
}

const logGroupPrefix = "/aws/eks/"

// LogGroupName is where EKS sends the logs of a run's control plane.
func LogGroupName(run string) string { return logGroupPrefix + Name(run) + "/cluster" }

func (a *Account) logGroupARN(name string) string {
	return fmt.Sprintf("arn:%s:logs:%s:%s:log-group:%s", a.Caller.Partition, a.Region, a.Caller.AccountID, name)
}

// LogGroups returns the tags of those whose names start with the prefix, by name.
func (a *Account) LogGroups(ctx context.Context, prefix string) (map[string]Tags, error) {
	found := map[string]Tags{}
	for request := (logsRequest{Prefix: prefix}); ; {
		var page logsReply
		if err := a.call(ctx, logsService, "DescribeLogGroups", request, &page); err != nil {
			return nil, err
		}
		for _, group := range page.LogGroups {
			var tagged logsReply
			err := a.call(ctx, logsService, "ListTagsForResource", logsRequest{ARN: a.logGroupARN(group.LogGroupName)}, &tagged)
			if UnlessGone(err) != nil {
				return nil, err
			} else if err == nil {
				found[group.LogGroupName] = tagged.Tags
			}
		}
		if request.NextToken = page.NextToken; page.NextToken == "" {
			return found, nil
		}
	}
}

// CreateLogGroup makes one whose events never expire.
func (a *Account) CreateLogGroup(ctx context.Context, name string, tags Tags) error {
	return a.call(ctx, logsService, "CreateLogGroup", logsRequest{Group: name, Tags: tags}, nil)
}

// TagLogGroup adds tags to one.
func (a *Account) TagLogGroup(ctx context.Context, name string, tags Tags) error {
	return a.call(ctx, logsService, "TagResource", logsRequest{ARN: a.logGroupARN(name), Tags: tags}, nil)
}

// ExpireLogs sets how long a group keeps its events.
func (a *Account) ExpireLogs(ctx context.Context, name string, days int) error {
	return a.call(ctx, logsService, "PutRetentionPolicy", logsRequest{Group: name, Days: days}, nil)
}

// LastLogs returns the newest megabyte of each of a group's streams, as lines, by the stream's name.
func (a *Account) LastLogs(ctx context.Context, group string) (_ map[string][]string, failures error) {
	found := map[string][]string{}
	for request := (logsRequest{Group: group}); ; {
		var page logsReply
		if err := a.call(ctx, logsService, "DescribeLogStreams", request, &page); err != nil {
			return found, errors.Join(failures, UnlessGone(err))
		}
		for _, stream := range page.LogStreams {
			var last logsReply
			err := a.call(ctx, logsService, "GetLogEvents", logsRequest{Group: group, Stream: stream.LogStreamName}, &last)
			failures = errors.Join(failures, err)
			for _, event := range last.Events {
				found[stream.LogStreamName] = append(found[stream.LogStreamName], event.Message)
			}
		}
		if request.NextToken = page.NextToken; page.NextToken == "" {
			return found, failures
		}
	}
}

// logGroups includes one that EKS has made for our cluster, which has no tags at all.
func (f *footprint) logGroups(ctx context.Context) (found []resource, err error) {
	prefix := LogGroupName(f.run)
	if f.run == "" {
		prefix = logGroupPrefix + namePrefix
	}
	groups, err := f.LogGroups(ctx, prefix)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if tags := groups[name]; f.Owns(f.run, tags) || len(tags) == 0 && f.name == nameOurs && name == prefix {
			found = append(found, resource{id: name, tags: tags, remove: func(ctx context.Context) error {
				return f.call(ctx, logsService, "DeleteLogGroup", logsRequest{Group: name}, nil)
			}})
		}
	}
	return found, err
}
