package rest

import (
	"context"
	"net/http"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/odata"
)

// write is a decoded request to change one entity. Whatever could make its answer fail is checked
// while decoding, so that no error is ever reported for a write that has happened.
type write struct {
	*request
	op      entity.Op
	encoder odata.Encoder
}

func (c *call) writeEntity(ctx context.Context, req *request) (response, error) {
	w, err := c.decodeWrite(req)
	if err != nil {
		return response{}, err
	}
	timestamp, err := c.commit(ctx, req.Table, []entity.Op{w.op})
	if err != nil {
		return response{}, err
	}
	return c.written(&w, timestamp), nil
}

func (c *call) commit(ctx context.Context, table string, ops []entity.Op) (entity.Ticks, error) {
	c.seen.Table = table
	if err := c.grant.AllowWrite(table, ops); err != nil {
		return 0, err
	}
	return c.router.Write(ctx, c.account, table, ops)
}

func (c *call) decodeWrite(req *request) (w write, err error) {
	w.request = req
	conditions := req.header.Values("If-Match")
	if w.op.Kind, err = req.writeKind(len(conditions) > 0); err != nil {
		return w, err
	}
	if w.op.Kind != entity.Insert && req.header.Get("If-None-Match") != "" {
		// To ignore it would overwrite or delete the very entity that the client meant to spare.
		return w, errcode.New(errcode.InvalidInput, "A %s cannot have If-None-Match; to write only a new entity, insert it.", req.method)
	}
	w.op.Entity = entity.Entity{PartitionKey: req.PartitionKey, RowKey: req.RowKey}
	if w.op.Kind.NeedsEntity() {
		if w.op.IfMatch, err = entity.ParseIfMatch(conditions[0]); err != nil {
			return w, err
		}
	}
	if w.op.Kind == entity.Delete {
		return w, nil
	}
	body, err := req.jsonBody()
	if err != nil {
		return w, err
	}
	has := func(rule entity.Rules) (bool, error) { return c.tableHas(req.Table, rule) }
	if w.op.Kind != entity.Insert {
		w.op.Entity.Properties, err = odata.DecodeProperties(body, has)
		return w, err
	}
	if w.encoder, err = c.encoder(req); err != nil {
		return w, err
	}
	w.op.Entity, err = odata.DecodeEntity(body, has)
	return w, err
}

func (r *request) writeKind(conditional bool) (entity.OpKind, error) {
	switch {
	case r.is(http.MethodPost, odata.Entities):
		return entity.Insert, nil
	case r.Kind != odata.Entity:
	case r.method == http.MethodPut && conditional:
		return entity.Replace, nil
	case r.method == http.MethodPut:
		return entity.InsertOrReplace, nil
	case r.method == methodMerge && conditional:
		return entity.Merge, nil
	case r.method == methodMerge:
		return entity.InsertOrMerge, nil
	case r.method == http.MethodDelete && conditional:
		return entity.Delete, nil
	case r.method == http.MethodDelete:
		return 0, errcode.New(errcode.MissingRequiredHeader, "Deleting an entity needs If-Match, with its ETag or *.")
	}
	return 0, r.unsupportedMethod()
}

func (c *call) written(w *write, timestamp entity.Ticks) response {
	var answer response
	switch e := &w.op.Entity; w.op.Kind {
	case entity.Delete:
		return newResponse(http.StatusNoContent)
	case entity.Insert:
		e.Timestamp = timestamp
		path := odata.EntityPath(w.Table, e.PartitionKey, e.RowKey)
		answer = c.created(w.request, path, w.encoder.Level, func() []byte { return w.encoder.Entity(w.Table, e) })
	default:
		answer = newResponse(http.StatusNoContent)
		answer.Add("Preference-Applied", w.preference())
	}
	answer.Add("ETag", timestamp.ETag())
	return answer
}
