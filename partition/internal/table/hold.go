package table

import (
	"bytes"
	"cmp"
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

// HoldOf returns a range's hold with an id, or nil.
func HoldOf(state *clusterpb.RangeState, id uint64) *clusterpb.Hold {
	if i := slices.IndexFunc(state.Holds, func(h *clusterpb.Hold) bool { return h.Id == id }); i >= 0 {
		return state.Holds[i]
	}
	return nil
}

// hold needs the range closed at any moment that the command names, and without a lock from before that.
func hold(state *clusterpb.RangeState, cmd *clusterpb.HoldPast, now int64) *clusterpb.Outcome {
	h, latest := HoldOf(state, cmd.Id), nextSharedTime(state, now)
	switch {
	case cmd.Release && h != nil:
		h.Lapses = 0
		fallthrough
	case cmd.Release:
		return &clusterpb.Outcome{}
	case h == nil && cmd.At == 0:
		h = &clusterpb.Hold{Id: cmd.Id, Since: latest}
		addHold(state, h)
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

func addHold(state *clusterpb.RangeState, h *clusterpb.Hold) {
	state.Holds = append(state.Holds, h)
	slices.SortFunc(state.Holds, func(a, b *clusterpb.Hold) int { return cmp.Compare(a.Id, b.Id) })
}

// HasLapsed reports whether a range has a hold or a pin whose time is up.
func HasLapsed(state *clusterpb.RangeState, now entity.Ticks) bool {
	return slices.ContainsFunc(state.GetHolds(), func(h *clusterpb.Hold) bool { return h.Lapses <= int64(now) }) ||
		slices.ContainsFunc(state.GetPins(), func(p *clusterpb.Pin) bool { return p.Lapses <= int64(now) })
}

// endLapsedHolds comes after each command.
func endLapsedHolds(batch *pebble.Batch, state *clusterpb.RangeState) error {
	if len(state.Holds) == 0 {
		return nil
	}
	if state.Holds = slices.DeleteFunc(state.Holds, func(h *clusterpb.Hold) bool { return h.Lapses <= state.Closed }); len(state.Holds) > 0 {
		return nil
	}
	return records.Clear(batch, keys.Images(keys.SpanOf(state.Range.Span)))
}

// joinHolds is for a range that has absorbed another, and its time. A hold that only one of them had begins afresh.
func joinHolds(left, right *clusterpb.RangeState) {
	for _, theirs := range right.Holds {
		if HoldOf(left, theirs.Id) == nil {
			addHold(left, &clusterpb.Hold{Id: theirs.Id, Since: nextSharedTime(left, left.Closed)})
		}
	}
	for _, h := range left.Holds {
		theirs := cmp.Or(HoldOf(right, h.Id), &clusterpb.Hold{Since: nextSharedTime(left, left.Closed)})
		h.Since, h.Lapses, h.StampedBy = max(h.Since, theirs.Since), max(h.Lapses, theirs.Lapses), max(h.StampedBy, theirs.StampedBy)
		if h.At != theirs.At {
			h.At = 0
		}
	}
}

// keepImage needs none of an entity that has already changed since every hold's moment.
func keepImage(batch *pebble.Batch, state *clusterpb.RangeState, key, before []byte, at keys.Moment) error {
	needs := func(h *clusterpb.Hold) bool {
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
