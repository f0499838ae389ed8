package eks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/phasegate/phasegate/internal/base/text"
	"github.com/phasegate/phasegate/internal/cloud/eksaccount"
	"github.com/phasegate/phasegate/internal/kube"
)

const (
	nodeLogsPhase = "upload-node-logs"
	// nodeLogsLimit leaves part of a run's five minutes for logs to the others.
	nodeLogsLimit = 4 * time.Minute
	// agentLimit is how long a running instance's SSM agent may take to register.
	agentLimit = time.Minute
)

var (
	bucketForm      = regexp.MustCompile(`^(?:s3://)?([a-z0-9][a-z0-9.-]{1,61}[a-z0-9](?:/[\w.=-]+)*)/?$`)
	nodeDiagnostics = kube.Resource{Group: "eks.amazonaws.com", Version: "v1alpha1", Plural: "nodediagnostics", Kind: "NodeDiagnostic"}
)

// resolveNodeLogs returns BUCKET/PATH of the folder for the run's logs. It is empty if none can be collected.
func (s *session) resolveNodeLogs(r *record) string {
	switch {
	case s.options.LogBucket == "":
	case s.isStatic():
		s.events.Warnf("--log-bucket has no effect on a static cluster")
	case r.Image.Format == bottlerocketFormat || strings.HasPrefix(s.options.AMIType, "BOTTLEROCKET"):
		s.events.Warnf("--log-bucket has no effect, since Bottlerocket has no log collector")
	default:
		return path.Join(bucketForm.ReplaceAllString(s.options.LogBucket, "$1"), "node-logs", s.name)
	}
	return ""
}

func uploadPolicy(partition, folder string) inlinePolicy {
	upload := allow("arn:"+partition+":s3:::"+folder+"/*", "s3:PutObject")
	return inlinePolicy{name: "node-logs", statements: []statement{upload}, optional: true}
}

// collectAfterUp only warns, since a cluster is no less ready for its logs' being lost.
func collectAfterUp(ctx context.Context, s *session) error {
	if err := s.collectNodeLogs(ctx, "up"); err != nil {
		s.events.Warnf("not all of the nodes' logs reached the bucket: %v", err)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	}
	return nil
}

// collectNodeLogs goes by instances, since one that never became a node has the logs that matter most.
func (s *session) collectNodeLogs(ctx context.Context, moment string) error {
	folder := s.journal.read().NodeLogs
	if folder == "" {
		return nil
	}
	folder = path.Join(folder, moment)
	ctx, cancel := context.WithTimeout(ctx, nodeLogsLimit)
	defer cancel()
	instances, err := s.Instances(ctx, s.clusterFilter())
	if err != nil {
		return err
	}
	collect := s.runCollector
	if s.options.AutoMode {
		collect = s.runDiagnostic
	}
	failures := make([]error, len(instances))
	var collecting errgroup.Group
	collecting.SetLimit(20)
	for i, instance := range instances {
		if isUp(instance) {
			collecting.Go(func() error {
				failures[i] = collect(ctx, aws.ToString(instance.InstanceId), folder)
				return nil
			})
		}
	}
	_ = collecting.Wait() // each has kept its own error
	if err := errors.Join(failures...); err != nil {
		return err
	}
	s.events.Notef("the nodes' logs are in s3://%s/", folder)
	return nil
}

func (s *session) runCollector(ctx context.Context, instance, folder string) error {
	// An earlier bundle would be sent again.
	script := []string{
		"rm -f /var/log/eks_i-*.tar.gz",
		"bash /etc/eks/log-collector-script/eks-log-collector.sh >/dev/null",
		"aws s3 cp /var/log/eks_i-*.tar.gz " + shellescape.Quote("s3://"+folder+"/"),
	}
	began, command := time.Now(), ""
	return eksaccount.Await(ctx, nil, instance, func() (_ string, err error) {
		if command == "" {
			command, err = s.RunScript(ctx, instance, script...)
			if eksaccount.HasCode(err, "InvalidInstanceId") && time.Since(began) > agentLimit {
				return "", fmt.Errorf("its SSM agent has not registered, for which its role needs %s: %w", ssmPolicy, err)
			}
			return "its SSM agent has not taken the command", unless(err, "InvalidInstanceId")
		}
		switch found, err := s.Invocation(ctx, command, instance); {
		case err != nil:
			return "SSM does not list the command", unless(err, "InvocationDoesNotExist")
		case found.Status == "Success":
			return "", nil
		case slices.Contains([]string{"Pending", "InProgress", "Delayed"}, found.Status):
			return found.Status, nil
		default:
			return "", fmt.Errorf("%s: %s", found.Status, text.Line(found.Stderr))
		}
	})
}

type diagnosticSpec struct {
	LogCapture struct {
		Destination string `json:"destination"`
	} `json:"logCapture"`
}

type diagnosticStatus struct {
	Status struct {
		CaptureStatuses []struct {
			State struct {
				Completed *struct {
					Reason string `json:"reason"`
				} `json:"completed"`
			} `json:"state"`
		} `json:"captureStatuses"`
	} `json:"status"`
}

// runDiagnostic is for Auto Mode, whose nodes run no SSM agent, and are named for their instances.
func (s *session) runDiagnostic(ctx context.Context, instance, folder string) error {
	cluster, err := s.Cluster(ctx, s.name)
	if cluster == nil {
		return err
	}
	client, err := s.Client(ctx, cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	var spec diagnosticSpec
	bucket, prefix, _ := strings.Cut(folder, "/")
	spec.LogCapture.Destination, err = s.PresignUpload(ctx, bucket, path.Join(prefix, instance+".tar.gz"))
	if err != nil {
		return err
	}
	// One that a killed run left would show its own result.
	object := nodeDiagnostics.Path("", instance)
	remove := func() { _, _ = client.Do(ctx, kube.Request{Method: http.MethodDelete, Path: object}) } // there may be none
	remove()
	defer remove()
	if err := apply(ctx, client, nodeDiagnostics, "", instance, spec); err != nil {
		return fmt.Errorf("%s: its NodeDiagnostic was not accepted: %s", instance, apierrors.ReasonForError(err)) // the message may quote the URL
	}
	return eksaccount.Await(ctx, nil, instance, func() (string, error) {
		found, err := kube.Call[diagnosticStatus](ctx, client, kube.Request{Path: object})
		if err != nil {
			return "", err
		}
		captures := found.Status.CaptureStatuses
		if len(captures) == 0 || captures[0].State.Completed == nil {
			return "its NodeDiagnostic has not completed", nil
		} else if reason := captures[0].State.Completed.Reason; !strings.HasPrefix(reason, "Success") {
			return "", fmt.Errorf("its NodeDiagnostic ended in %s", reason)
		}
		return "", nil
	})
}
