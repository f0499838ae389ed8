package eksaccount

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// RunScript has SSM start a shell script on an instance, and returns the command's id.
func (a *Account) RunScript(ctx context.Context, instance string, lines ...string) (string, error) {
	type parameters struct {
		Commands []string `json:"commands"`
	}
	request := struct {
		DocumentName string
		Instances    []string `json:"InstanceIds"`
		Parameters   parameters
	}{"AWS-RunShellScript", []string{instance}, parameters{lines}}
	var reply struct {
		Command struct {
			ID string `json:"CommandId"`
		}
	}
	err := a.call(ctx, ssmService, "SendCommand", request, &reply)
	return reply.Command.ID, err
}

// Invocation is how a script is faring on one instance.
type Invocation struct {
	Status string
	Stderr string `json:"StandardErrorContent"`
}

// Invocation asks after a command of RunScript.
func (a *Account) Invocation(ctx context.Context, command, instance string) (found Invocation, err error) {
	request := struct {
		Command  string `json:"CommandId"`
		Instance string `json:"InstanceId"`
	}{command, instance}
	err = a.call(ctx, ssmService, "GetCommandInvocation", request, &found)
	return found, err
}

// PresignUpload returns a URL, to be kept secret, with which anyone can write one object for a quarter of an hour.
func (a *Account) PresignUpload(ctx context.Context, bucket, key string) (string, error) {
	signed, err := s3.NewPresignClient(s3.NewFromConfig(a.config)).PresignPutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return "", err
	}
	return signed.URL, nil
}
