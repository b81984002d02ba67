package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// A transaction commits in two phases, but its last part takes both at once and is never locked:
//
//  1. Each other part is prepared. Its conditions are checked, and its entities locked.
//  2. The last part is checked and applied, in one batch with the Decision. That is the commit.
//  3. The locks are resolved, by the router or by a leader that has asked for the Decision.
//
// The commit's time is the latest of the parts'. A range may be closed beyond that by the time that it resolves,
// so a read of the past waits for the locks that are not later than its moment.

// maxAttemptAge is how long after its first lock an attempt may commit: a minute. It is far less than a Decision's life,
// so no attempt commits after the record of its abort is forgotten.
const maxAttemptAge = decisionLife / 10

func (m *Machine) transact(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command, now int64) (*clusterpb.Outcome, error) {
	t, held := cmd.GetTransact(), keys.SpanOf(state.Range.Span)
	if !t.Prepare && !held.Contains(t.Attempt.Anchor) || slices.ContainsFunc(t.Writes, func(w *clusterpb.Write) bool { return !holdsAll(held, w) }) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	decision := new(clusterpb.Decision)
	if !t.Prepare && !m.puts.stillAbsent(keys.Decision(t.Attempt.Anchor, t.Attempt.Token), t.UndecidedAt, state.Index) {
		var err error
		if decision, err = ReadDecision(batch, t.Attempt.Anchor, t.Attempt.Token); err != nil {
			return nil, err
		}
		if outcome := priorOutcome(decision, t.Attempt); outcome != nil {
			return outcome, nil
		}
	}
	// A failure is refused too, since a standby may already have all that it will get.
	if refusal := refuseWriter(state, 0); refusal != nil && !t.ReadOnly {
		return refusal, nil
	}
	if t.Failure != nil {
		return m.keepDecision(batch, state, t, decision, &clusterpb.Outcome{Failure: t.Failure}, nextSharedTime(state, now))
	}
	if outcome := m.obstacle(cmd, now); outcome != nil {
		return outcome, nil
	}
	if witnessed, err := isWitnessed(batch, t); witnessed || err != nil {
		return &clusterpb.Outcome{Conflict: true}, err
	}
	checked, outcome, err := m.checkPart(batch, state.Index, t, now)
	switch {
	case err != nil || outcome.Failure != nil && t.Prepare:
		return outcome, err
	case outcome.Failure != nil:
		return m.keepDecision(batch, state, t, decision, outcome, nextSharedTime(state, now))
	}
	own := m.timesOfPart(state, cmd, now)
	if t.Prepare {
		outcome.Prepared = own
		return outcome, m.prepare(batch, state, t, checked, own)
	}
	all := t.Prepared.Join(own)
	if all.Last >= all.Expiry {
		return &clusterpb.Outcome{Conflict: true}, nil
	}
	outcome.Timestamp, outcome.Committed = all.Timestamp, &clusterpb.Resolve{Attempt: t.Attempt.Id, Time: all.Last, Timestamp: all.Timestamp}
	stampReturned(outcome)
	for i, write := range t.Writes {
		err = errors.Join(err, m.commit(batch, state, write, checked[i], outcome.Committed))
	}
	for _, key := range t.Witnesses {
		err = errors.Join(err, m.keepWitness(batch, state, key, t.Attempt, outcome.Committed))
	}
	if err != nil {
		return nil, err
	}
	return m.keepDecision(batch, state, t, decision, outcome, all.Last)
}

// obstacle returns why a part can't be checked, or nil.
func (m *Machine) obstacle(cmd *clusterpb.Command, now int64) *clusterpb.Outcome {
	t := cmd.GetTransact()
	for _, write := range t.Writes {
		if m.Refuses(write.TableId, write.Epoch) {
			return &clusterpb.Outcome{Conflict: true, RefusedTable: write.TableId}
		}
	}
	switch locked := m.isLockedOut(cmd); {
	case t.Prepared != nil && (t.Prepared.First < now-maxAttemptAge || t.Prepared.Last > now+maxAttemptAge):
		return errcode.New(errcode.ServerBusy, "The transaction was not carried out, because it took over a minute or its ranges' clocks differ by that.").Outcome()
	case locked && t.GivesUp:
		// Unlike a refusal this is stored, so no try of the command that is still on its way can commit.
		return &clusterpb.Outcome{Conflict: true}
	case locked:
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_LOCKED)
	default:
		return nil
	}
}

// checkPart returns an outcome with a failure, or with all that the transaction returns so far.
func (m *Machine) checkPart(store pebble.Reader, index uint64, t *clusterpb.Transact, now int64) ([]checkedWrite, *clusterpb.Outcome, error) {
	checked, outcome := make([]checkedWrite, len(t.Writes)), &clusterpb.Outcome{Returned: t.Returned}
	var spent writeTotals
	for _, value := range t.Returned {
		spent.returnedBytes += len(value)
	}
	places := t.Places
	for i, write := range t.Writes {
		w, err := m.check(store, index, write, now, spent)
		if err != nil {
			return nil, nil, err
		}
		if w.failure != nil {
			return nil, w.failure.At(int(places[w.failure.Op])).Outcome(), nil
		}
		for j, op := range w.ops {
			if op.returned != nil && outcome.Returned == nil {
				outcome.Returned = make([][]byte, t.Operations)
			}
			if op.returned != nil {
				outcome.Returned[places[j]] = op.returned
			}
		}
		checked[i], spent, places = w, w.writeTotals, places[len(write.Ops):]
	}
	return checked, outcome, nil
}

