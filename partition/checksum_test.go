package partition

import (
	"io"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/fixture"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// scrub returns the result of a scrub of range 1.
func (s *solo) scrub() *clusterpb.Scrub {
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_Checksum{Checksum: &clusterpb.Checksum{KeepSum: true}}})
	must.Await(s.t, "the scrub ends", func() bool { _, running := s.replica(1).Scrubs(); return !running })
	latest := s.scrubs()
	return latest[len(latest)-1]
}

func (s *solo) scrubs() []*clusterpb.Scrub {
	scrubs, _ := s.replica(1).Scrubs()
	return scrubs.Latest
}

func (s *solo) knowSum() {
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: s.scrub().Correction}})
}

func TestAScrubMakesTheSumKnownThroughLaterWrites(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(fixture.Put("a", 0), fixture.Put("b", 0), fixture.Put("z", 0))
	s.knowSum()
	s.splitAt("n")
	scrub := s.scrub()
	s.run(fixture.Put("c", 0), fixture.Write(entity.Delete, fixture.Notes, "a", 0), &clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: scrub.Correction}})
	state := s.rangeState()
	if whole, _, err := store.Recount(s.store.State, state); !whole || state.Sum.UnknownAt != 0 || scrub.Entities != 2 || err != nil {
		t.Errorf("after %v, the sum is %v, and is right: %v, %v", scrub, state.Sum, whole, err)
	}
	if s.reopen(s.replica(1)); len(s.scrubs()) != 2 {
		t.Error("the results were not stored")
	}
}

// streamOf is a snapshot as its receiver gets it.
func streamOf(snapshot consensus.Snapshot, alter func(*consensus.Pair)) func() ([]*consensus.Pair, error) {
	return func() ([]*consensus.Pair, error) {
		pairs, err := snapshot.Next()
		if err == nil && len(pairs) == 0 {
			return nil, io.EOF
		}
		for _, pair := range pairs {
			alter(pair)
		}
		return pairs, err
	}
}

func TestNoSnapshotWithAWrongEntityIsSentOrInstalled(t *testing.T) {
	behind, ahead := startSolo(t, Config{}), startSolo(t, Config{})
	ahead.run(fixture.Put("a", 0), fixture.Put("b", 0))
	ahead.knowSum()
	install := func(alter func(*consensus.Pair)) (senderFailed, err error) {
		v, err := ahead.store.View(1)
		must.OK(t, err)
		defer v.Close()
		ahead.store.Fail = func(err error) { senderFailed = err }
		_, err = host{behind.Node}.InstallSnapshot(t.Context(), &clusterpb.SnapshotRequest_Header{To: soloMember, Term: 100, State: v.State()}, streamOf(v, alter))
		return senderFailed, err
	}
	failed, err := install(func(pair *consensus.Pair) {
		if keys.AllEntities().Contains(pair.Key) {
			pair.Value[0] ^= 1
		}
	})
	if failed != nil || err == nil || !strings.Contains(err.Error(), "do not match their sum") {
		t.Errorf("with entities changed on the way, the sender got %v and the receiver %v", failed, err)
	}
	must.OK(t, ahead.store.State.Delete(fixture.Key(fixture.Notes, "b"), pebble.NoSync))
	if failed, err = install(func(*consensus.Pair) {}); !integrity.IsDamage(failed) || err == nil {
		t.Errorf("with an entity lost, the sender got %v and the receiver %v", failed, err)
	}
	if index := behind.rangeState().Index; index >= ahead.rangeState().Index || index < table.SeedIndex {
		t.Errorf("the receiver is at %d", index)
	}
}
