package operator

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

// CreateAccount adds an account, whose keys the caller has chosen.
func (c *Client) CreateAccount(ctx context.Context, account *clusterpb.Account) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.CreateAccount, &clusterpb.CreateAccountRequest{Account: account})
}

// ListAccounts returns all the accounts, by name.
func (c *Client) ListAccounts(ctx context.Context) (accounts []*clusterpb.ListAccountsResponse_Entry, err error) {
	for after := ""; ; after = accounts[len(accounts)-1].Name {
		page, err := ask(ctx, c, clusterpb.AdminServiceClient.ListAccounts, &clusterpb.ListAccountsRequest{After: after})
		if len(page.GetAccounts()) == 0 {
			return accounts, err
		}
		accounts = append(accounts, page.Accounts...)
	}
}

// GetAccount returns an account without its keys, which may be one that is being deleted, and its number of tables.
func (c *Client) GetAccount(ctx context.Context, name string) (_ *clusterpb.Account, tables uint32, _ error) {
	resp, err := ask(ctx, c, clusterpb.AdminServiceClient.GetAccount, &clusterpb.GetAccountRequest{Name: name, WithoutKeys: true})
	return resp.GetAccount(), resp.GetTables(), err
}

// LiveAccount returns an account with its keys, which the audit trail records.
func (c *Client) LiveAccount(ctx context.Context, name string) (*clusterpb.Account, error) {
	resp, err := ask(ctx, c, clusterpb.AdminServiceClient.GetAccount, &clusterpb.GetAccountRequest{Name: name})
	if resp.GetAccount().GetDeleting() {
		return nil, errors.New("the account is being deleted, and has no keys")
	}
	return resp.GetAccount(), err
}

// RotateKey replaces the account's key at an index, from 0.
func (c *Client) RotateKey(ctx context.Context, name string, index int, key []byte) error {
	change := &clusterpb.SetAccountKey{Account: name, Index: uint32(index), Key: key}
	return tell(ctx, c, clusterpb.AdminServiceClient.RotateKey, &clusterpb.RotateKeyRequest{Key: change})
}

// LimitRate allows an account so many requests a second, or with 0 any number.
func (c *Client) LimitRate(ctx context.Context, name string, rate uint32) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.LimitRate, &clusterpb.LimitRateRequest{Limit: &clusterpb.SetRateLimit{Account: name, RateLimit: rate}})
}

// DeleteAccount starts or resumes the deletion of an account that GetAccount returned, and waits until its tables are gone.
func (c *Client) DeleteAccount(ctx context.Context, account *clusterpb.Account, purge bool) error {
	for resume := account.Deleting; ; resume = true {
		resp, err := ask(ctx, c, clusterpb.AdminServiceClient.DeleteAccount, &clusterpb.DeleteAccountRequest{Name: account.Name, Resume: resume, Purge: purge})
		if resp.GetTablesLeft() == 0 {
			return err
		}
		c.Waiting(human.Count(resp.TablesLeft, "table") + " to go")
	}
}

// GetDeletedAccount describes the last deleted account of a name that has tables kept. Its Deletion is nil if there is none.
func (c *Client) GetDeletedAccount(ctx context.Context, name string) (resp *clusterpb.GetDeletedAccountResponse, err error) {
	err = c.call(ctx, func(admin clusterpb.AdminServiceClient) error {
		// A node of version 3 keeps none.
		if resp, err = admin.GetDeletedAccount(ctx, &clusterpb.GetDeletedAccountRequest{Name: name}); status.Code(err) == codes.Unimplemented {
			resp, err = new(clusterpb.GetDeletedAccountResponse), nil
		}
		return err
	})
	return resp, err
}

// UndeleteAccount brings back the account that a Deletion's OrphanedBy names. With no keys, its tables go to a newer one of its name.
func (c *Client) UndeleteAccount(ctx context.Context, account *clusterpb.Account, orphanedBy uint64) error {
	undelete := &clusterpb.UndeleteAccount{Account: account, OrphanedBy: orphanedBy}
	return tell(ctx, c, clusterpb.AdminServiceClient.UndeleteAccount, &clusterpb.UndeleteAccountRequest{Undelete: undelete})
}

// PurgeAccount deletes such an account's tables for good.
func (c *Client) PurgeAccount(ctx context.Context, name string, orphanedBy uint64) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.PurgeAccount, &clusterpb.PurgeAccountRequest{Name: name, OrphanedBy: orphanedBy})
}
