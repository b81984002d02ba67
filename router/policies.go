package router

import (
	"cmp"
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// SetAccessPolicies replaces a table's stored access policies.
func (r *Router) SetAccessPolicies(ctx context.Context, account, table string, policies []*clusterpb.AccessPolicy) error {
	if err := entity.CheckTableName(table); err != nil {
		return err
	}
	return r.changeAccess(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetAccessPolicies{
		SetAccessPolicies: &clusterpb.SetAccessPolicies{Table: &clusterpb.TableName{Account: account, Name: table}, Policies: policies},
	}})
}

// SetAccessPolicy adds one, or replaces the one with its id.
func (r *Router) SetAccessPolicy(ctx context.Context, account, table string, policy *clusterpb.AccessPolicy) error {
	return r.changeAccessPolicy(ctx, &clusterpb.ChangeAccessPolicy{Table: &clusterpb.TableName{Account: account, Name: table}, Policy: policy})
}

// DeleteAccessPolicy ends each SAS that names a policy.
func (r *Router) DeleteAccessPolicy(ctx context.Context, account, table, id string) error {
	return r.changeAccessPolicy(ctx, &clusterpb.ChangeAccessPolicy{
		Table: &clusterpb.TableName{Account: account, Name: table}, Policy: &clusterpb.AccessPolicy{Id: id}, Remove: true,
	})
}

func (r *Router) changeAccessPolicy(ctx context.Context, change *clusterpb.ChangeAccessPolicy) error {
	if err := cmp.Or(entity.CheckTableName(change.Table.Name), entity.CheckPolicy(change.Policy)); err != nil {
		return err
	}
	return r.changeAccess(ctx, &clusterpb.Command{Kind: &clusterpb.Command_ChangeAccessPolicy{ChangeAccessPolicy: change}})
}

// changeAccess waits for the other routers, since each checks a SAS against its own copy of the catalog.
func (r *Router) changeAccess(ctx context.Context, cmd *clusterpb.Command) error {
	_, err := r.changeTables(ctx, cmd)
	if err == nil && r.awaitOthers != nil {
		r.awaitOthers(ctx)
	}
	return err
}
