// Package upkeep is a leader's background work on tables: it builds and purges indexes, deletes expired entities and old versions,
// settles abandoned transactions, and counts sizes. All of it goes through the log, in bounded steps, so a new leader carries on where the last one stopped.
package upkeep

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/partition/clock"
	"trestle/partition/internal/datarange"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	// A loop rests this long after a round in which it did nothing.
	idlePause = 100 * time.Millisecond
	// After counting a range, the node rests this many times as long as that took.
	countingRest = 4
)

// Upkeep is that of one node.
type Upkeep struct {
	// Led returns the data ranges that the node leads.
	Led func() []*datarange.Range
	// Due is raised whenever one of them may have been given work, and Locked whenever one may have been given locks.
	Due, Locked *wait.Signal
	Coordinator Coordinator
	// Abandoned counts the attempts whose locks it resolves.
	Abandoned prometheus.Counter
	Clock     *clock.Clock
	// SweepInterval is the longest pause between looks for expired entities.
	SweepInterval time.Duration
}

// Run works until ctx ends.
func (u Upkeep) Run(ctx context.Context) {
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){u.tendIndexes, u.correctSizes, u.sweepExpired, u.sweepHistory, u.resolveAbandoned, u.sweepRecords} {
		loops.Go(func() { loop(ctx) })
	}
	loops.Wait()
}

// eachLedTable visits the tables that may have work to be done.
func (u Upkeep) eachLedTable(visit func(*datarange.Range, table.State)) {
	for _, r := range u.Led() {
		for _, s := range r.Tables.Tended() {
			visit(r, s)
		}
	}
}

// WhileDue runs rounds for as long as they find work, and then sleeps until there may be more.
func (u Upkeep) WhileDue(ctx context.Context, round func() (found, did bool)) {
	whileDue(ctx, u.Due, round)
}

func whileDue(ctx context.Context, signal *wait.Signal, round func() (found, did bool)) {
	for ctx.Err() == nil {
		due := signal.Next()
		found, did := round()
		if !did && wait.Pause(ctx, idlePause) && !found {
			select {
			case <-due:
			case <-ctx.Done():
			}
		}
	}
}

// tendIndexes builds and purges them, one step at a time on the whole node, so that writes get their turns between steps.
func (u Upkeep) tendIndexes(ctx context.Context) {
	u.WhileDue(ctx, func() (found, did bool) {
		u.eachLedTable(func(r *datarange.Range, s table.State) {
			if s.NeedsUpkeep() {
				step := &clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: s.Layout.Id}}
				found, did = true, !r.Group.ShortOfRoom() && r.ProposeUpkeep(step) || did
			}
		})
		return found, did
	})
}

// correctSizes counts the ranges whose size is a guess, one at a time.
func (u Upkeep) correctSizes(ctx context.Context) {
	u.WhileDue(ctx, func() (found, _ bool) {
		for _, r := range u.Led() {
			if r.State().GetSizeGuessedAt() == 0 || !r.Group.IsLeader() {
				continue
			}
			started := time.Now()
			correction, err := r.Store.CountSize(ctx, r.RangeID)
			took := time.Since(started)
			if found = true; err == nil {
				r.ProposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_CorrectSize{CorrectSize: correction}})
			}
			wait.Pause(ctx, countingRest*took)
		}
		return found, false
	})
}
