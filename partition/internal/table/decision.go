package table

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// A transaction's Decision is stored with its anchor, under its token. It tells a leader what to do with a lock
// that a router has left, and gives a retry its outcome. A commit is also recorded with one entity of each
// other table, a witness, so that a retry still finds it after the anchor's table has been truncated or replaced.
// Each outcome goes to the journal too, so that a retry finds it on a standby that has been promoted.

const decisionLife = int64(clusterpb.DecisionLife / entity.Tick)

// ReadDecision returns what a key has on record for a token, which may be nothing.
func ReadDecision(store pebble.Reader, key, token []byte) (*clusterpb.Decision, error) {
	decision := new(clusterpb.Decision)
	_, err := records.Get(store, keys.Decision(key, token), decision)
	return decision, err
}

// IsUndecided reports whether an attempt's anchor has nothing on record for its token.
func IsUndecided(store pebble.Reader, attempt *clusterpb.Attempt) (undecided bool, err error) {
	err = records.Peek(store, keys.Decision(attempt.Anchor, attempt.Token), func(_ []byte, found bool) error {
		undecided = !found
		return nil
	})
	return undecided, err
}

func (m *Machine) putDecision(batch *pebble.Batch, state *clusterpb.RangeState, key []byte, decision *clusterpb.Decision) (value []byte, err error) {
	m.puts.note(key, state.Index)
	if value, err = decision.MarshalVT(); err != nil {
		return nil, err
	}
	return value, batch.Set(key, value, nil)
}

// putOutcome is putDecision for one that has just got its outcome. A commit's time is that of its changes, so a standby has both or neither.
func (m *Machine) putOutcome(batch *pebble.Batch, state *clusterpb.RangeState, key []byte, decision *clusterpb.Decision, at int64) error {
	decision.Time = max(decision.Time, at)
	value, err := m.putDecision(batch, state, key, decision)
	if err != nil || len(state.Pins) == 0 {
		return err
	}
	return m.appendToJournal(batch, state, key, value, keys.WriteAt(at))
}

// takeDecisions stores the Decisions in a follower's write, and takes them out of it. Their locks and aborted attempts are the primary's alone.
func (m *Machine) takeDecisions(batch *pebble.Batch, state *clusterpb.RangeState, write *clusterpb.Write) error {
	for _, op := range write.Ops {
		if op.Decision.GetOutcome() == nil {
			continue
		}
		own, err := ReadDecision(batch, op.Key, op.Token)
		if err != nil {
			return err
		}
		own.Outcome, own.Fingerprint, own.Time = op.Decision.Outcome, op.Decision.Fingerprint, max(own.Time, op.Decision.Time)
		if _, err := m.putDecision(batch, state, keys.Decision(op.Key, op.Token), own); err != nil {
			return err
		}
	}
	write.Ops = slices.DeleteFunc(write.Ops, func(op *clusterpb.Write_Op) bool { return op.Decision != nil })
	return nil
}

// priorOutcome returns nil if an attempt may still commit.
func priorOutcome(decision *clusterpb.Decision, attempt *clusterpb.Attempt) *clusterpb.Outcome {
	switch {
	case decision.Outcome != nil && decision.Fingerprint != attempt.Fingerprint:
		return errcode.OtherTransaction().Outcome()
	case decision.Outcome == nil && slices.Contains(decision.Aborted, attempt.Id):
		return &clusterpb.Outcome{Conflict: true}
	default:
		return decision.Outcome
	}
}

// keepDecision makes an outcome that of every attempt of the transaction. A read-only range's refusal holds only until a promotion.
func (m *Machine) keepDecision(batch *pebble.Batch, state *clusterpb.RangeState, t *clusterpb.Transact, decision *clusterpb.Decision, outcome *clusterpb.Outcome, at int64) (*clusterpb.Outcome, error) {
	if t.ReadOnly || outcome.Failure != nil && outcome.Failure.Code == string(errcode.InsufficientAccountPermissions) {
		return outcome, nil
	}
	decision.Outcome, decision.Fingerprint = outcome, t.Attempt.Fingerprint
	if outcome.Committed != nil {
		decision.Locked = t.Locked
	}
	return outcome, m.putOutcome(batch, state, keys.Decision(t.Attempt.Anchor, t.Attempt.Token), decision, at)
}

