package table

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A split or a large bulk delete takes entities away without reading them, and so leaves their index entries.
// Readers check each entry against its entity, so the indexes stay in use while a purge removes those entries.

const (
	maxStaleSpans = 64
	// Reading an entry costs this many times less than checking it.
	entriesReadPerCheck = 8
)

// NeedsUpkeep reports whether the table's indexes have a build or a purge to finish.
func (s State) NeedsUpkeep() bool { return len(s.Builds)+len(s.Stale)+len(s.Purging) > 0 }

func (m *Machine) markStale(batch *pebble.Batch, s State, gone keys.Span) error {
	if len(s.indexes()) == 0 {
		return nil
	}
	s = s.clone()
	stale := keys.Union(append(keys.SpansOf(s.Stale), gone)...)
	if len(stale) > maxStaleSpans {
		stale = keys.Spans{stale.Hull()}
	}
	s.Stale = stale.Proto()
	return m.save(batch, s)
}

// purgeIndexes takes one step. Keys that go stale meanwhile wait for the next purge, so that each one ends.
func (m *Machine) purgeIndexes(batch *pebble.Batch, state *clusterpb.RangeState, s State) error {
	if s = s.clone(); len(s.Purging) == 0 {
		s.Purging, s.Stale = s.Stale, nil
	}
	all, purging, table := keys.Indexes(m.rangeID, s.Layout.Id), keys.SpansOf(s.Purging), keys.TableOf(s.Layout)
	// The timeline comes first, and is left to its sweep.
	all.Start = keys.Index(m.rangeID, s.Layout.Id, timeline.Id).End
	var suspects []storedRow
	var next []byte
	read := 0
	err := records.Each(batch, all.Intersect(keys.Span{Start: s.PurgeNext, End: all.End}), func(entry, value []byte) error {
		if read++; read > stepEntries*entriesReadPerCheck || len(suspects) == stepEntries {
			next = bytes.Clone(entry)
			return records.ErrStop
		}
		if key := table.Key(entryPosition(entry, value)); purging.Contains(key) {
			suspects = append(suspects, storedRow{bytes.Clone(entry), key})
		}
		return nil
	})
	if err != nil {
		return err
	}
	size := 0
	for _, suspect := range suspects {
		if size >= stepBytes {
			next = suspect.key
			break
		}
		read, err := m.purgeEntry(batch, keys.SpanOf(state.Range.Span), s, suspect.key, suspect.value)
		if size += read; err != nil {
			return err
		}
	}
	if s.PurgeNext = next; next == nil {
		s.Purging = nil
	}
	return m.save(batch, s)
}

// purgeEntry keeps an entry if its entity has been written again. It must not read keys that are now another range's.
func (m *Machine) purgeEntry(batch *pebble.Batch, held keys.Span, s State, entry, key []byte) (bytesRead int, err error) {
	var value []byte
	if held.Contains(key) {
		if value, _, err = records.Bytes(batch, key); err != nil {
			return 0, err
		}
	}
	if bytes.Equal(entry, m.appendEntryKey(nil, s, s.indexByID(keys.IndexOf(entry)), s.row(key, value))) {
		return len(value), nil
	}
	return len(value), m.deleteKey(batch, entry, 1)
}
