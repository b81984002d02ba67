package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// Never is when an entity expires that doesn't.
const Never = entity.Never

// Expires reports whether any of the table's entities may have expired, or may yet.
func (s State) Expires() bool { return s.GetSettings().GetExpiry() != nil || len(s.GetRetired()) > 0 }

// expiry returns the time from which an entity is gone, whether or not it is still stored.
func (s State) expiry(row *entity.Row) entity.Ticks {
	earliest := row.ExpiresAt(s.GetSettings().GetExpiry())
	for _, retired := range s.GetRetired() {
		earliest = min(earliest, expiryUnder(retired, row))
	}
	return earliest
}

func expiryUnder(retired *clusterpb.RetiredExpiry, row *entity.Row) entity.Ticks {
	if at := row.ExpiresAt(retired.Rule); at <= entity.Ticks(retired.Until) && row.Timestamp() <= entity.Ticks(retired.WrittenBy) {
		return at
	}
	return Never
}

// Expired reports whether an entity is gone at a time.
func (s State) Expired(key, value []byte, now entity.Ticks) bool {
	return s.Expires() && s.expiry(s.row(key, value)) <= now
}

func (m *Machine) noteExpiry(tableID uint64, at entity.Ticks) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if soonest, written := m.soonest[tableID]; !written || at < soonest {
		m.soonest[tableID] = at
	}
}

// TakeSoonest returns the earliest expiry among the table's entities that have been written since the last call.
func (m *Machine) TakeSoonest(tableID uint64) entity.Ticks {
	m.mu.Lock()
	defer m.mu.Unlock()
	soonest, written := m.soonest[tableID]
	if delete(m.soonest, tableID); !written {
		return Never
	}
	return soonest
}

// retire keeps a rule that is being replaced, for the entities that it has expired. Otherwise those that are
// not yet swept would come back.
func (s State) retire(old *clusterpb.Expiry, state *clusterpb.RangeState, now int64) {
	if old != nil && !proto.Equal(old, s.Settings.Expiry) {
		// A standby's own time would expire entities after the primary had stopped.
		late := s.Settings.ReplacesAt
		s.Retired = append(s.Retired, &clusterpb.RetiredExpiry{Rule: old, Until: cmp.Or(late, now), WrittenBy: cmp.Or(late, max(state.Clock, aheadOf(state, s.Layout.Id)))})
	}
}

// FindExpired reads a table's keys in a span from one view, and passes on commands that delete what had expired
// by the cutoff. It returns the earliest expiry of the rest. It stops early, with ok false, if propose fails.
func (s State) FindExpired(store pebble.Reader, span keys.Span, cutoff entity.Ticks, propose func(*clusterpb.Expire) bool) (earliest entity.Ticks, ok bool, err error) {
	cmd := &clusterpb.Expire{TableId: s.Layout.Id, Cutoff: int64(cutoff)}
	earliest, size := Never, 0
	for _, slot := range keysIn(s.Layout, span) {
		err := records.Each(store, slot, func(key, value []byte) error {
			if at := s.expiry(s.row(key, value)); at > cutoff {
				earliest = min(earliest, at)
				return nil
			}
			cmd.Keys, size = append(cmd.Keys, bytes.Clone(key)), size+len(key)+len(value)
			if len(cmd.Keys)*(1+len(s.indexes())) >= stepEntries || size >= stepBytes {
				if !propose(cmd) {
					return errStepFull
				}
				cmd.Keys, size = nil, 0
			}
			return nil
		})
		if errors.Is(err, errStepFull) {
			return 0, false, nil
		} else if err != nil {
			return 0, false, err
		}
	}
	// Reads stop using a rule a moment before its command's batch is in the store, so the deletes must be there already.
	if len(cmd.Keys) > 0 && !propose(cmd) {
		return 0, false, nil
	}
	cmd.Keys = nil
	for _, retired := range s.Retired {
		if entity.Ticks(retired.Until) <= cutoff {
			cmd.Spent = append(cmd.Spent, retired)
		} else {
			earliest = min(earliest, entity.Ticks(retired.Until))
		}
	}
	return earliest, len(cmd.Spent) == 0 || propose(cmd), nil
}

// expire checks each entity again, since it may have been written, or the rule changed, since the leader looked.
func (m *Machine) expire(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Expire, changedAt int64) error {
	if state.Role.GetReadOnly() {
		return nil
	}
	s, span := m.State(cmd.TableId), keys.SpanOf(state.Range.Span)
	for _, key := range cmd.Keys {
		if !span.Contains(key) {
			continue
		}
		value, found, err := records.Bytes(batch, key)
		if found && s.Expired(key, value, entity.Ticks(cmd.Cutoff)) {
			err = errors.Join(err, m.change(batch, state, s, key, value, nil, keys.ExpiryAt(changedAt), false))
		}
		if err != nil {
			return err
		}
	}
	if len(cmd.Spent) == 0 || s.TableState == nil {
		return nil
	}
	s = s.clone()
	s.Retired = slices.DeleteFunc(s.Retired, func(retired *clusterpb.RetiredExpiry) bool {
		return slices.ContainsFunc(cmd.Spent, func(spent *clusterpb.RetiredExpiry) bool { return proto.Equal(spent, retired) })
	})
	return m.save(batch, s)
}
