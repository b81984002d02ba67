package rest

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"trestle/server/rest/batch"
	"trestle/server/rest/odata"
)

const (
	maxClientRequestIDBytes = 1 << 10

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
	if answer.Status != http.StatusNoContent {
		answer.Add("Content-Length", strconv.Itoa(len(answer.Body)))
	}
	c.addCORS(&answer)
	if !c.bodyRead {
		// Otherwise net/http would wait for the body before it answered.
		answer.Add("Connection", "close")
	}

	header, values := c.writer.Header(), make([]string, len(answer.Header))
	for i, field := range answer.Header {
		values[i] = field.Value
		header[field.Name] = values[i : i+1 : i+1]
	}
	c.writer.WriteHeader(answer.Status)
	if _, err := c.writer.Write(answer.Body); err == nil && !c.bodyRead {
		c.discardBody()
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
