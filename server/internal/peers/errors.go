package peers

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/errcode"
)

// Status turns a router's error into what a service of the cluster port answers. It leaves nil, and a status, as they are.
func Status(err error) error {
	if _, is := status.FromError(err); is {
		return err
	}
	switch failure := errcode.From(err); failure.Code {
	case errcode.ResourceNotFound:
		return status.Error(codes.NotFound, failure.Message)
	case errcode.InvalidInput:
		return status.Error(codes.InvalidArgument, failure.Message)
	case errcode.MomentNotKept:
		return status.Error(codes.OutOfRange, failure.Message)
	default:
		return status.Error(codes.Aborted, failure.Message)
	}
}

// Explain puts a failed call into an operator's words. gRPC gives a connection's failure only as text.
func Explain(err error) string {
	switch {
	case says(err, errUnknownCredential.Error()):
		return errUnknownCredential.Error()
	case says(err, "refused"):
		return "connection refused"
	case says(err, "handshake failed", "tls:"):
		return "it has another cluster secret, or that is not a node's --port"
	default:
		return status.Convert(err).Message()
	}
}

// ExplainLink is Explain for a link. A standby stores the words, so they don't change from one try to the next.
func ExplainLink(err error) string {
	switch {
	case says(err, "tls:"):
		return "it does not know the link, which has been revoked or is another cluster's, or that is not a node's cluster port"
	case status.Code(err) == codes.DeadlineExceeded, !says(err, "refused") && says(err, "connection error", "error reading from server", "keepalive"):
		return "it does not answer"
	default:
		return Explain(err)
	}
}

func says(err error, texts ...string) bool {
	message := status.Convert(err).Message()
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}
