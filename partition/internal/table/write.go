package table

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// write applies a write, or stages it, unless the range must refuse it.
func (m *Machine) write(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, proposed int64) (*clusterpb.Outcome, error) {
	span := keys.SpanOf(state.Range.Span)
	if slices.ContainsFunc(write.Ops, func(op *clusterpb.Write_Op) bool { return !span.Contains(op.Key) }) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	if m.Dropped(write.TableId) || write.Fence != 0 && m.Dropped(write.Fence) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_TABLE_DROPPED), nil
	}
	outcome, _, err := m.writeChecked(batch, state, write, proposed)
	// An earlier release must never meet a staged write. Taking all its steps in this batch leaves no trace of them.
	for !write.MayStage && m.staging.left[write.TableId] > 0 && err == nil {
		if m.OnHuge != nil {
			m.OnHuge()
		}
		err = m.ContinueWrite(batch, state, write.TableId)
	}
	return outcome, err
}

// checkedOp is what checking an operation has found.
type checkedOp struct {
	merges      bool
	storedBytes int
	// before is kept only if there are indexes, whose entries for it have to go. A staged write keeps neither.
	before, properties []byte
}

// writeChecked checks every operation before it changes anything, so a write that fails leaves no trace.
// No two operations share a key, so none needs to see another's effect.
func (m *Machine) writeChecked(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, proposed int64) (_ *clusterpb.Outcome, cost Cost, err error) {
	vacant, err := m.vacantSpan(batch, write.Ops)
	if err != nil {
		return nil, cost, err
	}
	s, rules := m.State(write.TableId), entity.Rules{IgnoreCase: write.IgnoreCase}
	checked, change, staged := make([]checkedOp, len(write.Ops)), newTally(state), false
	for i, op := range write.Ops {
		check := func(stored []byte, exists bool) error {
			if cost.Add(s.OpCost(op, len(stored))); cost.Effects > LargeBytes && m.OnLarge != nil {
				m.OnLarge()
			}
			staged = len(write.Ops) > 1 && cost.Effects > StagedBytes
			c := &checked[i]
			if c.storedBytes = len(stored); exists && !staged {
				if change.remove(op.Key, stored); len(s.indexes()) > 0 {
					c.before = bytes.Clone(stored)
				}
			}
			if exists && s.Expired(op.Key, stored, entity.Ticks(proposed)) {
				stored = nil
			}
			merged, err := checkOp(op, stored, rules)
			if c.merges, c.properties = merged != nil, op.Properties; c.merges && !staged {
				c.properties = entity.EncodeProperties(merged.Properties)
			}
			return err
		}
		if vacant.Contains(op.Key) {
			err = check(nil, false)
		} else {
			err = records.Peek(batch, op.Key, check)
		}
		if failure, ok := errors.AsType[*errcode.Error](err); ok {
			return failure.At(i).Outcome(), cost, nil
		}
		if err != nil {
			return nil, cost, err
		}
	}

	// The Timestamp is the ETag, so it must rise even if the leader's clock falls.
	state.Clock = max(proposed, state.Clock+1)
	if staged {
		err = m.stage(batch, state, write, checked)
	} else {
		for i := 0; i < len(write.Ops) && err == nil; i++ {
			err = m.put(batch, s, &change, write.Ops[i], checked[i], stamp(state, write.Ops[i]))
		}
		change.applyTo(state)
	}
	return &clusterpb.Outcome{Timestamp: state.Clock}, cost, err
}

// stamp returns an operation's Timestamp, and keeps the range's clock from falling behind it.
func stamp(state *clusterpb.RangeState, op *clusterpb.Write_Op) int64 {
	if op.Timestamp == nil || entity.OpKind(op.Kind) == entity.Delete {
		return state.Clock
	}
	state.Clock = max(state.Clock, *op.Timestamp)
	return *op.Timestamp
}

