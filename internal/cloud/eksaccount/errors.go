package eksaccount

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
)

func codeOf(err error) (code, message string) {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode(), answer.ErrorMessage()
	}
	return "", ""
}

// HasCode reports whether AWS answered with one of these error codes.
func HasCode(err error, codes ...string) bool {
	code, _ := codeOf(err)
	return slices.Contains(codes, code)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// isNotFound covers each service's way to say that there is no such thing.
func isNotFound(err error) bool {
	code, message := codeOf(err)
	return strings.Contains(code, "NotFound") || code == "NoSuchEntity" ||
		code == "ClientException" && strings.Contains(message, "No cluster found") ||
		code == "ValidationError" && strings.Contains(message, "not found")
}

// UnlessGone drops an error that says that there is no such thing.
func UnlessGone(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

// ErrorOf drops a call's reply.
func ErrorOf[T any](_ *T, err error) error { return err }

// IsTaken reports that a name is in use, perhaps by an earlier attempt of ours.
func IsTaken(err error) bool {
	code, message := codeOf(err)
	return strings.Contains(code, "AlreadyExists") ||
		code == "ResourceInUseException" && containsAny(message, "already exists", "already in use")
}

// IsLag reports that one part of AWS has not yet heard of what another has made.
func IsLag(err error) bool {
	switch code, message := codeOf(err); code {
	case "InvalidParameterException":
		return containsAny(message, "does not exist", "Error in role params", "could not be assumed",
			"doesn't have the Amazon EKS Managed Policies",
			"policy must include", "invalid principal", "CREATE_FAILED")
	case "InvalidParameterValue": // a gateway's attachment does not show yet
		return strings.Contains(message, "different networks")
	case "ValidationError":
		return containsAny(message, "Invalid IAM Instance Profile", "does not exist")
	default:
		return strings.HasSuffix(code, ".NotFound") || code == "NatGatewayNotFound" || code == "Gateway.NotAttached" ||
			code == "NoSuchEntity" || code == "ResourcePropagationDelayException"
	}
}

// IsDenied reports that the caller lacks the right.
func IsDenied(err error) bool {
	return HasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

// isBusy reports that EKS is running an update of its own, which it does while it shows ACTIVE.
func isBusy(err error) bool {
	code, message := codeOf(err)
	return code == "ResourceInUseException" && strings.Contains(message, "in progress")
}

// Reason leaves out the request's id, so that the same trouble reads the same each time.
func Reason(err error) string {
	if code, message := codeOf(err); code != "" {
		return code + ": " + message
	}
	return err.Error()
}

// IsTransient reports an error that the SDK would retry.
func IsTransient(err error) bool { return newRetryer().IsErrorRetryable(err) }

// isOutage reports that a call to AWS outlasted the SDK's retries.
func isOutage(err error) bool {
	_, fromAWS := errors.AsType[*smithy.OperationError](err)
	return fromAWS && IsTransient(err)
}

// WasRefused reports that a call certainly had no effect. After any other failure, it may have had one.
func WasRefused(err error) bool {
	answer, ok := errors.AsType[*awshttp.ResponseError](err)
	return ok && answer.HTTPStatusCode() >= http.StatusBadRequest && answer.HTTPStatusCode() < http.StatusInternalServerError ||
		HasCode(err, "RequestLimitExceeded") // EC2 throttles with a 503
}

// isBlocked reports that a deletion may work once something else has gone.
func isBlocked(err error) bool {
	code, _ := codeOf(err)
	return containsAny(code, "InUse", "DependencyViolation", "DeleteConflict", "ScalingActivityInProgress")
}
