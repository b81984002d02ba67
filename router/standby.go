package router

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// CheckWritable refuses a change to a cluster that is not a primary. It only spares work: the ranges and the catalog decide.
func (r *Router) CheckWritable(ctx context.Context) error {
	if err := r.syncIfReadOnly(ctx); err != nil || !r.catalog.Site().ReadOnly() {
		return err
	}
	return errcode.ReadOnly()
}

// syncIfReadOnly precedes a write. A standby's tables change names with no fence, so a copy of the catalog from
// before a promotion must not place one. The refusal is left to the ranges, which know if a repeated write was applied.
func (r *Router) syncIfReadOnly(ctx context.Context) error {
	if !r.catalog.Site().ReadOnly() {
		return nil
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.Sync(ctx)
}

// PauseSchema has the catalog's leader hold back clients' changes to accounts and tables for a time, which 0 ends.
func (r *Router) PauseSchema(ctx context.Context, length time.Duration) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	req := &clusterpb.SyncRequest{Revision: r.catalog.Revision(), PauseNanos: new(int64(length))}
	_, err := r.ranges.Send(ctx, keys.CatalogID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Sync{Sync: req}})
	return err
}

// What follows is for a standby's follower.

// SetRole returns once every range has a role, or a later one.
func (r *Router) SetRole(ctx context.Context, role *clusterpb.Role) error {
	_, err := r.commandAll(ctx, func() *clusterpb.Command { return &clusterpb.Command{Kind: &clusterpb.Command_SetRole{SetRole: role}} })
	return err
}

// Configure gives a table's settings to its ranges, whether or not it has a name.
func (r *Router) Configure(ctx context.Context, table *clusterpb.Table) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.configureAcross(ctx, table)
}

// Replicate gives entities, by position, their stored values or, with empty ones, deletes them. Those of one partition change at once.
// After an error some may yet change, until SetRole has raised the term.
func (r *Router) Replicate(ctx context.Context, term uint64, table *clusterpb.Table, values map[string][]byte) error {
	ops := make([]*clusterpb.Write_Op, 0, len(values))
	for position, value := range values {
		if row := (entity.Row{Position: []byte(position), Value: value}); len(value) > 0 {
			ops = append(ops, restoreOp(table, row.Position, row.EncodedProperties(), row.Timestamp()))
		} else {
			ops = append(ops, &clusterpb.Write_Op{Kind: uint32(entity.Delete), Key: keys.TableOf(table.Layout).Key(row.Position)})
		}
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.writeAcross(ctx, table, term, ops)
}

// Stored returns the value at a position, which is empty if there is none.
func (r *Router) Stored(ctx context.Context, layout *clusterpb.TableLayout, position []byte) ([]byte, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	get := &clusterpb.GetRequest{TableId: layout.Id, Key: keys.TableOf(layout).Key(position), Epoch: layout.Epoch}
	resp, err := r.ranges.SendToKey(ctx, get.Key, getRequest(get))
	return resp.GetGet().GetValue(), err
}
