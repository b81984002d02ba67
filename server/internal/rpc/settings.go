package rpc

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
)

func (s *service) DescribeTable(ctx context.Context, request *tablepb.DescribeTableRequest) (*tablepb.DescribeTableResponse, error) {
	caller := callerOf(ctx)
	within, err := caller.allowQuery(request.Table, false)
	if err != nil {
		return nil, err
	}
	table, err := s.router.Table(ctx, caller.account, request.Table)
	if err != nil {
		return nil, err
	}
	statuses, err := s.router.Indexes(ctx, table)
	if err != nil {
		return nil, err
	}
	response := &tablepb.DescribeTableResponse{
		Table:     table.Name,
		Options:   &tablepb.TableOptions{ExtendedTypes: table.Layout.ExtendedTypes, IgnorePropertyCase: table.Layout.IgnoreCase, Slots: int32(table.Layout.Slots)},
		Now:       timestamppb.Now(),
		Protected: table.Protected,
		Id:        table.Layout.Id,
	}
	if expiry := table.Settings.GetExpiry(); expiry != nil {
		if response.Expiry = (&tablepb.Expiry{Property: expiry.Property}); expiry.Lifetime != 0 {
			response.Expiry.TimeToLive = durationpb.New(time.Duration(expiry.Lifetime) * entity.Tick)
		}
	}
	if length := table.Settings.GetHistory(); length != 0 {
		past, err := s.router.History(ctx, caller.account, request.Table)
		if err != nil {
			return nil, err
		}
		if response.History = (&tablepb.History{Length: durationpb.New(time.Duration(length) * entity.Tick)}); past.Earliest != 0 {
			response.History.Earliest = timestamppb.New(past.Earliest.Time())
		}
		if within == nil {
			response.History.Bytes = past.Bytes
		}
	}
	for _, status := range statuses {
		index := &tablepb.Index{Property: status.Property, Ranges: int32(status.Ranges), RangesReady: int32(status.RangesReady)}
		if within == nil {
			index.EntitiesBuilt = int64(status.Entities)
		}
		response.Indexes = append(response.Indexes, index)
	}
	return response, nil
}

func (s *service) CreateIndex(ctx context.Context, request *tablepb.CreateIndexRequest) (*tablepb.CreateIndexResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.AlterTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.CreateIndexResponse{}, s.router.CreateIndex(ctx, caller.account, request.Table, request.Property)
}

func (s *service) DropIndex(ctx context.Context, request *tablepb.DropIndexRequest) (*tablepb.DropIndexResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.AlterTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.DropIndexResponse{}, s.router.DropIndex(ctx, caller.account, request.Table, request.Property)
}

func (s *service) SetExpiry(ctx context.Context, request *tablepb.SetExpiryRequest) (*tablepb.SetExpiryResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.AlterTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	lifetime := request.Expiry.GetTimeToLive()
	// Some would mean "at once" by it, and others "never".
	if lifetime != nil && lifetime.AsDuration() == 0 {
		return nil, errcode.New(errcode.OutOfRangeInput, "A time to live cannot be zero. To have entities never expire, leave it out.")
	}
	return &tablepb.SetExpiryResponse{}, s.router.SetExpiry(ctx, caller.account, request.Table, lifetime.AsDuration(), request.Expiry.GetProperty())
}

func (s *service) SetHistory(ctx context.Context, request *tablepb.SetHistoryRequest) (*tablepb.SetHistoryResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.AlterTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.SetHistoryResponse{}, s.router.SetHistory(ctx, caller.account, request.Table, request.Length.AsDuration())
}
