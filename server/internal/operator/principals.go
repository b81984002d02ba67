package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"trestle/proto/clusterpb"
)

// ErrNothingToRevoke means that no principal matched when Revoke began.
var ErrNothingToRevoke = errors.New("there is nothing to revoke")

// Principals returns an account's named keys and grants, or for "" the operators' credentials and the cluster's grants.
func (c *Client) Principals(ctx context.Context, account string) (*clusterpb.ListPrincipalsResponse, error) {
	return ask(ctx, c, clusterpb.AdminServiceClient.ListPrincipals, &clusterpb.ListPrincipalsRequest{Account: account})
}

// AddPrincipal adds one to an account, or for "" to the cluster. The caller has chosen its keys.
func (c *Client) AddPrincipal(ctx context.Context, account string, p *clusterpb.Principal) error {
	return c.changePrincipal(ctx, &clusterpb.SetPrincipal{Account: account, Principal: p})
}

func (c *Client) changePrincipal(ctx context.Context, change *clusterpb.SetPrincipal) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.ChangePrincipal, &clusterpb.ChangePrincipalRequest{Change: change})
}

// Revoke removes and returns the principals that have p's kind and name, and its role if it has one.
// A call whose answer is lost fails, or finds nothing when it is repeated. So what is left afterwards decides the result.
func (c *Client) Revoke(ctx context.Context, account string, p *clusterpb.Principal) ([]*clusterpb.Principal, error) {
	find := func() ([]*clusterpb.Principal, error) {
		resp, err := c.Principals(ctx, account)
		return slices.DeleteFunc(clusterpb.FindPrincipals(resp.GetPrincipals(), p.Kind, p.Name), func(found *clusterpb.Principal) bool {
			return found.Role != cmp.Or(p.Role, found.Role)
		}), err
	}
	revoked, err := find()
	if len(revoked) == 0 {
		return nil, cmp.Or(err, ErrNothingToRevoke)
	}
	if err := c.changePrincipal(ctx, &clusterpb.SetPrincipal{Account: account, Principal: p, Remove: true}); err != nil {
		if left, unknown := find(); unknown != nil || len(left) > 0 {
			return nil, err
		}
	}
	return revoked, nil
}
