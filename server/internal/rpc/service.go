package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/keytext"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/internal/auth"
	"trestle/server/internal/inject"
)

type service struct {
	tablepb.UnimplementedTableServiceServer
	router   *router.Router
	injector *inject.Injector
	// stopping ends when the server begins a graceful stop.
	stopping context.Context
}

func (s *service) CreateTable(ctx context.Context, request *tablepb.CreateTableRequest) (*tablepb.CreateTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.CreateTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	rules := entity.Rules{ExtendedTypes: request.Options.GetExtendedTypes(), IgnoreCase: request.Options.GetIgnorePropertyCase()}
	slots := cmp.Or(request.Options.GetSlots(), keys.DefaultSlots)
	return &tablepb.CreateTableResponse{Slots: slots}, s.router.CreateTableWith(ctx, caller.account, request.Table, rules, int(slots))
}

func (s *service) DeletePartition(ctx context.Context, request *tablepb.DeletePartitionRequest) (*tablepb.DeletePartitionResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.DeletePartition, auth.Entity(request.Table, request.PartitionKey, "")); err != nil {
		return nil, err
	}
	return &tablepb.DeletePartitionResponse{}, s.router.DeletePartition(ctx, caller.account, request.Table, request.PartitionKey)
}

func (s *service) ListTables(ctx context.Context, request *tablepb.ListTablesRequest) (*tablepb.ListTablesResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ListTables, auth.Target{}); err != nil {
		return nil, err
	}
	query := router.TableQuery{Filter: request.Filter, PageSize: int(request.PageSize), Token: request.PageToken, Visible: caller.MayList}
	page, err := s.injector.ListTables(ctx, s.router, caller.account, query)
	if err != nil {
		return nil, err
	}
	return &tablepb.ListTablesResponse{Tables: page.Names, NextPageToken: page.Next}, nil
}

func (s *service) GetEntity(ctx context.Context, request *tablepb.GetEntityRequest) (*tablepb.GetEntityResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.Get, auth.Entity(request.Table, request.PartitionKey, request.RowKey)); err != nil {
		return nil, err
	}
	if request.AsOf != nil {
		return s.getAsOf(ctx, request)
	}
	via := routingOf(request.Routing)
	found, err := s.router.GetVia(ctx, caller.account, request.Table, request.PartitionKey, request.RowKey, request.Select, via)
	if err != nil {
		return nil, err
	}
	return withEntities(&tablepb.GetEntityResponse{Route: caller.routeOf(request.Table, via)}, tablepb.TagEntity, found), nil
}

func (s *service) GetEntities(ctx context.Context, request *tablepb.GetEntitiesRequest) (*tablepb.GetEntitiesResponse, error) {
	caller, wanted := callerOf(ctx), make([]router.Key, len(request.Keys))
	for i, key := range request.Keys {
		if err := caller.Allow(auth.Get, auth.Entity(request.Table, key.PartitionKey, key.RowKey)); err != nil {
			return nil, errcode.From(err).At(i)
		}
		wanted[i] = router.Key{PartitionKey: key.PartitionKey, RowKey: key.RowKey}
	}
	asOf, err := momentOf(request.AsOf)
	if err != nil {
		return nil, err
	}
	q := router.Query{Select: request.Select, Token: router.ParseToken(request.PageToken), AsOf: asOf}
	page, err := s.router.GetMany(ctx, caller.account, request.Table, wanted, q)
	if caller.seen.RowsScanned, caller.seen.RowsReturned = page.Scanned, len(page.Entities); err != nil {
		return nil, err
	}
	return withEntities(&tablepb.GetEntitiesResponse{NextPageToken: page.Next.String()}, tablepb.TagEntity, page.Entities...), nil
}

func (s *service) Write(ctx context.Context, request *tablepb.WriteRequest) (*tablepb.WriteResponse, error) {
	ops, err := decodeOps(request.Operations)
	if err != nil {
		return nil, err
	}
	caller := callerOf(ctx)
	if err := caller.AllowWrite(request.Table, ops); err != nil {
		return nil, err
	}
	via := routingOf(request.Routing)
	written, err := s.router.WriteVia(ctx, caller.account, request.Table, ops, via)
	if err != nil {
		return nil, err
	}
	if via != nil && via.Misrouted {
		caller.seen.Misrouted = true
		return &tablepb.WriteResponse{Misrouted: true}, nil
	}
	response := &tablepb.WriteResponse{Timestamp: timestamppb.New(written.Timestamp.Time()), Etag: written.Timestamp.ETag()}
	if via != nil {
		response.Route, response.Index = caller.routeOf(request.Table, via), via.Index
	}
	return withEntities(response, tablepb.TagReturned, written.Entities...), nil
}

