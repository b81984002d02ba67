package router

import (
	"context"
	"slices"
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

// Replicate makes a table's changes as a journal has them, under any id. Of several to one key, the last counts.
// Those of one partition are made at once. After an error some may yet be made, until SetRole has raised the term.
func (r *Router) Replicate(ctx context.Context, term uint64, table *clusterpb.Table, changes ...*clusterpb.JournalChange) error {
	ops, seen := make([]*clusterpb.Write_Op, 0, len(changes)), make(map[string]bool, len(changes))
	for _, change := range slices.Backward(changes) {
		if seen[string(change.Key)] {
			continue
		}
		op, err := replicatedOp(table, change)
		if err != nil {
			return err
		}
		ops, seen[string(change.Key)] = append(ops, op), true
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.writeAcross(ctx, table, term, ops)
}

func replicatedOp(table *clusterpb.Table, change *clusterpb.JournalChange) (*clusterpb.Write_Op, error) {
	switch row := (entity.Row{Position: change.Key[keys.PrefixSize:], Value: change.Value}); {
	case !keys.IsEntity(change.Key):
		key, token := keys.SplitDecision(change.Key)
		op := &clusterpb.Write_Op{Kind: uint32(entity.Check), Key: keys.WithTableID(key, table.Layout.Id), Token: token, Decision: new(clusterpb.Decision)}
		return op, op.Decision.UnmarshalVT(change.Value)
	case len(row.Value) == 0:
		return &clusterpb.Write_Op{Kind: uint32(entity.Delete), Key: keys.WithTableID(change.Key, table.Layout.Id)}, nil
	default:
		return restoreOp(table, row.Position, row.EncodedProperties(), row.Timestamp()), nil
	}
}

// Stored returns the value at a position, which is empty if there is none.
func (r *Router) Stored(ctx context.Context, layout *clusterpb.TableLayout, position []byte) ([]byte, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	get := &clusterpb.GetRequest{TableId: layout.Id, Key: keys.TableOf(layout).Key(position), Epoch: layout.Epoch}
	resp, err := r.ranges.SendToKey(ctx, get.Key, getRequest(get))
	return resp.GetGet().GetValue(), err
}
