package router

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// LeaderOf returns the range that held a key a moment ago, and the node that led it.
func (r *Router) LeaderOf(ctx context.Context, key []byte) (rangeID uint64, node string, err error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	for {
		rangeID, _, err := r.ranges.Locate(ctx, key)
		if err != nil {
			return 0, "", err
		}
		resp, err := r.ranges.Send(ctx, rangeID, stateRequest())
		if !errors.Is(err, clusterpb.ErrMerged) && (err != nil || keys.SpanOf(resp.Range.Span).Contains(key)) {
			return rangeID, resp.GetLeader(), err
		}
	}
}

// SyncTruncations is Sync for those who need to know of every truncation that took effect before the call.
// One does so at its fence, which may be long before the catalog says so, and so this finishes any that is under way.
func (r *Router) SyncTruncations(ctx context.Context) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	var finishing errgroup.Group
	for _, table := range r.catalog.AllTables() {
		if table.Handover.GetSuccessorId() != 0 {
			finishing.Go(func() error {
				if err := r.awaitFinish(ctx, table); err != nil {
					return err
				}
				return r.Sync(ctx)
			})
		}
	}
	return finishing.Wait()
}

// Hold sends a backup's hold to every range, and returns a time that they all hold and that no acknowledged change is after.
func (r *Router) Hold(ctx context.Context, hold *clusterpb.HoldPast) (latest entity.Ticks, err error) {
	return r.commandAll(ctx, hold.Command)
}

// commandAll sends a command to every data range, and returns the latest time among their outcomes.
func (r *Router) commandAll(ctx context.Context, command func() *clusterpb.Command) (latest entity.Ticks, err error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	var failure error
	err = r.ranges.AskAcross(ctx, keys.Spans{keys.AllEntities()}, func() *clusterpb.CallRequest { return commandRequest(command()) }, func(resp *clusterpb.CallResponse) {
		latest, failure = max(latest, entity.Ticks(resp.GetOutcome().GetTimestamp())), cmp.Or(failure, errcode.FromOutcome(resp.GetOutcome()))
	})
	return latest, cmp.Or(failure, err)
}

// StartRestore makes a table that only RestoreRows can write to, or returns the one that an earlier call made.
func (r *Router) StartRestore(ctx context.Context, saved *clusterpb.Table) (*clusterpb.Table, error) {
	return r.startRestore(ctx, saved)
}

func (r *Router) startRestore(ctx context.Context, saved *clusterpb.Table, events ...audit.Event) (*clusterpb.Table, error) {
	if err := entity.CheckTableName(saved.GetName()); err != nil {
		return nil, err
	}
	if !keys.TableOf(saved.Layout).Valid() || saved.Origin == nil || saved.Deleting || saved.Deletion != nil {
		return nil, errcode.New(errcode.InvalidInput, "the record of table %q is not one that a backup has", saved.Name)
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	table := proto.CloneOf(saved)
	table.Layout.Seed = rand.Uint64()
	table.ForgetPast()
	outcome, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_StartRestore{StartRestore: table}}, events...)
	if err == nil {
		err = r.propagate(ctx, outcome.Table)
	}
	return outcome.GetTable(), err
}

// restoring returns the table with a name and an id, or nil if it is not being restored.
func (r *Router) restoring(ctx context.Context, name *clusterpb.TableName, id uint64) (*clusterpb.Table, error) {
	return cached(ctx, r, func() *clusterpb.Table {
		if table := r.catalog.Table(name.GetAccount(), name.GetName()); table.GetRestoring() != nil && table.Layout.Id == id {
			return table
		}
		return nil
	})
}

// RestoreRows writes entities with the Timestamps that they have. It is not atomic, but is safe to repeat.
func (r *Router) RestoreRows(ctx context.Context, req *clusterpb.RestoreRowsRequest) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	table, err := r.restoring(ctx, req.Table, req.TableId)
	if err != nil {
		return err
	}
	if table == nil {
		return errcode.RestoreEnded(req.Table.GetName())
	}
	var ops []*clusterpb.Write_Op
	seen := make(map[string]bool)
	err = entity.EachRow(req.Rows, func(row entity.Row) error {
		if seen[string(row.Position)] {
			return errcode.New(errcode.InvalidDuplicateRow, "An entity is given twice.")
		}
		seen[string(row.Position)] = true
		ops = append(ops, restoreOp(table, row.Position, row.EncodedProperties(), row.Timestamp()))
		return nil
	})
	if err != nil {
		return errcode.New(errcode.InvalidInput, "an entity of table %q cannot be restored: %v", table.Name, err)
	}
	return r.writeAcross(ctx, table, 0, ops)
}

func restoreOp(table *clusterpb.Table, position, properties []byte, timestamp entity.Ticks) *clusterpb.Write_Op {
	return &clusterpb.Write_Op{
		Kind: uint32(entity.InsertOrReplace), Key: keys.TableOf(table.Layout).Key(position), Properties: properties, Timestamp: new(int64(timestamp)),
	}
}

// writeAcross makes one write for each range, however many partitions that is. It never cuts a partition in two.
// The term is a follower's, or 0 for a restore.
func (r *Router) writeAcross(ctx context.Context, table *clusterpb.Table, term uint64, ops []*clusterpb.Write_Op) error {
	slices.SortFunc(ops, func(a, b *clusterpb.Write_Op) int { return bytes.Compare(a.Key, b.Key) })
	var writing errgroup.Group
	for len(ops) > 0 {
		rangeID, end, err := r.ranges.Locate(ctx, ops[0].Key)
		if err != nil {
			return cmp.Or(writing.Wait(), err)
		}
		count, _ := slices.BinarySearchFunc(ops, end, func(op *clusterpb.Write_Op, end []byte) int { return bytes.Compare(op.Key, end) })
		write := &clusterpb.Write{TableId: table.Layout.Id, Epoch: table.Layout.Epoch, Term: term, Ops: ops[:count]}
		if ops = ops[count:]; term == 0 {
			write.Fence = table.Restoring.Fence
		}
		writing.Go(func() error {
			cmd := &clusterpb.Command{Kind: &clusterpb.Command_Write{Write: write}}
			switch resp, err := r.ranges.Send(ctx, rangeID, commandRequest(cmd)); {
			case errors.Is(err, clusterpb.ErrMerged), resp.GetRefusal() == clusterpb.Refusal_REFUSAL_WRONG_RANGE:
				return r.writeAcross(ctx, table, term, slices.Clone(write.Ops))
			case err != nil:
				return err
			case isDropped(resp):
				return errcode.RestoreEnded(table.Name)
			default:
				return errcode.FromOutcome(resp.GetOutcome())
			}
		})
	}
	return writing.Wait()
}

// AdvanceRestore records a restore's progress, or finishes it.
//
// A call of RestoreRows that was given up on may still be on its way, and would undo a client's later write.
// So every range drops the restore's fence first, and only then are clients let in.
func (r *Router) AdvanceRestore(ctx context.Context, advance *clusterpb.AdvanceRestore) error {
	if err := entity.CheckTableName(advance.GetTable().GetName()); err != nil {
		return err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.CheckWritable(ctx); err != nil {
		return err
	}
	table, err := r.restoring(ctx, advance.Table, advance.TableId)
	if table != nil && advance.Finish {
		err = r.dropAcross(ctx, table.Layout, &clusterpb.TableLayout{Id: table.Restoring.Fence, Slots: 1})
	}
	if err == nil {
		_, err = r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AdvanceRestore{AdvanceRestore: advance}})
	}
	return err
}
