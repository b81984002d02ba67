package table

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// A table with history keeps a version for each change: who made it, and what the entity was before it, or nothing before an insert.
// So an entity as of a time is what its first later version holds or, if it has none, what it is now.
//
// An expiry is a change too, at the time when the entity expired. It gets its version only when the entity is swept or
// written again. Until then, readers work it out from the entity.

// KeepsHistory reports whether the table has versions.
func (s State) KeepsHistory() bool { return s.GetSettings().GetHistory() != 0 }

// dueAt returns when an entity's expiry comes among the changes, or 0 if there is no entity or it doesn't expire.
// That is never before the write or the rule that brought it about, since a reader may have gone past there.
func (s State) dueAt(key, value []byte) keys.Moment {
	if len(value) == 0 || !s.Expires() {
		return 0
	}
	row := s.row(key, value)
	earliest, notBefore := Never, max(row.Timestamp(), 0)+1
	for _, retired := range s.Retired {
		earliest = min(earliest, max(s.expiryUnder(retired, row), notBefore))
		notBefore = max(notBefore, entity.Ticks(retired.Until)+1)
	}
	if earliest = min(earliest, max(row.ExpiresAt(s.Settings.Expiry), notBefore)); earliest == Never {
		return 0
	}
	return keys.ExpiryAt(earliest)
}

// record keeps what a change supersedes, and moves the entity's expiry in the timeline.
func (m *Machine) record(batch *pebble.Batch, state *clusterpb.RangeState, s State, key, before, after []byte, c cause) (err error) {
	wasDue, due := s.dueAt(key, before), s.dueAt(key, after)
	if wasDue != 0 && wasDue != due {
		err = m.deleteKey(batch, m.timelineKey(s, wasDue, key), 1)
	}
	if wasDue != 0 && (wasDue < c.at && !c.foundLive || c.at.IsExpiry()) {
		before, err = nil, errors.Join(err, m.putVersion(batch, state, s, key, before, cause{at: min(wasDue, keys.ExpiryAt(c.at.Ticks()))}))
	}
	if before != nil || after != nil {
		err = errors.Join(err, m.putVersion(batch, state, s, key, before, c))
	}
	if due != 0 && due != wasDue {
		err = errors.Join(err, m.putInTimeline(batch, s, due, key))
	}
	return err
}

func (m *Machine) putVersion(batch *pebble.Batch, state *clusterpb.RangeState, s State, key, before []byte, c cause) error {
	if c.at.Ticks() <= s.HistoryFrom {
		return nil
	}
	m.scratch = keys.AppendVersion(m.scratch[:0], key, c.at)
	// The value is built in the batch, since it may be large.
	set := batch.SetDeferred(len(m.scratch), entity.VersionSize(c.credential, before))
	copy(set.Key, m.scratch)
	entity.AppendVersion(set.Value[:0], c.credential, before)
	state.Size += int64(len(set.Key) + len(set.Value))
	return errors.Join(set.Finish(), m.putInTimeline(batch, s, c.at, key))
}

// configureHistory follows a change of settings, which s already has.
func (m *Machine) configureHistory(batch *pebble.Batch, state *clusterpb.RangeState, old, s State) error {
	switch {
	case !old.KeepsHistory() && !s.KeepsHistory():
		return nil
	case !s.KeepsHistory():
		s.HistoryFrom = 0
		return errors.Join(m.restartTimeline(batch, s), m.deleteUnread(batch, state, versionsIn(s.Layout, keys.SpanOf(state.Range.Span))))
	case old.TableState == nil && s.Settings.BeginsAt != 0:
		s.HistoryFrom = s.Settings.BeginsAt
	case !old.KeepsHistory():
		s.HistoryFrom = state.Clock
	case proto.Equal(old.Settings.Expiry, s.Settings.Expiry):
		return nil
	}
	return m.restartTimeline(batch, s)
}

// forgetHistory is for a restore's write or a follower's, which is no change of the table's. No moment before its last one has the whole table.
func (m *Machine) forgetHistory(batch *pebble.Batch, tableID uint64, upTo int64) error {
	s := m.State(tableID)
	if !s.KeepsHistory() {
		return nil
	}
	s = s.clone()
	s.HistoryFrom = max(s.HistoryFrom, upTo)
	return m.save(batch, s)
}

// versionsIn returns the keys of the table's versions, for its entities within a span.
func versionsIn(layout *clusterpb.TableLayout, span keys.Span) keys.Spans {
	spans := keysIn(layout, span)
	for i := range spans {
		spans[i] = keys.Versions(spans[i])
	}
	return spans
}

// Versions returns the keys of the table's versions, for its entities within a span.
func (s State) Versions(span keys.Span) keys.Spans { return versionsIn(s.Layout, span) }
