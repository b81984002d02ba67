package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

// ErrNoTimeline means that changes can't be read until the range has built its timeline.
var ErrNoTimeline = errors.New("the timeline is being built")

// Stepping over this many of an entity's versions costs about as much as a seek past them.
const versionsPerSeek = 8

// readPast needs a view in which the range is closed at the time. What it reads can then never change, on any replica.
func (r *reader) readPast() {
	oldest := r.Past.At
	if r.Past.Changes {
		from, _ := keys.SplitChange(r.From)
		oldest = from.Ticks() - 1
	}
	switch position, isOne := r.positions.OneEntity(); {
	case r.err != nil:
	case !r.state.KeepsHistory() || oldest < r.state.HistoryFrom:
		r.chunk.NotKept = true
	case r.closedAt() < entity.Ticks(r.Past.At):
		r.err = cmp.Or(r.err, ErrNotClosed)
	case !r.Past.Changes:
		r.fill(r.asOf())
	case isOne:
		r.fill(r.changesOf(position))
	case r.prefixesOf(timeline) == nil:
		r.err = ErrNoTimeline
	default:
		r.fill(r.changes())
	}
}

// asOf merges the entities with their versions, which come just after them.
func (r *reader) asOf() rows {
	slots := r.table.Locate(r.positions)
	for _, slot := range slots {
		slots = append(slots, keys.SlotSpans{Prefix: keys.ToVersions(slot.Prefix), Positions: slot.Positions})
	}
	later := keys.ExpiryAt(r.Past.At + 1)
	return func(yield func([]byte, *entity.Row) bool) {
		// key is that of the entity in hand, in any slot. Its value is the present one, until a later version supersedes that.
		key, value := make([]byte, keys.PrefixSize), []byte(nil)
		superseded, versions := false, 0
		flush := func() bool {
			r.row.Position, r.row.Value = key[keys.PrefixSize:], value
			if len(r.row.Position) == 0 {
				return true
			}
			if due := r.state.dueAt(key, value); len(value) == 0 || !superseded && due != 0 && due < later {
				return yield(r.row.Position, nil)
			}
			return yield(r.row.Position, &r.row)
		}
		for c := range r.merge(r.Span, slots) {
			position, at, isVersion := c.position, keys.Moment(0), keys.IsVersion(c.wanted.Prefix)
			if isVersion {
				position, at = keys.SplitVersion(position)
			}
			if !bytes.Equal(position, key[keys.PrefixSize:]) {
				if !flush() {
					return
				}
				key, value, superseded, versions = append(key[:keys.PrefixSize], position...), value[:0], false, 0
			}
			if !isVersion || !superseded && at >= later {
				stored, _ := r.valueOf(c) // An error ends the merge.
				if isVersion {
					stored = r.changeIn(stored).Before
				}
				value, superseded = append(value[:0], stored...), isVersion
			}
			if versions++; isVersion && versions > versionsPerSeek && superseded {
				c.skipTo = keys.After(position)
			} else if isVersion && versions > versionsPerSeek {
				c.skipTo = later.Append(slices.Clone(position))
			}
			if !r.spend(stepWork + len(value)/readsPerWrite) {
				return
			}
		}
		if r.err == nil && !r.abandoned {
			flush()
		}
	}
}

// changes follows the timeline.
func (r *reader) changes() rows {
	return func(yield func([]byte, *entity.Row) bool) {
		last, _ := keys.SplitChange(r.From)
		for orderKey, position := range r.walkEntries(r.prefixesOf(timeline), timelineBetween(r.From, r.Past.At), false) {
			at, _ := keys.SplitChange(orderKey)
			more := true
			if key := r.table.Key(position); r.positions.Contains(position) && r.Span.Contains(key) {
				more = yield(orderKey, r.changeAt(key, at))
			} else if at != last {
				// An order key goes to the client in a cursor, so none is given out with a position that the caller may not see.
				more = yield(orderKey[:keys.MomentSize], nil)
			}
			if last = at; !more || !r.spend(stepWork) {
				return
			}
		}
	}
}

