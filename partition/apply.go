package partition

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/consensus"
	"trestle/partition/keys"
	"trestle/partition/outcomes"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// application is a run of entries on its way into one batch.
type application struct {
	*replica
	batch *pebble.Batch
	next  *clusterpb.RangeState
	// afterwards is work that needs the store just as the last entry leaves it, and so ends the run.
	afterwards []func()
}

// Apply writes the entries' effects together with the new state record, and doesn't sync them:
// after a crash, the log brings the state back from wherever that record says it is.
func (r *replica) Apply(entries []*consensus.Entry) {
	for len(entries) > 0 {
		a := &application{replica: r, next: proto.CloneOf(r.state.Load())}
		r.node.must(r.node.store.write(pebble.NoSync, func(batch *pebble.Batch) error {
			for a.batch = batch; len(entries) > 0 && len(a.afterwards) == 0; entries = entries[1:] {
				if err := a.applyEntry(entries[0]); err != nil {
					return fmt.Errorf("range %d: apply entry %d: %w", r.rangeID, entries[0].Index, err)
				}
			}
			r.state.Store(a.next)
			return records.Put(batch, keys.State(r.rangeID), a.next)
		}))
		for _, work := range a.afterwards {
			work()
		}
	}
}

func (a *application) applyEntry(entry *consensus.Entry) error {
	entry.Outcomes = make([]*clusterpb.Outcome, len(entry.Commands))
	return advance(a.next, entry, func(i int, cmd *clusterpb.Command) (err error) {
		entry.Outcomes[i], err = outcomes.Once(a.batch, a.next, cmd, func() (*clusterpb.Outcome, error) { return a.applyCommand(cmd) })
		return err
	})
}

// advance moves state on to an entry, and calls apply for each of the entry's commands.
func advance(state *clusterpb.RangeState, entry *consensus.Entry, apply func(i int, cmd *clusterpb.Command) error) error {
	if entry.Index <= state.Index {
		panic(fmt.Sprintf("range %d: entry %d arrived after %d", state.Range.Id, entry.Index, state.Index))
	}
	state.Index, state.Term = entry.Index, entry.Term
	if entry.Members != nil {
		state.Range.Members, state.MembersIndex = entry.Members, entry.Index
		state.Range.Generation++
	}
	for i, data := range entry.Commands {
		cmd := new(clusterpb.Command)
		if err := proto.Unmarshal(data, cmd); err != nil {
			return err
		}
		if err := apply(i, cmd); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) applyCommand(cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	switch {
	case cmd.GetSweep() != nil:
		return &clusterpb.Outcome{}, outcomes.Sweep(a.batch, a.next)
	case cmd.GetChecksum() != nil:
		a.afterwards = append(a.afterwards, a.startChecksum)
		return &clusterpb.Outcome{Number: a.next.Index}, nil
	case cmd.GetSplit() != nil:
		return a.applySplit(cmd.GetSplit())
	case a.catalog != nil:
		return a.catalog.Apply(a.batch, a.next, cmd)
	default:
		return a.table.Apply(a.batch, a.next, cmd)
	}
}
