package admin

import (
	"context"

	"trestle/proto/clusterpb"
	"trestle/server/internal/peers"
)

// GetDeletedAccount describes the last deleted account of a name that has tables kept, if there is one.
func (s *Service) GetDeletedAccount(ctx context.Context, req *clusterpb.GetDeletedAccountRequest) (*clusterpb.GetDeletedAccountResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	catalog := s.Router.Catalog()
	resp := &clusterpb.GetDeletedAccountResponse{NameTaken: catalog.LiveAccount(req.Name) != nil}
	for _, table := range catalog.Orphans(req.Name, 0) {
		if table.Deletion.KeptUntil > resp.Deletion.GetKeptUntil() {
			resp.Deletion = table.Deletion
		}
		if table.Deletion.Cause == clusterpb.Deletion_CAUSE_ACCOUNT_DELETE {
			resp.Tables++
		} else {
			resp.DeletedTables++
		}
	}
	return resp, nil
}

// UndeleteAccount makes an account again, with keys that the caller has chosen. With none, it gives the tables to the account that has the name.
func (s *Service) UndeleteAccount(ctx context.Context, req *clusterpb.UndeleteAccountRequest) (*clusterpb.UndeleteAccountResponse, error) {
	name := req.Undelete.GetAccount().GetName()
	if err := checkNewAccount(req.Undelete.GetAccount()); err != nil {
		return nil, err
	}
	return &clusterpb.UndeleteAccountResponse{}, s.changeAccount(ctx, name, &clusterpb.Command{Kind: &clusterpb.Command_UndeleteAccount{UndeleteAccount: req.Undelete}})
}

// PurgeAccount puts a deleted account's tables beyond recall. The janitor then frees their space.
func (s *Service) PurgeAccount(ctx context.Context, req *clusterpb.PurgeAccountRequest) (*clusterpb.PurgeAccountResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	return &clusterpb.PurgeAccountResponse{}, peers.Status(s.Router.StartPurges(ctx, s.Router.Catalog().Orphans(req.Name, req.OrphanedBy)))
}
