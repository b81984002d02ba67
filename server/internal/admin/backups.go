package admin

import (
	"bytes"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/server/internal/peers"
)

// ChunkBytes is the memory that a node sets aside while it sends or relays a range: about one ReadRangeResponse.
const ChunkBytes = 512 << 10

// Backups implements clusterpb.BackupServiceServer.
type Backups struct {
	clusterpb.UnimplementedBackupServiceServer
	Admin *Service
	// ReadRange asks a node, which may be this one, for a range that it leads.
	ReadRange func(ctx context.Context, node string, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error
}

// repeatable is peers.Status for a caller that tries again for as long as it is told Unavailable.
func repeatable(err error) error {
	if errcode.Is(err, errcode.ServerBusy) || errcode.Is(err, errcode.OperationTimedOut) || errcode.Is(err, errcode.TableBeingDeleted) {
		return status.Error(codes.Unavailable, errcode.From(err).Message)
	}
	return peers.Status(err)
}

// ReadCatalog returns the accounts and tables as they are now. A backup calls it after choosing its moment, and after each page
// of the journal. So this is where a standby is refused, whose own moments may have half of a transaction.
func (b *Backups) ReadCatalog(ctx context.Context, req *clusterpb.ReadCatalogRequest) (*clusterpb.ReadCatalogResponse, error) {
	if err := b.Admin.Router.SyncTruncations(ctx); err != nil {
		return nil, repeatable(err)
	}
	if current := b.Admin.Router.Catalog(); req.KnownRevision != 0 && req.KnownRevision == current.Revision() {
		return &clusterpb.ReadCatalogResponse{Version: current.Version(), Revision: req.KnownRevision}, nil
	}
	whole := b.Admin.Router.Catalog().Whole()
	var catalog registry.Registry
	if catalog.Update(whole); catalog.Site().IsStandby() {
		return nil, status.Error(codes.InvalidArgument, "the cluster is a standby, which can be neither backed up nor restored into: name the primary's nodes with --join")
	}
	resp := &clusterpb.ReadCatalogResponse{
		Version: catalog.Version(), Revision: whole.Revision, NextId: catalog.Settings().GetNextId(),
		Tables:    slices.DeleteFunc(catalog.AllTables(), (*clusterpb.Table).GetDeleting),
		Operators: clusterpb.WithoutSecrets(catalog.Principals("")), AuditRetention: catalog.Settings().GetAuditRetention(),
	}
	for _, account := range slices.DeleteFunc(catalog.Accounts("", len(whole.Changes)), (*clusterpb.Account).GetDeleting) {
		if !req.WithKeys {
			account = proto.CloneOf(account)
			account.Keys, account.Principals = nil, clusterpb.WithoutSecrets(account.Principals)
		}
		resp.Accounts = append(resp.Accounts, account)
	}
	return resp, nil
}

// Hold begins, renews or ends a backup's hold on the past.
func (b *Backups) Hold(ctx context.Context, req *clusterpb.HoldRequest) (*clusterpb.HoldResponse, error) {
	if req.Hold == nil {
		return nil, status.Error(codes.InvalidArgument, "the request has no hold")
	}
	latest, err := b.Admin.Router.Hold(ctx, req.Hold)
	return &clusterpb.HoldResponse{Latest: int64(latest)}, repeatable(err)
}

func (b *Backups) PinJournal(ctx context.Context, req *clusterpb.PinJournalRequest) (*clusterpb.PinJournalResponse, error) {
	latest, err := b.Admin.Router.PinJournal(ctx, req.Pin)
	return &clusterpb.PinJournalResponse{Latest: int64(latest)}, repeatable(err)
}

func (b *Backups) ReadJournal(ctx context.Context, req *clusterpb.ReadJournalRequest) (*clusterpb.ReadJournalResponse, error) {
	room, err := b.Admin.Router.AdmitTransfer(ctx, router.MaxJournalPageBytes)
	if err != nil {
		return nil, repeatable(err)
	}
	defer room.Release()
	page, err := b.Admin.Router.ReadJournal(ctx, req)
	return page, repeatable(err)
}

func (b *Backups) ReadTrail(ctx context.Context, req *clusterpb.ReadTrailRequest) (*clusterpb.ReadTrailResponse, error) {
	page, err := b.Admin.Router.ReadStoredAudit(ctx, &clusterpb.AuditQuery{From: req.From})
	return &clusterpb.ReadTrailResponse{Page: page}, repeatable(err)
}

// ReadSpan relays the start of a span from the leader of the range that holds it.
func (b *Backups) ReadSpan(req *clusterpb.ReadSpanRequest, stream clusterpb.BackupService_ReadSpanServer) error {
	ctx, span := stream.Context(), keys.SpanOf(req.Keys)
	if span.Empty() || !keys.AllEntities().Contains(span.Start) {
		return status.Error(codes.InvalidArgument, "the keys to read are not those of entities")
	}
	rangeID, leader, err := b.Admin.Router.LeaderOf(ctx, span.Start)
	if err != nil {
		return repeatable(err)
	}
	room, err := b.Admin.Router.AdmitTransfer(ctx, ChunkBytes)
	if err != nil {
		return repeatable(err)
	}
	defer room.Release()
	read := &clusterpb.ReadRangeRequest{RangeId: rangeID, Keys: req.Keys, Tables: req.Tables, Hold: req.Hold, WithDecisions: req.WithDecisions}
	if err := b.ReadRange(ctx, leader, read, stream.Send); err != nil {
		return status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	return nil
}

// RecordBackup keeps the later of two backups, unless that is in the future: a clock that was once wrong must not silence the alert.
func (b *Backups) RecordBackup(ctx context.Context, req *clusterpb.RecordBackupRequest) (*clusterpb.RecordBackupResponse, error) {
	if req.Moment <= 0 {
		return nil, status.Error(codes.InvalidArgument, "the request has no moment")
	}
	router := b.Admin.Router
	err := router.Sync(ctx)
	if last := router.Catalog().Settings().GetLastBackup(); err == nil && (req.Moment > last || entity.Ticks(last).Time().After(time.Now())) {
		_, err = router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetLastBackup{SetLastBackup: req.Moment}})
	}
	return &clusterpb.RecordBackupResponse{}, repeatable(err)
}

