package partition

import (
	"context"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// storedKeys lists range 1's own records, and every entity on the node.
func (s *solo) storedKeys() (stored []string) {
	for _, span := range []keys.Span{keys.RangeRecords(1), keys.AllEntities()} {
		must.OK(s.t, records.Each(s.store.State, span, func(key, _ []byte) error {
			stored = append(stored, string(key))
			return nil
		}))
	}
	return stored
}

func TestASnapshotReplacesAllThatTheReplicaHad(t *testing.T) {
	behind, ahead := startSolo(t, Config{}), startSolo(t, Config{})
	indexed := &clusterpb.TableSettings{Version: 1, Indexes: []*clusterpb.Index{{Id: 1, Property: entity.RowKey}}}
	behind.run(fixture.Put("a", 0), fixture.Put("deleted", 0), fixture.Put("z", 0), configureNotes(indexed))
	for range 10 {
		ahead.run(fixture.Put("a", 0), fixture.Put("z", 0))
	}
	ahead.splitAt("m")

	snapshot, err := ahead.replica(1).Snapshot()
	must.OK(t, err)
	defer func() { must.OK(t, snapshot.Close()) }()
	var sent []string
	header := &clusterpb.SnapshotRequest_Header{To: soloMember, Term: 100, State: snapshot.State()}
	_, err = host{behind.Node}.InstallSnapshot(t.Context(), header, streamOf(snapshot, func(pair *consensus.Pair) { sent = append(sent, string(pair.Key)) }))
	must.OK(t, err)
	if got := behind.storedKeys(); !slices.Equal(got, sent) {
		t.Errorf("the snapshot had %q, and the store has %q", sent, got)
	}
}

func TestASplitIsOnDiskBeforeItsChildStarts(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(fixture.Put("a", 0), fixture.Put("z", 0))
	s.splitAt("m")
	survivor, err := store.Open(store.Config{FS: s.files.CrashClone(vfs.CrashCloneCfg{}), Path: s.cfg.Path, Logger: s.cfg.Logger})
	must.OK(t, err)
	defer func() { must.OK(t, survivor.Close()) }()
	child := new(clusterpb.RangeState)
	if found, err := records.Get(survivor.State, keys.State(2), child); !found || child.Clock != s.rangeState().Clock {
		t.Errorf("after a power cut, the child's state is %v: %v", child, err)
	}
}

func TestAReplicaIsDeletedOnlyByMembersAsNewAsItsOwn(t *testing.T) {
	others := &clusterpb.RangeState{Index: 1000, Range: &clusterpb.RangeDescriptor{Members: []*clusterpb.Member{{Node: "other", Replica: 2}}}}
	s := startSolo(t, Config{CallLeader: func(context.Context, uint64, *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		return &clusterpb.CallResponse{Kind: &clusterpb.CallResponse_State{State: others}}, nil
	}})
	s.run(fixture.Put("a", 0))
	stored := s.storedKeys()

	others.MembersIndex = s.rangeState().MembersIndex - 1
	if s.removeIfLeftOut(s.replica(1)); s.replica(1) == nil || !slices.Equal(s.storedKeys(), stored) {
		t.Fatal("older members had the replica deleted")
	}
	others.MembersIndex++
	if s.removeIfLeftOut(s.replica(1)); s.replica(1) != nil || len(s.storedKeys()) > 0 {
		t.Errorf("the node still has %q", s.storedKeys())
	}
}
