package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/internal/auth"
)

// momentOf returns nil for a time that is absent.
func momentOf(at *timestamppb.Timestamp) (moment *entity.Ticks, err error) {
	if at != nil && !at.IsValid() {
		// Its ticks would overflow, and could land on a valid time.
		return nil, errcode.New(errcode.OutOfRangeInput, "The time must be in the years 1 to 9999.")
	}
	if at != nil {
		moment = new(entity.TicksOf(at.AsTime()))
	}
	return moment, nil
}

func requiredMoment(at *timestamppb.Timestamp, field string) (entity.Ticks, error) {
	moment, err := momentOf(at)
	if moment == nil {
		return 0, cmp.Or[error](err, errcode.New(errcode.InvalidInput, "The request needs a time in %s.", field))
	}
	return *moment, nil
}

// historicalError is the failure of a get that looked at the past.
type historicalError struct{ error }

func (e historicalError) Unwrap() error { return e.error }

// getAsOf is for a request that has been allowed.
func (s *service) getAsOf(ctx context.Context, request *tablepb.GetEntityRequest) (*tablepb.GetEntityResponse, error) {
	at, err := requiredMoment(request.AsOf, "as_of")
	if err != nil {
		return nil, err
	}
	found, err := s.router.GetAsOf(ctx, callerOf(ctx).account, request.Table, request.PartitionKey, request.RowKey, request.Select, at)
	if err != nil {
		return nil, historicalError{err}
	}
	return withEntities(&tablepb.GetEntityResponse{Historical: true}, tablepb.TagEntity, found), nil
}

func (s *service) ListVersions(ctx context.Context, request *tablepb.ListVersionsRequest) (*tablepb.ListVersionsResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.Get, auth.Entity(request.Table, request.PartitionKey, request.RowKey)); err != nil {
		return nil, err
	}
	page, next, err := s.router.Versions(ctx, caller.account, request.Table, router.VersionsQuery{
		Key: router.Key{PartitionKey: request.PartitionKey, RowKey: request.RowKey}, PageSize: int(request.PageSize), Token: request.PageToken,
		Credentials: caller.May(auth.SeeCredentials, auth.Table(request.Table)),
	})
	if err != nil {
		return nil, err
	}
	for i := range page.Changes {
		page.Changes[i].Cursor = ""
	}
	return withChanges(&tablepb.ListVersionsResponse{NextPageToken: next}, page.Changes), nil
}

func (s *service) RestoreTable(ctx context.Context, request *tablepb.RestoreTableRequest) (*tablepb.RestoreTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.AllowBoth(auth.RestoreTable, request.Table, request.NewTable); err != nil {
		return nil, err
	}
	at, err := requiredMoment(request.AsOf, "as_of")
	if err != nil {
		return nil, err
	}
	caller.seen.Filter = request.Filter
	restored, next, err := s.router.RestorePast(ctx, caller.account, router.PastRestore{
		From: request.Table, To: request.NewTable, At: at, Filter: request.Filter, Token: router.ParseToken(request.PageToken),
	})
	return &tablepb.RestoreTableResponse{Restored: int64(restored), NextPageToken: next.String()}, err
}
