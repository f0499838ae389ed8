package kopsowner

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/phasegate/phasegate/internal/cloud/gcloud"
)

// cloudStorage is Google's.
type cloudStorage struct{ project, region string }

func (c cloudStorage) run(ctx context.Context, args ...string) ([]byte, error) {
	return gcloud.Storage(ctx, append(args, "--project="+c.project)...)
}

func says(err error, words string) bool { return err != nil && strings.Contains(err.Error(), words) }

func isNotFound(err error) bool { return says(err, "not found: 404") }

type labelledBucket struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

func (c cloudStorage) all(ctx context.Context) (listed []labelledBucket, err error) {
	output, err := c.run(ctx, "buckets", "list", "--format=json")
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(output, &listed); err != nil {
		return nil, fmt.Errorf("the output of gcloud storage buckets list: %w", err)
	}
	return listed, nil
}

func (c cloudStorage) list(ctx context.Context, _ string) (found []Bucket, err error) {
	listed, err := c.all(ctx)
	for _, bucket := range listed {
		found = append(found, Bucket{Name: bucket.Name, Project: c.project})
	}
	return found, err
}

func (c cloudStorage) labels(ctx context.Context, name string) (map[string]string, error) {
	listed, err := c.all(ctx)
	for _, bucket := range listed {
		if bucket.Name == name {
			return bucket.Labels, nil
		}
	}
	return nil, err
}

func (c cloudStorage) create(ctx context.Context, name string) error {
	_, err := c.run(ctx, "buckets", "create", "--location="+c.region, gcloud.Scheme+name)
	switch {
	case says(err, "HTTPError 409") && says(err, "you already own it"):
		return nil
	case says(err, "HTTPError 403"), says(err, "HTTPError 400"):
		return refusal{err}
	}
	return err
}

func (c cloudStorage) setLabels(ctx context.Context, name string, labels map[string]string) error {
	_, err := c.run(ctx, "buckets", "update", "--update-labels="+strings.Join(pairsOf(labels), ","), gcloud.Scheme+name)
	return err
}

func (c cloudStorage) makePublic(ctx context.Context, name string) error {
	// The right to a new bucket's policy can come after the bucket.
	return outlastLag(ctx, createLimit, func(error) bool { return true }, func() error {
		_, err := c.run(ctx, "buckets", "add-iam-policy-binding", "--member=allUsers", "--role=roles/storage.objectViewer", gcloud.Scheme+name)
		return err
	})
}

func (c cloudStorage) exists(ctx context.Context, name string) (bool, error) {
	_, err := c.run(ctx, "ls", "--buckets", gcloud.Scheme+name)
	if isNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (c cloudStorage) remove(ctx context.Context, name string) error {
	_, err := c.run(ctx, "rm", "--recursive", gcloud.Scheme+name)
	if err == nil {
		return nil
	}
	if exists, lookErr := c.exists(ctx, name); !exists && lookErr == nil {
		return nil
	}
	return err
}
