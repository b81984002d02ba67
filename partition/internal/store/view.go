package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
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

// View is all of one range at one index. It reads through a single iterator, which keeps its
// view whatever happens to the store.
//
// Whoever reads all the entities also checks them against the range's sum, before being told that they have ended.
// So no snapshot or backup is finished from a replica that has lost or changed one.
type View struct {
	state *clusterpb.RangeState
	iter  *pebble.Iterator
	// spans is what is left to read. If valid, the iterator is on the next key of the first.
	spans []keys.Span
	valid bool
	// read counts the keys of that span so far. sum adds them up if summing, which is when they are all of the entities.
	read, sum uint64
	summing   bool
	store     *Store
}

// SpansOf returns the keys of a range: its records, and then any entities, last of all that goes with them.
func SpansOf(rangeID uint64, entities keys.Span) []keys.Span {
	if entities.Empty() {
		return []keys.Span{keys.RangeRecords(rangeID)}
	}
	return append([]keys.Span{keys.RangeRecords(rangeID)}, keys.WithEntities(entities)...)
}

// View returns all that a range has applied.
func (s *Store) View(rangeID uint64) (*View, error) {
	iter, err := s.State.NewIter(nil)
	if err != nil {
		return nil, err
	}
	v := &View{state: new(clusterpb.RangeState), iter: iter, store: s}
	if key := keys.State(rangeID); !iter.SeekGE(key) || !bytes.Equal(iter.Key(), key) {
		return nil, errors.Join(fmt.Errorf("range %d has no state here", rangeID), iter.Close())
	}
	if err := proto.Unmarshal(iter.Value(), v.state); err != nil {
		return nil, errors.Join(err, iter.Close())
	}
	v.spans = SpansOf(rangeID, keys.SpanOf(v.state.Range.Span))
	v.enterSpan()
	return v, nil
}

func (v *View) enterSpan() {
	v.iter.SetBounds(v.spans[0].Start, v.spans[0].End)
	v.valid = v.iter.First()
	all := keys.SpanOf(v.state.Range.Span)
	v.summing = v.state.Sum != nil && bytes.Equal(v.spans[0].Start, all.Start) && bytes.Equal(v.spans[0].End, all.End)
	v.read, v.sum = 0, 0
}

// CheckSum fails if a sum that is known is not that of all of a range's entities.
func CheckSum(state *clusterpb.RangeState, found uint64) error {
	if sum := state.Sum; sum != nil && sum.UnknownAt == 0 && sum.Value != found {
		return integrity.Damaged("the entities of range %d are not those that were written to it", state.Range.Id)
	}
	return nil
}

// finish comes after the last key.
func (v *View) finish() error {
	err := v.iter.Error()
	if err == nil && v.summing {
		err = CheckSum(v.state, v.sum)
	}
	if integrity.IsDamage(err) {
		v.store.Fail(err)
	}
	return err
}

func (v *View) State() *clusterpb.RangeState { return v.state }

func (v *View) Next() (pairs []*consensus.Pair, err error) {
	size := 0
	err = v.Each(context.Background(), func(key, value []byte) bool {
		pairs = append(pairs, &consensus.Pair{Key: bytes.Clone(key), Value: bytes.Clone(value)})
		size += len(key) + len(value)
		return size < consensus.SnapshotChunkBytes
	})
	return pairs, err
}

func (v *View) Close() error { return v.iter.Close() }

// Each visits what is left of the view, until visit returns false or ctx ends.
// Its arguments are valid only during the call.
func (v *View) Each(ctx context.Context, visit func(key, value []byte) bool) error {
	for {
		if !v.valid {
			if v.iter.Error() != nil || len(v.spans) == 1 {
				return v.finish()
			}
			v.nextSpan()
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

// Narrow leaves only the range's entities in a span, and returns their keys.
func (v *View) Narrow(span keys.Span) keys.Span {
	v.spans = []keys.Span{span.Intersect(keys.SpanOf(v.state.Range.Span))}
	v.enterSpan()
	return v.spans[0]
}

func (v *View) nextSpan() {
	v.spans = v.spans[1:]
	v.enterSpan()
}

// narrowToData leaves the range's versions and entities, which are what its size counts.
func (v *View) narrowToData() {
	v.spans = countedSpans(v.state)
	v.enterSpan()
}

func countedSpans(state *clusterpb.RangeState) []keys.Span {
	entities := keys.SpanOf(state.Range.Span)
	return []keys.Span{keys.Versions(entities), entities}
}

// Iterator returns the view's own iterator, to be cloned and not moved.
func (v *View) Iterator() *pebble.Iterator { return v.iter }

// scrubKeyBytes is what a key costs a scrub besides its bytes.
const scrubKeyBytes = 64

// Scrubbed is what a scrub has found in a range.
type Scrubbed struct {
	Hash          []byte
	Entities, Sum uint64
}

// Scrub hashes the whole view. It keeps to the node's rate for scrubs until leisure ends.
func (v *View) Scrub(ctx, leisure context.Context) (Scrubbed, error) {
	hash, unpaced := sha256.New(), 0
	var lengths []byte
	err := v.Each(ctx, func(key, value []byte) bool {
		lengths = binary.AppendUvarint(binary.AppendUvarint(lengths[:0], uint64(len(key))), uint64(len(value)))
		hash.Write(lengths)
		hash.Write(key)
		hash.Write(value)
		if unpaced += len(key) + len(value) + scrubKeyBytes; unpaced >= scrubStepBytes {
			_, unpaced = v.store.paceScrub(leisure, unpaced), 0
		}
		return true
	})
	if _ = v.store.paceScrub(leisure, unpaced); err == nil {
		v.store.metrics.rangeScrubs.Inc()
	}
	return Scrubbed{hash.Sum(nil), v.read, v.sum}, err
}
