package datarange

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/tracing"
	"trestle/proto/wait"
)

// Requests wait for locks on the leader, before they are proposed or read. Only a prepare takes locks, so it
// alone also waits for others: for earlier prepares, and for all else that is waiting, which needs its keys only for a moment.
// A stream of transactions then starves nobody, and a last part soon frees the locks that its attempt holds elsewhere.

// maxLockWait is how long a leader waits before it has the router ask again, by when it may lead no longer.
const maxLockWait = time.Second

var errLocked = replica.RefusedError(clusterpb.Refusal_REFUSAL_LOCKED)

// lockQueue has the requests that have met a lock, and then, in order of arrival, the prepares that a leader holds.
type lockQueue struct {
	mu      sync.Mutex
	waiters []*waiter
	// blocked counts the requests that are waiting, in the queue or not, and wanted is raised by each.
	blocked atomic.Int32
	wanted  wait.Signal
}

// atLeisure has locks that nobody is waiting for resolved with the next entry, which mostly spares them a sync of their own.
func (q *lockQueue) atLeisure(ctx context.Context) context.Context {
	if wanted := q.wanted.Next(); q.blocked.Load() == 0 {
		return consensus.AtLeisure(ctx, wanted)
	}
	return ctx
}

// waiter is one request's wait for locks.
type waiter struct {
	in    *Range
	claim *table.Claim
	// queues is set if later prepares must let it go first, and prepares if it is one.
	queues, prepares bool
	patience         time.Duration
	deadline         time.Time
	// left is set while it is in the queue, and closed afterwards.
	left chan struct{}
}

// await returns once it has seen no lock in the claim's way. It fails with errLocked when its patience is over.
func (w *waiter) await(ctx context.Context) error {
	next := w.obstacle()
	if next == nil {
		return nil
	}
	defer tracing.Start(ctx, "wait for lock").End()
	w.in.queue.blocked.Add(1)
	defer w.in.queue.blocked.Add(-1)
	for w.in.queue.wanted.Raise(); next != nil; next = w.obstacle() {
		if !w.in.Group.IsLeader() || w.in.Stopped() {
			return consensus.ErrNotLeader
		}
		if w.deadline.IsZero() {
			w.deadline = time.Now().Add(min(w.patience, maxLockWait))
			w.in.shared.lockWaits.Inc()
		}
		if w.queues {
			w.join()
		}
		select {
		case <-next:
		case <-time.After(time.Until(w.deadline)):
			return errLocked
		case <-ctx.Done():
			return ctx.Err()
		case <-w.in.Ctx.Done():
			return consensus.ErrNotLeader
		}
	}
	return nil
}

func (w *waiter) obstacle() <-chan struct{} {
	if w.prepares {
		if earlier := w.rival(); earlier != nil {
			return earlier
		}
	}
	return w.in.Tables.LockInWay(w.claim)
}

// rival joins the queue, and finds the last before it there that it would lock out. So each waits for one other, and few wake at once.
func (w *waiter) rival() (left <-chan struct{}) {
	w.join()
	q := &w.in.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, other := range slices.Backward(q.waiters[:slices.Index(q.waiters, w)]) {
		for key, changes := range w.claim.Keys {
			if other.claim.Excludes(key, changes) {
				return other.left
			}
		}
	}
	return nil
}

func (w *waiter) join() {
	if q := &w.in.queue; w.left == nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		place := 0
		if w.prepares {
			place = len(q.waiters)
		}
		w.left, q.waiters = make(chan struct{}), slices.Insert(q.waiters, place, w)
	}
}

func (w *waiter) leave() {
	if q := &w.in.queue; w.left != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		close(w.left)
		w.left, q.waiters = nil, slices.DeleteFunc(q.waiters, func(other *waiter) bool { return other == w })
	}
}

// proposeUnlocked proposes a command when no lock is in its way, and again if one got into the log before it.
func (r *Range) proposeUnlocked(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	t := cmd.GetTransact()
	if !r.Tables.HasLocks() && !t.GetPrepare() {
		if outcome, err := r.proposeInTurn(ctx, cmd); outcome.GetRefusal() != clusterpb.Refusal_REFUSAL_LOCKED {
			return outcome, err
		}
	}
	w := &waiter{in: r, claim: table.ClaimOf(cmd), queues: cmd.SettlesAt() == 0, prepares: t.GetPrepare(), patience: maxLockWait}
	if w.claim == nil {
		return r.proposeInTurn(ctx, cmd)
	}
	defer w.leave()
	if t != nil {
		w.patience = time.Duration(t.PatienceNanos)
	}
	for {
		if err := w.await(ctx); t != nil && errors.Is(err, errLocked) {
			t.GivesUp = true
		} else if err != nil {
			return nil, err
		}
		if outcome, err := r.proposeInTurn(ctx, cmd); outcome.GetRefusal() != clusterpb.Refusal_REFUSAL_LOCKED {
			return outcome, err
		}
	}
}

// awaitEarlierLocks follows ReadIndex. A transaction that locks a key only after that commits after the read began,
// and so may come after it.
func (r *Range) awaitEarlierLocks(ctx context.Context, claim table.Claim) error {
	claim.ReadsUpTo = entity.Ticks(r.State().GetClock())
	return (&waiter{in: r, claim: &claim, patience: maxLockWait}).await(ctx)
}

func (r *Range) awaitKeys(ctx context.Context, wanted ...[]byte) error {
	if !r.Tables.HasLocks() {
		return nil
	}
	claim := table.Claim{Keys: make(map[string]bool, len(wanted))}
	for _, key := range wanted {
		claim.Keys[string(key)] = false
	}
	return r.awaitEarlierLocks(ctx, claim)
}

// claimOfScan follows ReadIndex too. A page of one partition is a snapshot, so its view can have no lock at all:
// that might be of a transaction that committed before a write that the page shows.
func (r *Range) claimOfScan(req *clusterpb.ScanRequest) *table.Claim {
	inTable, positions := table.InTable(req.Table.Id, keys.SpanOf(req.Keys)), keys.SpansOf(req.Positions)
	claim := &table.Claim{
		Within:    func(key []byte) bool { return inTable(key) && positions.Contains(key[keys.PrefixSize:]) },
		ReadsUpTo: entity.Ticks(r.State().GetClock()),
	}
	if req.Past != nil {
		claim.ReadsUpTo = entity.Ticks(req.Past.At)
	} else if positions.OnePartition() {
		claim.ReadsUpTo = table.Never
	}
	return claim
}

func (r *Range) decision(ctx context.Context, req *clusterpb.DecisionRequest) (*clusterpb.Decision, error) {
	if err := cmp.Or(r.Group.Read(ctx), r.awaitKeys(ctx, req.Key)); err != nil {
		return nil, err
	}
	decision, err := table.ReadDecision(r.Store.State, req.Key, req.Token)
	r.Store.Must(err)
	return decision, r.checkSpan(r.Span().Contains(req.Key))
}
