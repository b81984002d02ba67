package table_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/entity"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/partition/outcomes"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

// TestScripts runs the stories in testdata. Each line of a "run" is one log entry, or one read:
//
//	KIND PK/RK [Name=value ...] [if-match=N] [stamp=N] [; KIND ...] [now=N] [id=X base=N] [table=N] [fence=N]
//	drop [table=N] | sweep | reload | split
//	scan [rows=N] [looked=N] [table=N] [where FILTER]
//
// "wide=N" stands for N properties, and "big=N" for N of 64 KiB.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), Logger: pebble.DefaultLogger})
		check(t, err)
		defer func() { check(t, store.Close()) }()
		s := &script{t: t, store: store, state: &clusterpb.RangeState{
			Range: &clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()},
		}}
		s.run("reload")
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var out []string
			for line := range strings.Lines(d.Input) {
				out = append(out, s.run(strings.TrimSpace(line)))
			}
			return strings.Join(out, "\n")
		})
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type script struct {
	t       *testing.T
	store   *pebble.DB
	state   *clusterpb.RangeState
	machine *table.Machine
	keeper  *outcomes.Keeper
}

// number returns the value of a line's "name=N", or fallback.
func number(line, name string, fallback int64) int64 {
	for word := range strings.FieldsSeq(line) {
		if text, ok := strings.CutPrefix(word, name+"="); ok {
			fallback, _ = strconv.ParseInt(text, 10, 64)
		}
	}
	return fallback
}

func (s *script) run(line string) string {
	layout := &clusterpb.TableLayout{Id: uint64(number(line, "table", 1)), Slots: keys.DefaultSlots}
	cmd := &clusterpb.Command{Time: number(line, "now", 0), BaseIndex: uint64(number(line, "base", 0))}
	if id := number(line, "id", 0); id != 0 {
		cmd.RequestId = []byte{byte(id)}
	}
	switch strings.Fields(line)[0] {
	case "reload":
		var err error
		s.machine, err = table.Load(s.store, 1)
		check(s.t, err)
		s.keeper = outcomes.NewKeeper(s.state)
		return "reloaded"
	case "split":
		s.state.Range.Span.End = keys.EvenSpans(2)[0].End
		return "kept the lower half"
	case "scan":
		return s.scan(line, layout)
	case "sweep":
		cmd.Kind = &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}
	case "drop":
		cmd.Kind = &clusterpb.Command_DropTable{DropTable: layout}
	default:
		write := &clusterpb.Write{TableId: layout.Id, Fence: uint64(number(line, "fence", 0))}
		for text := range strings.SplitSeq(line, ";") {
			write.Ops = append(write.Ops, parseOp(keys.TableOf(layout), text))
		}
		cmd.Kind = &clusterpb.Command_Write{Write: write}
	}
	return s.apply(cmd)
}

var kinds = map[string]entity.OpKind{
	"insert": entity.Insert, "replace": entity.Replace, "merge": entity.Merge,
	"upsert": entity.InsertOrReplace, "upmerge": entity.InsertOrMerge, "delete": entity.Delete,
}

func parseOp(in keys.Table, text string) *clusterpb.Write_Op {
	words := strings.Fields(text)
	partitionKey, rowKey, _ := strings.Cut(words[1], "/")
	var properties []entity.Property
	for _, word := range words[2:] {
		if name, value, _ := strings.Cut(word, "="); name[0] < 'a' {
			properties = append(properties, entity.Property{Name: name, Value: entity.String(value)})
		}
	}
	for i := range number(text, "wide", 0) {
		properties = append(properties, entity.Property{Name: fmt.Sprint("Wide", i), Value: entity.Int32(0)})
	}
	for i := range number(text, "big", 0) {
		properties = append(properties, entity.Property{Name: fmt.Sprint("Big", i), Value: entity.Binary(make([]byte, 64<<10))})
	}
	op := &clusterpb.Write_Op{
		Kind: uint32(kinds[words[0]]), Key: in.Key(keys.Position(partitionKey, rowKey)), Properties: entity.EncodeProperties(properties),
	}
	if etag := number(text, "if-match", -1); etag >= 0 {
		op.IfMatch = &etag
	}
	if stamp := number(text, "stamp", -1); stamp >= 0 {
		op.Timestamp = &stamp
	}
	return op
}

func (s *script) apply(cmd *clusterpb.Command) string {
	s.state.Index++
	batch := s.store.NewIndexedBatch()
	outcome, err := s.keeper.Once(batch, s.state, cmd, func() (*clusterpb.Outcome, error) {
		if cmd.GetSweep() != nil {
			return &clusterpb.Outcome{}, outcomes.Sweep(batch, s.state)
		}
		return s.machine.Apply(batch, s.state, cmd)
	})
	check(s.t, err)
	check(s.t, batch.Commit(pebble.NoSync))
	switch {
	case outcome.Refusal != 0:
		return outcome.Refusal.String()
	case outcome.Failure != nil:
		return fmt.Sprintf("op %d: %s", outcome.Failure.Op, outcome.Failure.Code)
	case cmd.GetSweep() != nil:
		return fmt.Sprintf("entry %d swept below %d; any left: %v", s.state.Index, s.state.SweptBelow, outcomes.Any(s.state))
	case cmd.GetWrite() != nil:
		return fmt.Sprint("etag=", outcome.Timestamp)
	default:
		return "done"
	}
}

func (s *script) scan(line string, layout *clusterpb.TableLayout) string {
	_, text, _ := strings.Cut(line, "where ")
	match, err := filter.Parse(text)
	check(s.t, err)
	req := &clusterpb.ScanRequest{
		Table: layout, MaxRows: uint32(number(line, "rows", 1000)), MaxBytes: 1 << 20, MaxLooked: uint32(number(line, "looked", 0)),
	}
	for _, span := range match.Bounds() {
		req.Positions = append(req.Positions, span.Proto())
	}
	chunk, err := s.machine.Scan(s.t.Context(), s.store, table.Scan{ScanRequest: req, Span: keys.AllEntities(), Match: match, Late: func() bool { return false }})
	check(s.t, err)

	out := fmt.Sprintf("looked at %d", chunk.Looked)
	if chunk.Next != nil {
		partitionKey, rowKey, _ := keys.SplitPosition(chunk.Next)
		out += fmt.Sprintf(", next %s/%s", partitionKey, rowKey)
	}
	for _, row := range chunk.Rows {
		e, err := (&entity.Row{Position: row.Position, Value: row.Value}).Decode()
		check(s.t, err)
		out += fmt.Sprintf("\n  %s/%s etag=%d", e.PartitionKey, e.RowKey, int64(e.Timestamp))
		for _, p := range e.Properties {
			out += fmt.Sprintf(" %s=%s", p.Name, p.Value.Text())
		}
	}
	return out
}
