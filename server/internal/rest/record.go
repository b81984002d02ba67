package rest

import (
	"net/http"
	"time"

	"trestle/server/internal/monitor"
	"trestle/server/internal/odata"
)

// operation names what route will do with the request.
func (r *request) operation() monitor.Operation {
	switch {
	case r.query.Has("comp") || r.Kind == odata.Service:
		return monitor.Settings
	case r.is(http.MethodGet, odata.Entity):
		return monitor.Get
	case r.is(http.MethodGet, odata.Entities):
		return monitor.Query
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

func (c *call) record() {
	c.seen.Protocol, c.seen.ID, c.seen.Duration = monitor.REST, c.id, time.Since(c.began)-c.clientWait
	c.seen.Abandoned = c.seen.Failure != nil && c.http.Context().Err() != nil
	c.Recorder.Record(&c.seen)
}
