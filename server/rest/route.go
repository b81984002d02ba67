package rest

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"trestle/partition/errcode"
	"trestle/server/rest/batch"
	"trestle/server/rest/odata"
)

func (c *call) route(ctx context.Context, req *request) (response, error) {
	// A batch may be a read, so it checks for itself.
	if req.method != http.MethodGet && req.Kind != odata.Batch {
		if err := c.checkWritable(); err != nil {
			return response{}, err
		}
	}
	if req.query.Has("comp") || req.Kind == odata.Service {
		return c.routeSettings(ctx, req)
	}
	switch {
	case req.is(http.MethodGet, odata.Entity):
		return c.getEntity(ctx, req)
	case req.is(http.MethodGet, odata.Entities):
		return c.queryEntities(ctx, req)
	case req.Kind == odata.Entity || req.Kind == odata.Entities:
		return c.writeEntity(ctx, req)
	case req.is(http.MethodPost, odata.Batch):
		return c.runBatch(ctx, req)
	case req.is(http.MethodGet, odata.Tables):
		return c.listTables(ctx, req)
	case req.is(http.MethodPost, odata.Tables):
		return c.createTable(ctx, req)
	case req.is(http.MethodGet, odata.Table):
		return c.getTable(ctx, req)
	case req.is(http.MethodDelete, odata.Table):
		return c.deleteTable(ctx, req)
	}
	return response{}, req.unsupportedMethod()
}

func (r *request) is(method string, kind odata.Kind) bool {
	return r.method == method && r.Kind == kind
}

func (r *request) unsupportedMethod() error {
	return errcode.New(errcode.UnsupportedHTTPVerb, "This resource does not take the method %.20q.", r.method)
}

func (c *call) checkWritable() error {
	if c.secondary {
		return errcode.New(errcode.InsufficientAccountPermissions, "The secondary endpoint is read-only.")
	}
	return nil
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
