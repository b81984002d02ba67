package rest

import (
	"cmp"
	"context"
	"net/http"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

func (c *call) getEntity(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.Get, auth.Entity(req.Table, req.PartitionKey, req.RowKey)); err != nil {
		return response{}, err
	}
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	var found entity.Entity
	if condition := req.query.Get("$filter"); condition != "" {
		found, err = c.getIf(ctx, req, condition)
	} else {
		found, err = c.router.Get(ctx, c.account, req.Table, req.PartitionKey, req.RowKey, encoder.Select.Names())
	}
	if err != nil {
		return response{}, err
	}
	answer := content(http.StatusOK, encoder.Level.ContentType(), encoder.Entity(req.Table, &found))
	answer.Add("ETag", found.Timestamp.ETag())
	return answer, nil
}

// getIf fetches the whole entity, since the condition may name properties that are not selected.
func (c *call) getIf(ctx context.Context, req *request, condition string) (entity.Entity, error) {
	parsed, err := c.parseCondition(req.Table, condition)
	if err != nil {
		return entity.Entity{}, err
	}
	found, err := c.router.Get(ctx, c.account, req.Table, req.PartitionKey, req.RowKey, nil)
	if err == nil && found.Rules.IgnoreCase {
		parsed, err = filter.ParseFor(condition, found.Rules)
	}
	if err == nil && !parsed.Match(&found) {
		err = errcode.New(errcode.ResourceNotFound, "The entity does not match the filter.")
	}
	return found, err
}

// parseCondition asks about the table only for a filter that Azure would refuse.
func (c *call) parseCondition(table, condition string) (*filter.Filter, error) {
	parsed, refusal := filter.Parse(condition)
	if refusal == nil {
		return parsed, nil
	}
	extended := entity.Rules{ExtendedTypes: true}
	if has, err := c.tableHas(table, extended); !has {
		return nil, cmp.Or(err, refusal)
	}
	return filter.ParseFor(condition, extended)
}

func (c *call) queryEntities(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.Query, auth.Table(req.Table)); err != nil {
		return response{}, err
	}
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	query := router.Query{
		Filter:  req.query.Get("$filter"),
		Select:  encoder.Select.Names(),
		OrderBy: req.query.Get("$orderby"),
		Token:   router.Token{PartitionKey: req.query.Get("NextPartitionKey"), RowKey: req.query.Get("NextRowKey")},
		Within:  c.grant.Within(),
	}
	if query.Token.PartitionKey != "" && query.Token.RowKey == "" && req.query.Has("NextRowKey") {
		return response{}, errcode.New(errcode.InvalidInput, "NextRowKey is empty. Send it as it came, or leave it out.")
	}
	if query.PageSize, err = req.pageSize(0); err != nil {
		return response{}, err
	}
	query.CheckOnly = query.PageSize == 0
	page, err := c.Injector.Query(ctx, c.router, c.account, req.Table, query)
	c.seen.Scanned(&query, page.Scanned, len(page.Entities))
	if err != nil {
		return response{}, err
	}
	answer, table := content(http.StatusOK, encoder.Level.ContentType(), nil), req.Table
	answer.Stream = &batch.Stream{
		Holds: page.Bytes + min(odata.PieceBytes, len(page.Entities)*len(c.http.RequestURI)+page.Bytes),
		Write: func(emit func([]byte, bool) error) error { return encoder.StreamEntities(table, page.Entities, emit) },
	}
	answer.Add("x-ms-continuation-NextPartitionKey", page.Next.PartitionKey)
	answer.Add("x-ms-continuation-NextRowKey", page.Next.RowKey)
	return answer, nil
}
