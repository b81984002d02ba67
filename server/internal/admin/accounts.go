package admin

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/wait"
	"trestle/server/internal/peers"
)

const (
	accountsPerPage = 1000
	// A node that has not heard of a change in this time is cut off, and soon stops serving.
	propagationTimeout  = 2 * time.Second
	propagationPoll     = 5 * time.Millisecond
	deletionTimePerCall = time.Second
)

// CreateAccount adds an account, whose keys the caller has chosen.
func (s *Service) CreateAccount(ctx context.Context, req *clusterpb.CreateAccountRequest) (*clusterpb.CreateAccountResponse, error) {
	name := req.GetAccount().GetName()
	if err := checkNewAccount(req.GetAccount()); err != nil {
		return nil, err
	}
	return &clusterpb.CreateAccountResponse{}, s.changeAccount(ctx, name, &clusterpb.Command{Kind: &clusterpb.Command_CreateAccount{CreateAccount: req.Account}})
}

// ListAccounts returns a page of accounts, without their keys.
func (s *Service) ListAccounts(ctx context.Context, req *clusterpb.ListAccountsRequest) (*clusterpb.ListAccountsResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	resp, catalog := new(clusterpb.ListAccountsResponse), s.Router.Catalog()
	for _, account := range catalog.Accounts(req.After+"\x00", accountsPerPage) {
		resp.Accounts = append(resp.Accounts, &clusterpb.ListAccountsResponse_Entry{
			Name: account.Name, RateLimit: account.RateLimit, Deleting: account.Deleting, Tables: uint32(catalog.CountTables(account.Name)),
		})
	}
	return resp, nil
}

// GetAccount returns an account without its principals, which have a call of their own.
func (s *Service) GetAccount(ctx context.Context, req *clusterpb.GetAccountRequest) (*clusterpb.GetAccountResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	account := proto.CloneOf(s.Router.Catalog().Account(req.Name))
	if account == nil {
		return nil, noAccount(req.Name)
	}
	if account.Principals = nil; req.WithoutKeys {
		account.Keys = nil
	}
	return &clusterpb.GetAccountResponse{Account: account, Tables: uint32(s.Router.Catalog().CountTables(req.Name))}, nil
}

// RotateKey replaces one of an account's keys.
func (s *Service) RotateKey(ctx context.Context, req *clusterpb.RotateKeyRequest) (*clusterpb.RotateKeyResponse, error) {
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_SetAccountKey{SetAccountKey: req.Key}}
	return &clusterpb.RotateKeyResponse{}, s.changeAccount(ctx, req.Key.GetAccount(), cmd)
}

// LimitRate sets or removes an account's limit on requests.
func (s *Service) LimitRate(ctx context.Context, req *clusterpb.LimitRateRequest) (*clusterpb.LimitRateResponse, error) {
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_SetRateLimit{SetRateLimit: req.Limit}}
	return &clusterpb.LimitRateResponse{}, s.changeAccount(ctx, req.Limit.GetAccount(), cmd)
}

// DeleteAccount takes away an account's keys, and deletes its tables for a limited time.
func (s *Service) DeleteAccount(ctx context.Context, req *clusterpb.DeleteAccountRequest) (*clusterpb.DeleteAccountResponse, error) {
	err := s.sync(ctx)
	if err == nil && !req.Resume {
		if err = peers.Status(s.Router.StartAccountDeletion(ctx, req.Name, req.Purge)); err == nil {
			s.AwaitRouters(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	for end := time.Now().Add(deletionTimePerCall); ; {
		if left, err := s.Router.FinishAccountDeletion(ctx, req.Name); left == 0 || time.Now().After(end) {
			return &clusterpb.DeleteAccountResponse{TablesLeft: uint32(left)}, peers.Status(err)
		}
	}
}

// checkNewAccount refuses named keys and grants, which would come with no check and no record of their own.
func checkNewAccount(account *clusterpb.Account) error {
	switch name := account.GetName(); {
	case !entity.IsAccountName(name):
		return invalid("an account's name must be 3 to 24 lower-case letters and digits, not %.80q", name)
	case len(account.Principals) > 0 || len(account.Keys) > 2:
		return invalid("an account begins with its own two keys, and no named key or grant")
	}
	return nil
}

func noAccount(name string) error {
	return status.Errorf(codes.NotFound, `there is no account %.80q: "trestle account list" shows those that there are`, name)
}

// changeAccount waits for the other routers, so that a new key works, and an old one doesn't, as soon as it returns.
func (s *Service) changeAccount(ctx context.Context, name string, cmd *clusterpb.Command) error {
	if _, err := s.Router.ChangeCatalog(ctx, cmd); errcode.Is(err, errcode.AuthenticationFailed) {
		return noAccount(name)
	} else if err != nil {
		return peers.Status(err)
	}
	s.AwaitRouters(ctx)
	return nil
}

// AwaitRouters waits until the nodes that answer have heard as much of the catalog as this one.
func (s *Service) AwaitRouters(ctx context.Context) {
	revision := s.Router.Catalog().Revision()
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, node := range s.Cluster.Nodes() {
		asking.Go(func() {
			for {
				if described, err := s.Describe(ctx, node); err != nil || described.CatalogRevision >= revision || !wait.Pause(ctx, propagationPoll) {
					return
				}
			}
		})
	}
	asking.Wait()
}
