package partition

import (
	"fmt"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/fixture"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

func TestReadsAreRefusedForKeysAndTablesThatAreGone(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(fixture.Put("a", 0), fixture.Put("z", 0))
	s.splitAt("m")
	if kept, given := s.getNote("a"), s.getNote("z"); kept.GetGet().GetValue() == nil || given.Refusal != clusterpb.Refusal_REFUSAL_WRONG_RANGE {
		t.Errorf("after a split, reads get %v and %v", kept, given)
	}
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: fixture.Layout(fixture.Notes)}})
	for _, resp := range []*clusterpb.CallResponse{s.getNote("a"), s.scanNotes()} {
		if resp.Refusal != clusterpb.Refusal_REFUSAL_TABLE_DROPPED {
			t.Errorf("after a drop, a read gets %v", resp)
		}
	}
}

func TestAReadIndexCoversEveryWriteAndHasTheTimeIfATableExpires(t *testing.T) {
	s := startSolo(t, Config{})
	for cmd, now := range []int64{0, s.ticks.Load()} {
		s.run([]*clusterpb.Command{fixture.Put("a", 0), expireNotes()}[cmd])
		ask := &clusterpb.ReadIndexRequest{TableId: fixture.Notes, Keys: keys.TableOf(fixture.Layout(fixture.Notes)).AllKeys().Hull().Proto()}
		written := s.rangeState().Index
		if got := s.call(&clusterpb.CallRequest{Kind: &clusterpb.CallRequest_ReadIndex{ReadIndex: ask}}).GetReadIndex(); got.Index < written || got.Now < now || now == 0 && got.Now != 0 {
			t.Errorf("after entry %d, at the time %d, a follower is told %v", written, now, got)
		}
	}
}

func TestARequestForTheOtherKindOfRangeIsAnError(t *testing.T) {
	s := startSolo(t, Config{})
	catalog := &clusterpb.RangeDescriptor{Id: keys.CatalogID, Span: keys.Span{}.Proto(), Generation: 1, Members: []*clusterpb.Member{soloMember}}
	must.OK(t, s.Bootstrap(t.Context(), []*clusterpb.Record{{Kind: &clusterpb.Record_Range{Range: catalog}}}, true))
	for _, req := range []*clusterpb.CallRequest{
		{RangeId: 1, Kind: &clusterpb.CallRequest_Sync{Sync: &clusterpb.SyncRequest{}}},
		{RangeId: keys.CatalogID, Kind: &clusterpb.CallRequest_Get{Get: &clusterpb.GetRequest{}}},
	} {
		if _, err := s.Call(t.Context(), req); err == nil || !strings.Contains(err.Error(), "does not serve") {
			t.Errorf("%v got %v", req, err)
		}
	}
}

func TestANearlyFullDiskTakesOnlyDeletesAndCloses(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(expireNotes(), fixture.Put("a", 0), fixture.Put("b", 0))
	s.files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: 1 << 20})
	s.store.CheckDisk()
	for _, kind := range []entity.OpKind{entity.Insert, entity.Replace, entity.Merge, entity.InsertOrReplace, entity.InsertOrMerge} {
		if refusal := s.try(fixture.Write(kind, fixture.Notes, "a", 0)); refusal != clusterpb.Refusal_REFUSAL_DISK_FULL {
			t.Errorf("write %d got %v", kind, refusal)
		}
	}
	// The entity that a check returns is stored with its outcome.
	check := fixture.Write(entity.Check, fixture.Notes, "a", 0)
	check.GetWrite().Ops[0].Returns = uint32(entity.ReturnsOld)
	must.Equal(t, s.try(check), clusterpb.Refusal_REFUSAL_DISK_FULL)
	s.run(fixture.Write(entity.Delete, fixture.Notes, "a", 0))
	s.ticks.Add(200)
	if resp := s.getNote("b"); resp.Refusal != 0 || resp.GetGet().Value != nil || s.rangeState().Closed != s.ticks.Load() {
		t.Errorf("a read of an expired entity got %v, and left %v", resp, s.rangeState())
	}
}

func TestReadRangeHasOnlyTheLiveEntitiesOfTheTablesThatItNames(t *testing.T) {
	for _, version := range []uint32{clusterpb.ThirdVersion, clusterpb.LatestVersion} {
		s := startSolo(t, Config{ClusterVersion: func() uint32 { return version }})
		s.run(expireNotes(), fixture.Put("a", 0))
		s.ticks.Add(50)
		s.run(fixture.Put("b", 0), fixture.Write(entity.Insert, fixture.Notes+1, "c", 0))
		s.ticks.Add(60)
		if got := s.backUpNotes(); got != fmt.Sprint(fixture.Notes, ":b") {
			t.Errorf("in version %d, the backup has %s", version, got)
		}
	}
}

func TestTheSweepWakesForAnEntityThatWasWrittenSinceItLooked(t *testing.T) {
	s := startSolo(t, Config{SweepInterval: 5 * time.Millisecond})
	s.run(expireNotes())
	// After the first sweep nothing is left, so none is due.
	for _, partitionKey := range []string{"a", "b", "c"} {
		s.run(fixture.Put(partitionKey, 0))
		s.ticks.Add(200)
		must.Await(s.t, partitionKey+" is swept", func() bool { return s.rangeState().Size == 0 })
	}
}

func TestALeaderOfVersion3NeverGoesBackBehindARead(t *testing.T) {
	s := startSolo(t, Config{ClusterVersion: func() uint32 { return clusterpb.ThirdVersion }})
	s.run(expireNotes(), fixture.Put("a", 0))
	s.ticks.Add(100)
	if resp := s.scanNotes().GetScan(); resp == nil || len(resp.Rows) > 0 {
		t.Errorf("a scan got %v", resp)
	}
	s.ticks.Add(-50)
	s.reopen(s.replica(1))
	s.replica(1).Group.Campaign()
	must.Await(s.t, "it leads again", func() bool { return s.Leads(1) })
	s.run(fixture.Write(entity.Insert, fixture.Notes, "a", 0))
	if state := s.rangeState(); state.Closed != 0 || len(state.Ahead) > 0 {
		t.Errorf("an older release would not have stored %v", state)
	}
}

func TestInVersion3AReadWaitsForARenewalThatHasItsTime(t *testing.T) {
	// A leader asks for the cluster's version between taking a command's time and putting it in the log.
	var onVersion atomic.Pointer[func()]
	s := startSolo(t, Config{ClusterVersion: func() uint32 { runOnce(&onVersion); return clusterpb.ThirdVersion }})
	s.run(expireNotes(), fixture.Put("a", 0))
	s.ticks.Add(90)
	read := make(chan *clusterpb.CallResponse, 1)
	overtake := func() {
		s.ticks.Add(20)
		go func() { read <- s.getNote("a") }()
		must.Await(s.t, "the read has begun to close the range", func() bool {
			var stacks strings.Builder
			must.OK(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
			return len(read) > 0 || strings.Contains(stacks.String(), ".closeAt+")
		})
	}
	s.afterClock.Store(new(func() { onVersion.Store(&overtake) }))
	s.run(fixture.Write(entity.Merge, fixture.Notes, "a", 0))
	if resp := <-read; resp.GetGet().GetValue() == nil {
		t.Errorf("the renewal succeeded, and the read got %v", resp)
	}
}
