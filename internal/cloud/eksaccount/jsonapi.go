package eksaccount

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/phasegate/phasegate/internal/kube"
)

// jsonService is one that speaks AWS's JSON protocol. We make a few calls of each, for which its SDK module would add megabytes.
type jsonService struct {
	// name starts its host and its actions; id is its name in the SDK's configuration; target starts its X-Amz-Target.
	name, id, target string
}

var (
	ssmService  = jsonService{name: "ssm", id: "SSM", target: "AmazonSSM"}
	logsService = jsonService{name: "logs", id: "CloudWatch Logs", target: "Logs_20140328"}
)

// call signs, retries and fails as the SDK does, so that its errors are sorted like any other. The reply may be nil.
func (a *Account) call(ctx context.Context, service jsonService, operation string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	retryer := newRetryer()
	for attempt := 1; ; attempt++ {
		err := a.send(ctx, service, operation, body, reply)
		if err == nil {
			return nil
		}
		delay, _ := retryer.RetryDelay(attempt, err) // ours cannot fail
		if attempt == retryer.MaxAttempts() || !retryer.IsErrorRetryable(err) || !kube.Pause(ctx, delay) {
			return &smithy.OperationError{ServiceID: service.id, OperationName: operation, Err: cmp.Or(ctx.Err(), err)}
		}
	}
}

func (a *Account) send(ctx context.Context, service jsonService, operation string, body []byte, reply any) error {
	endpoint, err := a.endpointOf(ctx, service)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(endpoint, "/")+"/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", service.target+"."+operation)
	request.Header.Set("User-Agent", "app/"+a.config.AppID)
	keys, err := a.config.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	if err := v4.NewSigner().SignHTTP(ctx, keys, request, fmt.Sprintf("%x", sha256.Sum256(body)), service.name, a.Region, time.Now()); err != nil {
		return err
	}
	response, err := a.EC2.Options().HTTPClient.Do(request)
	if err != nil {
		return &smithyhttp.RequestSendError{Err: err}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return &smithyhttp.RequestSendError{Err: err}
	case response.StatusCode != http.StatusOK:
		return &awshttp.ResponseError{
			ResponseError: &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: refusalIn(response, answer)},
			RequestID:     response.Header.Get("X-Amzn-Requestid"),
		}
	case reply == nil:
		return nil
	}
	return json.Unmarshal(answer, reply)
}

// refusalIn reads an error's type, which may be written as NAMESPACE#TYPE:URL.
func refusalIn(response *http.Response, answer []byte) error {
	var refusal struct {
		Type    string `json:"__type"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(answer, &refusal) // a proxy's error page has only its status
	code, _, _ := strings.Cut(cmp.Or(response.Header.Get("X-Amzn-Errortype"), refusal.Type, "UnknownError"), ":")
	return &smithy.GenericAPIError{Code: code[strings.LastIndex(code, "#")+1:], Message: refusal.Message}
}

// endpointOf is the configured one, or else is named like EC2's, which the SDK knows for every partition.
func (a *Account) endpointOf(ctx context.Context, service jsonService) (string, error) {
	type configured interface {
		GetServiceBaseEndpoint(ctx context.Context, id string) (string, bool, error)
	}
	for _, source := range a.config.ConfigSources {
		if source, ok := source.(configured); ok {
			if endpoint, found, err := source.GetServiceBaseEndpoint(ctx, service.id); found || err != nil {
				return endpoint, err
			}
		}
	}
	if a.config.BaseEndpoint != nil {
		return *a.config.BaseEndpoint, nil
	}
	options := a.EC2.Options().EndpointOptions
	resolved, err := ec2.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, ec2.EndpointParameters{
		Region:       &a.Region,
		UseFIPS:      aws.Bool(options.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack: aws.Bool(options.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	return strings.Replace(resolved.URI.String(), "://ec2", "://"+service.name, 1), err
}
