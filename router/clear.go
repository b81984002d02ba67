package router

import (
	"cmp"
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// DeletePartition deletes all of a partition's entities at once.
func (r *Router) DeletePartition(ctx context.Context, account, table, partitionKey string) error {
	if err := cmp.Or(entity.CheckKeys(partitionKey, ""), entity.CheckTableName(table)); err != nil {
		return err
	}
	event := audit.Event{Action: "delete_partition", Account: account, Table: table}
	if err := r.CheckWritable(ctx); err != nil {
		return r.noteFailure(ctx, event, err)
	}
	return r.Audited(ctx, event, func() error {
		return r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (bool, error) {
			layout := t.Layout
			resp, err := r.clear(ctx, layout, keys.PartitionKeys(keys.TableOf(layout).Key(keys.Position(partitionKey, ""))))
			return isDropped(resp), cmp.Or(err, errcode.FromOutcome(resp.GetOutcome()))
		})
	})
}

// clearTable is truncation in a cluster of version 3. Each partition is emptied once, and at one moment, but not all at the same moment.
func (r *Router) clearTable(ctx context.Context, account, table string) error {
	return r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (bool, error) {
		layout := t.Layout
		remaining := keys.TableOf(layout).AllKeys()
		for begun := false; len(remaining) > 0; begun = true {
			resp, err := r.clear(ctx, layout, remaining.Hull())
			switch {
			case err != nil && begun:
				return false, errcode.New(errcode.OperationTimedOut, "Only a part of table %q was emptied in time. Truncate it again.", table)
			case isDropped(resp) && begun:
				return false, nil
			case err != nil || isDropped(resp):
				return isDropped(resp), err
			}
			remaining = remaining.Within(keys.Span{Start: resp.GetOutcome().End, End: keys.AllEntities().End})
		}
		return false, nil
	})
}

func (r *Router) clear(ctx context.Context, layout *clusterpb.TableLayout, span keys.Span) (*clusterpb.CallResponse, error) {
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: layout, Keys: span.Proto(), Credential: r.credential(ctx)}}}
	return r.ranges.SendToKey(ctx, span.Start, commandRequest(cmd))
}
