package console

import (
	"cmp"
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// policyView has empty text for what the policy leaves to each SAS.
type policyView struct {
	ID          string `json:"id"`
	Permissions string `json:"permissions"`
	Start       string `json:"start"`
	Expiry      string `json:"expiry"`
}

func (c *console) listPolicies(ctx context.Context, r *request, args inTable) (any, error) {
	if err := c.syncForList(ctx); err != nil {
		return nil, err
	}
	table, err := c.Router.CachedTable(ctx, r.account, args.Table)
	text := func(ticks *int64) string {
		if ticks == nil {
			return ""
		}
		return entity.Ticks(*ticks).String()
	}
	var views []policyView
	for _, p := range table.GetPolicies() {
		views = append(views, policyView{p.Id, p.GetPermissions(), text(p.Start), text(p.Expiry)})
	}
	return views, err
}

type policyArgs struct {
	inTable
	policyView
}

func (c *console) setPolicy(ctx context.Context, r *request, args policyArgs) (any, error) {
	start, startErr := parseFuture("The start", args.Start)
	expiry, expiryErr := parseFuture("The expiry", args.Expiry)
	if err := cmp.Or(startErr, expiryErr); err != nil {
		return nil, err
	}
	policy := &clusterpb.AccessPolicy{Id: args.ID, Start: (*int64)(start), Expiry: (*int64)(expiry)}
	if args.Permissions != "" {
		policy.Permissions = &args.Permissions
	}
	return nil, c.Router.SetAccessPolicy(ctx, r.account, args.Table, policy)
}

func (c *console) deletePolicy(ctx context.Context, r *request, args policyArgs) (any, error) {
	return nil, c.Router.DeleteAccessPolicy(ctx, r.account, args.Table, args.ID)
}
