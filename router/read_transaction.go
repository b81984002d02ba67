package router

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// TableKey names an entity of an account.
type TableKey struct {
	Table string
	Key
}

// ReadTransaction returns entities as they were at one moment during the call, with nil for each that was missing.
func (r *Router) ReadTransaction(ctx context.Context, account string, wanted []TableKey) ([]*entity.Entity, error) {
	var t Transaction
	for _, key := range wanted {
		read := entity.Op{Kind: entity.Check, Entity: entity.Entity{PartitionKey: key.PartitionKey, RowKey: key.RowKey}, Returns: entity.ReturnsOld}
		t.Tables, t.Ops = append(t.Tables, key.Table), append(t.Ops, read)
	}
	done, err := r.Transact(ctx, account, t)
	if errcode.Is(err, errcode.OperationTimedOut) {
		err = errcode.New(errcode.ServerBusy, "The entities could not be read in time. Try again later.")
	}
	return done.Entities, err
}

// readGroup is the keys of a read transaction that are in one table and one range.
type readGroup struct {
	rangeID uint64
	*clusterpb.GetEachRequest
	places []int
}

// readTwice is a read transaction's first attempt, which takes no lock and adds nothing to a log. If no entity has changed
// between two rounds of gets, they were all as they are at a moment between the two. Otherwise it is a conflict.
// The first round has only Timestamps and sizes, so there is room for the entities before they come.
func (tx *transaction) readTwice(ctx context.Context) (*clusterpb.Outcome, error) {
	groups, err := tx.readGroups(ctx)
	if err != nil {
		return nil, err
	}
	if len(tx.steps) == 1 {
		groups[0].MaxBytes = entity.MaxReturnedBytes
	}
	before, outcome, err := tx.getAll(ctx, groups)
	if outcome != nil || err != nil {
		return outcome, err
	}
	if len(tx.steps) == 1 {
		return &clusterpb.Outcome{Returned: before[0].GetGetEach().Values}, nil
	}
	size := 0
	for i, group := range groups {
		group.MaxBytes = before[i].GetGetEach().StoredBytes
		size += int(group.MaxBytes)
	}
	if size > entity.MaxReturnedBytes {
		return nil, entity.ErrReturnsTooMuch
	}
	if err := keepGathered(ctx, size); err != nil {
		return nil, err
	}
	after, outcome, err := tx.getAll(ctx, groups)
	if outcome != nil || err != nil {
		return outcome, err
	}
	outcome = &clusterpb.Outcome{Returned: make([][]byte, len(tx.steps))}
	for i, group := range groups {
		if !isUnchanged(before[i], after[i]) {
			return &clusterpb.Outcome{Conflict: true}, nil
		}
		for j, place := range group.places {
			outcome.Returned[place] = after[i].GetGetEach().Values[j]
		}
	}
	return outcome, nil
}

func (tx *transaction) readGroups(ctx context.Context) (groups []*readGroup, err error) {
	for _, s := range tx.steps {
		rangeID, _, err := tx.router.ranges.Locate(ctx, s.Key)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(groups, func(g *readGroup) bool { return g.rangeID == rangeID && g.Table.Is(s.layout) })
		if i < 0 {
			i, groups = len(groups), append(groups, &readGroup{rangeID: rangeID, GetEachRequest: &clusterpb.GetEachRequest{Table: s.layout}})
		}
		groups[i].Keys, groups[i].places = append(groups[i].Keys, s.Key), append(groups[i].places, s.place)
	}
	return groups, nil
}

// getAll returns a conflict if a range has refused its group.
func (tx *transaction) getAll(ctx context.Context, groups []*readGroup) (found []*clusterpb.CallResponse, conflict *clusterpb.Outcome, err error) {
	found = make([]*clusterpb.CallResponse, len(groups))
	var getting errgroup.Group
	for i, group := range groups {
		getting.Go(func() (err error) {
			found[i], err = tx.router.ranges.Send(ctx, group.rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_GetEach{GetEach: group.GetEachRequest}})
			return err
		})
	}
	if err := getting.Wait(); err != nil && !errors.Is(err, clusterpb.ErrMerged) {
		return nil, nil, err
	}
	for i, resp := range found {
		if isDropped(resp) {
			return nil, &clusterpb.Outcome{Conflict: true, RefusedTable: groups[i].Table.Id}, nil
		} else if resp.GetGetEach() == nil {
			return nil, &clusterpb.Outcome{Conflict: true}, nil
		}
	}
	return found, nil, nil
}

// isUnchanged goes by Timestamps. An entity that is missing twice may have come and gone, unless its range has applied nothing meanwhile.
func isUnchanged(before, after *clusterpb.CallResponse) bool {
	return slices.EqualFunc(before.GetGetEach().Values, after.GetGetEach().Values, func(was, is []byte) bool {
		if len(was) == 0 || len(is) == 0 {
			return len(was) == len(is) && before.Index == after.Index
		}
		return (&entity.Row{Value: was}).Timestamp() == (&entity.Row{Value: is}).Timestamp()
	})
}
