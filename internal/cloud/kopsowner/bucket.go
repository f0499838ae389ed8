package kopsowner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/phasegate/phasegate/internal/cloud/boskos"
	"github.com/phasegate/phasegate/internal/cloud/gcloud"
	"github.com/phasegate/phasegate/internal/kube"
)

// Purpose is what a bucket is for.
type Purpose string

// Anyone may read the objects of a Discovery or a Staging bucket.
const (
	State     Purpose = "state"
	Discovery Purpose = "discovery"
	Staging   Purpose = "staging"
)

const bucketPrefix = "phasegate-kops-"

// A bucket's name has its run and expiry, since a kill can come between making it and tagging it.
var bucketName = regexp.MustCompile(`^` + bucketPrefix + `[0-9a-f]{10}-([0-9]{10,})(?:-(discovery|staging))?$`)

// createLimit is how long a cloud may take to make a bucket.
const createLimit = 20 * time.Second

// Bucket is one that a run makes for itself.
type Bucket struct {
	Name   string `json:"name"`
	Region string `json:"region"`
	// Project is set for a bucket in Cloud Storage. Any other is in S3.
	Project string `json:"project,omitempty"`
}

// service is S3 or Cloud Storage.
type service interface {
	list(ctx context.Context, prefix string) ([]Bucket, error)
	// create takes a bucket that is ours already for a success.
	create(ctx context.Context, name string) error
	setLabels(ctx context.Context, name string, labels map[string]string) error
	labels(ctx context.Context, name string) (map[string]string, error)
	makePublic(ctx context.Context, name string) error
	exists(ctx context.Context, name string) (bool, error)
	// remove takes the objects too.
	remove(ctx context.Context, name string) error
}

// service is made for each use, since leased credentials arrive late. Here and below, the lease may be nil.
func (b Bucket) service(lease *boskos.Grant) service {
	if b.Project != "" {
		return cloudStorage{project: b.Project, region: b.Region}
	}
	return simpleStorage{lease: lease, region: b.Region}
}

// refusal is an answer which shows that a request has changed nothing.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// WasRefused is true of an error of Create if the cloud has said that it will not make the bucket.
func WasRefused(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// BucketName is that of the bucket that bears the mark.
func BucketName(mark Mark, purpose Purpose) string {
	name := fmt.Sprintf("%s%s-%d", bucketPrefix, ShortID(mark.Run), mark.Expires.Unix())
	if purpose != State {
		name += "-" + string(purpose)
	}
	return name
}

// IsStoreOf reports whether a state store is a bucket that the run has made.
func IsStoreOf(store, run string) bool {
	_, name, _ := strings.Cut(store, "://")
	return bucketName.MatchString(name) && strings.HasPrefix(name, bucketPrefix+ShortID(run))
}

// Purpose is read from the name.
func (b Bucket) Purpose() Purpose {
	if parts := bucketName.FindStringSubmatch(b.Name); parts != nil && parts[2] != "" {
		return Purpose(parts[2])
	}
	return State
}

// String names the bucket in messages.
func (b Bucket) String() string { return fmt.Sprintf("the %s bucket %s", b.Purpose(), b.Name) }

// URL is the bucket as kops takes it.
func (b Bucket) URL() string {
	if b.Project != "" {
		return gcloud.Scheme + b.Name
	}
	return "s3://" + b.Name
}

// Buckets lists one run's, or with no run all of ours, in a GCP project or with none in the AWS account.
func Buckets(ctx context.Context, lease *boskos.Grant, project, run string) (found []Bucket, err error) {
	prefix := bucketPrefix
	if run != "" {
		prefix += ShortID(run)
	}
	listed, err := Bucket{Project: project}.service(lease).list(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("looking for buckets: %w", err)
	}
	for _, bucket := range listed {
		// Not every service applies the prefix.
		if bucketName.MatchString(bucket.Name) && strings.HasPrefix(bucket.Name, prefix) {
			found = append(found, bucket)
		}
	}
	return found, nil
}

// CheckNoneIsLeft fails if an earlier run of the name still has a state bucket.
// It also shows missing credentials while a run has nothing to remove.
func CheckNoneIsLeft(ctx context.Context, lease *boskos.Grant, project, run string) error {
	earlier, err := Buckets(ctx, lease, project, run)
	for _, bucket := range earlier {
		if bucket.Purpose() == State {
			return fmt.Errorf("an earlier run named %s has left the bucket %s; take that run down, or use another --run-id", run, bucket.Name)
		}
	}
	return err
}

// Create can be repeated.
func (b Bucket) Create(ctx context.Context, lease *boskos.Grant) error {
	// A cloud goes on with a request that has been cancelled, and a teardown would overtake it.
	sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), createLimit)
	defer cancel()
	if err := b.service(lease).create(sending, b.Name); err != nil {
		return fmt.Errorf("creating %s: %w", b, err)
	}
	return nil
}

// SetUp marks a bucket that has been created, and opens it to readers if its purpose needs that.
func (b Bucket) SetUp(ctx context.Context, lease *boskos.Grant, mark Mark) error {
	if err := b.service(lease).setLabels(ctx, b.Name, mark.labels()); err != nil {
		return fmt.Errorf("tagging %s: %w", b, err)
	}
	if b.Purpose() == State {
		return nil
	}
	if err := b.service(lease).makePublic(ctx, b.Name); err != nil {
		return fmt.Errorf("making %s public: %w", b, err)
	}
	return nil
}

// outlastLag repeats a request for as long as its failure may only mean that an earlier change has yet to spread.
func outlastLag(ctx context.Context, limit time.Duration, mayBeLag func(error) bool, request func() error) error {
	const pause = 500 * time.Millisecond
	for deadline := time.Now().Add(limit); ; {
		if err := request(); err == nil || !mayBeLag(err) || time.Now().After(deadline) || !kube.Pause(ctx, pause) {
			return err
		}
	}
}

// Exists is false once the bucket has been removed, or if it was never made.
func (b Bucket) Exists(ctx context.Context, lease *boskos.Grant) (bool, error) {
	exists, err := b.service(lease).exists(ctx, b.Name)
	if err != nil {
		return false, fmt.Errorf("%s: %w", b, err)
	}
	return exists, nil
}

// Appears is Exists for a bucket that was asked for with no word of success, and may be on its way.
func (b Bucket) Appears(ctx context.Context, lease *boskos.Grant) (bool, error) {
	for deadline := time.Now().Add(createLimit); ; kube.Pause(ctx, time.Second) {
		if exists, err := b.Exists(ctx, lease); exists || err != nil || time.Now().After(deadline) {
			return exists, err
		}
	}
}

// mark takes a bucket with no labels for a run of its own.
func (b Bucket) mark(ctx context.Context, lease *boskos.Grant) (Mark, error) {
	labels := map[string]string{runKey: b.Name, ownerKey: "unknown", expiresKey: bucketName.FindStringSubmatch(b.Name)[1]}
	own, err := b.service(lease).labels(ctx, b.Name)
	if err != nil {
		return Mark{}, fmt.Errorf("%s: %w", b, err)
	}
	maps.Copy(labels, own)
	return MarkOf(labels), nil
}

// Delete removes the bucket with all that is in it, and so must come after its clusters have gone.
func (b Bucket) Delete(ctx context.Context, lease *boskos.Grant) error {
	if err := b.service(lease).remove(ctx, b.Name); err != nil {
		return fmt.Errorf("%s is left: %w", b, err)
	}
	return nil
}
