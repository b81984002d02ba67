package replica

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A batch takes no more commands once it is this large. The size of an entry is no guide:
// a merge of a few bytes rewrites its whole entity.
const applyBatchBytes = 4 << 20

// application is a run of commands on its way into one batch.
type application struct {
	*Replica
	batch *pebble.Batch
	next  *clusterpb.RangeState
	// afterwards is work that needs the store just as the last command leaves it, and so ends the run.
	afterwards func()
}

// Apply writes the commands' effects together with the new state record, and doesn't sync them:
// after a crash, the log brings the state back from wherever that record says it is.
func (r *Replica) Apply(entries []*consensus.Entry) {
	for _, entry := range entries {
		entry.Outcomes = make([]*clusterpb.Outcome, len(entry.Commands))
	}
	for len(entries) > 0 {
		a := &application{Replica: r, next: proto.CloneOf(r.State())}
		if entries = a.run(entries); a.afterwards != nil {
			a.afterwards()
		}
	}
}

// run commits one batch, and returns the entries that it did not finish.
func (a *application) run(entries []*consensus.Entry) []*consensus.Entry {
	expected := expectedBytes(entries)
	a.Machine.Reserve(expected)
	a.Store.Must(a.Store.WriteSized(expected, pebble.NoSync, func(batch *pebble.Batch) error {
		for a.batch = batch; len(entries) > 0 && a.afterwards == nil && batch.Len() < applyBatchBytes; {
			a.Machine.Reserve(batch.Len())
			finished, err := a.step(entries[0])
			if err != nil {
				return fmt.Errorf("range %d: apply entry %d: %w", a.RangeID, entries[0].Index, err)
			}
			if finished {
				entries = entries[1:]
			}
		}
		a.state.Store(a.next)
		return errors.Join(records.Put(batch, keys.State(a.RangeID), a.next), a.Machine.Committing(batch))
	}))
	a.Machine.Committed()
	return entries
}

// step applies the next command of an entry, or else a step of earlier work that has to come before it.
// The steps add up to the same wherever the batches end.
func (a *application) step(entry *consensus.Entry) (finished bool, err error) {
	if i := int(a.next.CommandsAhead); i < len(entry.Commands) {
		if stepped, err := a.Machine.Unblock(a.batch, a.next, entry.Commands[i]); stepped || err != nil {
			return false, err
		}
		// A split has a batch to itself, so that the store shows the range just as it was before it.
		if !a.batch.Empty() && isSplit(entry.Commands[i]) {
			a.afterwards = func() {}
			return false, nil
		}
	}
	return Advance(a.next, entry, func(i int, cmd *clusterpb.Command) (err error) {
		entry.Outcomes[i], err = a.outcomes.Once(a.batch, a.next, cmd, func() (*clusterpb.Outcome, error) { return a.applyCommand(cmd) })
		return err
	})
}

var splitField = new(clusterpb.Command).ProtoReflect().Descriptor().Fields().ByName("split").Number()

// isSplit needs no more than the first field of an encoded command, since a split has no other.
func isSplit(command []byte) bool {
	field, _, _ := protowire.ConsumeTag(command)
	return field == splitField
}

// expectedBytes is about how large the next batch will be, unless it has merges.
func expectedBytes(entries []*consensus.Entry) (bytes int) {
	for _, entry := range entries {
		for _, command := range entry.Commands {
			if bytes += len(command) + len(command)/16 + 64; bytes >= applyBatchBytes {
				return bytes
			}
		}
	}
	return bytes
}

// Advance applies the next command of an entry, if it has one, and reports whether that finished the entry.
// The command sees state at the entry's index, but state stays at the one before until the entry is finished.
func Advance(state *clusterpb.RangeState, entry *consensus.Entry, apply func(i int, cmd *clusterpb.Command) error) (finished bool, err error) {
	index, term, i := state.Index, state.Term, int(state.CommandsAhead)
	if entry.Index <= index {
		panic(fmt.Sprintf("range %d: entry %d arrived after %d", state.Range.Id, entry.Index, index))
	}
	state.Index, state.Term, state.CommandsAhead = entry.Index, entry.Term, 0
	if entry.Members != nil {
		state.Range.Members, state.MembersIndex = entry.Members, entry.Index
		// A frozen range must stay older than the one that absorbs it. A thaw makes up for this.
		if !state.IsFrozen() {
			state.Range.Generation++
		}
	}
	if i < len(entry.Commands) {
		cmd := new(clusterpb.Command)
		// The command shares the entry's bytes, which never change.
		if err = cmd.UnmarshalVTUnsafe(entry.Commands[i]); err == nil {
			err = apply(i, cmd)
		}
	}
	if i+1 < len(entry.Commands) {
		state.Index, state.Term, state.CommandsAhead = index, term, uint32(i+1)
	}
	return state.CommandsAhead == 0, err
}

func (a *application) applyCommand(cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	switch {
	case table.Postpones(a.next, cmd):
		return clusterpb.Refused(clusterpb.Refusal_REFUSAL_MERGING), nil
	case cmd.GetMerge() != nil:
		var err error
		a.afterwards, err = a.Merge(a.Replica, a.batch, a.next, cmd.GetMerge())
		return &clusterpb.Outcome{}, err
	case cmd.GetSweep() != nil:
		// An idle range then keeps no request ids in memory.
		a.outcomes = outcomes.NewKeeper(a.next)
		return &clusterpb.Outcome{}, outcomes.Sweep(a.batch, a.next)
	case cmd.GetChecksum() != nil:
		return a.applyChecksum(cmd.GetChecksum()), nil
	case cmd.GetSplit() != nil:
		var err error
		a.afterwards, err = a.Split(a.Replica, a.batch, a.next, cmd.GetSplit())
		return &clusterpb.Outcome{}, err
	default:
		return a.Machine.Apply(a.batch, a.next, cmd)
	}
}
