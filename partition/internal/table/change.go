package table

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

type newValue struct {
	timestamp  entity.Ticks
	properties []byte
}

// cause is when a change is made, and by whom.
type cause struct {
	at keys.Moment
	// credential is empty for an expiry.
	credential string
	// foundLive is set if the writer has been told that the entity had not expired. That is judged by a time that may be earlier than at.
	foundLive bool
}

// change stores an entity's next value or, with nil, deletes it. before is its stored value, or nil if it has none.
//
// Every write, expiry and bulk delete of an entity comes here, so this is where all that follows from its old and new
// values is kept up to date: the range's size and sum, the indexes, the history, backups' images, the journal, and the hints for reads and for the expiry sweep.
func (m *Machine) change(batch *pebble.Batch, state *clusterpb.RangeState, s State, key, before []byte, next *newValue, c cause) (err error) {
	var after []byte
	if next == nil {
		err = m.deleteKey(batch, key, len(before))
	} else {
		// The value is built in the batch. A batch that grows leaves its old bytes as they are, so it stays valid.
		set := batch.SetDeferred(len(key), entity.ValueSize(next.properties))
		copy(set.Key, key)
		m.puts.note(key, state.Index)
		after = entity.AppendValue(set.Value[:0], next.timestamp, next.properties)
		if err = set.Finish(); before != nil {
			m.gaps.Superseded(key)
		}
		if s.Expires() {
			m.noteExpiry(s.Layout.Id, s.expiry(s.row(key, after)))
		}
	}
	if retally(state, key, before, after); s.KeepsHistory() {
		err = errors.Join(err, m.record(batch, state, s, key, before, after, c))
	}
	if len(state.Holds) > 0 {
		err = errors.Join(err, keepImage(batch, state, key, before, c.at))
	}
	if len(state.Pins) > 0 {
		err = errors.Join(err, m.appendToJournal(batch, state, key, after, c.at))
	}
	return errors.Join(err, m.markFreed(batch, key, len(before), len(after)), m.reindex(batch, s, s.indexes(), key, before, after))
}

// An entity must shrink by this much, or have this size when it is deleted, to be worth a tombstone of markFreed's.
const leastShrunkBytes, leastDeletedBytes = 512, 4 << 10

// markFreed deletes the key after an entity's, which no entity can have. The store finds space to give back by its
// tombstones, but an overwrite leaves none, and hides that of a delete just before it.
func (m *Machine) markFreed(batch *pebble.Batch, key []byte, before, after int) error {
	if freed := before - after; freed >= max(leastShrunkBytes, before/2) && (after > 0 || before >= leastDeletedBytes) {
		return m.deleteKey(batch, keys.Successor(key), freed)
	}
	return nil
}

// deleteUnread is the one way around change. It removes any number of entities with range tombstones, in a fixed time,
// because it never reads them. So what change keeps has to be worked out again: the size and the sum are counted in
// the background, and the caller has the indexes purged or dropped.
func (m *Machine) deleteUnread(batch *pebble.Batch, state *clusterpb.RangeState, spans keys.Spans) error {
	for _, span := range spans {
		occupied, err := records.Occupied(batch, span)
		if occupied && err == nil {
			loseCount(state)
			m.gaps.Cleared(span.Start)
			err = batch.DeleteRange(span.Start, span.End, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteKey gives Pebble the size of the value, by which the store can tell where there is space to be had back.
func (m *Machine) deleteKey(batch *pebble.Batch, key []byte, valueBytes int) error {
	m.gaps.Superseded(key)
	m.deleted.Add(uint64(len(key) + valueBytes))
	return batch.DeleteSized(key, uint32(valueBytes), nil)
}

// TakeDeleted returns the bytes that have been deleted one key at a time since the last call.
func (m *Machine) TakeDeleted() uint64 { return m.deleted.Swap(0) }
