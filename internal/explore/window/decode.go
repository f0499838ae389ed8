package window

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/phasegate/phasegate/internal/kube"
)

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// decodeRequest leaves the body to be read again.
func decodeRequest(incoming *http.Request) (*Request, error) {
	info, _ := requestInfos.NewRequestInfo(incoming) // the apiserver will refuse what cannot be parsed
	r := &Request{RequestInfo: *info, query: incoming.URL.Query(), header: incoming.Header.Clone(), began: time.Now()}
	r.dryRun = r.query.Has("dryRun")
	r.user = userOf(incoming)
	if !r.IsResourceRequest || r.isRead() || r.reachesPod() {
		return r, nil
	}
	body, err := reread(&incoming.Body)
	switch {
	case r.isReview():
		r.user = cmp.Or(reviewed(body).user, r.user)
	case strings.HasPrefix(r.Verb, "delete") && len(body) > 0:
		r.dryRun = bytes.Contains(body, []byte(metav1.DryRunAll)) // a body overrides the query
	default:
		head := headOf(body)
		r.kind = strings.ToLower(head.Kind)
		r.Name = cmp.Or(r.Name, head.Name)
	}
	return r, err
}

func reread(body *io.ReadCloser) ([]byte, error) {
	defer (*body).Close()
	content, err := io.ReadAll(*body)
	*body = io.NopCloser(bytes.NewReader(content))
	return content, err
}

// headOf returns the type and the metadata of an object in any encoding, or zero values for anything else.
func headOf(body []byte) (head metav1.PartialObjectMetadata) {
	var envelope runtime.Unknown
	if wrapped, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); isProtobuf && envelope.Unmarshal(wrapped) == nil {
		_ = head.Unmarshal(envelope.Raw) // every kind has its metadata first
		head.Kind = envelope.Kind
	} else if json.Unmarshal(body, &head) != nil {
		_ = yaml.Unmarshal(body, &head)
	}
	return head
}

// userOf reads a token without verifying it, which the apiserver does.
func userOf(incoming *http.Request) string {
	if user := incoming.Header.Get("Impersonate-User"); user != "" {
		return user
	}
	if certificates := incoming.TLS.PeerCertificates; len(certificates) > 0 {
		return strings.TrimPrefix(certificates[0].Subject.CommonName, commandUser)
	}
	var claims struct {
		Subject string `json:"sub"`
	}
	if parts := strings.Split(incoming.Header.Get("Authorization"), "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return claims.Subject
}

type review struct {
	// user is empty in a review of the caller's own access.
	user   string
	denied bool
}

func reviewed(body []byte) review {
	about := func(spec authorizationv1.SubjectAccessReviewSpec) string {
		return cmp.Or(spec.User, strings.Join(spec.Groups, ","))
	}
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // any other kind is no access review
	switch one := decoded.(type) {
	case *authorizationv1.SelfSubjectAccessReview:
		return review{denied: !one.Status.Allowed}
	case *authorizationv1.SubjectAccessReview:
		return review{about(one.Spec), !one.Status.Allowed}
	case *authorizationv1.LocalSubjectAccessReview:
		return review{about(one.Spec), !one.Status.Allowed}
	}
	return review{}
}

// answer is what the stage needs of a response.
type answer struct {
	code           int
	message        string
	denied, pruned bool
}

// decodeAnswer leaves the body to be read again.
func decodeAnswer(r *Request, response *http.Response) (answer, error) {
	got := answer{code: response.StatusCode}
	got.pruned = slices.ContainsFunc(response.Header.Values("Warning"), func(warning string) bool {
		return strings.Contains(warning, "unknown field")
	})
	if got.code < http.StatusBadRequest && !r.isReview() {
		return got, nil
	}
	body, err := reread(&response.Body)
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // the code alone is an answer
	if status, ok := decoded.(*metav1.Status); ok {
		got.message = status.Message
	}
	got.denied = kube.NamesMissingRight(got.message) || r.isReview() && reviewed(body).denied
	return got, err
}
