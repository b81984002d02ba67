package datarange

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// loneReplica is a replica with a store but no Raft group, to which a test gives entries itself.
type loneReplica struct {
	*Range
	requests int
}

func newLoneReplica(tb testing.TB) *loneReplica {
	disk, err := store.Open(store.Config{FS: vfs.NewMem(), Logger: slog.Default()})
	must.OK(tb, err)
	node := &replica.Node{Store: disk}
	tb.Cleanup(func() {
		node.InUse.Lock()
		must.OK(tb, disk.Close())
	})
	r := new(loneReplica)
	r.resume(node, table.SeedState(&clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()}))
	return r
}

func (r *loneReplica) resume(node *replica.Node, state *clusterpb.RangeState) {
	node.Store.Must(node.Store.Write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Put(batch, keys.State(1), state) }))
	r.Range = must.Get(NewShared(Config{Memory: 1 << 30}).Open(must.Get(replica.Open(node, 1, nil)), nil))
	r.Machine = r.Range
}

func (r *loneReplica) command(kind entity.OpKind, rowKey string, properties []entity.Property) []byte {
	r.requests++
	op := &clusterpb.Write_Op{
		Kind: uint32(kind), Key: keys.Table{ID: 1, Slots: 1}.Key(keys.Position("p", rowKey)), Properties: entity.EncodeProperties(properties),
	}
	data, err := proto.Marshal(&clusterpb.Command{
		RequestId: fmt.Append(nil, r.requests), BaseIndex: r.State().Index,
		Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: 1, Ops: []*clusterpb.Write_Op{op}}},
	})
	r.Store.Must(err)
	return data
}

func (r *loneReplica) entry(commands ...[]byte) []*consensus.Entry {
	return []*consensus.Entry{{Index: r.State().Index + 1, Term: 1, Commands: commands}}
}

// A Pebble batch takes one sequence number for each key, so they show how many state records were written.
func (r *loneReplica) sequence() uint64 {
	batch := r.Store.State.NewBatch()
	defer batch.Close()
	r.Store.Must(batch.Set([]byte("probe"), nil, nil))
	r.Store.Must(batch.Commit(pebble.NoSync))
	return uint64(batch.SeqNum())
}

func TestAnEntryOfSmallMergesIntoLargeEntitiesTakesManyBatches(t *testing.T) {
	const merges = 40
	r := newLoneReplica(t)
	r.Replica.Apply(r.entry(r.command(entity.Insert, "r", fixture.Blobs(15, entity.MaxBinaryBytes))))
	var commands [][]byte
	for i := range int32(merges) {
		commands = append(commands, r.command(entity.Merge, "r", []entity.Property{{Name: "N", Value: entity.Int32(i)}}))
	}
	before := r.sequence()
	r.Replica.Apply(r.entry(commands...))
	if batches := r.sequence() - before - 1 - 2*merges; batches != merges/5 {
		t.Errorf("40 MiB of effects took %d batches", batches)
	}
	if state := r.State(); state.Clock != 1+merges || state.CommandsAhead != 0 {
		t.Errorf("the state is %v", state)
	}
}

func TestAReplicaThatStoppedWithinAnEntryResumesThere(t *testing.T) {
	r := newLoneReplica(t)
	entry := r.entry(r.command(entity.Insert, "skipped", nil), r.command(entity.Insert, "applied", nil))
	state := proto.CloneOf(r.State())
	if finished, _ := replica.Advance(state, entry[0], func(int, *clusterpb.Command) error { return nil }); finished || state.Index != table.SeedIndex {
		t.Fatalf("after one command of two, the state is %v", state)
	}
	r.resume(r.Node, state)
	r.Replica.Apply(entry)

	var rows []string
	r.Store.Must(records.Each(r.Store.State, keys.AllEntities(), func(key, _ []byte) error {
		_, rowKey, err := keys.SplitPosition(key[keys.PrefixSize:])
		rows = append(rows, rowKey)
		return err
	}))
	if fmt.Sprint(rows) != "[applied]" || r.State().Index != entry[0].Index {
		t.Errorf("the rows are %v, and the state is %v", rows, r.State())
	}
}

func BenchmarkApply(b *testing.B) {
	const commandsPerEntry = 16
	for name, kind := range map[string]entity.OpKind{"insert": entity.Insert, "merge": entity.InsertOrMerge} {
		b.Run(name, func(b *testing.B) {
			r, properties := newLoneReplica(b), fixture.Blobs(4, 240)
			var commands [][]byte
			for i := 0; b.Loop(); i++ {
				row := uint32(i) * 2654435761
				if kind == entity.InsertOrMerge {
					row %= 1000
				}
				if commands = append(commands, r.command(kind, fmt.Sprint(row), properties)); len(commands) == commandsPerEntry {
					r.Replica.Apply(r.entry(commands...))
					commands = nil
				}
			}
		})
	}
}
