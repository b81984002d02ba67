package restclient

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// RefusalError is an answer with an error status, or a batch with such an operation. Its texts are redacted.
type RefusalError struct {
	Status        int
	Code, Message string
}

// Errors come as JSON or as XML, alone or in a batch, and not always well formed.
var (
	errorCode    = regexp.MustCompile(`(?i)(?:"code"\s*:\s*"|[<:]code>)(\w{1,64})`)
	errorMessage = regexp.MustCompile(`(?i)"value"\s*:\s*("(?:[^"\\]|\\.)*")|[<:]message[^>]*>([^<]*)`)
)

// NewRefusal reads the code and the message in the body of an answer.
func NewRefusal(status int, body []byte) *RefusalError {
	r := &RefusalError{Status: status, Code: http.StatusText(status)}
	if found := errorCode.FindSubmatch(body); found != nil {
		r.Code = Redact(string(found[1]))
	}
	if found := errorMessage.FindSubmatch(body); found != nil {
		fromJSON, _ := strconv.Unquote(strings.ReplaceAll(string(found[1]), `\/`, "/")) // The code is enough, if this fails.
		firstLine, _, _ := strings.Cut(fromJSON+string(found[2]), "\n")
		r.Message = strings.TrimSuffix(Redact(firstLine), ".")
	}
	return r
}

func (r *RefusalError) Error() string {
	if r.Message == "" {
		return fmt.Sprintf("answered %d %s", r.Status, r.Code)
	}
	return fmt.Sprintf("answered %d %s (%.300s)", r.Status, r.Code, r.Message)
}

// UnconfirmedError is the answer to a batch that neither refuses it nor confirms each of its writes.
type UnconfirmedError struct{ Confirmed, Writes int }

func (e *UnconfirmedError) Error() string {
	return fmt.Sprintf("confirmed %d of a batch's %d writes", e.Confirmed, e.Writes)
}

var failedOperation = regexp.MustCompile(`(?m)^HTTP/1\.1 ([3-5]\d\d) `)

// checkBatchAnswer looks only at status lines, so it takes any service's way of framing the parts.
func checkBatchAnswer(answer []byte, writes int) error {
	const success = "\nHTTP/1.1 20"
	confirmed := bytes.Count(answer, []byte(success))
	if bytes.HasPrefix(answer, []byte(success[1:])) {
		confirmed++
	}
	if confirmed == writes {
		return nil
	}
	if failed := failedOperation.FindSubmatch(answer); failed != nil {
		status, _ := strconv.Atoi(string(failed[1])) // It is three digits.
		return NewRefusal(status, answer)
	}
	return &UnconfirmedError{confirmed, writes}
}

// secretLike matches 30 bytes or more in base64, which may be escaped for a URL. Keys and signatures have at least 32.
var secretLike = regexp.MustCompile(`[A-Za-z0-9+/%]{40,}=*`)

// Redact hides whatever could be a key or a signature, in text that may quote a request or a command line.
func Redact(text string) string { return secretLike.ReplaceAllString(text, "[hidden]") }
