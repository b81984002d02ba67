package table

import (
	"bytes"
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
		earliest = min(earliest, s.expiryUnder(retired, row))
	}
	return earliest
}

func (s State) expiryUnder(retired *clusterpb.RetiredExpiry, row *entity.Row) entity.Ticks {
	at := row.ExpiresAt(retired.Rule)
	if at > entity.Ticks(retired.Until) || row.Timestamp() > entity.Ticks(retired.WrittenBy) ||
		retired.Keys != nil && !keys.SpanOf(retired.Keys).Contains(keys.TableOf(s.Layout).Key(row.Position)) {
		return Never
	}
	return at
}

// Expired reports whether an entity is gone at a time.
func (s State) Expired(key, value []byte, now entity.Ticks) bool {
	return s.Expires() && s.expiry(s.row(key, value)) <= now
}

// ExpiredAsOf is Expired for the moment of a hold, which no later rule can change.
func (s State) ExpiredAsOf(key, value []byte, at entity.Ticks) bool {
	due := s.dueAt(key, value)
	return due != 0 && due <= keys.ExpiryAt(at)
}

// HasSpentRule reports whether a retired rule had ended by a sweep's cutoff.
func (s State) HasSpentRule(cutoff entity.Ticks) bool {
	return slices.ContainsFunc(s.GetRetired(), func(retired *clusterpb.RetiredExpiry) bool { return entity.Ticks(retired.Until) <= cutoff })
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
func (s State) retire(before State, state *clusterpb.RangeState, now int64) {
	old := before.GetSettings().GetExpiry()
	if primarys := s.Settings.Retired; primarys != nil {
		s.Retired = s.retiredIn(keys.SpanOf(state.Range.Span), primarys.Rules)
	} else if old != nil && !proto.Equal(old, s.Settings.Expiry) {
		s.Retired = append(s.Retired, &clusterpb.RetiredExpiry{Rule: old, Until: now, WrittenBy: max(state.Clock, aheadOf(state, s.Layout.Id))})
	}
	if pastIsRead := len(state.Holds) > 0 || before.KeepsHistory() && s.KeepsHistory(); pastIsRead && old == nil && s.Settings.Expiry != nil {
		// This expires nothing. It marks the time before which the new rule can't have either.
		s.Retired = append(s.Retired, &clusterpb.RetiredExpiry{Rule: new(clusterpb.Expiry), Until: now})
	}
}

// Retired returns the retired rules of the tables in the range's span, as a standby needs them.
func (m *Machine) Retired(span keys.Span) (all []*clusterpb.RetiredExpiry) {
	for _, s := range m.Tended() {
		all = append(all, s.retiredIn(span, s.Retired)...)
	}
	return all
}

// retiredIn returns those of some rules that cover any of the table's keys in a span, narrowed to those keys.
func (s State) retiredIn(span keys.Span, rules []*clusterpb.RetiredExpiry) (narrowed []*clusterpb.RetiredExpiry) {
	for _, retired := range rules {
		covered := keysIn(s.Layout, span)
		if retired.Keys != nil {
			covered = covered.Within(keys.SpanOf(retired.Keys))
		}
		if len(covered) > 0 {
			retired = proto.CloneOf(retired)
			retired.Keys = covered.Hull().Proto()
			narrowed = append(narrowed, retired)
		}
	}
	return narrowed
}

// FindExpired reads a table's keys in a span from one view, and passes on commands that delete what had expired
// by the cutoff. It returns the earliest expiry of the rest. It stops early, with ok false, if propose fails.
func (s State) FindExpired(store pebble.Reader, span keys.Span, cutoff entity.Ticks, propose func(*clusterpb.Expire) bool) (earliest entity.Ticks, ok bool, err error) {
	cmd := &clusterpb.Expire{TableId: s.Layout.Id, Cutoff: int64(cutoff)}
	earliest, size, ok := Never, 0, true
	for _, slot := range keysIn(s.Layout, span) {
		err := records.Each(store, slot, func(key, value []byte) error {
			if at := s.expiry(s.row(key, value)); at > cutoff {
				earliest = min(earliest, at)
				return nil
			}
			cmd.Keys, size = append(cmd.Keys, bytes.Clone(key)), size+len(key)+len(value)
			if len(cmd.Keys)*(1+len(s.indexes())) >= stepEntries || size >= stepBytes {
				if ok = propose(cmd); !ok {
					return records.ErrStop
				}
				cmd.Keys, size = nil, 0
			}
			return nil
		})
		if err != nil || !ok {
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
			err = errors.Join(err, m.change(batch, state, s, key, value, nil, cause{at: keys.ExpiryAt(changedAt)}))
		}
		if err != nil {
			return err
		}
	}
	// A backup judges the images of swept entities by the rules of its moment.
	if len(cmd.Spent) == 0 || s.TableState == nil || len(state.Holds) > 0 {
		return nil
	}
	s = s.clone()
	s.Retired = slices.DeleteFunc(s.Retired, func(retired *clusterpb.RetiredExpiry) bool {
		return slices.ContainsFunc(cmd.Spent, func(spent *clusterpb.RetiredExpiry) bool { return proto.Equal(spent, retired) })
	})
	return m.save(batch, s)
}
