package rest

import (
	"context"
	"net/http"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/odata"
)

func (c *call) createTable(ctx context.Context, req *request) (response, error) {
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	body, err := req.jsonBody()
	if err != nil {
		return response{}, err
	}
	name, err := odata.DecodeTableName(body)
	if err != nil {
		return response{}, err
	}
	c.seen.Table = name
	if err := c.grant.Allow(auth.CreateTable, auth.Table(name)); err != nil {
		return response{}, err
	}
	if err := c.router.CreateTable(ctx, c.account, name); err != nil {
		return response{}, err
	}
	return c.created(req, odata.TablePath(name), encoder.Level, func() []byte { return encoder.Table(name) }), nil
}

func (c *call) deleteTable(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.DeleteTable, auth.Table(req.Table)); err != nil {
		return response{}, err
	}
	return newResponse(http.StatusNoContent), asResourceError(c.router.DeleteTable(ctx, c.account, req.Table))
}

func (c *call) getTable(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.GetTable, auth.Table(req.Table)); err != nil {
		return response{}, err
	}
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	table, err := c.router.Table(ctx, c.account, req.Table)
	if err != nil {
		return response{}, asResourceError(err)
	}
	return content(http.StatusOK, encoder.Level.ContentType(), encoder.Table(table.Name)), nil
}

// asResourceError follows Azure, where Tables('T') is an entity of a table named Tables.
func asResourceError(err error) error {
	if errcode.Is(err, errcode.TableNotFound) {
		return errcode.New(errcode.ResourceNotFound, "%s", errcode.From(err).Message)
	}
	return err
}

func (c *call) listTables(ctx context.Context, req *request) (response, error) {
	if err := c.grant.Allow(auth.ListTables, auth.Target{}); err != nil {
		return response{}, err
	}
	encoder, err := c.encoder(req)
	if err != nil {
		return response{}, err
	}
	query := router.TableQuery{Filter: req.query.Get("$filter"), Token: req.query.Get("NextTableName"), Visible: c.grant.MayList}
	if query.PageSize, err = req.pageSize(0); err != nil {
		return response{}, err
	}
	page, err := c.Injector.ListTables(ctx, c.router, c.account, query)
	if err != nil {
		return response{}, err
	}
	if query.PageSize == 0 {
		page = router.TablePage{}
	}
	answer := content(http.StatusOK, encoder.Level.ContentType(), encoder.Tables(page.Names))
	answer.Add("x-ms-continuation-NextTableName", page.Next)
	return answer, nil
}
