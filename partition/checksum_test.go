package partition

import (
	"io"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// scrub returns the result of a scrub of range 1.
func (s *solo) scrub() *clusterpb.Scrub {
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_Checksum{Checksum: &clusterpb.Checksum{KeepSum: true}}})
	checksums := &s.replica(1).checksums
	s.await("the scrub ends", func() bool { return checksums.running.Load() == 0 })
	latest := checksums.scrubs.Load().Latest
	return latest[len(latest)-1]
}

func (s *solo) knowSum() {
	s.run(&clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: s.scrub().Correction}})
}

func TestAScrubMakesTheSumKnownThroughLaterWrites(t *testing.T) {
	s := startSolo(t, Config{})
	s.run(put("a", 0), put("b", 0), put("z", 0))
	s.knowSum()
	s.splitAt("n")
	scrub := s.scrub()
	s.run(put("c", 0), write(entity.Delete, notes, "a", 0), &clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: scrub.Correction}})
	state := s.rangeState()
	if whole, _, err := recount(s.store.state, state); !whole || state.Sum.UnknownAt != 0 || scrub.Entities != 2 || err != nil {
		t.Errorf("after %v, the sum is %v, and is right: %v, %v", scrub, state.Sum, whole, err)
	}
	if s.reopen(s.replica(1)); len(s.replica(1).checksums.scrubs.Load().Latest) != keptScrubs {
		t.Error("the results were not stored")
	}
}

// A second loss in the same entry would have the same number, and a correction for the first would make the sum wrong.
func TestNoCorrectionComesOfALossInTheChecksumsOwnEntry(t *testing.T) {
	s := startSolo(t, Config{})
	for _, c := range []struct {
		index         uint64
		commandsAhead uint32
		corrects      bool
	}{{49, 2, false}, {50, 0, false}, {50, 1, true}, {51, 0, true}} {
		state := &clusterpb.RangeState{Index: c.index, CommandsAhead: c.commandsAhead, Sum: &clusterpb.RowSum{UnknownAt: 50}}
		s.replica(1).noteScrub(&view{state: state}, make([]byte, 8))
		if latest := s.replica(1).checksums.scrubs.Load().Latest; (latest[len(latest)-1].Correction != nil) != c.corrects {
			t.Errorf("at %+v the results are %v", c, latest)
		}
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
	ahead.run(put("a", 0), put("b", 0))
	ahead.knowSum()
	install := func(alter func(*consensus.Pair)) (senderFailed, err error) {
		v, err := ahead.replica(1).view()
		noError(t, err)
		defer v.Close()
		v.fail = func(err error) { senderFailed = err }
		_, err = host{behind.Node}.InstallSnapshot(t.Context(), &clusterpb.SnapshotRequest_Header{To: soloMember, Term: 100, State: v.state}, streamOf(v, alter))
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
	noError(t, ahead.store.state.Delete(keyOf(notes, "b"), pebble.NoSync))
	if failed, err = install(func(*consensus.Pair) {}); !integrity.IsDamage(failed) || err == nil {
		t.Errorf("with an entity lost, the sender got %v and the receiver %v", failed, err)
	}
	if index := behind.rangeState().Index; index >= ahead.rangeState().Index || index < table.SeedIndex {
		t.Errorf("the receiver is at %d", index)
	}
}
