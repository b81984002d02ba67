package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
)

func (s *service) DeleteTable(ctx context.Context, request *tablepb.DeleteTableRequest) (*tablepb.DeleteTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.allowDeletion(auth.DeleteTable, request.Table, request.Purge); err != nil {
		return nil, err
	}
	kept, err := s.router.DeleteTableWith(ctx, caller.account, request.Table, request.Purge)
	return &tablepb.DeleteTableResponse{Kept: encodeDeleted(kept)}, err
}

func (s *service) TruncateTable(ctx context.Context, request *tablepb.TruncateTableRequest) (*tablepb.TruncateTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.allowDeletion(auth.TruncateTable, request.Table, request.Purge); err != nil {
		return nil, err
	}
	kept, err := s.router.TruncateTableWith(ctx, caller.account, request.Table, request.Purge)
	return &tablepb.TruncateTableResponse{Kept: encodeDeleted(kept)}, err
}

func (c *caller) allowDeletion(action auth.Action, table string, purge bool) error {
	if purge {
		action = auth.ManageDeleted
	}
	return c.Allow(action, auth.Table(table))
}

func (s *service) ListDeletedTables(ctx context.Context, request *tablepb.ListDeletedTablesRequest) (*tablepb.ListDeletedTablesResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ManageDeleted, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	tables, next, err := s.router.DeletedTables(ctx, caller.account, request.Table, int(request.PageSize), request.PageToken)
	response := &tablepb.ListDeletedTablesResponse{NextPageToken: next}
	for _, table := range tables {
		response.Tables = append(response.Tables, encodeDeleted(table))
	}
	return response, err
}

func (s *service) UndeleteTable(ctx context.Context, request *tablepb.UndeleteTableRequest) (*tablepb.UndeleteTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.AllowBoth(auth.ManageDeleted, request.Table, request.NewName); err != nil {
		return nil, err
	}
	table, err := s.router.UndeleteTable(ctx, caller.account, request.Table, request.Id, request.NewName)
	return &tablepb.UndeleteTableResponse{Undeleted: encodeDeleted(table)}, err
}

func (s *service) PurgeTable(ctx context.Context, request *tablepb.PurgeTableRequest) (*tablepb.PurgeTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ManageDeleted, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	purged, err := s.router.PurgeTable(ctx, caller.account, request.Table, request.Id)
	return &tablepb.PurgeTableResponse{Tables: int32(purged)}, err
}

func (s *service) RenameTable(ctx context.Context, request *tablepb.RenameTableRequest) (*tablepb.RenameTableResponse, error) {
	caller := callerOf(ctx)
	if err := caller.AllowBoth(auth.AlterTable, request.Table, request.NewName); err != nil {
		return nil, err
	}
	return &tablepb.RenameTableResponse{}, s.router.RenameTable(ctx, caller.account, request.Table, request.NewName)
}

func (s *service) SetProtection(ctx context.Context, request *tablepb.SetProtectionRequest) (*tablepb.SetProtectionResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.AlterTable, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.SetProtectionResponse{}, s.router.SetProtection(ctx, caller.account, request.Table, request.Protected)
}

func encodeDeleted(table *clusterpb.Table) *tablepb.DeletedTable {
	deletion := table.GetDeletion()
	if deletion == nil {
		return nil
	}
	return &tablepb.DeletedTable{
		Table: table.Name, Id: table.Layout.Id, Cause: tablepb.DeletedTable_Cause(deletion.Cause), // The two have the same numbers.
		DeletedAt: timestamppb.New(entity.Ticks(deletion.DeletedAt).Time()), KeptUntil: timestamppb.New(entity.Ticks(deletion.KeptUntil).Time()),
	}
}
