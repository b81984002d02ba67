package datarange

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"trestle/partition/internal/consensus"
	"trestle/proto/tracing"
)

// These are the divisors of the parts of a node's memory that writes take.
const (
	applyShare = 8
	// Commands that a leader holds. Those on their way into the log are copied about four times.
	waitingShare   = 32
	proposingShare = 128
)

const (
	// largeApplyBytes bounds a batch with its last command and what that reads, and the WAL's copy of it.
	largeApplyBytes = 32 << 20
	// Commands that cost no more than this have a lane of their own, so that they don't wait behind a bulk load.
	smallCommandBytes = 64 << 10
	// A leader refuses a command that has waited this long, before its router would take it for frozen.
	maxCommandWait = 8 * time.Second
)

// budget is what a node's replicas share, so that their memory has a bound however many they are.
type budget struct {
	// largeApplies has a token for each batch that may be above table.LargeBytes.
	largeApplies chan struct{}
	// hugeApply has one, for a write that a cluster of version 3 must apply in one batch, however large.
	hugeApply    chan struct{}
	small, large lane
	// heavy is held by the one command that may be staged, until it is finished.
	heavy  *semaphore.Weighted
	tables tableLocks
	sizes  storedSizes

	refused, steps prometheus.Counter
}

func newBudget(memory int64, registry prometheus.Registerer) *budget {
	with := promauto.With(registry)
	b := &budget{
		largeApplies: make(chan struct{}, max(1, memory/applyShare/largeApplyBytes)), hugeApply: make(chan struct{}, 1),
		heavy: semaphore.NewWeighted(1), tables: tableLocks{inUse: make(map[tableInRange]tableLock)},
		refused: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_writes_refused_busy_total", Help: "Writes that this node refused as their leader, because too many were waiting.",
		}),
		steps: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_write_steps_total", Help: "Steps that this node proposed, of writes whose effects were too large for one.",
		}),
	}
	for _, l := range []*lane{&b.small, &b.large} {
		l.size, l.maxHeld = memory/proposingShare, memory/waitingShare
		l.proposing = semaphore.NewWeighted(l.size)
	}
	return b
}

// lane bounds the bytes of the commands that a leader holds, and the cost of those that it has proposed.
type lane struct {
	held          atomic.Int64
	maxHeld, size int64
	proposing     *semaphore.Weighted
}

// turn is what one command holds. It waits for each part in order, within one limit of time.
type turn struct {
	ctx      context.Context
	deadline time.Time

	lane  *lane
	bytes int64
	locks *tableLocks
	table tableInRange
	// acquired has room for the heavy one, a table's lock and a lane.
	acquired [3]acquired
	count    int
}

type acquired struct {
	from   *semaphore.Weighted
	amount int64
}

func (t *turn) end() {
	for _, a := range t.acquired[:t.count] {
		a.from.Release(a.amount)
	}
	if t.locks != nil {
		t.locks.leave(t.table)
	}
	if t.lane != nil {
		t.lane.held.Add(-t.bytes)
	}
}

// wait gives block a context that ends with the turn's time. Whatever ends it, the command has had no effect.
func (t *turn) wait(block func(context.Context) error) error {
	if t.deadline.IsZero() {
		t.deadline = time.Now().Add(maxCommandWait)
	}
	defer tracing.Start(t.ctx, "wait to write").End()
	ctx, cancel := context.WithDeadline(t.ctx, t.deadline)
	defer cancel()
	if block(ctx) != nil {
		return consensus.ErrBusy
	}
	return nil
}

func (t *turn) acquire(s *semaphore.Weighted, n int64) error {
	if !s.TryAcquire(n) {
		if err := t.wait(func(ctx context.Context) error { return s.Acquire(ctx, n) }); err != nil {
			return err
		}
	}
	t.acquired[t.count] = acquired{s, n}
	t.count++
	return nil
}

// join fails at once if the lane is full.
func (t *turn) join(l *lane, bytes int64) error {
	if t.lane, t.bytes = l, bytes; l.held.Add(bytes)-bytes >= l.maxHeld {
		return consensus.ErrBusy
	}
	return nil
}

// tableLocks keeps other commands for a table out of a range's log while a heavy one is under way.
// Apply would have to finish that for them in one go, and every other table would wait.
type tableLocks struct {
	mu    sync.Mutex
	inUse map[tableInRange]tableLock
}

type tableInRange struct{ rangeID, tableID uint64 }

type tableLock struct {
	*semaphore.Weighted
	users int
}

const wholeLock = 1 << 40

func (l *tableLocks) enter(table tableInRange) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock := l.inUse[table]
	if lock.users++; lock.users == 1 {
		lock.Weighted = semaphore.NewWeighted(wholeLock)
	}
	l.inUse[table] = lock
	return lock.Weighted
}

func (l *tableLocks) leave(table tableInRange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock := l.inUse[table]
	if lock.users--; lock.users == 0 {
		delete(l.inUse, table)
	} else {
		l.inUse[table] = lock
	}
}

func (t *turn) lock(locks *tableLocks, table tableInRange, alone bool) error {
	if t.locks, t.table = locks, table; alone {
		return t.acquire(locks.enter(table), wholeLock)
	}
	return t.acquire(locks.enter(table), 1)
}
