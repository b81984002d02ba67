package table

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// State is what a range knows of a table that has, or has had, any settings. For any other it is the zero State.
// It is shared, so a change is made to a copy.
type State struct{ *clusterpb.TableState }

func (s State) rules() entity.Rules { return entity.RulesOf(s.GetLayout()) }

func (s State) row(key, value []byte) *entity.Row {
	return &entity.Row{Position: key[keys.PrefixSize:], Value: value, Rules: s.rules()}
}

// keysIn returns the table's keys within a span.
func keysIn(layout *clusterpb.TableLayout, span keys.Span) keys.Spans {
	return keys.TableOf(layout).AllKeys().Within(span)
}

// State returns a table's state. It changes a moment before the store does.
func (m *Machine) State(tableID uint64) State {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.tables[tableID]
}

// States returns every State that is not zero, by table id.
func (m *Machine) States() []State { return m.sorted(m.tables) }

// Tended returns those of States that have expiry or history, or indexes to build or purge.
func (m *Machine) Tended() []State { return m.sorted(m.tended) }

func (m *Machine) sorted(byID map[uint64]State) (states []State) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		states = append(states, byID[id])
	}
	return states
}

func (m *Machine) remember(tableID uint64, s State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables[tableID] = s; s.NeedsUpkeep() || s.Expires() || s.KeepsHistory() {
		m.tended[tableID] = s
	} else {
		delete(m.tended, tableID)
	}
}

func (s State) clone() State { return State{proto.CloneOf(s.TableState)} }

func (m *Machine) save(batch *pebble.Batch, s State) error {
	m.remember(s.Layout.Id, s)
	return records.Put(batch, keys.TableState(m.rangeID, s.Layout.Id), s.TableState)
}

// configure ignores settings that are not newer than the range's, so it is safe to repeat.
func (m *Machine) configure(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.ConfigureTable, now int64) error {
	old := m.State(cmd.Table.Id)
	if m.Dropped(cmd.Table.Id) || cmd.Settings.Version <= old.GetSettings().GetVersion() {
		return nil
	}
	s := State{cmp.Or(old.clone().TableState, new(clusterpb.TableState))}
	s.Layout, s.Settings = cmd.Table, cmd.Settings
	if state.Clock = max(state.Clock, state.Closed, s.Settings.BeginsAt); s.Settings.MinEpoch > old.GetSettings().GetMinEpoch() {
		s.FencedAt = state.Clock
	}
	s.retire(old, state, now)
	for _, index := range old.GetSettings().GetIndexes() {
		if s.indexByID(index.Id) == nil {
			s.Builds = slices.DeleteFunc(s.Builds, func(build *clusterpb.IndexBuild) bool { return build.Index == index.Id })
			if err := records.Clear(batch, keys.Index(m.rangeID, s.Layout.Id, index.Id)); err != nil {
				return err
			}
		}
	}
	for _, index := range s.Settings.Indexes {
		if old.indexByID(index.Id) == nil {
			s.Builds = append(s.Builds, &clusterpb.IndexBuild{Index: index.Id})
		}
	}
	err := errors.Join(m.configureHistory(batch, state, old, s), m.save(batch, s))
	// A small table's timeline and index are then ready at once.
	if s.isBuilding(timeline) {
		err = errors.Join(err, m.stepTimeline(batch, state, s))
	}
	return errors.Join(err, m.stepIndexes(batch, state, s.Layout.Id))
}

// AfterSplit gives a split's child, unless this node has no replica of it, the settings of the tables that it has keys of.
// An index is in the order of its values, so it can't be cut where the keys are. The child builds its own,
// and the parent purges what is no longer its.
func (m *Machine) AfterSplit(batch *pebble.Batch, parent, child *clusterpb.RangeDescriptor, childIsHere bool) (err error) {
	given := keys.SpanOf(child.Span)
	m.locks.kept = new(keys.SpanOf(parent.Span))
	for _, s := range m.States() {
		if len(keysIn(s.Layout, given)) == 0 {
			continue
		}
		if childIsHere {
			err = errors.Join(err, SeedSettings(batch, child, s))
		}
		if len(keysIn(s.Layout, keys.SpanOf(parent.Span))) == 0 {
			m.splitOff = append(m.splitOff, s.Layout.Id)
			err = errors.Join(err, m.eraseState(batch, s.Layout.Id))
		} else {
			err = errors.Join(err, m.markStale(batch, s, given))
		}
	}
	return err
}

// SeedSettings gives a new range, which has entities but no indexes yet, the settings of a table if it has keys of it.
func SeedSettings(batch *pebble.Batch, seeded *clusterpb.RangeDescriptor, s State) error {
	if len(keysIn(s.Layout, keys.SpanOf(seeded.Span))) == 0 {
		return nil
	}
	return records.Put(batch, keys.TableState(seeded.Id, s.Layout.Id), s.unbuilt().TableState)
}

func (m *Machine) forget(batch *pebble.Batch, tableID uint64) error {
	if m.State(tableID).TableState == nil {
		return nil
	}
	m.evict(tableID)
	return m.eraseState(batch, tableID)
}

func (m *Machine) evict(tableID uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, tableID)
	delete(m.tended, tableID)
	delete(m.soonest, tableID)
}

func (m *Machine) eraseState(batch *pebble.Batch, tableID uint64) error {
	return errors.Join(batch.Delete(keys.TableState(m.rangeID, tableID), nil), records.Clear(batch, keys.Indexes(m.rangeID, tableID)))
}