// put stores the effects of one operation.
func (m *Machine) put(batch *pebble.Batch, s State, change *tally, op *clusterpb.Write_Op, c checkedOp, timestamp int64) error {
	if entity.OpKind(op.Kind) == entity.Delete {
		return errors.Join(m.deleteKey(batch, op.Key, c.storedBytes), m.reindex(batch, s, s.indexes(), op.Key, c.before, nil))
	}
	if c.storedBytes > 0 {
		m.gaps.Superseded(op.Key)
	}
	set := batch.SetDeferred(len(op.Key), entity.ValueSize(c.properties))
	copy(set.Key, op.Key)
	after := entity.AppendValue(set.Value[:0], entity.Ticks(timestamp), c.properties)
	change.add(op.Key, after)
	if s.Expires() {
		m.noteExpiry(s.Layout.Id, s.expiry(s.row(op.Key, after)))
	}
	// A batch that grows leaves its old bytes as they are, so after stays valid.
	return errors.Join(set.Finish(), m.reindex(batch, s, s.indexes(), op.Key, c.before, after))
}

// deleteKey gives Pebble the size of the value, by which the store can tell where there is space to be had back.
func (m *Machine) deleteKey(batch *pebble.Batch, key []byte, valueBytes int) error {
	m.gaps.Superseded(key)
	m.deleted.Add(uint64(len(key) + valueBytes))
	return batch.DeleteSized(key, uint32(valueBytes), nil)
}

// TakeDeleted returns the bytes that have been deleted one key at a time since the last call.
func (m *Machine) TakeDeleted() uint64 { return m.deleted.Swap(0) }

// One seek costs about as much as looking up this many keys, which Bloom filters mostly answer.
const lookupsPerSeek = 8

// vacantSpan returns keys that are known to hold nothing. A batch of new rows often falls
// between two stored ones, and then one seek answers for all of it.
func (m *Machine) vacantSpan(store pebble.Reader, ops []*clusterpb.Write_Op) (keys.Span, error) {
	if m.seekDebt = max(0, m.seekDebt-len(ops)); len(ops) < lookupsPerSeek || m.seekDebt > 0 {
		return keys.Span{}, nil
	}
	byKey := func(a, b *clusterpb.Write_Op) int { return bytes.Compare(a.Key, b.Key) }
	span := keys.Span{Start: slices.MinFunc(ops, byKey).Key, End: keys.After(slices.MaxFunc(ops, byKey).Key)}
	iter, err := store.NewIter(records.Bounds(span))
	if err != nil {
		return keys.Span{}, err
	}
	if iter.First() {
		span.End = bytes.Clone(iter.Key())
	}
	m.seekDebt = iter.Stats().ForwardStepCount[pebble.InternalIterCall]
	return span, iter.Close()
}

// checkOp checks an operation against the stored value, if any. If it merges into that, it returns the result.
func checkOp(op *clusterpb.Write_Op, value []byte, rules entity.Rules) (merged *entity.Entity, err error) {
	kind, exists := entity.OpKind(op.Kind), value != nil
	stored := entity.Row{Position: op.Key[keys.PrefixSize:], Value: value, Rules: rules}
	switch {
	case exists && kind == entity.Insert:
		return nil, errcode.New(errcode.EntityAlreadyExists, "The specified entity already exists.")
	case !exists && kind.NeedsEntity():
		return nil, errcode.NoEntity()
	case op.IfMatch != nil && entity.Ticks(*op.IfMatch) != stored.Timestamp():
		return nil, errcode.New(errcode.UpdateConditionNotSatisfied,
			"The update condition specified in the request was not satisfied. The entity has changed since that ETag.")
	case exists && (kind == entity.Merge || kind == entity.InsertOrMerge):
		return mergeInto(&stored, op.Properties)
	default:
		return nil, nil
	}
}

func mergeInto(stored *entity.Row, encodedChanges []byte) (*entity.Entity, error) {
	merged, storedErr := stored.Decode()
	changes, changesErr := entity.DecodeProperties(encodedChanges)
	if err := errors.Join(storedErr, changesErr); err != nil {
		return nil, err
	}
	merged.Properties = stored.Rules.Merged(merged.Properties, changes)
	return &merged, merged.CheckTotals()
}
