package upkeep

import (
	"bytes"
	"context"
	"time"

	"trestle/partition/internal/datarange"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

// maxPin is how far beyond a table's history a reader can keep versions.
const maxPin = int64(24 * time.Hour / entity.Tick)

// sweepHistory deletes the versions that are older than their tables' history, by the node's time in the round before.
// Pins are not replicated, so a leader sweeps only once readers have had the time to renew theirs with it.
func (u Upkeep) sweepHistory(ctx context.Context) {
	type tenure struct {
		term, generation uint64
		since, aged      time.Time
	}
	var before entity.Ticks
	var tenures map[*datarange.Range]tenure
	for pinTime := u.SweepInterval / 2; wait.Pause(ctx, u.SweepInterval/quickSweeps); {
		now, err := u.Clock.Now(ctx, false)
		settled := int64(min(before, now.Earliest))
		if before = now.Earliest; err != nil {
			continue
		}
		next := make(map[*datarange.Range]tenure)
		for _, r := range u.Led() {
			t := tenures[r]
			if term, generation := r.Group.Term(), r.State().GetRange().GetGeneration(); t.term != term || t.generation != generation {
				t = tenure{term, generation, time.Now(), time.Now()}
			} else if time.Since(t.aged) >= pinTime {
				r.Pins.Age()
				t.aged = time.Now()
			}
			next[r] = t
			for _, s := range r.Tables.Tended() {
				if s.KeepsHistory() && settled != 0 && time.Since(t.since) >= pinTime {
					sweepVersions(r, s.Layout.Id, settled)
				}
			}
		}
		tenures = next
	}
}

func sweepVersions(r *datarange.Range, tableID uint64, now int64) {
	for s := r.Tables.State(tableID); s.KeepsHistory(); s = r.Tables.State(tableID) {
		cutoff := now - s.Settings.History
		sweep := &clusterpb.SweepHistory{TableId: tableID, Cutoff: max(r.Pins.Before(tableID, cutoff), cutoff-maxPin)}
		due, err := r.Tables.NeedsSweep(r.Store.State, s, sweep.Cutoff)
		if r.Store.Must(err); !due || !r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_SweepHistory{SweepHistory: sweep}}) {
			return
		}
		// The range's own time may allow less than this node's did.
		if bytes.Equal(r.Tables.State(tableID).GetSweepNext(), s.SweepNext) {
			return
		}
	}
}
