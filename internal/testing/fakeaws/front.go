package fakeaws

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Call is a request that reached the account.
type Call struct {
	// Action is as in an IAM policy, such as ec2:CreateVpc.
	Action string
	Header http.Header
	// Content is the path, then the body.
	Content string
}

// Mutates reports whether the call could change anything.
func (c Call) Mutates() bool {
	_, verb, _ := strings.Cut(c.Action, ":")
	return !slices.ContainsFunc([]string{"Describe", "List", "Get", "Simulate", "GET", "HEAD"}, func(prefix string) bool {
		return strings.HasPrefix(verb, prefix)
	})
}

// Fault is what happens to a call.
type Fault int

// The faults. Only with NoFault and LoseReply is the call carried out.
const (
	NoFault Fault = iota
	Deny
	Throttle
	ServerError
	LoseRequest
	LoseReply
)

// Intercept has each call's fault chosen, one call at a time. The function must not call the account. Nil ends it.
func (a *AWS) Intercept(choose func(Call) Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept = choose
}

// Calls are all so far, in order.
func (a *AWS) Calls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

var signedService = regexp.MustCompile(`Credential=[^/]+/\d+/[^/]+/([^/]+)/`)

func (a *AWS) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	signed := signedService.FindStringSubmatch(r.Header.Get("Authorization"))
	if err != nil || signed == nil {
		http.Error(w, "the request is not signed", http.StatusForbidden)
		return
	}
	service := signed[1]
	r = r.WithContext(a.life) // a call goes on when its caller has gone
	r.Body = io.NopCloser(bytes.NewReader(body))
	form, _ := url.ParseQuery(string(body)) // not every service sends one
	call := Call{Action: service + ":" + r.Method, Header: r.Header.Clone(), Content: r.URL.Path + " " + string(body)}
	if handler, _ := a.routes.Handler(r); service == "eks" {
		if known, ok := handler.(operation); ok {
			call.Action = "eks:" + known.name
		}
	} else if _, verb, targeted := strings.Cut(r.Header.Get("X-Amz-Target"), "."); targeted {
		call.Action = service + ":" + verb
	} else if service != "s3" && form.Has("Action") {
		call.Action = service + ":" + form.Get("Action")
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	reply := httptest.NewRecorder()
	fault := a.admit(call)
	switch {
	case fault == LoseRequest:
	case fault != NoFault && fault != LoseReply:
		errorFor(fault, service, call).write(reply, service)
	case service == "eks":
		a.routes.ServeHTTP(reply, r)
	default:
		a.serveMoto(reply, r, call.Action, form, body)
	}
	if fault == LoseRequest || fault == LoseReply {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // the caller has hung up
}

func (a *AWS) admit(call Call) Fault {
	a.calls = append(a.calls, call)
	if call.Action == a.behaviour.BreakEndpointAt {
		for _, c := range a.clusters {
			c.plane.breakEndpoint()
		}
	}
	if every := a.behaviour.ThrottleEvery; every > 0 && len(a.calls)%every == 0 {
		return Throttle
	} else if a.intercept != nil {
		return a.intercept(call)
	}
	return NoFault
}

// apiError is an error as AWS sends it.
type apiError struct {
	status        int
	code, message string
	validZones    []string
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func refusal(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func errorFor(fault Fault, service string, call Call) *apiError {
	pick := func(eks, ec2, other string) string {
		if speaksJSON(service) {
			return eks
		} else if service == "ec2" {
			return ec2
		}
		return other
	}
	switch {
	case fault == Deny:
		return refusal(http.StatusForbidden, pick("AccessDeniedException", "UnauthorizedOperation", "AccessDenied"),
			"You are not authorized to perform %s", call.Action)
	case fault == Throttle && speaksJSON(service):
		return refusal(http.StatusTooManyRequests, "ThrottlingException", "Rate exceeded")
	case fault == Throttle && service == "ec2":
		return refusal(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
	case fault == Throttle:
		return refusal(http.StatusBadRequest, "Throttling", "Rate exceeded")
	}
	return refusal(http.StatusInternalServerError, pick("ServerException", "InternalError", "InternalFailure"),
		"An internal error has occurred")
}

func speaksJSON(service string) bool {
	return service == "eks" || service == "ssm" || service == "logs"
}

func (e *apiError) write(w http.ResponseWriter, service string) {
	if speaksJSON(service) {
		w.Header().Set("X-Amzn-ErrorType", e.code)
		writeJSON(w, e.status, object{"message": e.message, "validZones": e.validZones})
		return
	}
	var message bytes.Buffer
	_ = xml.EscapeText(&message, []byte(e.message)) // a buffer cannot fail
	envelope := "<ErrorResponse>%s</ErrorResponse>"
	if service == "ec2" {
		envelope = "<Response><Errors>%s</Errors></Response>"
	}
	w.WriteHeader(e.status)
	_, _ = fmt.Fprintf(w, envelope, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", e.code, &message))
}

// Deny is an Intercept that refuses some actions. It returns what ends it.
func (a *AWS) Deny(actions ...string) (allow func()) {
	a.Intercept(func(call Call) Fault {
		if slices.Contains(actions, call.Action) {
			return Deny
		}
		return NoFault
	})
	return func() { a.Intercept(nil) }
}
