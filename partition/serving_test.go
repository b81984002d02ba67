package partition

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

func TestReadsAreRefusedForKeysAndTablesThatAreGone(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(put("a", 0), put("z", 0))
	s.splitAt("m")
	if kept, given := s.getNote("a"), s.getNote("z"); kept.GetGet().GetValue() == nil || given.Refusal != clusterpb.Refusal_REFUSAL_WRONG_RANGE {
		t.Errorf("after a split, reads get %v and %v", kept, given)
	}
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_DropTable{DropTable: layoutOf(notes)}})
	for _, resp := range []*clusterpb.CallResponse{s.getNote("a"), s.scanNotes(0)} {
		if resp.Refusal != clusterpb.Refusal_REFUSAL_TABLE_DROPPED {
			t.Errorf("after a drop, a read gets %v", resp)
		}
	}
}

func TestOnlyACallerThatLacksNoEntryIsLeftToReadForItself(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(put("a", 0))
	index := s.getNote("a").Index
	if behind := s.scanNotes(index - 1).GetScan(); behind.CallerIsCurrent || len(behind.Rows) != 1 {
		t.Errorf("a caller that is one entry behind gets %v", behind)
	}
	if level := s.scanNotes(index).GetScan(); !level.CallerIsCurrent {
		t.Errorf("a caller that is level gets %v", level)
	}
}

func TestANearlyFullDiskTakesOnlyDeletesAndCloses(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(expireNotes(), put("a", 0), put("b", 0))
	s.files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: 1 << 20})
	s.checkDisk()
	for _, kind := range []entity.OpKind{entity.Insert, entity.Replace, entity.Merge, entity.InsertOrReplace, entity.InsertOrMerge} {
		if refusal := s.try(write(kind, notes, "a", 0)); refusal != clusterpb.Refusal_REFUSAL_DISK_FULL {
			t.Errorf("write %d got %v", kind, refusal)
		}
	}
	s.run(write(entity.Delete, notes, "a", 0))
	s.ticks.Add(200)
	if resp := s.getNote("b"); resp.Refusal != 0 || resp.GetGet().Value != nil || s.rangeState().Closed != s.ticks.Load() {
		t.Errorf("a read of an expired entity got %v, and left %v", resp, s.rangeState())
	}
}

func TestReadRangeHasOnlyTheLiveEntitiesOfTheTablesThatItNames(t *testing.T) {
	for _, version := range []uint32{clusterpb.ThirdVersion, clusterpb.LatestVersion} {
		s := startSolo(t, Config{ClusterVersion: func() uint32 { return version }})
		s.run(expireNotes(), put("a", 0))
		s.ticks.Add(50)
		s.run(put("b", 0), write(entity.Insert, notes+1, "c", 0))
		s.ticks.Add(60)
		if got := s.backUpNotes(); got != fmt.Sprint(notes, ":b") {
			t.Errorf("in version %d, the backup has %s", version, got)
		}
	}
}

func TestTheSweepWakesForAnEntityThatWasWrittenSinceItLooked(t *testing.T) {
	s := startSolo(t, Config{SweepInterval: 5 * time.Millisecond})
	s.run(expireNotes())
	// After the first sweep nothing is left, so none is due.
	for _, partitionKey := range []string{"a", "b", "c"} {
		s.run(put(partitionKey, 0))
		s.ticks.Add(200)
		s.await(partitionKey+" is swept", func() bool { return s.rangeState().Size == 0 })
	}
}

func TestALeaderOfVersion3NeverGoesBackBehindARead(t *testing.T) {
	s := startSolo(t, Config{ClusterVersion: func() uint32 { return clusterpb.ThirdVersion }})
	s.run(expireNotes(), put("a", 0))
	s.ticks.Add(100)
	if resp := s.scanNotes(s.rangeState().Index).GetScan(); resp.CallerIsCurrent || len(resp.Rows) > 0 {
		t.Errorf("a scan got %v", resp)
	}
	s.ticks.Add(-50)
	s.reopen(s.replica(1))
	s.replica(1).group.Campaign()
	s.await("it leads again", func() bool { return s.Leads(1) })
	s.run(write(entity.Insert, notes, "a", 0))
	if state := s.rangeState(); state.Closed != 0 || len(state.Ahead) > 0 {
		t.Errorf("an older release would not have stored %v", state)
	}
}

func TestInVersion3AReadWaitsForARenewalThatHasItsTime(t *testing.T) {
	// A leader asks for the cluster's version between taking a command's time and putting it in the log.
	var onVersion atomic.Pointer[func()]
	s := startSolo(t, Config{ClusterVersion: func() uint32 { runOnce(&onVersion); return clusterpb.ThirdVersion }})
	s.run(expireNotes(), put("a", 0))
	s.ticks.Add(90)
	read, closing := make(chan *clusterpb.CallResponse, 1), &s.replica(1).closer.mu
	overtake := func() {
		s.ticks.Add(20)
		go func() { read <- s.getNote("a") }()
		s.await("the read has begun to close the range", func() bool {
			if len(read) > 0 || !closing.TryRLock() {
				return true
			}
			closing.RUnlock()
			return false
		})
	}
	s.afterClock.Store(new(func() { onVersion.Store(&overtake) }))
	s.run(write(entity.Merge, notes, "a", 0))
	if resp := <-read; resp.GetGet().GetValue() == nil {
		t.Errorf("the renewal succeeded, and the read got %v", resp)
	}
}
