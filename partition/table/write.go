package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/partition/keys"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// write checks every operation before it changes anything, so a write that fails leaves no trace.
// No two operations share a key, so none needs to see another's effect.
func (m *Machine) write(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, proposed int64) (*clusterpb.Outcome, error) {
	span := keys.SpanOf(state.Range.Span)
	if slices.ContainsFunc(write.Ops, func(op *clusterpb.Write_Op) bool { return !span.Contains(op.Key) }) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	if m.Dropped(write.TableId) || write.Fence != 0 && m.Dropped(write.Fence) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_TABLE_DROPPED), nil
	}

	vacant, err := m.vacantSpan(batch, write.Ops)
	if err != nil {
		return nil, err
	}
	s, rules := m.State(write.TableId), entity.Rules{IgnoreCase: write.IgnoreCase}
	properties, change := make([][]byte, len(write.Ops)), newTally(state)
	// before is kept only if there are indexes, whose entries for it have to go.
	var before [][]byte
	for i, op := range write.Ops {
		var stored []byte
		if !vacant.Contains(op.Key) {
			if stored, _, err = records.Bytes(batch, op.Key); err != nil {
				return nil, err
			}
		}
		if stored != nil {
			change.remove(op.Key, stored)
		}
		if len(s.indexes()) > 0 {
			before = append(before, stored)
		}
		if stored != nil && s.Expired(op.Key, stored, entity.Ticks(proposed)) {
			stored = nil
		}
		properties[i], err = propertiesAfter(op, stored, rules)
		if failure, ok := errors.AsType[*errcode.Error](err); ok {
			return failure.At(i).Outcome(), nil
		}
		if err != nil {
			return nil, err
		}
	}

	// The Timestamp is the ETag, so it must rise even if the leader's clock falls.
	state.Clock = max(proposed, state.Clock+1)
	for i, op := range write.Ops {
		var after []byte
		var err error
		if entity.OpKind(op.Kind) == entity.Delete {
			err = batch.Delete(op.Key, nil)
		} else {
			timestamp := *cmp.Or(op.Timestamp, &state.Clock)
			state.Clock = max(state.Clock, timestamp)
			set := batch.SetDeferred(len(op.Key), entity.ValueSize(properties[i]))
			copy(set.Key, op.Key)
			entity.AppendValue(set.Value[:0], entity.Ticks(timestamp), properties[i])
			change.add(set.Key, set.Value)
			if s.Expires() {
				m.noteExpiry(write.TableId, s.expiry(s.row(op.Key, set.Value)))
			}
			if before != nil {
				after = bytes.Clone(set.Value)
			}
			err = set.Finish()
		}
		if before != nil && err == nil {
			err = m.reindex(batch, s, s.indexes(), op.Key, before[i], after)
		}
		if err != nil {
			return nil, err
		}
	}
	change.applyTo(state)
	return &clusterpb.Outcome{Timestamp: state.Clock}, nil
}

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

// propertiesAfter checks an operation against the stored value, if any, and returns the properties that it would store.
func propertiesAfter(op *clusterpb.Write_Op, value []byte, rules entity.Rules) ([]byte, error) {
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
		return mergedProperties(&stored, op.Properties)
	default:
		return op.Properties, nil
	}
}

func mergedProperties(stored *entity.Row, encodedChanges []byte) ([]byte, error) {
	merged, storedErr := stored.Decode()
	changes, changesErr := entity.DecodeProperties(encodedChanges)
	if err := errors.Join(storedErr, changesErr); err != nil {
		return nil, err
	}
	merged.Properties = stored.Rules.Merged(merged.Properties, changes)
	if err := merged.CheckTotals(); err != nil {
		return nil, err
	}
	return entity.EncodeProperties(merged.Properties), nil
}
