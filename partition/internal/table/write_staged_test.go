package table

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

func continueWrite() *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_ContinueWrite{ContinueWrite: 1}}
}

// withLargeEntities returns a write of every kind, with about 20 MiB of effects, among entities of which one has expired.
func withLargeEntities(t *testing.T) (*trial, *clusterpb.Command) {
	x := newTrial(t, "N")
	x.configure(&clusterpb.TableSettings{Version: 2, Indexes: x.State(1).indexes(), Expiry: &clusterpb.Expiry{Property: "Until"}})
	var blobs []entity.Property
	for i := range 8 {
		blobs = append(blobs, entity.Property{Name: fmt.Sprint("B", i), Value: entity.Binary(make([]byte, entity.MaxBinaryBytes))})
	}
	x.mustWrite(x.op(entity.Insert, "expired", entity.Property{Name: "Until", Value: entity.DateTime(50)}),
		x.op(entity.Insert, "soon", entity.Property{Name: "Until", Value: entity.DateTime(500)}), x.op(entity.Insert, "deleted", number("N", 1)))
	restored := x.op(entity.Insert, "restored")
	restored.Timestamp = new(int64(200))
	ops := []*clusterpb.Write_Op{
		x.op(entity.InsertOrMerge, "expired", number("N", 2)), x.op(entity.Merge, "soon", number("N", 2)), x.op(entity.Delete, "deleted"), restored,
	}
	for n := range 40 {
		x.mustWrite(x.op(entity.Insert, fmt.Sprint(n), append(blobs, number("N", n))...))
		ops = append(ops, x.op(entity.Merge, fmt.Sprint(n), number("N", -n)))
	}
	ops[len(ops)-1].IfMatch = new(x.state.Clock)
	cmd := writeOf(ops...)
	cmd.Time, x.largestBatch = 100, 0
	return x, cmd
}

// withUpdates makes all that merge into updates, whose conditions are true only before they are applied.
func withUpdates(t *testing.T) (*trial, *clusterpb.Command) {
	x, cmd := withLargeEntities(t)
	write := cmd.GetWrite()
	write.Ops = append(write.Ops, x.op(entity.InsertOrMerge, "missing", number("N", 3)))
	for _, op := range write.Ops {
		if entity.OpKind(op.Kind).Merges() {
			op.Kind, op.Add, op.Properties = uint32(entity.Update), op.Properties, entity.EncodeProperties([]entity.Property{number("Done", 1)})
			op.Remove, op.Condition = []string{"B0"}, "not (Done eq 1)"
		}
	}
	return x, cmd
}

func TestAStagedUpdateReturnsWhatItWillStore(t *testing.T) {
	x, cmd := withUpdates(t)
	write := cmd.GetWrite()
	write.MayStage, write.Ops[3].Timestamp = true, nil
	asking := []int{0, 4, len(write.Ops) - 2, len(write.Ops) - 1}
	for _, i := range asking {
		write.Ops[i].Returns = uint32(entity.ReturnsNew)
	}
	outcome := x.apply(cmd)
	for x.HasStaged() {
		x.apply(continueWrite())
	}
	for _, i := range asking {
		stored, closer, err := x.store.Get(write.Ops[i].Key)
		if must.OK(t, err); !bytes.Equal(stored, outcome.Returned[i]) {
			t.Errorf("operation %d returned %d bytes that differ from the %d stored", i, len(outcome.Returned[i]), len(stored))
		}
		must.OK(t, closer.Close())
	}
}

func withManyIndexes(t *testing.T) (*trial, *clusterpb.Command) {
	var names []string
	var properties []entity.Property
	for i := range entity.MaxIndexes {
		names, properties = append(names, fmt.Sprint("P", i)), append(properties, number(fmt.Sprint("P", i), i))
	}
	x := newTrial(t, names...)
	var ops []*clusterpb.Write_Op
	for n := range 20 {
		ops = append(ops, x.op(entity.Insert, fmt.Sprint(strings.Repeat("語", entity.MaxKeyLength-2), n), properties...))
	}
	return x, writeOf(ops...)
}

