package kops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
)

// ownBucket is one that the run has asked for.
type ownBucket struct {
	kopsowner.Bucket
	// Pending is set while it may still be on its way.
	Pending bool `json:"pending,omitempty"`
}

// bucket is nil if the run has none for that purpose.
func (s state) bucket(purpose kopsowner.Purpose) *ownBucket {
	switch {
	case purpose == kopsowner.Discovery:
		return s.Discovery
	case purpose == kopsowner.Staging:
		return s.Staging
	case s.Bucket == nil:
		return nil
	}
	return &ownBucket{*s.Bucket, s.BucketPending}
}

// recordBucket forgets the bucket if it is given nil.
func (p *Provider) recordBucket(purpose kopsowner.Purpose, own *ownBucket) error {
	return p.state.Update(func(s *state) {
		switch {
		case purpose == kopsowner.Discovery:
			s.Discovery = own
		case purpose == kopsowner.Staging:
			s.Staging = own
		case own == nil:
			s.Bucket, s.BucketPending, s.Store = nil, false, ""
		default:
			s.Bucket, s.BucketPending, s.Store = &own.Bucket, own.Pending, own.URL()
		}
	})
}

// makeBucket makes the recorded one again if there is one, and otherwise a new one in the region. It returns its URL.
func (p *Provider) makeBucket(ctx context.Context, events report.Sink, purpose kopsowner.Purpose, region string) (string, error) {
	mark := p.newMark()
	bucket := kopsowner.Bucket{Name: kopsowner.BucketName(mark, purpose), Region: region, Project: p.options.project()}
	recorded := p.state.Get().bucket(purpose)
	if recorded != nil {
		bucket = recorded.Bucket
	}
	events.Notef("making %s in %s", bucket, bucket.Region)
	if err := p.recordBucket(purpose, &ownBucket{bucket, true}); err != nil {
		return "", err
	}
	if err := bucket.Create(ctx, p.options.Lease); kopsowner.WasRefused(err) {
		return "", errors.Join(err, p.recordBucket(purpose, recorded))
	} else if err != nil {
		return "", err
	}
	if err := bucket.SetUp(ctx, p.options.Lease, mark); err != nil {
		return "", err
	}
	return bucket.URL(), p.recordBucket(purpose, &ownBucket{bucket, false})
}

// exists waits for a bucket that may be on its way.
func (p *Provider) exists(ctx context.Context, own *ownBucket) (bool, error) {
	if own.Pending {
		return own.Appears(ctx, p.options.Lease)
	}
	return own.Exists(ctx, p.options.Lease)
}

// removeBucket is for a bucket that holds no cluster.
func (p *Provider) removeBucket(ctx context.Context, purpose kopsowner.Purpose) error {
	own := p.state.Get().bucket(purpose)
	if own == nil {
		return nil
	}
	if exists, err := p.exists(ctx, own); !exists {
		return err
	}
	return own.Delete(ctx, p.options.Lease)
}

// jobStores are those of Kubernetes' CI on the clouds where a job makes none.
var jobStores = map[string]string{azure: "azureblob://stkopsstatestore/cluster-state", digitalOcean: "do://e2e-kops-space"}

// givenStore is a state store that is not the run's to make or delete. It is empty if there is none.
func (o Options) givenStore() string {
	store := o.getenv(kopscli.StoreVariable)
	switch {
	case kopsowner.IsStoreOf(store, o.Run):
		return "" // a script has exported it from the env file
	case o.Kubetest2Defaults:
		return cmp.Or(store, jobStores[o.CloudProvider])
	}
	return store
}

// canMakeBuckets is true where we know an account to make them in.
func (o Options) canMakeBuckets() bool { return o.CloudProvider == aws || o.project() != "" }

func (o Options) makesStateBucket() bool { return o.canMakeBuckets() && o.givenStore() == "" }

func (o Options) checkStore() error {
	if o.givenStore() == "" && !o.canMakeBuckets() {
		return fmt.Errorf("set %s: phasegate makes a state bucket only on aws, and on gce in a leased project or that of --gcp-project",
			kopscli.StoreVariable)
	}
	return nil
}

func (p *Provider) openStore(ctx context.Context, events report.Sink, zones []string) (err error) {
	o := p.options
	region := o.regionOf(zones[0])
	switch saved := p.state.Get(); {
	case saved.Bucket != nil:
	case saved.Claimed:
		return nil // the cluster may be in the recorded store, whatever the variable says now
	case o.givenStore() != "":
		return p.state.Update(func(s *state) { s.Store = o.givenStore() })
	default:
		if err := kopsowner.CheckNoneIsLeft(ctx, o.Lease, o.project(), o.Run); err != nil {
			return err
		}
		if o.CloudProvider == aws && !o.Kubetest2Defaults {
			if region, err = kopsowner.ConfiguredRegion(ctx, o.Lease); err != nil {
				return err
			}
		}
	}
	_, err = p.makeBucket(ctx, events, kopsowner.State, region)
	return err
}

const discoveryVariable = "KOPS_DISCOVERY_STORE"

// discoveryStore returns the one that the user named, or else whether the run should make one. An empty variable asks for none.
func (o Options) discoveryStore() (named string, makes bool) {
	if given := createArgs(o.CreateArgs); given.has("discovery-store") || !o.Kubetest2Defaults {
		return given.value("discovery-store"), false
	}
	_, isSet := os.LookupEnv(discoveryVariable)
	isSet = isSet || slices.ContainsFunc(o.Env, func(entry string) bool { return strings.HasPrefix(entry, discoveryVariable+"=") })
	return o.getenv(discoveryVariable), !isSet && o.CloudProvider == aws
}

// openDiscoveryStore returns none, with a warning, if the job has no right to a public bucket.
func (p *Provider) openDiscoveryStore(ctx context.Context, events report.Sink, zones []string) (string, error) {
	named, wanted := p.options.discoveryStore()
	if !wanted {
		return named, nil
	}
	var url string
	err := p.options.checkSameAccount()
	if err == nil {
		url, err = p.makeBucket(ctx, events, kopsowner.Discovery, p.options.regionOf(zones[0]))
	}
	if err == nil || ctx.Err() != nil {
		return url, err
	}
	events.Warnf("going on without a discovery store, so add-ons will use their machine's IAM role and not their own; "+
		"set %s to a public bucket, or to nothing to silence this: %v", discoveryVariable, err)
	if err := p.removeBucket(ctx, kopsowner.Discovery); err != nil {
		events.Warnf("%v; down will try again", err)
		return "", nil
	}
	return "", p.recordBucket(kopsowner.Discovery, nil)
}
