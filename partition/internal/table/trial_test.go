package table

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// trial is a range with one table, for tests that count what its commands and its reads take.
type trial struct {
	*Machine
	t      *testing.T
	store  *pebble.DB
	state  *clusterpb.RangeState
	layout *clusterpb.TableLayout
	// largestBatch is in bytes.
	largestBatch int
}

func newTrial(t *testing.T, indexes ...string) *trial {
	x := &trial{t: t, layout: &clusterpb.TableLayout{Id: 1, Slots: 1}, state: SeedState(&clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()})}
	x.state.Sum = new(clusterpb.RowSum)
	var err error
	x.store, err = pebble.Open("", &pebble.Options{FS: vfs.NewMem(), FormatMajorVersion: pebble.FormatNewest, MemTableSize: 64 << 20})
	x.check(err)
	t.Cleanup(func() { x.check(x.store.Close()) })
	x.reload()
	settings := &clusterpb.TableSettings{Version: 1}
	for i, property := range indexes {
		settings.Indexes = append(settings.Indexes, &clusterpb.Index{Id: uint64(i + 1), Property: property})
	}
	x.configure(settings)
	return x
}

func (x *trial) check(err error) {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
}

func (x *trial) reload() {
	var err error
	x.Machine, err = Open(x.store, 1)
	x.check(err)
}

func (x *trial) configure(settings *clusterpb.TableSettings) {
	x.apply(&clusterpb.Command{Kind: &clusterpb.Command_ConfigureTable{ConfigureTable: &clusterpb.ConfigureTable{Table: x.layout, Settings: settings}}})
}

// apply does what a replica does with a command, and then any survey.
func (x *trial) apply(cmd *clusterpb.Command) *clusterpb.Outcome {
	x.state.Index++
	batch := x.store.NewIndexedBatch()
	outcome, err := x.Apply(batch, x.state, cmd)
	x.check(err)
	x.largestBatch = max(x.largestBatch, batch.Len())
	x.check(x.Committing(batch))
	x.check(batch.Commit(pebble.NoSync))
	x.Committed()
	x.check(batch.Close())
	x.check(x.gaps.Survey(x.store))
	return outcome
}

func (x *trial) op(kind entity.OpKind, rowKey string, properties ...entity.Property) *clusterpb.Write_Op {
	return &clusterpb.Write_Op{Kind: uint32(kind), Key: keys.TableOf(x.layout).Key(keys.Position("p", rowKey)), Properties: entity.EncodeProperties(properties)}
}

func writeOf(ops ...*clusterpb.Write_Op) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: 1, Ops: ops}}}
}

func (x *trial) mustWrite(ops ...*clusterpb.Write_Op) {
	x.t.Helper()
	if outcome := x.apply(writeOf(ops...)); outcome.Timestamp == 0 {
		x.t.Fatal(outcome)
	}
}

func (x *trial) scanOf(text string, order *clusterpb.Order, maxRows uint32) Scan {
	match, err := filter.Parse(text)
	x.check(err)
	req := &clusterpb.ScanRequest{Table: x.layout, Filter: text, Positions: match.Bounds().Proto(), Order: order, MaxRows: maxRows, MaxBytes: 16 << 20}
	return Scan{ScanRequest: req, Span: keys.AllEntities(), Match: match, Late: func() bool { return false }}
}

// contents returns every key and value in the store.
func (x *trial) contents() (pairs [][]byte) {
	x.check(records.Each(x.store, keys.AllPositions(), func(key, value []byte) error {
		pairs = append(pairs, bytes.Clone(key), bytes.Clone(value))
		return nil
	}))
	return pairs
}
