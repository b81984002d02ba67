package table

import (
	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// A read hides an entity only if the range was closed at its expiry in the very view that the entity is from.
// No write in the log after that view can then renew it, and no later leader can show it.

// ReadTime is when a read happens.
type ReadTime struct {
	// Now is the leader's time, taken after the read arrived.
	Now entity.Ticks
	// Closed is a time at which the range is known to be closed, whatever its state record says.
	Closed entity.Ticks
}

// Get reads one entity, unless it has expired. It may fail with ErrNotClosed.
func (m *Machine) Get(store pebble.Reader, req *clusterpb.GetRequest, at ReadTime) (*clusterpb.GetResponse, error) {
	// The machine changes before the store does, so these looks before and after bracket what the store held.
	s := m.State(req.TableId)
	value, found, err := records.Bytes(store, req.Key)
	if found && (m.State(req.TableId) != s || s.Expired(req.Key, value, max(at.Now, entity.Ticks(m.closed.Load())))) {
		value, err = m.getFromView(store, req, at)
	}
	if value != nil && len(req.Select) > 0 {
		row := entity.Row{Value: value, Rules: entity.Rules{IgnoreCase: req.IgnoreCase}}
		value = row.AppendProjection(nil, entity.Select(req.Select))
	}
	return &clusterpb.GetResponse{Value: value}, err
}

func (m *Machine) getFromView(store pebble.Reader, req *clusterpb.GetRequest, at ReadTime) (value []byte, err error) {
	r := m.stateReader(view{store: store}, req.TableId, at)
	if stored, found := r.get(req.Key); found && r.live(r.state.row(req.Key, stored)) {
		value = append(value, stored...)
	}
	return value, r.close()
}

// StateIn returns a table's state in an iterator's view of the store.
func (m *Machine) StateIn(iter *pebble.Iterator, tableID uint64) (State, error) {
	own, err := iter.Clone(pebble.CloneOptions{})
	if err != nil {
		return State{}, err
	}
	r := m.stateReader(view{iters: []*pebble.Iterator{own}}, tableID, ReadTime{})
	return r.state, r.close()
}

// stateReader returns a reader that can only judge a table's entities.
func (m *Machine) stateReader(v view, tableID uint64, at ReadTime) *reader {
	r := &reader{view: v, rangeID: m.rangeID, table: keys.Table{ID: tableID}}
	r.ReadTime = at
	r.readState()
	return r
}

// get returns a value that is valid until the view is closed.
func (v *view) get(key []byte) (value []byte, found bool) {
	iter := v.open(keys.Span{Start: key, End: keys.After(key)})
	if iter == nil || !v.holds(iter, iter.First()) {
		return nil, false
	}
	return v.value(iter)
}

// matches leaves to a read of the past what had expired by then, and a change's filter.
func (r *reader) matches(row *entity.Row) bool {
	return r.Past.GetChanges() || r.Match.Match(row) && (r.Past != nil || r.live(row))
}

// live ends the read with ErrNotClosed if it can't tell.
func (r *reader) live(row *entity.Row) bool {
	if !r.state.Expires() {
		return true
	}
	expiry := r.state.expiry(row)
	if expiry <= r.closedAt() {
		return false
	}
	if expiry <= r.Now && r.err == nil {
		r.err = ErrNotClosed
	}
	return r.err == nil
}

func (r *reader) closedAt() entity.Ticks {
	if r.closed == nil {
		state := new(clusterpb.RangeState)
		if record, found := r.get(keys.State(r.rangeID)); found {
			r.err = state.UnmarshalVT(record)
		}
		r.closed = new(max(entity.Ticks(state.Closed), r.Closed))
	}
	return *r.closed
}
