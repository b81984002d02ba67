package console

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/auth"
)

const newKeyBytes = 64 // As Azure's have.

type keyView struct {
	Name   string   `json:"name"`
	Role   string   `json:"role"`
	Tables []string `json:"tables"`
	// Own is set for the account's own two, which are rotated rather than revoked.
	Own      bool   `json:"own"`
	Expires  string `json:"expires"`
	Expired  bool   `json:"expired"`
	LastUsed string `json:"lastUsed"`
}

type keysArgs struct {
	Account string `json:"account"`
}

// check refuses the empty name, which to the admin service stands for the cluster and its operators.
func (a keysArgs) check() error {
	if a.Account == "" {
		return errcode.New(errcode.InvalidInput, "The request names no account.")
	}
	return nil
}

func (c *console) listKeys(ctx context.Context, r *adminRequest, args keysArgs) (any, error) {
	if err := args.check(); err != nil {
		return nil, err
	}
	resp, err := c.Admin.ListPrincipals(ctx, &clusterpb.ListPrincipalsRequest{Account: args.Account})
	if err != nil {
		return nil, err
	}
	var views []keyView
	for i := range 2 {
		name := clusterpb.OwnKeyName(i)
		views = append(views, keyView{Name: name, Role: clusterpb.Principal_ROLE_OWNER.Label(), Own: true, LastUsed: timeIfSet(resp.Uses.Last(name))})
	}
	for _, p := range resp.Principals[:clusterpb.CountKeys(resp.Principals)] {
		views = append(views, keyView{
			Name: p.Name, Role: p.Role.Label(), Tables: p.Tables, LastUsed: timeIfSet(resp.Uses.Last(p.Name)),
			Expires: timeIfSet(p.Expires), Expired: p.HasExpired(int64(entity.TicksOf(time.Now()))),
		})
	}
	return map[string]any{"keys": views, "mayChange": r.grant.May(auth.ManageAccounts, auth.Target{})}, nil
}

type keyArgs struct {
	keysArgs
	Name string `json:"name"`
}

func (c *console) changeKey(ctx context.Context, args keyArgs, change *clusterpb.SetPrincipal) error {
	if err := args.check(); err != nil {
		return err
	}
	change.Account, change.Principal.Kind, change.Principal.Name = args.Account, clusterpb.Principal_KIND_KEY, args.Name
	_, err := c.Admin.ChangePrincipal(ctx, &clusterpb.ChangePrincipalRequest{Change: change})
	return err
}

type newKeyArgs struct {
	keyArgs
	Role    string   `json:"role"`
	Tables  []string `json:"tables"`
	Expires string   `json:"expires"`
}

// createKey gives the only answer that ever has the key.
func (c *console) createKey(ctx context.Context, r *adminRequest, args newKeyArgs) (any, error) {
	expires, err := parseFuture("The expiry", args.Expires)
	if err != nil {
		return nil, err
	}
	key := make([]byte, newKeyBytes)
	rand.Read(key)
	p := &clusterpb.Principal{Tables: args.Tables, Secret: key}
	if expires != nil {
		p.Expires = max(1, int64(*expires)) // 0 is never.
	}
	for _, role := range clusterpb.AccountRoles() {
		if role.Label() == args.Role {
			p.Role = role
		}
	}
	if err := c.changeKey(ctx, args.keyArgs, &clusterpb.SetPrincipal{Principal: p}); err != nil {
		return nil, err
	}
	account := c.Endpoints.account(&request{exchange: r.exchange, account: args.Account, key: key})
	return map[string]string{"key": base64.StdEncoding.EncodeToString(key), "connectionString": account.ConnectionString()}, nil
}

func (c *console) revokeKey(ctx context.Context, _ *adminRequest, args keyArgs) (any, error) {
	return nil, c.changeKey(ctx, args, &clusterpb.SetPrincipal{Principal: new(clusterpb.Principal), Remove: true})
}
