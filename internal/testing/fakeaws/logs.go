package fakeaws

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"time"
)

// CallLogs makes a call of CloudWatch Logs directly to moto, and returns the reply.
func (a *AWS) CallLogs(ctx context.Context, verb, request string) ([]byte, error) {
	call := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
	call.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+AccessKey+"/20250101/"+Region+"/logs/aws4_request, Signature=none")
	call.Header.Set("Content-Type", "application/x-amz-json-1.1")
	call.Header.Set("X-Amz-Target", "Logs_20140328."+verb)
	reply := httptest.NewRecorder()
	if err := a.forward(reply, call, []byte(request)); err != nil {
		return nil, err
	} else if reply.Code != http.StatusOK && !bytes.Contains(reply.Body.Bytes(), []byte("AlreadyExists")) {
		return nil, fmt.Errorf("logs:%s: %s", verb, reply.Body)
	}
	return reply.Body.Bytes(), nil
}

func (a *AWS) logGroups(ctx context.Context) (names []string, _ error) {
	var listed struct {
		LogGroups []struct{ LogGroupName string }
	}
	reply, err := a.CallLogs(ctx, "DescribeLogGroups", "{}")
	err = errors.Join(err, json.Unmarshal(reply, &listed))
	for _, group := range listed.LogGroups {
		names = append(names, group.LogGroupName)
	}
	return names, err
}

// deliverLogs makes the cluster's log group if it is missing, with no tags, as EKS does until the cluster has gone.
func (a *AWS) deliverLogs(ctx context.Context, c *cluster) error {
	if len(c.Logging.Setups) == 0 || !c.Logging.Setups[0].Enabled {
		return nil
	}
	group := fmt.Sprintf(`{"logGroupName":"/aws/eks/%s/cluster"`, c.Name)
	stream := group + `,"logStreamName":"kube-apiserver-0a1b"`
	_, groupErr := a.CallLogs(ctx, "CreateLogGroup", group+"}")
	_, streamErr := a.CallLogs(ctx, "CreateLogStream", stream+"}")
	_, err := a.CallLogs(ctx, "PutLogEvents",
		fmt.Sprintf(`%s,"logEvents":[{"timestamp":%d,"message":"the cluster is %s"}]}`, stream, time.Now().UnixMilli(), c.Status))
	return errors.Join(groupErr, streamErr, err)
}

// Uploads are the S3 URLs to which nodes have sent their logs, in order.
func (a *AWS) Uploads() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.uploads)
}

var s3Destination = regexp.MustCompile(`s3://([^\s']*?)/?node-logs/[^\s']*`)

// serveSSM refuses a command for an instance whose agent has not registered, and fails one that may not write to its bucket.
func (a *AWS) serveSSM(w http.ResponseWriter, r *http.Request, verb string, body []byte) error {
	var request struct {
		InstanceID  string
		InstanceIDs []string
		Parameters  struct{ Commands []string }
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return refusal(http.StatusBadRequest, "ValidationException", "%v", err)
	}
	for _, instance := range request.InstanceIDs {
		role := a.roleOf(instance)
		if a.firstFew("agent "+instance, a.behaviour.AgentLag) || !a.hasPolicy(r.Context(), role, "AmazonSSMManagedInstanceCore") {
			return refusal(http.StatusBadRequest, "InvalidInstanceId", "Instances not in a valid state for account")
		}
		to := s3Destination.FindStringSubmatch(strings.Join(request.Parameters.Commands, "\n"))
		if to != nil && a.inlineAllows(r.Context(), role, "s3:PutObject", ":::"+to[1]+"/") {
			a.uploads = append(a.uploads, to[0]+instance)
		}
	}
	if verb == "GetCommandInvocation" {
		if a.firstFew("invocation "+string(body), a.behaviour.AgentLag) {
			return refusal(http.StatusBadRequest, "InvocationDoesNotExist", "")
		} else if !slices.ContainsFunc(a.uploads, func(to string) bool { return strings.HasSuffix(to, request.InstanceID) }) {
			writeJSON(w, http.StatusOK, object{"Status": "Failed", "StandardErrorContent": "upload failed: AccessDenied"})
			return nil
		}
	}
	return a.forward(w, r, body)
}

func (a *AWS) roleOf(instance string) string {
	if name, found := a.scalingGroupOf(instance); found {
		return a.joined[name].set.role
	}
	for _, c := range a.clusters {
		for _, group := range c.groups {
			if slices.Contains(instancesOf(group.machines), instance) {
				return group.Role
			}
		}
	}
	return ""
}
