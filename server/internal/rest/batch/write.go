package batch

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"

	"github.com/google/uuid"
)

const (
	multipartType = "multipart/mixed; boundary="
	partHeader    = "\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n"

	// A boundary starts a line, and a client's JSON has no line breaks. So no entity can imitate these.
	requestBoundary   = "batch_3d1c7a52-90be-4f08-a6d4-5e27c8b1f943"
	changeSetBoundary = "changeset_84f2b6e0-1c7d-4a39-b5e8-d09a63f7c21e"

	// RequestType is the Content-Type of what AppendRequest writes.
	RequestType = multipartType + requestBoundary
)

// AppendRequest appends the body of a batch with one change set. appendPart appends the ith HTTP request of the set.
func AppendRequest(dst []byte, parts int, appendPart func(dst []byte, i int) []byte) []byte {
	dst = append(dst, "--"+requestBoundary+"\r\nContent-Type: "+multipartType+changeSetBoundary+"\r\n\r\n"...)
	for i := range parts {
		dst = append(appendPart(append(dst, "--"+changeSetBoundary+partHeader+"\r\n"...), i), "\r\n"...)
	}
	return append(dst, "--"+changeSetBoundary+"--\r\n--"+requestBoundary+"--\r\n"...)
}

// Response is an HTTP response, within a batch or on its own.
type Response struct {
	Status int
	Header []Field
	Body   []byte
	// Stream, if set, is sent instead of Body.
	Stream *Stream
}

// Stream is a body that is made as it is sent.
type Stream struct {
	// Holds is the bytes of memory that the stream keeps until it has been sent.
	Holds int
	// Write calls emit with each piece, which is valid only during the call.
	Write func(emit func(piece []byte, last bool) error) error
}

// Field is a header. Its name is sent as it is spelt, since some SDKs match on the spelling.
type Field struct{ Name, Value string }

// Add appends a header, unless its value is empty.
func (r *Response) Add(name, value string) {
	if value != "" {
		r.Header = append(r.Header, Field{name, value})
	}
}

// Writer builds the answer to a batch. SDKs look for the prefixes of its boundaries, and for CRLF.
type Writer struct {
	boundary string
	body     bytes.Buffer
	// stream, if set, belongs at streamAt in body.
	stream   *Stream
	streamAt int
}

// NewWriter starts an answer.
func NewWriter() *Writer { return &Writer{boundary: "batchresponse_" + uuid.NewString()} }

func (w *Writer) line(pieces ...string) {
	for _, piece := range pieces {
		w.body.WriteString(piece)
	}
	w.body.WriteString("\r\n")
}

// ChangeSet adds the responses to one change set.
func (w *Writer) ChangeSet(responses ...Response) {
	boundary := "changesetresponse_" + uuid.NewString()
	w.line("--", w.boundary, "\r\nContent-Type: ", multipartType, boundary, "\r\n")
	for _, response := range responses {
		w.part(boundary, response)
	}
	w.line("--", boundary, "--")
}

// Single adds a response that belongs to no change set.
func (w *Writer) Single(response Response) { w.part(w.boundary, response) }

func (w *Writer) part(boundary string, response Response) {
	w.line("--", boundary, partHeader)
	w.line("HTTP/1.1 ", strconv.Itoa(response.Status), " ", http.StatusText(response.Status))
	for _, field := range response.Header {
		w.line(field.Name, ": ", field.Value)
	}
	w.line()
	w.body.Write(response.Body)
	if response.Stream != nil {
		w.stream, w.streamAt = response.Stream, w.body.Len()
	}
	w.line()
}

// Finish returns the whole answer.
func (w *Writer) Finish() Response {
	w.line("--", w.boundary, "--")
	answer := Response{Status: http.StatusAccepted, Header: []Field{{"Content-Type", multipartType + w.boundary}}}
	if w.stream == nil {
		answer.Body = w.body.Bytes()
		return answer
	}
	before, after := w.body.Bytes()[:w.streamAt], w.body.Bytes()[w.streamAt:]
	answer.Stream = &Stream{Holds: w.stream.Holds + w.body.Len(), Write: func(emit func([]byte, bool) error) error {
		return w.stream.Write(func(piece []byte, last bool) error {
			if piece, before = slices.Concat(before, piece), nil; last {
				piece = append(piece, after...)
			}
			return emit(piece, last)
		})
	}}
	return answer
}
