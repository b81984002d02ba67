package datarange

import (
	"context"
	"errors"
	"runtime"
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
)

// scanTurns leaves a core free of scans for point reads and writes, and shares the rest among the scans.
type scanTurns struct {
	cores *semaphore.Weighted
	// large has a permit for each scan that may keep large entities between its turns.
	large *semaphore.Weighted
}

func newScanTurns(memory int64) scanTurns {
	return scanTurns{semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)-1))), semaphore.NewWeighted(max(1, memory/memoryPerLargeScan))}
}

type scanTurn struct {
	scanTurns
	// since is zero if the scan has no turn.
	since time.Time
}

func (t scanTurns) take(ctx context.Context) (*scanTurn, error) {
	if err := t.cores.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return &scanTurn{t, time.Now()}, nil
}

// share goes to the back of the queue if the slice is used up. It reports false if the scan must end.
func (t *scanTurn) share(ctx context.Context) bool {
	if time.Since(t.since) < scanSlice {
		return true
	}
	t.end()
	if t.cores.Acquire(ctx, 1) != nil {
		return false
	}
	t.since = time.Now()
	return true
}

func (t *scanTurn) end() {
	if !t.since.IsZero() {
		t.cores.Release(1)
		t.since = time.Time{}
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
	scan.OnLarge = func() { large = true }
	for {
		if err := r.awaitWhole(ctx, scan.Table.Id); err != nil {
			return nil, err
		}
		turn, err := r.shared.scanTurns.take(ctx)
		if err != nil {
			return nil, consensus.ErrBusy
		}
		try, drop := context.WithCancel(ctx)
		scan.Late = func() bool {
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
		case errors.Is(err, table.ErrNotClosed):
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
