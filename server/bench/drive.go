package bench

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/wait"
)

const (
	// errorPause keeps clients from spinning on a server that is down.
	errorPause = 10 * time.Millisecond
	// busyTimeout is how long a preload, an audit or a removal is retried while the server is busy.
	busyTimeout = time.Minute

	maxUnsentSamples = 100_000
)

// drive keeps the clients going for a time, and waits for the operations in flight. So all of the work that it
// counts was done within the time that it reports, however long one operation takes.
//
// With a rate, each operation has a time at which it is due, and its latency counts from then. A stall thus shows
// in every operation that it delayed, and not only in the few that were in flight.
func drive(ctx context.Context, clients int, rate float64, duration time.Duration, r *recorder, step func(client int) (int, error)) Stats {
	end, due := r.start.Add(duration), int64(math.Ceil(rate*duration.Seconds()))
	dueAt := func(turn int64) time.Time {
		return r.start.Add(time.Duration(float64(turn) * float64(time.Second) / rate))
	}
	var claimed, sent atomic.Int64
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for began := time.Now(); began.Before(end) && ctx.Err() == nil; began = time.Now() {
				if rate > 0 {
					turn := claimed.Add(1) - 1
					began = dueAt(turn)
					if turn >= due || !wait.Pause(ctx, time.Until(began)) {
						return
					}
					sent.Add(1)
				}
				entities, err := step(client)
				if ctx.Err() == nil && !r.record(began, entities, err) {
					wait.Pause(ctx, errorPause)
				}
			}
		})
	}
	group.Wait()
	wait.Pause(ctx, time.Until(end))
	if ctx.Err() != nil {
		return r.stats()
	}
	// Left out, these would hide a stall that lasted until the end. Of very many, a sample stands for the rest.
	unsent := due - sent.Load()
	for turn, step := sent.Load(), unsent/maxUnsentSamples+1; turn < due; turn += step {
		r.recordUnsent(dueAt(turn), min(step, due-turn))
	}
	stats := r.stats()
	stats.Unsent = unsent
	return stats
}

func whileBusy(ctx context.Context, try func() error) error {
	giveUp, backoff := time.Now().Add(busyTimeout), wait.Backoff{First: errorPause, Longest: time.Second}
	for {
		if err := try(); !errors.Is(err, ErrBusy) || time.Now().After(giveUp) || !backoff.Pause(ctx) {
			return err
		}
	}
}
