package tablecopy

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// refusalError is an answer that says no.
type refusalError struct {
	status        int
	code, message string
}

// Errors come as JSON or as XML, alone or in a batch, and not always well formed.
var (
	errorCode    = regexp.MustCompile(`(?i)(?:"code"\s*:\s*"|[<:]code>)(\w{1,64})`)
	errorMessage = regexp.MustCompile(`(?i)"value"\s*:\s*("(?:[^"\\]|\\.)*")|[<:]message[^>]*>([^<]*)`)
)

func newRefusal(status int, body []byte) *refusalError {
	r := &refusalError{status: status, code: http.StatusText(status)}
	if found := errorCode.FindSubmatch(body); found != nil {
		r.code = Redact(string(found[1]))
	}
	if found := errorMessage.FindSubmatch(body); found != nil {
		fromJSON, _ := strconv.Unquote(strings.ReplaceAll(string(found[1]), `\/`, "/")) // The code is enough, if this fails.
		firstLine, _, _ := strings.Cut(fromJSON+string(found[2]), "\n")
		r.message = strings.TrimSuffix(Redact(firstLine), ".")
	}
	return r
}

func (r *refusalError) Error() string {
	if r.message == "" {
		return fmt.Sprintf("answered %d %s", r.status, r.code)
	}
	return fmt.Sprintf("answered %d %s (%.300s)", r.status, r.code, r.message)
}

func (r *refusalError) mayPass() bool {
	switch r.status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return r.code == "TableBeingDeleted"
}

func hasCode(err error, code string) bool {
	refused, ok := errors.AsType[*refusalError](err)
	return ok && refused.code == code
}

// secretLike matches 30 bytes or more in base64, which may be escaped for a URL. Keys and signatures have at least 32.
var secretLike = regexp.MustCompile(`[A-Za-z0-9+/%]{40,}=*`)

// Redact hides whatever could be a key or a signature, in text that may quote a request or a command line.
func Redact(text string) string { return secretLike.ReplaceAllString(text, "[hidden]") }
