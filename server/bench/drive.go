package bench

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// errorPause keeps clients from spinning on a server that is down.
	errorPause = 10 * time.Millisecond
	// busyPatience is how long work that has to be done waits for a server that keeps refusing it.
	busyPatience = time.Minute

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
					if turn >= due || !sleep(ctx, time.Until(began)) {
						return
					}
					sent.Add(1)
				}
				entities, err := step(client)
				if ctx.Err() == nil && !r.record(began, entities, err) {
					sleep(ctx, errorPause)
				}
			}
		})
	}
	group.Wait()
	sleep(ctx, time.Until(end))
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

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func whileBusy(ctx context.Context, try func() error) error {
	giveUp := time.Now().Add(busyPatience)
	for pause := errorPause; ; pause = min(2*pause, time.Second) {
		if err := try(); !errors.Is(err, ErrBusy) || time.Now().After(giveUp) || !sleep(ctx, pause) {
			return err
		}
	}
}
