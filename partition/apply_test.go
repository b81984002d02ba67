package partition

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// loneReplica is a replica with a store but no Raft group, to which a test gives entries itself.
type loneReplica struct {
	*replica
	requests int
}

func newLoneReplica(tb testing.TB) *loneReplica {
	n := &Node{cfg: Config{Logger: slog.Default()}}
	n.budget = newBudget(&n.cfg)
	var err error
	n.store, err = openStore(offlineConfig(vfs.NewMem(), "", n.cfg.Logger), n.fail)
	n.must(err)
	tb.Cleanup(func() { n.must(n.store.close()) })
	r := &loneReplica{replica: &replica{node: n, rangeID: 1}}
	r.resume(table.SeedState(&clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()}))
	return r
}

func (r *loneReplica) resume(state *clusterpb.RangeState) {
	var err error
	r.table, err = table.Load(r.node.store.state, r.rangeID)
	r.node.must(err)
	r.outcomes = outcomes.NewKeeper(state)
	r.state.Store(state)
}

func (r *loneReplica) command(kind entity.OpKind, rowKey string, properties []entity.Property) []byte {
	r.requests++
	op := &clusterpb.Write_Op{
		Kind: uint32(kind), Key: keys.Table{ID: 1, Slots: 1}.Key(keys.Position("p", rowKey)), Properties: entity.EncodeProperties(properties),
	}
	data, err := proto.Marshal(&clusterpb.Command{
		RequestId: fmt.Append(nil, r.requests), BaseIndex: r.state.Load().Index,
		Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: 1, Ops: []*clusterpb.Write_Op{op}}},
	})
	r.node.must(err)
	return data
}

func (r *loneReplica) entry(commands ...[]byte) []*consensus.Entry {
	return []*consensus.Entry{{Index: r.state.Load().Index + 1, Term: 1, Commands: commands}}
}

func blobs(count, size int) (properties []entity.Property) {
	for i := range count {
		properties = append(properties, entity.Property{Name: fmt.Sprint("Blob", i), Value: entity.Binary(make([]byte, size))})
	}
	return properties
}

// A Pebble batch takes one sequence number for each key, so they show how many state records were written.
func (r *loneReplica) sequence() uint64 {
	batch := r.node.store.state.NewBatch()
	defer batch.Close()
	r.node.must(batch.Set([]byte("probe"), nil, nil))
	r.node.must(batch.Commit(pebble.NoSync))
	return uint64(batch.SeqNum())
}

func TestAnEntryOfSmallMergesIntoLargeEntitiesTakesManyBatches(t *testing.T) {
	const merges = 40
	r := newLoneReplica(t)
	r.Apply(r.entry(r.command(entity.Insert, "r", blobs(15, entity.MaxBinaryBytes))))
	var commands [][]byte
	for i := range int32(merges) {
		commands = append(commands, r.command(entity.Merge, "r", []entity.Property{{Name: "N", Value: entity.Int32(i)}}))
	}
	before := r.sequence()
	r.Apply(r.entry(commands...))
	if batches := r.sequence() - before - 1 - 2*merges; batches != merges/5 {
		t.Errorf("40 MiB of effects took %d batches", batches)
	}
	if state := r.state.Load(); state.Clock != 1+merges || state.CommandsAhead != 0 {
		t.Errorf("the state is %v", state)
	}
}

func TestAReplicaThatStoppedWithinAnEntryResumesThere(t *testing.T) {
	r := newLoneReplica(t)
	entry := r.entry(r.command(entity.Insert, "skipped", nil), r.command(entity.Insert, "applied", nil))
	state := proto.CloneOf(r.state.Load())
	if finished, _ := advance(state, entry[0], func(int, *clusterpb.Command) error { return nil }); finished || state.Index != table.SeedIndex {
		t.Fatalf("after one command of two, the state is %v", state)
	}
	r.resume(state)
	r.Apply(entry)

	var rows []string
	r.node.must(records.Each(r.node.store.state, keys.AllEntities(), func(key, _ []byte) error {
		_, rowKey, err := keys.SplitPosition(key[keys.PrefixSize:])
		rows = append(rows, rowKey)
		return err
	}))
	if fmt.Sprint(rows) != "[applied]" || r.state.Load().Index != entry[0].Index {
		t.Errorf("the rows are %v, and the state is %v", rows, r.state.Load())
	}
}

func BenchmarkApply(b *testing.B) {
	const commandsPerEntry = 16
	for name, kind := range map[string]entity.OpKind{"insert": entity.Insert, "merge": entity.InsertOrMerge} {
		b.Run(name, func(b *testing.B) {
			r, properties := newLoneReplica(b), blobs(4, 240)
			var commands [][]byte
			for i := 0; b.Loop(); i++ {
				row := uint32(i) * 2654435761
				if kind == entity.InsertOrMerge {
					row %= 1000
				}
				if commands = append(commands, r.command(kind, fmt.Sprint(row), properties)); len(commands) == commandsPerEntry {
					r.Apply(r.entry(commands...))
					commands = nil
				}
			}
		})
	}
}
