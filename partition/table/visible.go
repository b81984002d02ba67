package table

import (
	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/entity"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// Get reads one entity, unless it has expired by now.
func (m *Machine) Get(store pebble.Reader, req *clusterpb.GetRequest, now entity.Ticks) (*clusterpb.GetResponse, error) {
	// A rule is retired only after its entities are deleted, so it is looked up before they are.
	s := m.State(req.TableId)
	value, found, err := records.Bytes(store, req.Key)
	switch {
	case !found || s.Expired(req.Key, value, now):
		value = nil
	case len(req.Select) > 0:
		row := entity.Row{Value: value, Rules: entity.Rules{IgnoreCase: req.IgnoreCase}}
		value = row.AppendProjection(nil, entity.Select(req.Select))
	}
	return &clusterpb.GetResponse{Value: value}, err
}

func (r *reader) matches(row *entity.Row) bool {
	return r.Match.Match(row) && (!r.state.Expires() || r.state.expiry(row) > entity.Ticks(r.Now))
}
