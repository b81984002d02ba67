package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// An index is local to its range, and has an entry for each entity with its first property:
//
//	key   = keys.Index · the sort key of each property's value · position
//	value = the length of the position (uvarint)
//
// A later property that the entity lacks has entity.NoSortKey, so a query on the earlier ones misses nothing.
//
// Writes keep every index up to date, in their own batch, from the moment that it exists. Meanwhile a build goes
// through the entities that were already there, in steps that are commands in the log. So a step and a write never
// race, every replica has the same entries, and an index is whole once its build has reached the end.

// A step of a build, or any other command that visits entities, stops at about this much work. Writes wait meanwhile.
const (
	stepEntries = 2000
	stepBytes   = 4 << 20
)

func (s State) indexes() []*clusterpb.Index { return s.GetSettings().GetIndexes() }

func (s State) indexByID(id uint64) *clusterpb.Index {
	if i := slices.IndexFunc(s.indexes(), func(index *clusterpb.Index) bool { return index.Id == id }); i >= 0 {
		return s.indexes()[i]
	}
	return nil
}

func (s State) isBuilding(index *clusterpb.Index) bool {
	return slices.ContainsFunc(s.Builds, func(build *clusterpb.IndexBuild) bool { return build.Index == index.Id })
}

// appendEntryKey appends nothing for no row, or one without the index's first property.
func (m *Machine) appendEntryKey(dst []byte, s State, index *clusterpb.Index, row *entity.Row) []byte {
	if row.Value == nil {
		return dst
	}
	property, rest, more := strings.Cut(index.Property, clusterpb.IndexSeparator)
	value, ok := row.Lookup(property)
	if !ok {
		return dst
	}
	dst = value.AppendSortKey(append(dst, keys.IndexPrefix(m.rangeID, s.Layout.Id, index.Id)...))
	for more {
		property, rest, more = strings.Cut(rest, clusterpb.IndexSeparator)
		if value, ok = row.Lookup(property); ok {
			dst = value.AppendSortKey(dst)
		} else {
			dst = append(dst, entity.NoSortKey)
		}
	}
	return append(dst, row.Position...)
}

// putEntry stores an entry of the entity that has a key.
func putEntry(batch *pebble.Batch, entry, key []byte) error {
	var length [binary.MaxVarintLen16]byte
	return batch.Set(entry, binary.AppendUvarint(length[:0], uint64(len(key)-keys.PrefixSize)), nil)
}

func entryPosition(key, value []byte) []byte {
	length, _ := binary.Uvarint(value)
	return key[len(key)-int(length):]
}

// reindex changes an entity's entries in some indexes. A nil value stands for no entity.
func (m *Machine) reindex(batch *pebble.Batch, s State, indexes []*clusterpb.Index, key, before, after []byte) (err error) {
	var old, next []byte
	for _, index := range indexes {
		old, next = m.appendEntryKey(old[:0], s, index, s.row(key, before)), m.appendEntryKey(next[:0], s, index, s.row(key, after))
		if bytes.Equal(old, next) {
			continue
		}
		if len(old) > 0 {
			err = errors.Join(err, m.deleteKey(batch, old, 1))
		}
		if len(next) > 0 {
			err = errors.Join(err, putEntry(batch, next, key))
		}
	}
	return err
}

// stepIndexes takes one step of a table's first build, and of any others that have got equally far.
// The timeline's comes before any, since the feed waits for it. With none, it takes a step of a purge.
func (m *Machine) stepIndexes(batch *pebble.Batch, state *clusterpb.RangeState, tableID uint64) error {
	s := m.State(tableID)
	switch {
	case s.TableState == nil || !s.NeedsUpkeep():
		return nil
	case len(s.Builds) == 0:
		return m.purgeIndexes(batch, state, s)
	case s.isBuilding(timeline):
		return m.stepTimeline(batch, state, s)
	}
	s = s.clone()
	var builds []*clusterpb.IndexBuild
	var indexes []*clusterpb.Index
	for _, build := range s.Builds {
		if bytes.Equal(build.Next, s.Builds[0].Next) {
			builds, indexes = append(builds, build), append(indexes, s.indexByID(build.Index))
		}
	}
	left := keysIn(s.Layout, keys.SpanOf(state.Range.Span)).Within(keys.Span{Start: builds[0].Next, End: keys.AllEntities().End})
	rows, next, err := readStep(batch, left, len(indexes))
	for _, row := range rows {
		err = errors.Join(err, m.reindex(batch, s, indexes, row.key, nil, row.value))
	}
	for _, build := range builds {
		build.Next, build.Entities = next, build.Entities+uint64(len(rows))
	}
	if next == nil {
		s.Builds = slices.DeleteFunc(s.Builds, func(build *clusterpb.IndexBuild) bool { return slices.Contains(builds, build) })
	}
	return errors.Join(err, m.save(batch, s))
}

// restartIndexes empties a table's indexes, and has them built again.
func (m *Machine) restartIndexes(batch *pebble.Batch, s State) error {
	if len(s.indexes()) == 0 {
		return nil
	}
	for _, index := range s.indexes() {
		m.gaps.Cleared(keys.IndexPrefix(m.rangeID, s.Layout.Id, index.Id))
	}
	return errors.Join(m.disinherit(), records.Clear(batch, keys.Indexes(m.rangeID, s.Layout.Id)), m.save(batch, s.unbuilt()))
}

// unbuilt returns the state for a range that has no index entries.
func (s State) unbuilt() State {
	fresh := State{&clusterpb.TableState{Layout: s.Layout, Settings: s.Settings, Retired: s.Retired, HistoryFrom: s.HistoryFrom, FencedAt: s.FencedAt}}
	for _, index := range s.allIndexes() {
		fresh.Builds = append(fresh.Builds, &clusterpb.IndexBuild{Index: index.Id})
	}
	return fresh
}

type storedRow struct{ key, value []byte }

// readStep returns as many entities as one command may work on, if each has so many entries, and the key of the next, if any.
func readStep(store pebble.Reader, spans keys.Spans, entriesEach int) (rows []storedRow, next []byte, err error) {
	size := 0
	for _, span := range spans {
		err := records.Each(store, span, func(key, value []byte) error {
			if len(rows)*entriesEach >= stepEntries || size >= stepBytes {
				next = bytes.Clone(key)
				return records.ErrStop
			}
			rows, size = append(rows, storedRow{bytes.Clone(key), bytes.Clone(value)}), size+len(key)+len(value)
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		if next != nil {
			break
		}
	}
	return rows, next, nil
}
