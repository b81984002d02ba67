package table

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// A backup reads every table as of one moment, whether or not it keeps history. It first has every range hold its
// past, and then chooses a moment after all of them began to. While a range has a hold, a change to an entity leaves
// an image of what that was. Images need no index and no sweep: they all go with the range's last hold.

const holdLife = int64(clusterpb.HoldLife / entity.Tick)

// hold needs the range closed at any moment that the command names, and without a lock from before that.
func hold(state *clusterpb.RangeState, cmd *clusterpb.HoldPast, now int64) *clusterpb.Outcome {
	h, latest := FindLease(state.Holds, cmd.Id), nextSharedTime(state, now)
	switch {
	case cmd.Release:
		release(h)
		return &clusterpb.Outcome{}
	case h == nil && cmd.At == 0:
		h = addLease(&state.Holds, cmd.Id, latest)
	case h == nil || cmd.At != 0 && cmd.At < h.Since:
		return errcode.New(errcode.MomentNotKept, "the cluster no longer keeps the backup's moment, having heard nothing of the backup for %v", clusterpb.HoldLife).Outcome()
	case cmd.At != h.At && cmd.At != 0:
		h.At, h.StampedBy = cmd.At, max(state.Clock, state.Closed)
		for _, ahead := range state.Ahead {
			h.StampedBy = max(h.StampedBy, ahead.Timestamp)
		}
	}
	h.Lapses = now + holdLife
	return &clusterpb.Outcome{Timestamp: max(latest, h.Since)}
}

// endLapsedHolds comes after each command.
func endLapsedHolds(batch *pebble.Batch, state *clusterpb.RangeState) error {
	if !dropLapsed(&state.Holds, state.Closed) || len(state.Holds) > 0 {
		return nil
	}
	return records.Clear(batch, keys.Images(keys.SpanOf(state.Range.Span)))
}

// keepImage needs none of an entity that has already changed since every hold's moment.
func keepImage(batch *pebble.Batch, state *clusterpb.RangeState, key, before []byte, at keys.Moment) error {
	needs := func(h *clusterpb.Lease) bool {
		return before == nil || h.At == 0 || (&entity.Row{Value: before}).Timestamp() <= entity.Ticks(h.StampedBy)
	}
	if !slices.ContainsFunc(state.Holds, needs) {
		return nil
	}
	return batch.Set(keys.Image(key, at), before, nil)
}

// Rewinder turns a range's entities, as they come in the order of their keys, into what they were at a time.
type Rewinder struct {
	images *pebble.Iterator
	after  keys.Moment
	// changed is the next entity that has changed since. The iterator is on its first image from then.
	changed []byte
}

// NewRewinder reads the images of a span of entities from an iterator's view of the store.
func NewRewinder(view *pebble.Iterator, span keys.Span, at int64) (*Rewinder, error) {
	images, err := view.Clone(pebble.CloneOptions{IterOptions: records.Bounds(keys.Images(span))})
	if err != nil {
		return nil, err
	}
	r := &Rewinder{images: images, after: keys.WriteAt(at)}
	r.advance(images.First())
	return r, nil
}

func (r *Rewinder) advance(valid bool) {
	for done := r.changed; valid; valid = r.images.Next() {
		if key, at := keys.SplitImage(r.images.Key()); at > r.after && !bytes.Equal(key, done) {
			r.changed = key
			return
		}
	}
	r.changed = nil
}

// Visit takes the next entity or, after the last, a nil key. It gives visit all that there was up to that key, until visit returns false.
func (r *Rewinder) Visit(key, value []byte, visit func(key, value []byte) bool) bool {
	for r.changed != nil && (key == nil || bytes.Compare(r.changed, key) <= 0) {
		if bytes.Equal(r.changed, key) {
			value = nil
		}
		if image, err := r.images.ValueAndErr(); err != nil || len(image) > 0 && !visit(r.changed, image) {
			return false
		}
		r.advance(r.images.Next())
	}
	return r.images.Error() == nil && (value == nil || visit(key, value))
}

// Close returns any error that reading has met.
func (r *Rewinder) Close() error { return r.images.Close() }
