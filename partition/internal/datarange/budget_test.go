package datarange

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

func TestTheStoresPartsAddUpToHalfTheBudget(t *testing.T) {
	const copiesOfAProposal = 4
	for _, memory := range []int64{256 << 20, 1 << 30, 16 << 30} {
		b := newBudget(memory, nil)
		total := int64(cap(b.largeApplies))*largeApplyBytes + copiesOfAProposal*(b.small.size+b.large.size)
		total += memory/store.StateCacheShare + memory/store.LogCacheShare
		if total > memory/2 || total < memory/3 {
			t.Errorf("of %d MiB, the store takes %d", memory>>20, total>>20)
		}
	}
}

// writeTo returns a write with an operation of some kind for each of the first rows of a table.
func writeTo(tableID uint64, kind entity.OpKind, rows int, properties []entity.Property) *clusterpb.Command {
	write := &clusterpb.Write{TableId: tableID, MayStage: true}
	for row := range rows {
		write.Ops = append(write.Ops, &clusterpb.Write_Op{
			Kind: uint32(kind), Key: keys.Table{ID: tableID, Slots: 1}.Key(keys.Position("p", fmt.Sprint(row))), Properties: entity.EncodeProperties(properties),
		})
	}
	return &clusterpb.Command{Kind: &clusterpb.Command_Write{Write: write}}
}

func (r *loneReplica) applyAll(commands ...*clusterpb.Command) {
	var encoded [][]byte
	for _, cmd := range commands {
		data, err := cmd.MarshalVT()
		r.Store.Must(err)
		encoded = append(encoded, data)
	}
	r.Replica.Apply(r.entry(encoded...))
}

func TestAMergeIsChargedForTheEntityThatItRewrites(t *testing.T) {
	const rows, size = opsPerSample, 2 * entity.MaxBinaryBytes
	r := newLoneReplica(t)
	r.applyAll(writeTo(1, entity.Insert, rows, fixture.Blobs(2, size/2)), writeTo(2, entity.Insert, rows, nil))
	for _, c := range []struct {
		cmd         *clusterpb.Command
		least, most int
	}{
		{writeTo(1, entity.Merge, rows, nil), rows * size, 2 * rows * size},
		{writeTo(1, entity.Merge, 1, nil), size, 2 * size},
		{writeTo(1, entity.Insert, rows, nil), 1, 100 * rows},
		{writeTo(2, entity.Merge, rows, nil), 1, 100 * rows},
	} {
		if cost := r.costOf(c.cmd).Total(); cost < c.least || cost > c.most {
			t.Errorf("%.100v costs %d, want %d to %d", c.cmd, cost, c.least, c.most)
		}
	}
}

func TestAHeavyWriteHoldsUpOnlyItsOwnTableAndOtherHeavyOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoneReplica(t)
		try := func(tableID uint64, cost int, properties []entity.Property) (*turn, string) {
			turn, started := &turn{ctx: t.Context()}, time.Now()
			err := r.awaitTurn(turn, writeTo(tableID, entity.Merge, 1, properties), []uint64{tableID}, cost)
			return turn, fmt.Sprint(errors.Is(err, consensus.ErrBusy), " after ", time.Since(started))
		}
		wantBusy := func(what string, tableID uint64, cost int, want string) {
			turn, got := try(tableID, cost, nil)
			if turn.end(); got != want {
				t.Errorf("%s is refused: %s, want %s", what, got, want)
			}
		}
		heavy, _ := try(1, 100<<20, nil)
		wantBusy("a small write to another table", 2, 100, "false after 0s")
		wantBusy("a large write to another table", 2, 1<<20, "false after 0s")
		wantBusy("a heavy write to another table", 2, table.StagedBytes+1, "true after 8s")
		wantBusy("a small write to its table", 1, 100, "true after 8s")
		heavy.end()

		// Once as many wait as the budget has room for, the rest are refused at once.
		var admitted, refusedAtOnce atomic.Int64
		for range 100 {
			go func() {
				turn, got := try(1, 1<<20, fixture.Blobs(16, entity.MaxBinaryBytes))
				defer turn.end()
				switch got {
				case "true after 0s":
					refusedAtOnce.Add(1)
				case "false after 0s":
					admitted.Add(1)
					time.Sleep(time.Minute)
				}
			}()
			synctest.Wait()
		}
		wantBusy("a small write among a flood of large ones", 2, 100, "false after 0s")
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		if b := r.shared.budget; admitted.Load() != 7 || refusedAtOnce.Load() != 68 || len(b.tables.inUse) > 0 {
			t.Errorf("%d MiB were proposed and %d refused at once, and %d locks are left", admitted.Load(), refusedAtOnce.Load(), len(b.tables.inUse))
		}
	})
}

