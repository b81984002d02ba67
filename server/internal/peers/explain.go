package peers

import (
	"strings"

	"google.golang.org/grpc/status"
)

// Explain puts a failed call into an operator's words. gRPC gives a connection's failure only as text.
func Explain(err error) string {
	switch message := status.Convert(err).Message(); {
	case strings.Contains(message, "refused"):
		return "connection refused"
	case strings.Contains(message, "handshake failed"), strings.Contains(message, "tls:"):
		return "it has another cluster secret, or that is not a node's --port"
	default:
		return message
	}
}
