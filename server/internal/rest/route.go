package rest

import (
	"context"
	"net/http"

	"trestle/proto/errcode"
	"trestle/server/internal/monitor"
	"trestle/server/internal/odata"
)

func (c *call) route(ctx context.Context, req *request) (response, error) {
	// A batch may be a read, so it checks for itself.
	if req.method != http.MethodGet && req.Kind != odata.Batch {
		if err := c.checkWritable(ctx); err != nil {
			return response{}, err
		}
	}
	switch req.operation() {
	case monitor.Settings:
		return c.routeSettings(ctx, req)
	case monitor.Get:
		return c.getEntity(ctx, req)
	case monitor.Query:
		return c.queryEntities(ctx, req)
	case monitor.Changes:
		return c.readChanges(ctx, req)
	case monitor.Write:
		return c.writeEntity(ctx, req)
	case monitor.Batch:
		return c.runBatch(ctx, req)
	case monitor.ListTables:
		if req.Kind == odata.Table {
			return c.getTable(ctx, req)
		}
		return c.listTables(ctx, req)
	case monitor.CreateTable:
		return c.createTable(ctx, req)
	case monitor.DeleteTable:
		return c.deleteTable(ctx, req)
	}
	return response{}, req.unsupportedMethod()
}

// operation names what route will do with the request.
func (r *request) operation() monitor.Operation {
	switch {
	case r.query.Has("comp") || r.Kind == odata.Service:
		return monitor.Settings
	case r.is(http.MethodGet, odata.Entity):
		return monitor.Get
	case r.is(http.MethodGet, odata.Entities):
		return monitor.Query
	case r.is(http.MethodGet, odata.Changes):
		return monitor.Changes
	case r.Kind == odata.Entity || r.Kind == odata.Entities:
		return monitor.Write
	case r.is(http.MethodPost, odata.Batch):
		return monitor.Batch
	case r.is(http.MethodGet, odata.Tables), r.is(http.MethodGet, odata.Table):
		return monitor.ListTables
	case r.is(http.MethodPost, odata.Tables):
		return monitor.CreateTable
	case r.is(http.MethodDelete, odata.Table):
		return monitor.DeleteTable
	default:
		return monitor.Other
	}
}

func (r *request) is(method string, kind odata.Kind) bool {
	return r.method == method && r.Kind == kind
}

func (r *request) unsupportedMethod() error {
	return errcode.New(errcode.UnsupportedHTTPVerb, "This resource does not take the method %.20q.", r.method)
}

func (c *call) checkWritable(ctx context.Context) error {
	if c.secondary {
		return errcode.New(errcode.InsufficientAccountPermissions, "The secondary endpoint is read-only.")
	}
	return c.router.CheckWritable(ctx)
}
