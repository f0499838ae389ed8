package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Request is an entry of the audit log.
type Request struct{ auditv1.Event }

// Requests returns a user's requests to all the apiservers, in order.
func (l *Lab) Requests(user string) ([]Request, error) {
	var requests []Request
	for replica := range l.Local.Servers() {
		log, err := os.ReadFile(l.Local.AuditLog(replica))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(log) {
			var request Request
			// The last line may be half written.
			if !bytes.Contains(line, []byte(`"`+user+`"`)) || json.Unmarshal(line, &request) != nil || request.User.Username != user {
				continue
			}
			// A watch is logged as it starts and as it ends.
			if (request.Stage == auditv1.StageResponseStarted) == (request.Verb == "watch") {
				requests = append(requests, request)
			}
		}
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp.Time) })
	return requests, nil
}

// IsWrite reports whether the request asked to store, change or delete something, and not as a dry run.
func (r Request) IsWrite() bool {
	switch {
	case r.ObjectRef == nil, slices.Contains([]string{"get", "list", "watch"}, r.Verb):
		return false
	case strings.HasSuffix(r.ObjectRef.Resource, "reviews"), slices.Contains([]string{"proxy", "portforward"}, r.ObjectRef.Subresource):
		return false
	case r.Verb == "delete" && r.RequestObject != nil:
		return !bytes.Contains(r.RequestObject.Raw, []byte(`"dryRun"`)) // a body overrides the query
	}
	return !strings.Contains(r.RequestURI, "dryRun=All")
}