func TestAStagedWriteStoresTheSameInSmallBatches(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) (*trial, *clusterpb.Command){"merges": withLargeEntities, "updates": withUpdates, "indexes": withManyIndexes} {
		t.Run(name, func(t *testing.T) {
			singly, cmd := prepare(t)
			want := &clusterpb.Outcome{Timestamp: max(cmd.Time, singly.state.Clock+1)}
			for _, op := range cmd.GetWrite().Ops {
				if op.Timestamp == nil {
					op.Timestamp = new(want.Timestamp)
				}
				one := writeOf(op)
				one.Time, want.Timestamp = cmd.Time, *op.Timestamp
				singly.apply(one)
			}
			singly.state.Clock = want.Timestamp
			wantSame := func(x *trial) {
				t.Helper()
				if x.state.Index = singly.state.Index; !proto.Equal(x.state, singly.state) || !slices.EqualFunc(x.contents(), singly.contents(), bytes.Equal) {
					t.Errorf("the stores differ; the state is %v, want %v", x.state, singly.state)
				}
				if len(x.Unfinished()) > 0 {
					t.Errorf("reads still wait for %v", x.Unfinished())
				}
			}
			whole, cmd := prepare(t)
			whole.OnHuge = func() {
				if len(whole.Unfinished()) > 0 {
					t.Error("reads wait for a write that may not be staged")
				}
			}
			whole.apply(cmd)
			wantSame(whole)

			x, cmd := prepare(t)
			cmd.GetWrite().MayStage = true
			if got := x.apply(cmd); !proto.Equal(got, want) {
				t.Fatalf("the outcome is %v, want %v", got, want)
			}
			for steps := 0; x.HasStaged(); steps++ {
				if steps == 1 {
					x.reload()
				}
				if _, err := x.Scan(t.Context(), x.store, x.scanOf("", nil, 1)); !errors.Is(err, ErrStaged) || !x.IfWhole(func() {}, 2) {
					t.Fatalf("after %d steps, a scan gives %v", steps, err)
				}
				step := continueWrite()
				step.Time = 1000
				x.apply(step)
			}
			if x.largestBatch > StagedBytes || whole.largestBatch < 2*StagedBytes {
				t.Errorf("the largest batch has %d bytes, against %d for the whole", x.largestBatch, whole.largestBatch)
			}
			wantSame(x)
		})
	}
}

func TestAHeavyWriteThatFailsStagesNothing(t *testing.T) {
	x, cmd := withLargeEntities(t)
	before, write := x.contents(), cmd.GetWrite()
	write.MayStage, write.Ops = true, append(write.Ops, x.op(entity.Delete, "missing"))
	if failure := x.apply(cmd).Failure; int(failure.GetOp()) != len(write.Ops)-1 || x.HasStaged() || !slices.EqualFunc(x.contents(), before, bytes.Equal) {
		t.Errorf("the failure is %v, and the store has changed or the write is staged", failure)
	}
}

func TestOnlyCommandsThatChangeItsTableFinishAStagedWrite(t *testing.T) {
	x, cmd := withLargeEntities(t)
	cmd.GetWrite().MayStage = true
	x.apply(cmd)
	for _, c := range []struct {
		cmd     *clusterpb.Command
		blocked bool
	}{
		{writeOf(), true},
		{&clusterpb.Command{Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: 2}}}, false},
		{&clusterpb.Command{Kind: &clusterpb.Command_Close{}}, false},
		{&clusterpb.Command{Kind: &clusterpb.Command_Split{Split: &clusterpb.Split{}}}, true},
		{new(clusterpb.Merge).At(clusterpb.Merge_STEP_FREEZE).Command(), true},
		{&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: x.layout}}, true},
		{&clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: &clusterpb.Expire{TableId: 1}}}, true},
		{&clusterpb.Command{Kind: &clusterpb.Command_ConfigureTable{ConfigureTable: &clusterpb.ConfigureTable{Table: x.layout}}}, true},
		{&clusterpb.Command{Kind: &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: x.layout, Keys: keys.AllEntities().Proto()}}}, true},
	} {
		if _, blocked := x.Blocker(c.cmd); blocked != c.blocked {
			t.Errorf("%v is blocked: %v", c.cmd, blocked)
		}
	}
	if outcome := x.apply(writeOf(x.op(entity.Insert, "deleted"))); outcome.Failure != nil || x.HasStaged() {
		t.Errorf("a write after it gives %v", outcome)
	}
}
