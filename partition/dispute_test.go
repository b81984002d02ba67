package partition

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/test/must"
)

// startKeeping returns a node with the notes a and x, and a list of the partitions in each copy that it sets aside.
func startKeeping(t *testing.T) (s *solo, copies *[]string) {
	copies = new([]string)
	s = startSolo(t, Config{SetAside: func(rangeID uint64, fill func(string) error) (string, error) {
		path, found := fmt.Sprint("/aside", len(*copies)), fmt.Sprint(rangeID, ":")
		if err := fill(path); err != nil {
			return "", err
		}
		// The mark of damage would keep the copy from opening.
		must.OK(t, s.files.Remove(s.files.PathJoin(path, "DAMAGED")))
		aside := must.Get(store.Open(store.Config{FS: s.files, Path: path, Logger: s.cfg.Logger}))
		err := records.Each(aside.State, keys.AllEntities(), func(key, _ []byte) error {
			_, partitionKey, err := keys.NamePartition(key)
			found += partitionKey
			return err
		})
		*copies = append(*copies, found)
		return path, errors.Join(err, aside.Close())
	}})
	s.run(fixture.Put("a", 0), fixture.Put("x", 0))
	return s, copies
}

func (s *solo) tellDispute(rangeID uint64, copies ...*clusterpb.Copy) {
	must.Await(s.t, "it leads", func() bool { return s.Leads(rangeID) })
	req := &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Dispute{Dispute: &clusterpb.Dispute{Copies: copies}}}
	must.Get(s.callLeader(s.t.Context(), rangeID, req))
}

var oddCopy = &clusterpb.Copy{Node: soloMember.Node, Checksum: 1}

func TestASplitsChildInheritsADispute(t *testing.T) {
	s, copies := startKeeping(t)
	s.scrub()
	s.tellDispute(1, oddCopy)
	s.splitAt("m")
	must.Await(t, "the child leads", func() bool { return s.Leads(2) })
	// The parent's results would pass for the child's own.
	scrubs, _ := s.replica(2).Scrubs()
	must.Equal(t, []int{len(scrubs.Disputed), len(scrubs.Latest), len(*copies)}, []int{1, 0, 0})

	s.tellDispute(2)
	must.Equal(t, []bool{s.replica(1).Disputed(), s.replica(2).Disputed()}, []bool{true, false})
}

func TestADisputedReplicaIsSetAsideBeforeASplitDeletesItsChildsKeys(t *testing.T) {
	for _, want := range [][]string{nil, {"1:ax"}} {
		s, copies := startKeeping(t)
		if want != nil {
			s.tellDispute(1, oddCopy)
		}
		s.slot(2).record = &clusterpb.ReplicaRecord{Replica: soloMember.Replica, Removed: true}
		s.splitAt("m")
		must.Equal(t, *copies, want)
	}
}

func TestAMergedRangeInheritsADisputeAndForgetsEarlierScrubs(t *testing.T) {
	for _, disputed := range []uint64{1, 2} {
		s, _ := startKeeping(t)
		s.splitAt("m")
		s.scrub()
		must.Await(t, "the child leads", func() bool { return s.Leads(2) })
		s.tellDispute(disputed, oddCopy)
		s.mergeHalves()
		if !s.replica(1).Disputed() || disputed == 2 && len(s.scrubs()) > 0 {
			t.Errorf("range %d was disputed; now that is %v, after %v", disputed, s.replica(1).Disputed(), s.scrubs())
		}
	}
}

func TestASnapshotSetsAsideADisputedReplicaWhoseKeysItTakes(t *testing.T) {
	install := func(behind, ahead *solo) {
		for range 10 {
			ahead.run(fixture.Put("b", 0))
		}
		snapshot := must.Get(ahead.replica(1).Snapshot())
		header := &clusterpb.SnapshotRequest_Header{To: soloMember, Term: 100, State: snapshot.State()}
		_, err := host{behind.Node}.InstallSnapshot(t.Context(), header, streamOf(snapshot, func(*consensus.Pair) {}))
		must.OK(t, errors.Join(err, snapshot.Close()))
	}
	t.Run("after a split", func(t *testing.T) {
		behind, copies := startKeeping(t)
		behind.tellDispute(1, oddCopy)
		install(behind, startHalves(t, Config{}))
		must.Equal(t, *copies, []string{"1:ax"})
	})
	t.Run("after a merge", func(t *testing.T) {
		behind, copies := startKeeping(t)
		behind.splitAt("m")
		behind.tellDispute(2, oddCopy)
		m := behind.plannedMerge()
		behind.slot(1).merging.Lock()
		behind.run(m.At(clusterpb.Merge_STEP_BEGIN).Command())
		behind.runOnRight(m.At(clusterpb.Merge_STEP_FREEZE).Command())
		ahead := startHalves(t, Config{})
		ahead.mergeHalves()
		install(behind, ahead)
		must.Equal(t, *copies, []string{"2:x"})
	})
}

func TestNoCopyIsBegunThatTheDiskHasNoRoomFor(t *testing.T) {
	s, copies := startKeeping(t)
	s.files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1})
	s.store.CheckDisk()
	if err := s.setAside(t.Context(), 1); !errors.Is(err, store.ErrDiskLow) || len(*copies) > 0 {
		t.Errorf("got %v, and the copies %q", err, *copies)
	}
}

func TestTheRoomForACopyIsNotJudgedByASizeThatMayBeWrong(t *testing.T) {
	s, copies := startKeeping(t)
	s.files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 20})
	s.store.CheckDisk()
	state := s.storedState(1)
	state.Size = 1 << 40
	must.OK(t, s.store.State.Set(keys.State(1), must.Get(proto.Marshal(state)), nil))
	must.OK(t, s.setAside(t.Context(), 1))
	must.Equal(t, len(*copies), 1)
}
