// Package fakegcloud is the storage commands of gcloud, and the public side of Cloud Storage.
package fakegcloud

import (
	"net/http"
	"strings"
	"sync"
)

// Storage is ready to use as it is. A bucket whose name starts with "phasegate-" exists once it has been made. Any other is
// taken to be somebody's already, and anyone may read it unless "private" is in its name.
type Storage struct {
	mu      sync.Mutex
	buckets map[string]*bucket
}

type bucket struct {
	// project is empty for a bucket that was somebody's already.
	project string
	labels  map[string]string
	public  bool
	objects map[string][]byte
}

// find needs the lock. It is nil if there is no such bucket.
func (s *Storage) find(name string) *bucket {
	if s.buckets == nil {
		s.buckets = map[string]*bucket{}
	}
	if s.buckets[name] == nil && !strings.HasPrefix(name, "phasegate-") {
		s.buckets[name] = &bucket{public: !strings.Contains(name, "private"), objects: map[string][]byte{}}
	}
	return s.buckets[name]
}

func split(url string) (bucket, object string) {
	bucket, object, _ = strings.Cut(strings.TrimPrefix(url, "gs://"), "/")
	return bucket, object
}

// Exists reports whether the bucket of a gs:// URL does.
func (s *Storage) Exists(url string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, _ := split(url)
	return s.find(name) != nil
}

// Read returns the object at a gs:// URL, as its owner would get it.
func (s *Storage) Read(url string) (content string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, object := split(url)
	if found := s.find(name); found != nil {
		stored, ok := found.objects[object]
		return string(stored), ok
	}
	return "", false
}

// Buckets are those that were made here, each as "bucket NAME".
func (s *Storage) Buckets() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, made := range s.buckets {
		if made.project != "" {
			lines = append(lines, "bucket "+name)
		}
	}
	return lines
}

// ServeHTTP answers GET /BUCKET/OBJECT for a caller with no credentials.
func (s *Storage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, object := split(strings.TrimPrefix(r.URL.Path, "/"))
	switch found := s.find(name); {
	case found != nil && !found.public:
		w.WriteHeader(http.StatusForbidden)
	case found == nil || found.objects[object] == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = w.Write(found.objects[object])
	}
}
