package rest

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"trestle/router/admission"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

const (
	maxClientRequestIDBytes = 1 << 10

	// An answer of this size fits in a socket's buffer.
	unwatchedBytes = 4 << 10

	maxDiscardBytes = 64 << 20
	discardTimeout  = 10 * time.Second
)

type response = batch.Response

func newResponse(status int) response {
	// There is room for every header of a usual answer.
	return response{Status: status, Header: make([]batch.Field, 0, 12)}
}

func content(status int, contentType string, body []byte) response {
	answer := newResponse(status)
	answer.Add("Content-Type", contentType)
	answer.Body = body
	return answer
}

// encoder returns an encoder for the format and the properties that req asks for.
func (c *call) encoder(req *request) (e odata.Encoder, err error) {
	e = odata.Encoder{Base: c.base, Account: c.account}
	if e.Level, err = odata.Negotiate(cmp.Or(req.query.Get("$format"), req.header.Get("Accept"))); err != nil {
		return e, err
	}
	if req.method == http.MethodGet && req.query.Has("$select") {
		e.Select, err = odata.ParseSelect(req.query.Get("$select"))
	}
	return e, err
}

const (
	returnContent   = "return-content"
	returnNoContent = "return-no-content"
)

// preference returns returnContent or returnNoContent if the request states one, and otherwise "".
func (r *request) preference() string {
	for _, item := range listItems(r.header.Values("Prefer")) {
		if item = strings.ToLower(item); item == returnContent || item == returnNoContent {
			return item
		}
	}
	return ""
}

// created answers a request that has made the resource at path, with its JSON unless the request prefers none.
func (c *call) created(req *request, path string, level odata.Level, body func() []byte) response {
	location, preference := c.base+"/"+path, req.preference()
	var answer response
	if preference == returnNoContent {
		answer = newResponse(http.StatusNoContent)
		answer.Add("DataServiceId", location)
	} else {
		answer = content(http.StatusCreated, level.ContentType(), body())
	}
	answer.Add("Location", location)
	answer.Add("Preference-Applied", preference)
	return answer
}

func (c *call) send(answer response) {
	answer.Add("x-ms-request-id", c.id)
	answer.Add("x-ms-version", cmp.Or(c.http.Header.Get(versionHeader), defaultVersion))
	if id := c.http.Header.Get("X-Ms-Client-Request-Id"); len(id) <= maxClientRequestIDBytes {
		answer.Add("x-ms-client-request-id", id)
	}
	answer.Add("Cache-Control", "no-cache")
	answer.Add("X-Content-Type-Options", "nosniff")
	c.addCORS(&answer)
	// Closing keeps net/http from waiting for an unread body, and lets other clients in when the port is at its limit.
	if !c.bodyRead || c.conn.Crowded() {
		answer.Add("Connection", "close")
	}

	header, values := c.writer.Header(), make([]string, len(answer.Header))
	for i, field := range answer.Header {
		values[i] = field.Value
		header[field.Name] = values[i : i+1 : i+1]
	}
	out := sender{call: c, status: answer.Status}
	defer out.stopWatching()
	var err error
	if answer.Stream == nil {
		c.room.Keep(cap(answer.Body) + len(c.http.RequestURI))
		err = out.emit(answer.Body, true)
	} else {
		c.room.Keep(answer.Stream.Holds + len(c.http.RequestURI))
		err = answer.Stream.Write(out.emit)
	}
	if err == nil && !c.bodyRead {
		c.discardBody()
	}
}

// sender writes a body. It watches for a slow client, which would pin the request's memory.
type sender struct {
	*call
	status int
	begun  bool
	watch  *admission.Watch
}

func (s *sender) emit(piece []byte, last bool) error {
	if !s.begun {
		if s.begun = true; last && s.status != http.StatusNoContent {
			s.writer.Header()["Content-Length"] = []string{strconv.Itoa(len(piece))}
		}
		s.writer.WriteHeader(s.status)
		if s.room != nil && len(piece) > unwatchedBytes {
			control := http.NewResponseController(s.writer)
			s.watch = s.room.Watch(func() { _ = control.SetWriteDeadline(time.Now()) }) // If it fails, the connection has.
		}
	}
	for part := range slices.Chunk(piece, 2*odata.PieceBytes) {
		if _, err := s.writer.Write(part); err != nil {
			return err
		}
		if s.watch != nil {
			s.watch.Moved(len(part))
		}
	}
	return nil
}

func (s *sender) stopWatching() {
	if s.watch != nil {
		s.watch.Stop()
	}
}

// discardBody lets a client finish sending a request that has been refused. Many read
// nothing until then, and would see a reset connection, and retry, instead of the refusal.
func (c *call) discardBody() {
	control := http.NewResponseController(c.writer)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(discardTimeout)) == nil {
		_, _ = io.CopyN(io.Discard, c.http.Body, maxDiscardBytes) // The connection closes whatever happens.
	}
}
