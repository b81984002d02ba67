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
	_, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetAccessPolicies{
		SetAccessPolicies: &clusterpb.SetAccessPolicies{Table: &clusterpb.TableName{Account: account, Name: table}, Policies: policies},
	}})
	return err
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
	_, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_ChangeAccessPolicy{ChangeAccessPolicy: change}})
	return err
}
