// Package fakeboskos is a Boskos server with any number of GCP projects.
package fakeboskos

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

// Server is ready to use as it is.
type Server struct {
	mu     sync.Mutex
	leased int
	leases map[string]lease
	lag    time.Duration
}

type lease struct {
	owner string
	since time.Time
}

// SetLag makes it answer as the previous owner for that long after each acquire, as the real one does until its cache has caught up.
func (s *Server) SetLag(lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lag = lag
}

// Leases are those not released, each as "lease NAME of OWNER".
func (s *Server) Leases() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, held := range maps.All(s.leases) {
		lines = append(lines, fmt.Sprintf("lease %s of %s", name, held.owner))
	}
	return lines
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query := r.URL.Query()
	held, known := s.leases[query.Get("name")]
	switch verb, kind := path.Base(r.URL.Path), query.Get("type"); {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case verb == "acquire" && !strings.HasSuffix(kind, "-project") && kind != "aws-account":
		http.Error(w, fmt.Sprintf("resource type %q does not exist", kind), http.StatusNotFound)
	case verb == "acquire":
		s.leased++
		name := fmt.Sprint(kind, "-", s.leased)
		if s.leases == nil {
			s.leases = map[string]lease{}
		}
		s.leases[name] = lease{owner: query.Get("owner"), since: time.Now()}
		_, _ = fmt.Fprintf(w, `{"type": %q, "name": %q}`, kind, name)
	case !known || held.owner != query.Get("owner") || time.Since(held.since) < s.lag:
		http.Error(w, "owner mismatch", http.StatusUnauthorized)
	case verb == "release":
		delete(s.leases, query.Get("name"))
	}
}
