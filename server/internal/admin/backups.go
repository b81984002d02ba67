package admin

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
)

// exportBytes is about a chunk of an export.
const exportBytes = 512 << 10

// Backups implements clusterpb.BackupServiceServer.
type Backups struct {
	clusterpb.UnimplementedBackupServiceServer
	Admin *Service
	// ExportFrom has a node export a range that it leads.
	ExportFrom func(ctx context.Context, node string, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error
}

// repeatable is statusOf for a caller that tries again for as long as it is told Unavailable.
func repeatable(err error) error {
	if errcode.Is(err, errcode.ServerBusy) || errcode.Is(err, errcode.OperationTimedOut) || errcode.Is(err, errcode.TableBeingDeleted) {
		return status.Error(codes.Unavailable, errcode.From(err).Message)
	}
	return statusOf(err)
}

// ReadCatalog returns the accounts and tables as they are now.
func (b *Backups) ReadCatalog(ctx context.Context, req *clusterpb.ReadCatalogRequest) (*clusterpb.ReadCatalogResponse, error) {
	if err := b.Admin.Router.Sync(ctx); err != nil {
		return nil, repeatable(err)
	}
	whole := b.Admin.Router.Catalog().Whole()
	var catalog registry.Registry
	catalog.Update(whole)
	resp := &clusterpb.ReadCatalogResponse{Version: catalog.Version(), Tables: slices.DeleteFunc(catalog.AllTables(), (*clusterpb.Table).GetDeleting)}
	for _, account := range slices.DeleteFunc(catalog.Accounts("", len(whole.Changes)), (*clusterpb.Account).GetDeleting) {
		if !req.WithKeys {
			account = proto.CloneOf(account)
			account.Keys = nil
		}
		resp.Accounts = append(resp.Accounts, account)
	}
	return resp, nil
}

// Export finds the range's leader, so that an operator needs to reach only one node.
func (b *Backups) Export(req *clusterpb.ReadRangeRequest, stream clusterpb.BackupService_ExportServer) (err error) {
	span := keys.SpanOf(req.Keys)
	if span.Empty() || !keys.AllEntities().Contains(span.Start) {
		return status.Error(codes.InvalidArgument, "the keys to export are not those of entities")
	}
	ctx, leader := stream.Context(), b.Admin.Cluster.Self()
	if req.RangeId == 0 {
		if req.RangeId, leader, err = b.Admin.Router.LeaderOf(ctx, span.Start); err != nil {
			return repeatable(err)
		}
	}
	room, err := b.Admin.Router.AdmitTransfer(ctx, exportBytes)
	if err != nil {
		return repeatable(err)
	}
	defer room.Release()
	if err := b.ExportFrom(ctx, leader, req, stream.Send); err != nil {
		return status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	return nil
}

// RestoreAccount makes an account unless it exists.
func (b *Backups) RestoreAccount(ctx context.Context, req *clusterpb.RestoreAccountRequest) (*clusterpb.RestoreAccountResponse, error) {
	account, router := req.Account, b.Admin.Router
	if !entity.IsAccountName(account.GetName()) || len(account.Keys) != 2 || account.Deleting {
		return nil, status.Errorf(codes.InvalidArgument, "the record of account %.80q is not one that a backup has", account.GetName())
	}
	_, err := router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_RestoreAccount{RestoreAccount: account}})
	if err == nil {
		err = router.Sync(ctx)
	}
	took := slices.EqualFunc(router.Catalog().Account(account.Name).GetKeys(), account.Keys, bytes.Equal)
	return &clusterpb.RestoreAccountResponse{TookKeys: took}, repeatable(err)
}

func (b *Backups) StartRestore(ctx context.Context, req *clusterpb.StartRestoreRequest) (*clusterpb.StartRestoreResponse, error) {
	table, err := b.Admin.Router.StartRestore(ctx, req.Table)
	if errcode.Is(err, errcode.AuthenticationFailed) {
		return nil, noAccount(req.Table.Account)
	}
	return &clusterpb.StartRestoreResponse{Table: table}, repeatable(err)
}

func (b *Backups) Load(ctx context.Context, req *clusterpb.RestoreRowsRequest) (*clusterpb.RestoreRowsResponse, error) {
	room, err := b.Admin.Router.AdmitTransfer(ctx, len(req.Rows))
	if err != nil {
		return nil, repeatable(err)
	}
	defer room.Release()
	return &clusterpb.RestoreRowsResponse{}, repeatable(b.Admin.Router.RestoreRows(ctx, req))
}

func (b *Backups) Advance(ctx context.Context, req *clusterpb.AdvanceRequest) (*clusterpb.AdvanceResponse, error) {
	return &clusterpb.AdvanceResponse{}, repeatable(b.Admin.Router.AdvanceRestore(ctx, req.Advance))
}
