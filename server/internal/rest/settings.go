package rest

import (
	"context"
	"net/http"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/auth"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/settings"
)

// settingsRoute names an operation that speaks XML.
type settingsRoute struct {
	method string
	kind   odata.Kind
	comp   string
}

var settingsRoutes = map[settingsRoute]struct {
	action auth.Action
	serve  func(*call, context.Context, *request) (response, error)
}{
	{http.MethodGet, odata.Entities, "acl"}:       {auth.ReadPolicies, (*call).getPolicies},
	{http.MethodPut, odata.Entities, "acl"}:       {auth.SetPolicies, (*call).setPolicies},
	{http.MethodGet, odata.Service, "properties"}: {auth.ReadService, (*call).getProperties},
	{http.MethodPut, odata.Service, "properties"}: {auth.WriteService, (*call).setProperties},
	{http.MethodGet, odata.Service, "stats"}:      {auth.ReadService, (*call).getStatistics},
}

func (c *call) routeSettings(ctx context.Context, req *request) (response, error) {
	comp := req.query.Get("comp")
	_, exists := settingsRoutes[settingsRoute{http.MethodGet, req.Kind, comp}]
	if !exists || req.Kind == odata.Service && req.query.Get("restype") != "service" {
		return response{}, errcode.New(errcode.InvalidQueryParameterValue,
			"A table takes comp=acl, and an account takes restype=service with comp=properties or comp=stats.")
	}
	route, ok := settingsRoutes[settingsRoute{req.method, req.Kind, comp}]
	if !ok {
		return response{}, req.unsupportedMethod()
	}
	if err := c.grant.Allow(route.action, auth.Table(req.Table)); err != nil {
		return response{}, err
	}
	return route.serve(c, ctx, req)
}

func (c *call) getPolicies(ctx context.Context, req *request) (response, error) {
	table, err := c.router.Table(ctx, c.account, req.Table)
	if err != nil {
		return response{}, err
	}
	return content(http.StatusOK, settings.ContentType, settings.EncodePolicies(table.Policies)), nil
}

func (c *call) setPolicies(ctx context.Context, req *request) (response, error) {
	policies, err := settings.DecodePolicies(req.body)
	if err != nil {
		return response{}, err
	}
	return newResponse(http.StatusNoContent), c.router.SetAccessPolicies(ctx, c.account, req.Table, policies)
}

func (c *call) getProperties(ctx context.Context, _ *request) (response, error) {
	account, err := c.router.Account(ctx, c.account)
	if err != nil {
		return response{}, err
	}
	return content(http.StatusOK, settings.ContentType, settings.EncodeProperties(account.Properties)), nil
}

func (c *call) setProperties(ctx context.Context, req *request) (response, error) {
	properties, err := settings.DecodeProperties(req.body)
	if err != nil {
		return response{}, err
	}
	return newResponse(http.StatusAccepted), c.router.SetServiceProperties(ctx, c.account, properties)
}

// getStatistics reports a lag only on a standby, since a primary's secondary endpoint reads the primary's own replicas.
func (c *call) getStatistics(context.Context, *request) (response, error) {
	state, synced := "live", time.Now()
	if site := c.router.Catalog().Site(); site.IsStandby() {
		if synced = entity.Ticks(site.LastSync()).Time(); site.IsCopying() {
			state = "bootstrap"
		}
	}
	return content(http.StatusOK, settings.ContentType, settings.Statistics(state, synced)), nil
}
