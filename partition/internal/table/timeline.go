package table

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A table's timeline is an index of its changes by time, from which the feed is read. It has an entry for each version, and
// for each expiry that has no version yet, past or future:
//
//	key = keys.Index · the change's Moment · position
//
// It is local to its range, and is built and inherited as any index is. Readers check each entry against its version or its
// entity, so those that a split leaves behind do no harm until they are swept.
var timeline = &clusterpb.Index{Id: 0}

// allIndexes is indexes with the timeline, if the table has one.
func (s State) allIndexes() []*clusterpb.Index {
	if s.KeepsHistory() {
		return slices.Concat([]*clusterpb.Index{timeline}, s.indexes())
	}
	return s.indexes()
}

func (m *Machine) timelinePrefix(s State) []byte {
	return keys.IndexPrefix(m.rangeID, s.Layout.Id, timeline.Id)
}

func (m *Machine) timelineKey(s State, at keys.Moment, key []byte) []byte {
	return append(at.Append(slices.Grow(m.timelinePrefix(s), len(key))), key[keys.PrefixSize:]...)
}

func (m *Machine) putInTimeline(batch *pebble.Batch, s State, at keys.Moment, key []byte) error {
	if at.Ticks() <= s.HistoryFrom {
		return nil
	}
	return putEntry(batch, m.timelineKey(s, at, key), key)
}

// restartTimeline empties the timeline, and has it built again if the table keeps history.
func (m *Machine) restartTimeline(batch *pebble.Batch, s State) error {
	s.Builds, s.SweepNext = slices.DeleteFunc(s.Builds, isOfTimeline), nil
	if s.KeepsHistory() {
		s.Builds = append(s.Builds, &clusterpb.IndexBuild{Index: timeline.Id})
	}
	return errors.Join(m.disinherit(), records.Clear(batch, keys.Index(m.rangeID, s.Layout.Id, timeline.Id)))
}

// LacksTimeline reports whether the range's own timeline is not yet whole.
func (s State) LacksTimeline() bool { return s.isBuilding(timeline) }

func isOfTimeline(build *clusterpb.IndexBuild) bool { return build.Index == timeline.Id }

// stepTimeline takes a step of its build, which goes through the entities, if they expire, and then the versions.
func (m *Machine) stepTimeline(batch *pebble.Batch, state *clusterpb.RangeState, s State) error {
	s = s.clone()
	build, held := s.Builds[slices.IndexFunc(s.Builds, isOfTimeline)], keys.SpanOf(state.Range.Span)
	spans := s.Versions(held)
	if s.Expires() {
		spans = append(keysIn(s.Layout, held), spans...)
	}
	rows, next, err := readStep(batch, spans.Within(keys.Span{Start: build.Next, End: keys.Versions(keys.AllEntities()).End}), 1)
	for _, row := range rows {
		var at keys.Moment
		key := row.key
		if keys.IsVersion(key) {
			key, at = keys.SplitVersion(key)
		} else {
			at = s.dueAt(key, row.value)
		}
		// Even a version that is no longer kept needs its entry, since the sweep finds it by that.
		if at != 0 {
			err = errors.Join(err, putEntry(batch, m.timelineKey(s, at, key), key))
		}
	}
	if build.Next = next; next == nil {
		s.Builds, s.SweepNext = slices.DeleteFunc(s.Builds, isOfTimeline), nil
	}
	return errors.Join(err, m.save(batch, s))
}

// timelineBetween spans the entries from an order key on, up to and including a time.
func timelineBetween(from []byte, upTo int64) keys.Span {
	return keys.Span{Start: from, End: keys.Change(keys.ExpiryAt(upTo+1), nil)}
}

// NextChange returns the time of the timeline's first entry after one time and up to another, or 0.
func (m *Machine) NextChange(store pebble.Reader, s State, after, upTo int64) (int64, error) {
	return m.firstIn(store, s, timelineBetween(keys.Change(keys.ExpiryAt(after+1), nil), upTo))
}

// NeedsSweep reports whether the timeline has entries up to a cutoff.
func (m *Machine) NeedsSweep(store pebble.Reader, s State, cutoff int64) (bool, error) {
	first, err := m.firstIn(store, s, timelineBetween(s.SweepNext, cutoff))
	return first != 0, err
}

func (m *Machine) firstIn(store pebble.Reader, s State, span keys.Span) (time int64, err error) {
	if span.Empty() {
		return 0, nil
	}
	prefix := m.timelinePrefix(s)
	iter, err := store.NewIter(records.Bounds(span.Under(prefix)))
	if err != nil {
		return 0, err
	}
	if iter.First() {
		at, _ := keys.SplitChange(iter.Key()[len(prefix):])
		time = at.Ticks()
	}
	return time, iter.Close()
}

// sweepHistory takes a step in deleting old versions. Whatever the leader says, it keeps those within the table's history.
func (m *Machine) sweepHistory(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.SweepHistory) error {
	s := m.State(cmd.TableId)
	if !s.KeepsHistory() {
		return nil
	}
	s = s.clone()
	s.HistoryFrom = max(s.HistoryFrom, min(cmd.Cutoff, state.Closed-s.Settings.History))
	prefix, due := m.timelinePrefix(s), timelineBetween(s.SweepNext, s.HistoryFrom)
	if due.Empty() {
		return m.save(batch, s)
	}
	entries, _, err := readStep(batch, keys.Spans{due.Under(prefix)}, 1)
	held, table, freed := keys.SpanOf(state.Range.Span), keys.TableOf(s.Layout), 0
	for i := 0; i < len(entries) && freed < readsPerWrite*stepBytes && err == nil; i++ {
		at, position := keys.SplitChange(entries[i].key[len(prefix):])
		// Keys that have been split off are another range's to sweep.
		if key := table.Key(position); held.Contains(key) {
			version := keys.AppendVersion(nil, key, at)
			err = records.Peek(batch, version, func(value []byte, found bool) error {
				if !found {
					return nil
				}
				state.Size, freed = state.Size-int64(len(version)+len(value)), freed+len(value)
				return m.deleteKey(batch, version, len(value))
			})
		}
		s.SweepNext, err = keys.Change(at, keys.After(position)), errors.Join(err, m.deleteKey(batch, entries[i].key, 1))
	}
	return errors.Join(err, m.save(batch, s))
}