// changesOf follows one entity's versions, and so takes no longer for the changes of others.
func (r *reader) changesOf(position []byte) rows {
	key := r.table.Key(position)
	return func(yield func([]byte, *entity.Row) bool) {
		if !r.Span.Contains(key) {
			return
		}
		give := func(at keys.Moment) bool {
			orderKey := keys.Change(at, position)
			return at.Ticks() <= r.Past.At && (bytes.Compare(orderKey, r.From) < 0 || yield(orderKey, r.changeAt(key, at)))
		}
		from, _ := keys.SplitChange(r.From)
		versions := r.walk(keys.Span{Start: keys.AppendVersion(nil, key, from), End: keys.After(keys.ToVersions(key))})
		for valid := versions != nil && versions.First(); versions != nil && r.holds(versions, valid); valid = versions.Next() {
			if _, at := keys.SplitVersion(versions.Key()); !give(at) {
				return
			}
		}
		if row := r.fetch(position); row != nil && r.state.dueAt(key, row.Value) != 0 {
			give(r.state.dueAt(key, row.Value))
		}
	}
}

// changeAt returns a row whose value is the change, an entity.StoredChange. It is nil if the filter rules
// the entity out, or it has no change at that moment.
func (r *reader) changeAt(key []byte, at keys.Moment) *entity.Row {
	position := key[keys.PrefixSize:]
	if r.row.Position, r.row.Value = position, nil; !r.Match.Match(&r.row) {
		return nil
	}
	if r.versions == nil {
		r.versions, r.entities = r.open(keys.Versions(r.Span)), r.open(r.Span)
	}
	if r.spend(seekWork); r.err != nil {
		return nil
	}
	r.sortKey = keys.AppendVersion(r.sortKey[:0], key, at)
	if version, found := r.take(r.versions, r.sortKey); found {
		r.change = r.changeIn(version).Append(r.change[:0])
		switch {
		case at.IsExpiry():
		case r.holds(r.versions, r.versions.Next()) && bytes.HasPrefix(r.versions.Key(), r.sortKey[:len(key)]):
			next, _ := r.value(r.versions) // An error ends the read.
			r.change = append(r.change, r.changeIn(next).Before...)
		default:
			r.change = append(r.change, r.present(key, at)...)
		}
	} else if value := r.present(key, at); r.state.dueAt(key, value) == at {
		r.change = entity.StoredChange{Before: value}.Append(r.change[:0])
	} else {
		return nil
	}
	r.row.Position, r.row.Value = position, r.change
	return &r.row
}

// changeIn returns as much of a change as its version has. An error ends the read.
func (r *reader) changeIn(version []byte) entity.StoredChange {
	credential, before, err := entity.SplitVersion(version)
	r.err = cmp.Or(r.err, err)
	return entity.StoredChange{Credential: credential, Before: before}
}

// take returns the value of a key. The entities of a batch are often neighbours, so the iterator may be on it already.
func (r *reader) take(iter *pebble.Iterator, key []byte) (value []byte, found bool) {
	isOn := func() bool { return iter.Valid() && bytes.Equal(iter.Key(), key) }
	if isOn() || r.holds(iter, iter.SeekGE(key)) && isOn() {
		return r.value(iter)
	}
	return nil, false
}

// present returns an entity's value, or nil. A lone change is looked up by the Bloom filters, and the rest of a batch by steps.
func (r *reader) present(key []byte, at keys.Moment) (value []byte) {
	if at != r.lastChange {
		if row := r.fetch(key[keys.PrefixSize:]); row != nil {
			value = row.Value
		}
	} else {
		if r.entities.Valid() {
			r.holds(r.entities, r.entities.Next())
		}
		value, _ = r.take(r.entities, key)
	}
	r.lastChange = at
	return value
}