// RestoreAccount makes an account unless it exists.
func (b *Backups) RestoreAccount(ctx context.Context, req *clusterpb.RestoreAccountRequest) (*clusterpb.RestoreAccountResponse, error) {
	account, router := req.Account, b.Admin.Router
	if !entity.IsAccountName(account.GetName()) || len(account.Keys) != 2 || account.Deleting || !arePrincipalsOfAccount(account.Principals) {
		return nil, status.Errorf(codes.InvalidArgument, "the record of account %.80q is not one that a backup has", account.GetName())
	}
	_, err := router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_RestoreAccount{RestoreAccount: account}})
	if err == nil {
		err = router.Sync(ctx)
	}
	took := slices.EqualFunc(router.Catalog().Account(account.Name).GetKeys(), account.Keys, bytes.Equal)
	return &clusterpb.RestoreAccountResponse{TookKeys: took}, repeatable(err)
}

// arePrincipalsOfAccount keeps an edited backup from giving a role in the cluster, and from upsetting the order that searches rely on.
func arePrincipalsOfAccount(all []*clusterpb.Principal) bool {
	return slices.IsSortedFunc(all, (*clusterpb.Principal).Compare) && !slices.ContainsFunc(all, func(p *clusterpb.Principal) bool {
		return !slices.Contains(clusterpb.AccountRoles(), p.Role) || p.IsKey() && len(p.Secret) < leastSecretBytes
	})
}

func (b *Backups) StartRestore(ctx context.Context, req *clusterpb.StartRestoreRequest) (*clusterpb.StartRestoreResponse, error) {
	table, err := b.Admin.Router.StartRestore(ctx, req.Table)
	if errcode.Is(err, errcode.AuthenticationFailed) {
		return nil, noAccount(req.Table.Account)
	}
	return &clusterpb.StartRestoreResponse{Table: table}, repeatable(err)
}

func (b *Backups) RestoreRows(ctx context.Context, req *clusterpb.RestoreRowsRequest) (*clusterpb.RestoreRowsResponse, error) {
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

// RestoreTrail lengthens the retention first, or the next sweep would delete the older records.
func (b *Backups) RestoreTrail(ctx context.Context, req *clusterpb.RestoreTrailRequest) (*clusterpb.RestoreTrailResponse, error) {
	router := b.Admin.Router
	err := router.Sync(ctx)
	if err == nil && req.Retention > router.Catalog().Settings().KeepsAuditFor() {
		_, err = router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetAuditRetention{SetAuditRetention: req.Retention}})
	}
	if err == nil {
		err = router.RestoreAudit(ctx, req.Records)
	}
	return &clusterpb.RestoreTrailResponse{}, repeatable(err)
}
