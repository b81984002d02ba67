package table

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// A range of a standby, or of a demoted primary, is read-only. It refuses clients' writes itself, since a router may be
// slow to hear of that, and takes only those of the follower with the latest term. It deletes nothing by its own clock.
// A transaction that had committed before still has its locks resolved.

// refuseWriter returns why the range's role rules out a write with a term, which is 0 for a client's, or nil.
func refuseWriter(state *clusterpb.RangeState, term uint64) *clusterpb.Outcome {
	switch readOnly := state.Role.GetReadOnly(); {
	case term == 0 && readOnly:
		return errcode.ReadOnly().Outcome()
	case term != 0 && (!readOnly || term < state.Role.Term):
		return errcode.New(errcode.RecordChanged, "another node or an operator has taken over from this follower").Outcome()
	default:
		return nil
	}
}

// skipAbsent takes out a follower's deletes of what the range doesn't have, as after a copy or when a write is repeated.
func skipAbsent(store pebble.Reader, write *clusterpb.Write) (err error) {
	write.Ops = slices.DeleteFunc(write.Ops, func(op *clusterpb.Write_Op) (absent bool) {
		if entity.OpKind(op.Kind) == entity.Delete && err == nil {
			err = records.Peek(store, op.Key, func(_ []byte, exists bool) error {
				absent = !exists
				return nil
			})
		}
		return absent
	})
	return err
}
