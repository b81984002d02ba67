package balance

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/test/must"
)

const splitBytes, splitLoad = 256 << 20, 2500

// newMergingWorld has ranges that are too large to merge, spread over six nodes in three zones. Two of them are as the cluster began.
func newMergingWorld(t *testing.T, seed uint64, ranges int) *world {
	w := newWorld(t, seed, ranges, "a", "b", "c")
	for i, zone := range []string{"a", "b", "c"} {
		w.join(fmt.Sprint(4+i), zone)
	}
	for _, n := range w.nodes {
		n.SplitBytes, n.SplitLoad = splitBytes, splitLoad
	}
	w.record(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: 3, Version: clusterpb.LatestVersion}}}, false)
	cut := func(i int) []byte {
		if i == 1 || i == ranges/2 {
			return []byte{2, byte(i)}
		}
		return append([]byte{2, byte(i)}, make([]byte, keys.PrefixSize)...)
	}
	for i := 1; i <= ranges; i++ {
		w.ranges[i].state.Range.Span, w.ranges[i].load = &clusterpb.Span{Start: cut(i), End: cut(i + 1)}, 0
	}
	if taken := w.run(10 * time.Minute); taken[mergeRanges] > 0 {
		t.Fatalf("large ranges have merged: %v", taken)
	}
	return w
}

func (w *world) setAll(size int64, load float64) {
	for _, r := range w.ranges[1:] {
		r.state.Size, r.load = size, load
	}
}

func TestEmptyRangesMergeDownToOneForEachNode(t *testing.T) {
	for seed := range uint64(3) {
		w := newMergingWorld(t, seed, 240)
		w.setAll(0, 0)
		// Each step takes a second here, and a tenth of that in a real cluster.
		if taken := w.run(3 * time.Minute); len(w.living()) != 1+6 || taken[addReplica] > 2*240 || w.ranges[120].merged {
			t.Errorf("seed %d: %d ranges are left after %v", seed, len(w.living())-1, taken)
		}
		w.run(time.Minute)
		w.wantQuiet()
		for _, r := range w.living()[1:] {
			zones := map[string]bool{}
			for _, member := range r.state.Range.Members {
				zones[w.nodes[member.Node].Zone] = true
			}
			must.Equal(t, len(zones), 3)
		}
	}
}

func TestMergesStopFarFromWhatWouldSplit(t *testing.T) {
	w := newMergingWorld(t, 1, 64)
	w.setAll(splitBytes/20, 0)
	w.run(10 * time.Minute)
	w.wantQuiet()
	largest := slices.MaxFunc(w.living(), func(a, b *worldRange) int { return cmp.Compare(a.state.Size, b.state.Size) })
	if len(w.living()) > 28 || largest.state.Size > splitBytes/4 {
		t.Errorf("%d ranges are left, with up to %d bytes", len(w.living())-1, largest.state.Size)
	}
}

func TestRangesThatAreBusyNowAndThenDoNotMerge(t *testing.T) {
	for name, c := range map[string]struct {
		load  float64
		pause time.Duration
	}{"a little": {splitLoad / 10, 50 * time.Second}, "very": {splitLoad, 9 * time.Minute}} {
		w := newMergingWorld(t, 1, 20)
		for range 3 {
			w.setAll(1<<10, c.load)
			w.run(5 * time.Second)
			w.setAll(1<<10, 0)
			if w.run(c.pause); len(w.living()) != 21 {
				t.Fatalf("ranges that are %s busy have merged", name)
			}
		}
		w.run(5 * time.Minute)
		must.Equal(t, len(w.living()), 1+6)
	}
}

func TestASurveyLeavesOutTheRangesThatHaveMergedAway(t *testing.T) {
	w := newMergingWorld(t, 1, 8)
	stale := proto.CloneOf(w.ranges[3].state.Range)
	w.record(&clusterpb.Record{Kind: &clusterpb.Record_Range{Range: stale}}, false)
	w.ranges[2].state.Range.Span.End, w.ranges[2].state.Range.Generation, w.ranges[3].merged = stale.Span.End, stale.Generation+1, true
	survey := w.survey()
	must.Equal(t, len(survey.ranges), 8)
	must.Equal(t, survey.CatalogUpdates(&w.catalog)[0].GetUpdateRanges().Merged, []uint64{3})
}

func TestNoRangeIsMovedForAMergeThatANodeHasNoRoomFor(t *testing.T) {
	for seed := range uint64(6) {
		w := newMergingWorld(t, seed, 8)
		// The disks are not low, but have no room to spare.
		for _, id := range []string{"1", "4"} {
			w.nodes[id].DiskBytes, w.nodes[id].DiskReserveBytes = 1<<40, 3<<38
		}
		w.setAll(splitBytes/10, 0)
		w.run(5 * time.Minute)
		w.wantQuiet()
	}
}

func TestRangesWhoseReplicasOnceDifferedDoNotMerge(t *testing.T) {
	w := newMergingWorld(t, 1, 12)
	w.setAll(0, 0)
	for _, disputed := range [][]*clusterpb.Copy{nil, {{Node: "1"}}} {
		survey := w.survey()
		for _, sh := range survey.ranges {
			sh.replicas[0].Replica, sh.replicas[0].Disputed = sh.Members[0].Replica, disputed
		}
		steps, _ := newPlanner(deadAfter, MergePolicy{Eager: true}).newRound(survey, 0, w.now).mergeNeighbours(slices.Clone(survey.ranges[1:]))
		must.Equal(t, len(steps) > 0, disputed == nil)
	}
}
