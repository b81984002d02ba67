// Package batch reads and writes the multipart body of a $batch request, and writes that of its answer.
//
// Clients disagree on line ends, blank lines, the case of header names and Content-Length. So the body is
// cut at its boundary lines alone, without a copy, which mime/multipart and net/http would neither allow nor do.
package batch

import (
	"bytes"
	"mime"
	"net/http"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// maxParts is one more than a change set may hold, which is enough to know that it holds too many.
const maxParts = entity.MaxBatchOps + 1

// Batch is either change sets or a single retrieve.
type Batch struct {
	// ChangeSet holds the requests of the first change set, up to one past the limit on their number.
	ChangeSet []Request
	// Surplus counts the change sets after the first.
	Surplus  int
	Retrieve *Request
}

// Request is one HTTP request within a batch.
type Request struct {
	Method string
	// Target is an absolute URL or a path, as it was sent.
	Target string
	Header Header
	// Body lacks the white space around it, which may be the sender's own or may belong to the framing.
	Body []byte
	// Untrimmed lacks only the line end that comes before the boundary.
	Untrimmed []byte
}

// Header is a block of header lines.
type Header string

// Values returns the values of the lines with the given name, in any case.
func (h Header) Values(name string) []string {
	var values []string
	for line := range strings.Lines(string(h)) {
		if len(line) > len(name) && line[len(name)] == ':' && strings.EqualFold(line[:len(name)], name) {
			values = append(values, strings.TrimSpace(line[len(name)+1:]))
		}
	}
	return values
}

// Get returns the first of Values, or "".
func (h Header) Get(name string) string {
	if values := h.Values(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func malformed(format string, args ...any) error {
	return errcode.New(errcode.InvalidInput, "The batch is malformed: "+format+".", args...)
}

// Parse reads a batch. The result shares memory with body, and an error is an *errcode.Error.
func Parse(contentType string, body []byte) (Batch, error) {
	boundary, ok := boundaryOf(contentType)
	if !ok {
		return Batch{}, malformed("its Content-Type must be multipart/mixed with a boundary, not %.100q", contentType)
	}
	parts, err := split(bytes.TrimPrefix(body, []byte("\ufeff")), boundary, holdsNoRequest)
	if err != nil {
		return Batch{}, err
	}
	if len(parts) == 0 || len(parts) == maxParts {
		return Batch{}, malformed("it must hold one change set or one GET")
	}
	var batch Batch
	for i, part := range parts {
		header, content, err := cutHeader(trimBlankLines(part))
		if err != nil {
			return Batch{}, err
		}
		switch boundary, isChangeSet := boundaryOf(header.Get("Content-Type")); {
		case !isChangeSet && len(parts) == 1:
			return parseRetrieve(content)
		case !isChangeSet:
			return Batch{}, malformed("a request outside a change set must be alone")
		case i > 0:
			batch.Surplus++
		default:
			if batch.ChangeSet, err = parseChangeSet(content, boundary); err != nil {
				return Batch{}, err
			}
		}
	}
	return batch, nil
}

// FirstTarget returns the target of a batch's first request without its query, or "". It parses nothing else.
func FirstTarget(body []byte) string {
	end := bytes.Index(body, []byte(" HTTP/1.1"))
	if end < 0 {
		return ""
	}
	_, target, _ := bytes.Cut(body[bytes.LastIndexByte(body[:end], '\n')+1:end], []byte(" "))
	target, _, _ = bytes.Cut(target, []byte("?"))
	return string(target)
}

func parseRetrieve(content []byte) (Batch, error) {
	request, err := parseRequest(content)
	if err != nil {
		return Batch{}, err
	}
	if request.Method != http.MethodGet {
		return Batch{}, malformed("only a GET may stand outside a change set, not %.20q", request.Method)
	}
	return Batch{Retrieve: &request}, nil
}

func parseChangeSet(content []byte, boundary string) ([]Request, error) {
	parts, err := split(content, boundary, isBlank)
	if err != nil {
		return nil, err
	}
	requests := make([]Request, len(parts))
	for i, part := range parts {
		_, message, err := cutHeader(trimBlankLines(part))
		if err != nil {
			return nil, err
		}
		if requests[i], err = parseRequest(message); err != nil {
			return nil, err
		}
	}
	return requests, nil
}

func parseRequest(message []byte) (Request, error) {
	first, rest, _ := bytes.Cut(trimBlankLines(message), []byte("\n"))
	line := string(bytes.TrimSpace(first))
	method, target, _ := strings.Cut(line, " ")
	// The target may have spaces of its own, since not every client encodes keys.
	target, ok := strings.CutSuffix(target, " HTTP/1.1")
	if !ok {
		return Request{}, malformed("%.100q is not a request line such as POST URL HTTP/1.1", line)
	}
	header, body, err := cutHeader(rest)
	// Other bodies are read as JSON, which refuses these lines.
	ignoresBody := method == http.MethodDelete || method == http.MethodGet || header.Get("X-Http-Method") == http.MethodDelete
	if ignoresBody && !holdsNoRequest(body) {
		return Request{}, malformed("the body of %.100q holds a boundary or another request", line)
	}
	_, untrimmed, _ := bytes.Cut(body, []byte("\n")) // The blank line after the headers.
	untrimmed = bytes.TrimSuffix(bytes.TrimSuffix(untrimmed, []byte("\n")), []byte("\r"))
	return Request{method, target, header, bytes.TrimSpace(body), untrimmed}, err
}

func boundaryOf(contentType string) (string, bool) {
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	boundary := parameters["boundary"]
	return boundary, err == nil && mediaType == "multipart/mixed" && boundary != ""
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

// holdsNoRequest reports whether text has neither a boundary nor a request line, so that ignoring it loses no operation.
func holdsNoRequest(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); bytes.HasPrefix(line, []byte("--")) || bytes.Contains(line, []byte(" HTTP/1.")) {
			return false
		}
	}
	return true
}

func trimBlankLines(text []byte) []byte { return bytes.TrimLeft(text, "\r\n") }

// cutHeader cuts text at its first blank line. It refuses a line that is no header, because
// overlooking an If-Match would make a conditional write unconditional.
func cutHeader(text []byte) (Header, []byte, error) {
	size := 0
	for line := range bytes.Lines(text) {
		field := bytes.TrimRight(line, " \t\r\n")
		if len(field) == 0 {
			break
		}
		name, value, found := bytes.Cut(field, []byte(":"))
		if !found || bytes.ContainsAny(name, " \t\r\"{") || bytes.IndexByte(value, '\r') >= 0 {
			return "", nil, malformed("%.100q is not a header, and no blank line comes before it", field)
		}
		size += len(line)
	}
	return Header(text[:size]), text[size:], nil
}

// split returns the parts between boundary lines that are not blank, up to maxParts.
// What comes before the first boundary or after the last must be ignorable.
func split(body []byte, boundary string, ignorable func([]byte) bool) ([][]byte, error) {
	delimiter := []byte("--" + boundary)
	var parts [][]byte
	start, end := -1, 0
	for line := range bytes.Lines(body) {
		lineStart := end
		end += len(line)
		rest, found := bytes.CutPrefix(line, delimiter)
		if !found {
			continue
		}
		rest, last := bytes.CutPrefix(rest, []byte("--"))
		if len(bytes.TrimSpace(rest)) > 0 {
			continue
		}
		if start < 0 && !ignorable(body[:lineStart]) {
			return nil, malformed("%.100q comes before the first boundary %.100q", bytes.TrimSpace(body[:lineStart]), delimiter)
		}
		if last && !ignorable(body[end:]) {
			return nil, malformed("%.100q comes after the closing boundary %.100q", bytes.TrimSpace(body[end:]), bytes.TrimSpace(line))
		}
		if start >= 0 && len(bytes.TrimSpace(body[start:lineStart])) > 0 {
			parts = append(parts, body[start:lineStart])
		}
		if last || len(parts) == maxParts {
			return parts, nil
		}
		start = end
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, nil
	}
	return nil, malformed("the closing boundary %.100q is missing", "--"+boundary+"--")
}
