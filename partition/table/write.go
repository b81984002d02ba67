package table

import (
	"errors"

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
	// A range is cut only between partitions, so one key speaks for all.
	if !keys.SpanOf(state.Range.Span).Contains(write.Ops[0].Key) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	if m.Dropped(write.TableId) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_TABLE_DROPPED), nil
	}

	properties := make([][]byte, len(write.Ops))
	for i, op := range write.Ops {
		var err error
		properties[i], err = propertiesAfter(batch, op)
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
		var err error
		if entity.OpKind(op.Kind) == entity.Delete {
			err = batch.Delete(op.Key, nil)
		} else {
			err = batch.Set(op.Key, entity.EncodeValue(entity.Ticks(state.Clock), properties[i]), nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return &clusterpb.Outcome{Timestamp: state.Clock}, nil
}

// propertiesAfter checks an operation's condition, and returns the properties that it would store.
func propertiesAfter(store pebble.Reader, op *clusterpb.Write_Op) ([]byte, error) {
	kind := entity.OpKind(op.Kind)
	if kind == entity.InsertOrReplace {
		return op.Properties, nil
	}
	value, exists, err := records.Bytes(store, op.Key)
	stored := entity.Row{Position: op.Key[keys.PrefixSize:], Value: value}
	switch {
	case err != nil:
		return nil, err
	case exists && kind == entity.Insert:
		return nil, errcode.New(errcode.EntityAlreadyExists, "The specified entity already exists.")
	case !exists && kind.NeedsEntity():
		return nil, errcode.NoEntity()
	case op.IfMatch != nil && entity.Ticks(*op.IfMatch) != stored.Timestamp():
		return nil, errcode.New(errcode.UpdateConditionNotSatisfied,
			"The update condition specified in the request was not satisfied. The entity has changed since that ETag.")
	case exists && (kind == entity.Merge || kind == entity.InsertOrMerge):
		return merge(&stored, op.Properties)
	default:
		return op.Properties, nil
	}
}

func merge(stored *entity.Row, encodedChanges []byte) ([]byte, error) {
	merged, storedErr := stored.Decode()
	changes, changesErr := entity.DecodeProperties(encodedChanges)
	if err := errors.Join(storedErr, changesErr); err != nil {
		return nil, err
	}
	merged.Properties = entity.Merged(merged.Properties, changes)
	if err := merged.CheckTotals(); err != nil {
		return nil, err
	}
	return entity.EncodeProperties(merged.Properties), nil
}
