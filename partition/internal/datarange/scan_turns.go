package datarange

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
)

const (
	// scanSlice is how long a scan runs before those that are waiting get a turn.
	scanSlice          = 2 * time.Millisecond
	memoryPerLargeScan = 64 << 20
	// Scans may have the last core once there has been no point read or write for this long.
	spareCoreAfter = 20 * time.Millisecond
)

// scanTurns leaves a core to point reads and writes, while there are any, and shares the rest among the scans.
type scanTurns struct {
	cores, lastCore *semaphore.Weighted
	// needed is set by each point read or write. A scan clears it, and notes when it did.
	needed   atomic.Bool
	neededAt atomic.Pointer[time.Time]
	// large has a permit for each scan that may keep large entities between its turns.
	large *semaphore.Weighted
}

func newScanTurns(cores int, memory int64) *scanTurns {
	t := &scanTurns{
		cores: semaphore.NewWeighted(int64(max(1, cores-1))), lastCore: semaphore.NewWeighted(int64(min(1, cores-1))),
		large: semaphore.NewWeighted(max(1, memory/memoryPerLargeScan)),
	}
	t.neededAt.Store(new(time.Time))
	return t
}

func (t *scanTurns) needLastCore() {
	if !t.needed.Load() {
		t.needed.Store(true)
	}
}

func (t *scanTurns) lastCoreIsSpare() bool {
	if t.needed.Swap(false) {
		t.neededAt.Store(new(time.Now()))
	}
	return time.Since(*t.neededAt.Load()) >= spareCoreAfter
}

type scanTurn struct {
	*scanTurns
	// held is nil if the scan has no turn.
	held  *semaphore.Weighted
	since time.Time
}

func (t *scanTurn) take(ctx context.Context) bool {
	switch {
	case t.cores.TryAcquire(1):
		t.held = t.cores
	case t.lastCoreIsSpare() && t.lastCore.TryAcquire(1):
		t.held = t.lastCore
	case t.cores.Acquire(ctx, 1) == nil:
		t.held = t.cores
	}
	if t.held != nil {
		t.since = time.Now()
	}
	return t.held != nil
}

// share goes to the back of the queue if the slice is used up. It reports false if the scan must end.
func (t *scanTurn) share(ctx context.Context) bool {
	if time.Since(t.since) < scanSlice {
		return true
	}
	t.end()
	// With every core scanning, nothing else would let a request that has just arrived be noticed.
	runtime.Gosched()
	return t.take(ctx)
}

func (t *scanTurn) end() {
	if t.held != nil {
		t.held.Release(1)
		t.held, t.since = nil, time.Time{}
	}
}

// readChunk scans in turns with others, until the chunk is full or the deadline has passed.
//
// A scan of large entities holds megabytes while it waits for its next turn, so it needs one of the node's few permits
// for that. If it finds none it drops what it has, waits for one, and reads again.
func (r *Range) readChunk(ctx context.Context, scan table.Scan, deadline time.Time) (*clusterpb.ScanResponse, error) {
	defer r.noteGarbage()
	permits, large, permitted := r.shared.scanTurns.large, false, false
	defer func() {
		if permitted {
			permits.Release(1)
		}
	}()
	scan.OnLarge, scan.Claim = func() { large = true }, r.claimOfScan(scan.ScanRequest)
	unlocked := &waiter{in: r, claim: scan.Claim, queues: scan.Claim.ReadsUpTo == table.Never, patience: maxLockWait}
	defer unlocked.leave()
	for {
		if err := r.awaitWhole(ctx, scan.Table.Id); err != nil {
			return nil, err
		}
		turn := &scanTurn{scanTurns: r.shared.scanTurns}
		if !turn.take(ctx) {
			return nil, consensus.ErrBusy
		}
		try, drop := context.WithCancel(ctx)
		scan.Late = func() bool {
			unlocked.leave() // It has its view.
			if large && !permitted && time.Since(turn.since) >= scanSlice {
				if permitted = permits.TryAcquire(1); !permitted {
					drop()
					return true
				}
			}
			return !turn.share(ctx) || time.Now().After(deadline)
		}
		chunk, err := r.Tables.Scan(try, r.Store.State, scan)
		dropped := try.Err() != nil
		drop()
		switch turn.end(); {
		case errors.Is(err, table.ErrStaged):
			continue
		case errors.Is(err, table.ErrLocked):
			if err := unlocked.await(ctx); err != nil {
				return nil, err
			}
			continue
		case errors.Is(err, table.ErrNotClosed), errors.Is(err, table.ErrNoTimeline):
			return nil, err
		}
		if r.Store.Must(err); ctx.Err() != nil {
			return nil, consensus.ErrBusy
		}
		if !dropped {
			return chunk, nil
		}
		if permitted = permits.Acquire(ctx, 1) == nil; !permitted {
			return nil, consensus.ErrBusy
		}
	}
}
