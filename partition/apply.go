package partition

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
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
	*replica
	batch *pebble.Batch
	next  *clusterpb.RangeState
	// afterwards is work that needs the store just as the last command leaves it, and so ends the run.
	afterwards func()
	// These are set once the batch has a place among the node's large ones, and once it is its one huge one.
	large, huge bool
}

// Apply writes the commands' effects together with the new state record, and doesn't sync them:
// after a crash, the log brings the state back from wherever that record says it is.
func (r *replica) Apply(entries []*consensus.Entry) {
	for _, entry := range entries {
		entry.Outcomes = make([]*clusterpb.Outcome, len(entry.Commands))
	}
	for len(entries) > 0 {
		a := &application{replica: r, next: proto.CloneOf(r.state.Load())}
		if entries = a.run(entries); a.afterwards != nil {
			a.afterwards()
		}
	}
	r.survey()
}

// run commits one batch, and returns the entries that it did not finish.
func (a *application) run(entries []*consensus.Entry) []*consensus.Entry {
	expected := expectedBytes(entries)
	if expected > table.LargeBytes {
		a.growLarge()
	}
	if a.table != nil {
		a.table.OnLarge, a.table.OnHuge = a.growLarge, a.growHuge
	}
	a.node.must(a.node.store.writeSized(expected, pebble.NoSync, func(batch *pebble.Batch) error {
		for a.batch = batch; len(entries) > 0 && a.afterwards == nil && batch.Len() < applyBatchBytes; {
			if batch.Len() > table.LargeBytes {
				a.growLarge()
			}
			finished, err := a.step(entries[0])
			if err != nil {
				return fmt.Errorf("range %d: apply entry %d: %w", a.rangeID, entries[0].Index, err)
			}
			if finished {
				entries = entries[1:]
			}
		}
		a.state.Store(a.next)
		err := records.Put(batch, keys.State(a.rangeID), a.next)
		if a.table != nil {
			err = errors.Join(err, a.table.Committing(batch))
		}
		return err
	}))
	if a.huge {
		<-a.node.budget.hugeApply
	}
	if a.large {
		<-a.node.budget.largeApplies
	}
	if a.table != nil && a.table.Committed() {
		a.staged.finished.Raise()
	}
	return entries
}

// growLarge waits until the node has room for another large batch.
func (a *application) growLarge() {
	if !a.large {
		a.large = true
		a.node.budget.largeApplies <- struct{}{}
	}
}

// growHuge waits until no other huge batch is being made, or is still in memory.
func (a *application) growHuge() {
	if !a.huge {
		a.huge = true
		a.node.budget.hugeApply <- struct{}{}
		_ = a.node.store.awaitFlushes(context.Background()) // Only the context could make it fail.
	}
}

// step applies the next command of an entry, or else a part of a staged write that has to come before it.
// The parts add up to the same wherever the batches end.
func (a *application) step(entry *consensus.Entry) (finished bool, err error) {
	if i := int(a.next.CommandsAhead); a.table != nil && a.table.HasStaged() && i < len(entry.Commands) {
		cmd := new(clusterpb.Command)
		if err := cmd.UnmarshalVTUnsafe(entry.Commands[i]); err != nil {
			return false, err
		}
		if tableID, blocked := a.table.Blocker(cmd); blocked {
			a.growLarge()
			return false, a.table.ContinueWrite(a.batch, a.next, tableID)
		}
	}
	return advance(a.next, entry, func(i int, cmd *clusterpb.Command) (err error) {
		if isStep(cmd) {
			a.growLarge()
		}
		entry.Outcomes[i], err = a.outcomes.Once(a.batch, a.next, cmd, func() (*clusterpb.Outcome, error) { return a.applyCommand(cmd) })
		return err
	})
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

// advance applies the next command of an entry, if it has one, and reports whether that finished the entry.
// The command sees state at the entry's index, but state stays at the one before until the entry is finished.
func advance(state *clusterpb.RangeState, entry *consensus.Entry, apply func(i int, cmd *clusterpb.Command) error) (finished bool, err error) {
	index, term, i := state.Index, state.Term, int(state.CommandsAhead)
	if entry.Index <= index {
		panic(fmt.Sprintf("range %d: entry %d arrived after %d", state.Range.Id, entry.Index, index))
	}
	state.Index, state.Term, state.CommandsAhead = entry.Index, entry.Term, 0
	if entry.Members != nil {
		state.Range.Members, state.MembersIndex = entry.Members, entry.Index
		state.Range.Generation++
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
	case cmd.GetSweep() != nil:
		// An idle range then keeps no request ids in memory.
		a.outcomes = outcomes.NewKeeper(a.next)
		return &clusterpb.Outcome{}, outcomes.Sweep(a.batch, a.next)
	case cmd.GetChecksum() != nil:
		return a.applyChecksum(cmd.GetChecksum()), nil
	case cmd.GetSplit() != nil:
		return a.applySplit(cmd.GetSplit())
	case a.catalog != nil:
		return a.catalog.Apply(a.batch, a.next, cmd)
	default:
		return a.table.Apply(a.batch, a.next, cmd)
	}
}
