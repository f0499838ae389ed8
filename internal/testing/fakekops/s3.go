package fakekops

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// s3 has what it takes to make, find, empty and remove a bucket. Objects have no contents.
type s3 struct {
	mu      sync.Mutex
	buckets map[string]*bucket
}

type bucket struct {
	region  string
	tagging []byte
	keys    map[string]bool
	// hidden is how many more calls will not find it, and blocked how many more policies it will refuse.
	hidden, blocked int
	// allowsPolicy is set by PutPublicAccessBlock, and public by a policy.
	allowsPolicy, public bool
}

// MakeBucket makes one with no tags.
func (c *Cloud) MakeBucket(name string) {
	c.s3.mu.Lock()
	defer c.s3.mu.Unlock()
	c.s3.buckets[name] = &bucket{region: "us-east-1", keys: map[string]bool{}}
}

func (s *s3) describe() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.buckets {
		lines = append(lines, "bucket "+name)
	}
	return lines
}

// use fails for an S3 store of phasegate's that has no bucket. Any other store is the user's, and exists.
func (s *s3) use(store string, change func(keys map[string]bool)) error {
	path, isS3 := strings.CutPrefix(store, "s3://")
	if !isS3 {
		return nil
	}
	name, _, _ := strings.Cut(path, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.buckets[name]; found != nil {
		change(found.keys)
	} else if strings.HasPrefix(name, "phasegate-") {
		return fmt.Errorf("error reading state store: Could not retrieve location for AWS bucket %s", name)
	}
	return nil
}

// checkPublic stands for AWS's check of an OIDC provider, whose documents anyone must be able to read.
func (s *s3) checkPublic(store string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, ours := strings.CutPrefix(store, "s3://phasegate-"); ours {
		if found := s.buckets["phasegate-"+name]; found == nil || !found.public {
			return fmt.Errorf("the discovery store %s cannot be read", store)
		}
	}
	return nil
}

func (c *Cloud) serveS3(w http.ResponseWriter, r *http.Request) {
	s := &c.s3
	s.mu.Lock()
	defer s.mu.Unlock()
	name, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	found := s.buckets[name]
	query := r.URL.Query()
	body, _ := io.ReadAll(r.Body)
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	if found != nil && found.hidden > 0 {
		found.hidden--
		found = nil
	}
	switch creating := r.Method == http.MethodPut && !query.Has("tagging") && !query.Has("policy") && !query.Has("publicAccessBlock"); {
	case r.Header.Get("Authorization") == "", c.Has(FewRights):
		refuse(http.StatusForbidden, "AccessDenied")
	case name == "":
		var list strings.Builder
		for name, b := range s.buckets {
			if strings.HasPrefix(name, query.Get("prefix")) {
				fmt.Fprintf(&list, "<Bucket><Name>%s</Name><BucketRegion>%s</BucketRegion></Bucket>", name, b.region)
			}
		}
		_, _ = fmt.Fprintf(w, "<ListAllMyBucketsResult><Buckets>%s</Buckets></ListAllMyBucketsResult>", &list)
	case creating && found != nil:
		refuse(http.StatusConflict, "BucketAlreadyOwnedByYou")
	case creating:
		var configuration struct{ LocationConstraint string }
		_ = xml.Unmarshal(body, &configuration) // there is none for the first region
		region := cmp.Or(configuration.LocationConstraint, "us-east-1")
		if region == signedRegion(r) && configuration.LocationConstraint != "us-east-1" {
			s.buckets[name] = &bucket{region: region, keys: map[string]bool{}}
			if c.Has(BucketLags) {
				s.buckets[name].hidden, s.buckets[name].blocked = 1, 1
			}
		} else {
			refuse(http.StatusBadRequest, "IllegalLocationConstraintException")
		}
	case found == nil && r.Method == http.MethodHead:
		w.WriteHeader(http.StatusNotFound)
	case found == nil:
		refuse(http.StatusNotFound, "NoSuchBucket")
	case found.region != signedRegion(r):
		refuse(http.StatusMovedPermanently, "PermanentRedirect")
	case query.Has("publicAccessBlock"):
		found.allowsPolicy = strings.Contains(string(body), "<BlockPublicPolicy>false")
	case query.Has("policy") && (!found.allowsPolicy || found.blocked > 0 || c.Has(NoPublicBuckets)):
		found.blocked--
		refuse(http.StatusForbidden, "AccessDenied")
	case query.Has("policy"):
		found.public = strings.Contains(string(body), "s3:GetObject") && strings.Contains(string(body), ":::"+name+"/*")
	case r.Method == http.MethodPut:
		found.tagging = body
	case query.Has("tagging") && found.tagging == nil:
		refuse(http.StatusNotFound, "NoSuchTagSet")
	case query.Has("tagging"):
		_, _ = w.Write(found.tagging)
	case r.Method == http.MethodGet:
		var list strings.Builder
		for _, key := range slices.Sorted(maps.Keys(found.keys)) {
			fmt.Fprintf(&list, "<Contents><Key>%s</Key></Contents>", key)
		}
		_, _ = fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", &list)
	case r.Method == http.MethodDelete && key != "":
		delete(found.keys, key)
	case r.Method == http.MethodDelete && len(found.keys) > 0:
		refuse(http.StatusConflict, "BucketNotEmpty")
	case r.Method == http.MethodDelete:
		delete(s.buckets, name)
	}
}

// signedRegion reads Credential=KEY/DATE/REGION/s3/...
func signedRegion(r *http.Request) string {
	if scope := strings.Split(r.Header.Get("Authorization"), "/"); len(scope) > 2 {
		return scope[2]
	}
	return ""
}