// timesOfPart returns the time and the Timestamp that the part would have by itself.
func (m *Machine) timesOfPart(state *clusterpb.RangeState, cmd *clusterpb.Command, now int64) *clusterpb.Prepared {
	at := nextSharedTime(state, now)
	own := &clusterpb.Prepared{First: at, Last: at, Timestamp: at, Expiry: int64(Never)}
	for _, write := range cmd.Writes() {
		s, highest := m.State(write.TableId), max(state.Clock, aheadOf(state, write.TableId))
		// An ETag need only be new. One that had to rise would spread the future to every table of the transaction.
		if highest > at+maxAttemptAge && !s.isRetiring() {
			highest = 0
		}
		own.Timestamp = max(own.Timestamp, s.stampFloor(at, highest, cmd.LatestTime)+1)
	}
	return own
}

// prepare locks a part's entities, and notes in own when the first of them expires.
func (m *Machine) prepare(batch *pebble.Batch, state *clusterpb.RangeState, t *clusterpb.Transact, checked []checkedWrite, own *clusterpb.Prepared) (err error) {
	// A read can then tell the locks that came before it by the clock.
	state.Clock = max(state.Clock, own.Last)
	for i, write := range t.Writes {
		for j, op := range write.Ops {
			c := &checked[i].ops[j]
			lock := &clusterpb.Lock{
				Attempt: t.Attempt, Time: own.Last, Cost: int64(c.cost), Witness: slices.ContainsFunc(t.Witnesses, func(key []byte) bool { return bytes.Equal(key, op.Key) }),
				Write: &clusterpb.Write{TableId: write.TableId, Epoch: write.Epoch, IgnoreCase: write.IgnoreCase, Credential: write.Credential, Ops: []*clusterpb.Write_Op{c.unconditional(op)}},
			}
			if c.live {
				own.Expiry = min(own.Expiry, int64(c.expiry))
			}
			m.locks.add(lock)
			err = errors.Join(err, records.Put(batch, keys.Lock(op.Key, t.Attempt.Id), lock))
		}
	}
	return err
}

// commit makes one table's operations at the transaction's time, which may be before the range's clock.
func (m *Machine) commit(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write, checked checkedWrite, at *clusterpb.Resolve) error {
	clock := max(state.Clock, at.Time)
	state.Clock, write.MayStage = at.Timestamp, true
	err := m.storeOrStage(batch, state, write, checked, at.Time)
	if state.Clock = clock; at.Timestamp > clock {
		raiseAhead(state, write.TableId, at.Timestamp)
	}
	return err
}

// resolve is safe to repeat.
func (m *Machine) resolve(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Resolve) error {
	var writes []*clusterpb.Write
	for _, key := range m.locks.keysOf(cmd.Attempt, keys.SpanOf(state.Range.Span)) {
		stored, lock := keys.Lock(key, cmd.Attempt), new(clusterpb.Lock)
		if cmd.Time != 0 {
			found, err := records.Get(batch, stored, lock)
			if found && lock.Witness {
				err = errors.Join(err, m.keepWitness(batch, state, key, lock.Attempt, cmd))
			}
			if !found || err != nil {
				return cmp.Or(err, fmt.Errorf("the lock %x is missing", stored))
			}
			if i := slices.IndexFunc(writes, func(w *clusterpb.Write) bool { return w.TableId == lock.Write.TableId }); i >= 0 {
				writes[i].Ops = append(writes[i].Ops, lock.Write.Ops...)
			} else if !m.Dropped(lock.Write.TableId) {
				writes = append(writes, lock.Write)
			}
		}
		if err := batch.Delete(stored, nil); err != nil {
			return err
		}
	}
	m.locks.resolve(cmd.Attempt)
	var spent writeTotals
	for _, write := range writes {
		checked, err := m.checkAgain(batch, state.Index, write, spent)
		if err == nil {
			err = errors.Join(m.commit(batch, state, write, checked, cmd), m.delayFence(batch, write, cmd.Time))
		}
		if spent = checked.writeTotals; err != nil {
			return err
		}
	}
	return nil
}

// delayFence keeps a table's fence after every write that it let through, since a truncation takes its time from that.
func (m *Machine) delayFence(batch *pebble.Batch, write *clusterpb.Write, changedAt int64) error {
	s := m.State(write.TableId)
	if !m.Refuses(write.TableId, write.Epoch) || s.FencedAt >= changedAt {
		return nil
	}
	s = s.clone()
	s.FencedAt = changedAt
	return m.save(batch, s)
}

// ResolveAll settles every lock in a store that no replica uses, by the Decisions in it. What has none is aborted.
// So is what no longer fits its entity, since the store may have been pieced together from damaged ones.
func ResolveAll(store *pebble.DB) error {
	state := &clusterpb.RangeState{Range: &clusterpb.RangeDescriptor{Span: keys.AllEntities().Proto()}}
	m := newMachine(math.MaxUint64)
	if err := errors.Join(m.findStaged(store), m.locks.load(store, keys.AllEntities())); err != nil {
		return err
	}
	for _, h := range m.Holders() {
		decision, err := ReadDecision(store, h.Attempt.Anchor, h.Attempt.Token)
		if err != nil {
			return err
		}
		batch := store.NewIndexedBatch()
		err = m.resolve(batch, state, decision.Outcome.Resolution(h.Attempt.Id))
		for m.HasStaged() && (err == nil || errors.Is(err, errUnfit)) {
			err = m.ContinueWrite(batch, state, m.FirstStaged())
		}
		if err == nil || errors.Is(err, errUnfit) {
			err = batch.Commit(pebble.NoSync)
		}
		if err = errors.Join(err, batch.Close()); err != nil {
			return err
		}
	}
	return nil
}