func (s *service) Locate(ctx context.Context, request *tablepb.LocateRequest) (*tablepb.LocateResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.Locate, auth.Entity(request.Table, request.PartitionKey, "")); err != nil {
		return nil, err
	}
	route, err := s.router.Locate(ctx, caller.account, request.Table, request.PartitionKey)
	if err != nil {
		return nil, err
	}
	// A route's bounds are PartitionKeys, which this caller may have no right to read.
	if !caller.May(auth.Explain, auth.Table(request.Table)) {
		route.Start = keytext.Partition(request.PartitionKey)
		route.End = keys.After(route.Start)
	}
	return &tablepb.LocateResponse{Route: route}, nil
}

func (s *service) IdentifyNode(context.Context, *tablepb.IdentifyNodeRequest) (*tablepb.IdentifyNodeResponse, error) {
	return &tablepb.IdentifyNodeResponse{Node: s.router.Self()}, nil
}

func routingOf(known *tablepb.Routing) *router.Routing {
	if known == nil {
		return nil
	}
	return &router.Routing{Known: known}
}

// routeOf leaves out a route whose bounds are PartitionKeys that the caller may not read.
func (c *caller) routeOf(table string, via *router.Routing) *tablepb.Route {
	if via == nil || via.Route == nil || len(via.Route.Start)+len(via.Route.End) > 0 && !c.May(auth.Explain, auth.Table(table)) {
		return nil
	}
	return via.Route
}

func (s *service) Query(ctx context.Context, request *tablepb.QueryRequest) (*tablepb.QueryResponse, error) {
	caller := callerOf(ctx)
	within, err := caller.allowQuery(request.Table, request.Explain)
	if err != nil {
		return nil, err
	}
	asOf, err := momentOf(request.AsOf)
	if err != nil {
		return nil, err
	}
	q := router.Query{
		Filter:   request.Filter,
		Select:   request.Select,
		PageSize: int(request.PageSize),
		OrderBy:  request.OrderBy,
		Token:    router.ParseToken(request.PageToken),
		Within:   within,
		Segment:  router.Segment{Index: int(request.Segment), Count: int(request.Segments)},
		AsOf:     asOf,
	}
	page, err := s.injector.Query(ctx, s.router, caller.account, request.Table, q)
	caller.seen.Scanned(&q, page.Scanned, len(page.Entities))
	if err != nil {
		return nil, err
	}
	response := &tablepb.QueryResponse{NextPageToken: page.Next.String(), Historical: asOf != nil}
	if request.Explain {
		response.Stats = encodeStats(page.Stats)
	}
	return withEntities(response, tablepb.TagEntity, page.Entities...), nil
}

func (s *service) Count(ctx context.Context, request *tablepb.CountRequest) (*tablepb.CountResponse, error) {
	caller := callerOf(ctx)
	within, err := caller.allowQuery(request.Table, request.Explain)
	if err != nil {
		return nil, err
	}
	asOf, err := momentOf(request.AsOf)
	if err != nil {
		return nil, err
	}
	q := router.Query{Filter: request.Filter, Within: within, AsOf: asOf}
	tally, err := s.router.Count(ctx, caller.account, request.Table, q, request.PageToken)
	caller.seen.Scanned(&q, tally.Scanned, int(tally.Count))
	if err != nil {
		return nil, err
	}
	response := &tablepb.CountResponse{Count: int64(tally.Count), NextPageToken: tally.Next, Historical: asOf != nil}
	if request.Explain {
		response.Stats = encodeStats(tally.Stats)
	}
	return response, nil
}

func (c *caller) allowQuery(table string, explain bool) (*keys.Span, error) {
	action := auth.Query
	if explain {
		action = auth.Explain
	}
	return c.Within(), c.Allow(action, auth.Table(table))
}

func encodeStats(stats router.Stats) *tablepb.QueryStats {
	return &tablepb.QueryStats{Plans: stats.Plans, RowsRead: int64(stats.Scanned), IndexEntriesRead: int64(stats.IndexEntries), Ranges: int32(stats.Ranges)}
}
