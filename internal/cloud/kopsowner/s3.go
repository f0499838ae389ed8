package kopsowner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/phasegate/phasegate/internal/cloud/awsconfig"
	"github.com/phasegate/phasegate/internal/cloud/boskos"
)

// firstRegion is the one in which S3 refuses to be told a bucket's location.
const firstRegion = "us-east-1"

// requestLimit ends one attempt at a request, all of which are small. A test shortens it.
var requestLimit = createLimit

// simpleStorage is S3. With no region, it has the configured one.
type simpleStorage struct {
	lease  *boskos.Grant
	region string
}

func (s simpleStorage) client(ctx context.Context) (*s3.Client, error) {
	loaded, err := awsconfig.Load(ctx, s.lease, awsconfig.WithRequestLimit(requestLimit))
	if err != nil {
		return nil, err
	}
	loaded.Region = cmp.Or(s.region, loaded.Region, firstRegion)
	return s3.NewFromConfig(loaded), nil
}

// ConfiguredRegion is the AWS region for a bucket that may be anywhere.
func ConfiguredRegion(ctx context.Context, lease *boskos.Grant) (string, error) {
	api, err := simpleStorage{lease: lease}.client(ctx)
	if err != nil {
		return "", err
	}
	return api.Options().Region, nil
}

func hasCode(err error, code string) bool {
	failed, ok := errors.AsType[smithy.APIError](err)
	return ok && failed.ErrorCode() == code
}

func isUnknownBucket(err error) bool { return hasCode(err, "NoSuchBucket") }

// bucketLag is how long S3 may go on denying that a new bucket exists.
const bucketLag = time.Minute

func (s simpleStorage) list(ctx context.Context, prefix string) (found []Bucket, err error) {
	api, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	for pages := s3.NewListBucketsPaginator(api, &s3.ListBucketsInput{Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, bucket := range page.Buckets {
			found = append(found, Bucket{Name: aws.ToString(bucket.Name), Region: aws.ToString(bucket.BucketRegion)})
		}
	}
	return found, nil
}

func (s simpleStorage) create(ctx context.Context, name string) error {
	api, err := s.client(ctx)
	if err == nil {
		_, err = api.Options().Credentials.Retrieve(ctx)
	}
	if err != nil {
		return refusal{err}
	}
	input := &s3.CreateBucketInput{Bucket: &name}
	if s.region != firstRegion {
		input.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(s.region)}
	}
	_, err = api.CreateBucket(ctx, input)
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	switch {
	case hasCode(err, "BucketAlreadyOwnedByYou"):
		return nil
	case hasCode(err, "TooManyBuckets"), answered && answer.HTTPStatusCode() == http.StatusForbidden:
		return refusal{err}
	}
	return err
}

func (s simpleStorage) setLabels(ctx context.Context, name string, labels map[string]string) error {
	api, err := s.client(ctx)
	if err != nil {
		return err
	}
	tagging := &types.Tagging{}
	for key, value := range labels {
		tagging.TagSet = append(tagging.TagSet, types.Tag{Key: &key, Value: &value})
	}
	return outlastLag(ctx, bucketLag, isUnknownBucket, func() error {
		_, err := api.PutBucketTagging(ctx, &s3.PutBucketTaggingInput{Bucket: &name, Tagging: tagging})
		return err
	})
}

func (s simpleStorage) labels(ctx context.Context, name string) (map[string]string, error) {
	api, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	tagging, err := api.GetBucketTagging(ctx, &s3.GetBucketTaggingInput{Bucket: &name})
	if hasCode(err, "NoSuchTagSet") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	for _, tag := range tagging.TagSet {
		labels[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return labels, nil
}

const publicPolicy = `{"Version": "2012-10-17", "Statement": [
  {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%s/*"}]}`

func (s simpleStorage) makePublic(ctx context.Context, name string) error {
	api, err := s.client(ctx)
	if err != nil {
		return err
	}
	onlyACLs := &types.PublicAccessBlockConfiguration{
		BlockPublicAcls: new(true), IgnorePublicAcls: new(true), BlockPublicPolicy: new(false), RestrictPublicBuckets: new(false),
	}
	err = outlastLag(ctx, bucketLag, isUnknownBucket, func() error {
		_, err := api.PutPublicAccessBlock(ctx, &s3.PutPublicAccessBlockInput{Bucket: &name, PublicAccessBlockConfiguration: onlyACLs})
		return err
	})
	if err != nil {
		return err
	}
	// Until that has spread, the policy is denied just as it is in an account that blocks them all.
	mayBeLag := func(err error) bool { return isUnknownBucket(err) || hasCode(err, "AccessDenied") }
	return outlastLag(ctx, createLimit, mayBeLag, func() error {
		_, err := api.PutBucketPolicy(ctx, &s3.PutBucketPolicyInput{Bucket: &name, Policy: new(fmt.Sprintf(publicPolicy, name))})
		return err
	})
}

func (s simpleStorage) exists(ctx context.Context, name string) (bool, error) {
	api, err := s.client(ctx)
	if err == nil {
		_, err = api.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &name})
	}
	if hasCode(err, "NotFound") {
		return false, nil
	}
	return err == nil, err
}

func (s simpleStorage) remove(ctx context.Context, name string) error {
	api, err := s.client(ctx)
	if err != nil {
		return err
	}
	if err = empty(ctx, api, name); err == nil {
		_, err = api.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &name})
	}
	if isUnknownBucket(err) {
		return nil
	}
	return err
}

func empty(ctx context.Context, api *s3.Client, name string) error {
	for pages := s3.NewListObjectsV2Paginator(api, &s3.ListObjectsV2Input{Bucket: &name}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			if _, err := api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: object.Key}); err != nil {
				return err
			}
		}
	}
	return nil
}