// isWitnessed reports whether one of a part's witnesses has an outcome for its token. Another try may have had another anchor.
func isWitnessed(store pebble.Reader, t *clusterpb.Transact) (bool, error) {
	for _, key := range t.Witnesses {
		if witness, err := ReadDecision(store, key, t.Attempt.Token); err != nil || witness.Outcome != nil {
			return err == nil, err
		}
	}
	return false, nil
}

func (m *Machine) keepWitness(batch *pebble.Batch, state *clusterpb.RangeState, key []byte, attempt *clusterpb.Attempt, commit *clusterpb.Resolve) error {
	// The token may have been reused for a transaction that has its Decision here.
	witness, err := ReadDecision(batch, key, attempt.Token)
	if err != nil || witness.Outcome != nil {
		return err
	}
	witness.Outcome, witness.Fingerprint = &clusterpb.Outcome{Timestamp: commit.Timestamp}, attempt.Fingerprint
	return m.putOutcome(batch, state, keys.Decision(key, attempt.Token), witness, commit.Time)
}

func (m *Machine) decide(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Decide, now int64) (*clusterpb.Outcome, error) {
	attempt := cmd.Attempt
	if !keys.SpanOf(state.Range.Span).Contains(attempt.Anchor) {
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_WRONG_RANGE), nil
	}
	decision, err := ReadDecision(batch, attempt.Anchor, attempt.Token)
	if err != nil || decision.Outcome.GetCommitted().GetAttempt() == attempt.Id || slices.Contains(decision.Aborted, attempt.Id) {
		return &clusterpb.Outcome{Committed: decision.GetOutcome().GetCommitted()}, err
	}
	// Another attempt's outcome stops this one too, but may be forgotten too soon.
	decision.Aborted, decision.Time = append(decision.Aborted, attempt.Id), max(decision.Time, now, cmd.LockedAt)
	_, err = m.putDecision(batch, state, keys.Decision(attempt.Anchor, attempt.Token), decision)
	return &clusterpb.Outcome{}, err
}

// OldDecisions is as many Decisions as one command may forget.
type OldDecisions struct {
	Keys [][]byte
	// Locked has the keys that their transactions may still have locks on.
	Locked []keys.Span
}

// FindOldDecisions visits the Decisions in a span of entities whose times are not after a cutoff, until visit returns false.
func FindOldDecisions(store pebble.Reader, span keys.Span, cutoff int64, visit func(OldDecisions) bool) error {
	var old OldDecisions
	size := 0
	err := records.Each(store, keys.Decisions(span), func(key, value []byte) error {
		decision := new(clusterpb.Decision)
		if err := decision.UnmarshalVT(value); err != nil || decision.Time > cutoff {
			return err
		}
		old.Keys, old.Locked = append(old.Keys, bytes.Clone(key)), append(old.Locked, keys.SpansOf(decision.Locked)...)
		if size += len(key) + len(value); len(old.Keys) < stepEntries && size < stepBytes {
			return nil
		}
		more := visit(old)
		if old, size = (OldDecisions{}), 0; !more {
			return records.ErrStop
		}
		return nil
	})
	if err == nil && len(old.Keys) > 0 {
		visit(old)
	}
	return err
}

// forgetDecisions reads each again, since an attempt may have changed it. Whatever the leader says, it keeps those that are young.
func (m *Machine) forgetDecisions(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.ForgetDecisions) error {
	held := keys.Decisions(keys.SpanOf(state.Range.Span))
	for _, key := range cmd.Keys {
		if !held.Contains(key) {
			continue
		}
		decision := new(clusterpb.Decision)
		found, err := records.Get(batch, key, decision)
		if found && err == nil && decision.Time <= min(cmd.Cutoff, state.Closed-decisionLife) {
			err = batch.DeleteSized(key, uint32(decision.SizeVT()), nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
