package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/internal/auth"
)

func (s *service) Transact(ctx context.Context, request *tablepb.TransactRequest) (*tablepb.TransactResponse, error) {
	caller, count := callerOf(ctx), len(request.Items)
	t := router.Transaction{Tables: make([]string, count), Ops: make([]entity.Op, count), Token: request.Token, FirstTry: request.FirstTry}
	caller.seen.Entities, t.Via = count, routingOf(request.Routing)
	for i, item := range request.Items {
		var err error
		t.Tables[i] = item.Table
		if t.Ops[i], err = decodeOp(item.Operation); err == nil {
			err = caller.AllowOp(item.Table, &t.Ops[i])
		}
		if err != nil {
			return nil, errcode.From(err).At(i)
		}
	}
	done, err := s.router.Transact(ctx, caller.account, t)
	if err != nil {
		return nil, err
	}
	response := &tablepb.TransactResponse{Timestamp: timestamppb.New(done.Timestamp.Time()), Etag: done.Timestamp.ETag()}
	if response.Route = caller.routeOf(t.Tables[done.Routed], t.Via); response.Route != nil {
		response.RoutedItem = int32(done.Routed)
	}
	return withResults(response, done.Entities), nil
}

func (s *service) ReadTransaction(ctx context.Context, request *tablepb.ReadTransactionRequest) (*tablepb.ReadTransactionResponse, error) {
	caller, wanted := callerOf(ctx), make([]router.TableKey, len(request.Keys))
	caller.seen.Entities = len(wanted)
	for i, key := range request.Keys {
		if err := caller.Allow(auth.Get, auth.Entity(key.Table, key.PartitionKey, key.RowKey)); err != nil {
			return nil, errcode.From(err).At(i)
		}
		wanted[i] = router.TableKey{Table: key.Table, Key: router.Key{PartitionKey: key.PartitionKey, RowKey: key.RowKey}}
	}
	found, err := s.router.ReadTransaction(ctx, caller.account, wanted)
	if err != nil {
		return nil, err
	}
	return withResults(&tablepb.ReadTransactionResponse{}, found), nil
}