func TestOnlyAFewLargeBatchesAreMadeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoneReplica(t)
		r.applyAll(writeTo(1, entity.Insert, 1, fixture.Blobs(15, entity.MaxBinaryBytes)))
		tokens := r.shared.budget.largeApplies
		for range cap(tokens) {
			tokens <- struct{}{}
		}
		r.applyAll(writeTo(2, entity.Insert, 10, nil))
		for what, cmd := range map[string]*clusterpb.Command{
			"a small merge into a large entity": writeTo(1, entity.Merge, 1, nil),
			"a large write":                     writeTo(3, entity.Insert, 5, fixture.Blobs(1, entity.MaxBinaryBytes)),
			"a step of an index's build":        {Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: 1}},
		} {
			before := r.State().Index
			go r.applyAll(cmd)
			if synctest.Wait(); r.State().Index != before {
				t.Fatalf("%s did not wait", what)
			}
			<-tokens
			if synctest.Wait(); r.State().Index == before || len(tokens) != cap(tokens)-1 {
				t.Fatalf("%s was not applied, or has kept its token", what)
			}
			tokens <- struct{}{}
		}
	})
}

func TestOnlyOneWriteOfAnEarlierReleaseIsHugeAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, huge := newLoneReplica(t), writeTo(1, entity.Insert, 8, fixture.Blobs(15, entity.MaxBinaryBytes))
		huge.GetWrite().MayStage = false
		r.shared.budget.hugeApply <- struct{}{}
		go r.applyAll(huge)
		if synctest.Wait(); r.State().Size > 0 {
			t.Fatal("it did not wait")
		}
		<-r.shared.budget.hugeApply
		if time.Sleep(time.Minute); r.State().Size < table.StagedBytes || len(r.shared.budget.hugeApply) > 0 {
			t.Error("it was not applied, or has kept its token")
		}
	})
}

// A replica that replays its log meets this, as does one whose leader took a heavy write for a light one.
func TestACommandBehindAStagedWriteFinishesItInManyBatches(t *testing.T) {
	const rows = 30
	r := newLoneReplica(t)
	inserts := writeTo(1, entity.Insert, rows, fixture.Blobs(15, entity.MaxBinaryBytes))
	inserts.GetWrite().MayStage = false
	r.applyAll(inserts, writeTo(1, entity.Merge, rows, nil), writeTo(2, entity.Insert, 1, nil))
	if staged := r.Tables.Unfinished(); fmt.Sprint(staged) != "[1]" {
		t.Fatalf("the tables with staged writes are %v", staged)
	}
	before := r.sequence()
	r.applyAll(writeTo(1, entity.Delete, 1, nil))
	if batches := r.sequence() - before - 1 - 2*rows - 1; batches < rows/10 || len(r.Tables.Unfinished()) > 0 {
		t.Errorf("30 MiB of effects took %d batches, and left %v staged", batches, r.Tables.Unfinished())
	}
}

func TestOnlyAScanOfLargeEntitiesWaitsForAPermit(t *testing.T) {
	const rows = 40
	r := newLoneReplica(t)
	r.applyAll(writeTo(1, entity.Insert, rows, fixture.Blobs(2, entity.MaxBinaryBytes)), writeTo(2, entity.Insert, rows, fixture.Blobs(1, 1<<10)))
	// The filter makes each scan take many turns.
	match, err := filter.Parse(strings.Repeat("Absent eq 1 or ", 2000) + "RowKey ne ''")
	r.Store.Must(err)
	count := func(tableID uint64) uint64 {
		chunk, err := r.readChunk(t.Context(), table.Scan{Span: keys.AllEntities(), Match: match, ScanRequest: &clusterpb.ScanRequest{
			Table: &clusterpb.TableLayout{Id: tableID, Slots: 1}, Positions: keys.Spans{keys.AllPositions()}.Proto(), Count: true,
		}}, time.Now().Add(time.Hour))
		r.Store.Must(err)
		return chunk.Count
	}
	permits, taken := r.shared.scanTurns.large, int64(0)
	for permits.TryAcquire(1) {
		taken++
	}
	large := make(chan uint64, 1)
	go func() { large <- count(1) }()
	if got := count(2); got != rows {
		t.Errorf("the scan of small entities counted %d", got)
	}
	select {
	case <-large:
		t.Fatal("the scan of large entities went on without a permit")
	case <-time.After(300 * time.Millisecond):
	}
	permits.Release(taken)
	if got, free := <-large, permits.TryAcquire(taken); got != rows || !free {
		t.Errorf("the scan of large entities counted %d, and gave its permit back: %v", got, free)
	}
}
