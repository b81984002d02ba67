package partition

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// view is all of one range at one index. It reads through a single iterator, which keeps its
// view whatever happens to the store.
//
// Whoever reads all the entities also checks them against the range's sum, before being told that they have ended.
// So no snapshot or backup is finished from a replica that has lost or changed one.
type view struct {
	state *clusterpb.RangeState
	iter  *pebble.Iterator
	// spans is what is left to read. If valid, the iterator is on the next key of the first.
	spans []keys.Span
	valid bool
	// read counts the keys of that span so far. sum adds them up if summing, which is when they are all of the entities.
	read, sum uint64
	summing   bool
	fail      func(error)
}

// spansOf returns the keys of a range, in order.
func spansOf(rangeID uint64, entities keys.Span) []keys.Span {
	if entities.Empty() {
		return []keys.Span{keys.RangeRecords(rangeID)}
	}
	return []keys.Span{keys.RangeRecords(rangeID), entities}
}

// Snapshot returns a view of all that has been applied.
func (r *replica) Snapshot() (consensus.Snapshot, error) { return r.view() }

func (r *replica) view() (*view, error) {
	iter, err := r.node.store.state.NewIter(nil)
	if err != nil {
		return nil, err
	}
	v := &view{state: new(clusterpb.RangeState), iter: iter, fail: r.node.fail}
	if key := keys.State(r.rangeID); !iter.SeekGE(key) || !bytes.Equal(iter.Key(), key) {
		return nil, errors.Join(fmt.Errorf("range %d has no state here", r.rangeID), iter.Close())
	}
	if err := proto.Unmarshal(iter.Value(), v.state); err != nil {
		return nil, errors.Join(err, iter.Close())
	}
	v.spans = spansOf(r.rangeID, keys.SpanOf(v.state.Range.Span))
	v.enterSpan()
	return v, nil
}

func (v *view) enterSpan() {
	v.iter.SetBounds(v.spans[0].Start, v.spans[0].End)
	v.valid = v.iter.First()
	all := keys.SpanOf(v.state.Range.Span)
	v.summing = v.state.Sum != nil && bytes.Equal(v.spans[0].Start, all.Start) && bytes.Equal(v.spans[0].End, all.End)
	v.read, v.sum = 0, 0
}

// checkSum fails if a sum that is known is not that of all of a range's entities.
func checkSum(state *clusterpb.RangeState, found uint64) error {
	if sum := state.Sum; sum != nil && sum.UnknownAt == 0 && sum.Value != found {
		return integrity.Damaged("the entities of range %d are not those that were written to it", state.Range.Id)
	}
	return nil
}

// finish comes after the last key.
func (v *view) finish() error {
	err := v.iter.Error()
	if err == nil && v.summing {
		err = checkSum(v.state, v.sum)
	}
	if integrity.IsDamage(err) {
		v.fail(err)
	}
	return err
}

func (v *view) State() *clusterpb.RangeState { return v.state }

func (v *view) Next() (pairs []*consensus.Pair, err error) {
	size := 0
	err = v.each(context.Background(), func(key, value []byte) bool {
		pairs = append(pairs, &consensus.Pair{Key: bytes.Clone(key), Value: bytes.Clone(value)})
		size += len(key) + len(value)
		return size < consensus.SnapshotChunkBytes
	})
	return pairs, err
}

func (v *view) Close() error { return v.iter.Close() }

// each visits what is left of the view, until visit returns false or ctx ends.
// Its arguments are valid only during the call.
func (v *view) each(ctx context.Context, visit func(key, value []byte) bool) error {
	for {
		if !v.valid {
			if v.iter.Error() != nil || len(v.spans) == 1 {
				return v.finish()
			}
			v.spans = v.spans[1:]
			v.enterSpan()
			continue
		}
		value, err := v.iter.ValueAndErr()
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if v.read++; v.summing {
			v.sum += table.RowHash(v.iter.Key(), value)
		}
		more := visit(v.iter.Key(), value)
		if v.valid = v.iter.Next(); !more {
			return nil
		}
	}
}

// skipToEntities leaves out the range's own records.
func (v *view) skipToEntities() {
	v.spans = []keys.Span{keys.SpanOf(v.state.Range.Span)}
	v.enterSpan()
}
