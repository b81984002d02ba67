package rest

import (
	"context"
	"net/http"

	"trestle/proto/errcode"
	"trestle/server/internal/odata"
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
