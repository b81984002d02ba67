package table

import (
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// write applies a write, or stages it, unless the range must refuse it.
func (m *Machine) write(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, proposed, changedAt int64) (*clusterpb.Outcome, error) {
	if !holdsAll(keys.SpanOf(state.Range.Span), write) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	if m.Refuses(write.TableId, write.Epoch) || write.Fence != 0 && m.Dropped(write.Fence) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_TABLE_DROPPED), nil
	}
	if refusal := refuseWriter(state, write.Term); refusal != nil {
		return refusal, nil
	}
	judgedAt := proposed
	if write.Term != 0 {
		// A follower writes a transaction in parts, so a continuous backup from before the cluster was a standby must not go on.
		release(state.Pins...)
		// The primary has judged expiry.
		judgedAt = math.MinInt64
		if err := errors.Join(m.takeDecisions(batch, state, write), skipAbsent(batch, write)); err != nil {
			return nil, err
		}
	}
	checked, err := m.check(batch, state.Index, write, judgedAt, writeTotals{})
	if err != nil {
		return nil, err
	}
	if checked.failure != nil {
		return checked.failure.Outcome(), nil
	}
	// The Timestamp is the ETag, so it must rise even if the leader's clock falls.
	state.Clock = max(proposed, state.Clock+1)
	if write.Fence != 0 || write.Term != 0 {
		err = m.forgetHistory(batch, write.TableId, changedAt)
	}
	err = errors.Join(err, m.storeOrStage(batch, state, write, checked, changedAt))
	// An earlier release must never meet a staged write. Taking all its steps in this batch leaves no trace of them.
	for !write.MayStage && m.staging.left[write.TableId] > 0 && err == nil {
		if m.OnHuge != nil {
			m.OnHuge()
		}
		err = m.ContinueWrite(batch, state, write.TableId)
	}
	return checked.outcome(state.Clock), err
}

func holdsAll(span keys.Span, write *clusterpb.Write) bool {
	return !slices.ContainsFunc(write.Ops, func(op *clusterpb.Write_Op) bool { return !span.Contains(op.Key) })
}

func (m *Machine) storeOrStage(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, checked checkedWrite, changedAt int64) error {
	if checked.heavy {
		return m.stage(batch, state, write, checked.ops, changedAt)
	}
	return m.store(batch, state, write, checked.ops, changedAt)
}

// store makes the operations of a write that has passed its check.
func (m *Machine) store(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, checked []checkedOp, changedAt int64) error {
	s := m.State(write.TableId)
	for i, op := range write.Ops {
		var next *newValue
		if kind := entity.OpKind(op.Kind); kind == entity.Check {
			continue
		} else if kind != entity.Delete {
			next = &newValue{entity.Ticks(stamp(state, op)), checked[i].properties}
		}
		change := func(before []byte, _ bool) error {
			return m.change(batch, state, s, op.Key, before, next, cause{keys.WriteAt(changedAt), write.Credential, checked[i].live})
		}
		var err error
		if c := checked[i]; c.exists && c.before == nil {
			err = records.Peek(batch, op.Key, change)
		} else {
			err = change(c.before, c.exists)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stamp returns an operation's Timestamp, and keeps the range's clock from falling behind it.
func stamp(state *clusterpb.RangeState, op *clusterpb.Write_Op) int64 {
	if op.Timestamp == nil || entity.OpKind(op.Kind) == entity.Delete {
		return state.Clock
	}
	state.Clock = max(state.Clock, *op.Timestamp)
	return *op.Timestamp
}
