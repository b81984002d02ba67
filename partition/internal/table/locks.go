package table

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// A transaction's prepared operations lock their entities. The locks are in the store, beside the entities, and all
// of a range's are in memory too. One is added there before the store has it, and removed only after the store has
// the commit. So a read that finds none in memory has missed no transaction that may have committed.

// ErrLocked means that a read must wait for a transaction.
var ErrLocked = errors.New("a transaction has locked an entity")

// Claim is the keys that a request reads or changes.
type Claim struct {
	// Keys says of each whether it is changed.
	Keys map[string]bool
	// Within, if set, stands in for Keys, and Changes says the same of all of those.
	Within  func(key []byte) bool
	Changes bool
	// ReadsUpTo, if not 0, makes it the claim of a read, which doesn't wait for locks with later times.
	ReadsUpTo entity.Ticks
}

// ClaimOf returns the keys that a command can't be applied to while they are locked, or nil.
func ClaimOf(cmd *clusterpb.Command) *Claim {
	claim := &Claim{Keys: make(map[string]bool)}
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_Write, *clusterpb.Command_Transact:
		for _, write := range cmd.Writes() {
			for _, op := range write.Ops {
				claim.Keys[string(op.Key)] = entity.OpKind(op.Kind) != entity.Check
			}
		}
	case *clusterpb.Command_Expire:
		for _, key := range kind.Expire.Keys {
			claim.Keys[string(key)] = true
		}
	case *clusterpb.Command_Clear:
		claim.Within, claim.Changes = InTable(kind.Clear.Table.Id, keys.SpanOf(kind.Clear.Keys)), true
	default:
		if claim.Within, claim.ReadsUpTo = keys.AllEntities().Contains, entity.Ticks(cmd.SettlesAt()); claim.ReadsUpTo == 0 {
			return nil
		}
	}
	return claim
}

// InTable returns a Claim's Within for a table's keys in a span.
func InTable(tableID uint64, span keys.Span) func([]byte) bool {
	return func(key []byte) bool { return keys.TableID(key) == tableID && span.Contains(key) }
}

// Excludes reports whether the claim can't go with a lock on a key. Only checks can share one.
func (c *Claim) Excludes(key string, changed bool) bool {
	if c.Within != nil {
		return (changed || c.Changes) && c.Within([]byte(key))
	}
	changes, claimed := c.Keys[key]
	return claimed && (changed || changes)
}

// Holder is an attempt that has locks in a range.
type Holder struct {
	Attempt *clusterpb.Attempt
	// Time is that of its oldest lock. It commits no earlier.
	Time int64
}

type holder struct {
	Holder
	// keys says of each whether the attempt changes it.
	keys map[string]bool
	// times has each lock's. They differ if a merge has brought two of the attempt's parts together.
	times map[string]int64
	cost  int
	// released is closed when any of its locks has gone.
	released chan struct{}
}

func (h *holder) blocks(c *Claim) bool {
	if c.ReadsUpTo != 0 && entity.Ticks(h.Time) > c.ReadsUpTo {
		return false
	}
	for key, changed := range h.keys {
		if c.Excludes(key, changed) {
			return true
		}
	}
	return false
}

// locks is changed only by apply.
type locks struct {
	// any spares requests the mutex while the range has no locks.
	any atomic.Bool

	mu        sync.RWMutex
	byAttempt map[uint64]*holder
	byKey     map[string][]*holder
	// resolved are gone for the commands that follow, but not for reads until the batch in hand is committed.
	resolved []*holder
	// kept is set if that batch splits the range, to the keys that stay.
	kept *keys.Span
}

func (l *locks) load(store pebble.Reader, span keys.Span) error {
	if span.Empty() {
		return nil
	}
	return records.Each(store, keys.Locks(span), func(_, value []byte) error {
		lock := new(clusterpb.Lock)
		err := proto.Unmarshal(value, lock)
		if err == nil {
			l.add(lock)
		}
		return err
	})
}

func (l *locks) add(lock *clusterpb.Lock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byAttempt == nil {
		l.byAttempt, l.byKey = make(map[uint64]*holder), make(map[string][]*holder)
	}
	h := l.byAttempt[lock.Attempt.Id]
	if h == nil {
		// A command shares its bytes with a whole log entry.
		h = &holder{Holder: Holder{proto.CloneOf(lock.Attempt), lock.Time}, keys: make(map[string]bool), times: make(map[string]int64), released: make(chan struct{})}
		l.byAttempt[lock.Attempt.Id] = h
	}
	op := lock.Write.Ops[0]
	key := string(op.Key)
	h.keys[key], h.Time, h.cost = entity.OpKind(op.Kind) != entity.Check, min(h.Time, lock.Time), h.cost+int(lock.Cost)
	h.times[key], l.byKey[key] = lock.Time, append(l.byKey[key], h)
	l.any.Store(true)
}

// keysOf returns, sorted, the keys in a span that an attempt has locked.
func (l *locks) keysOf(attempt uint64, span keys.Span) (locked [][]byte) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if h := l.byAttempt[attempt]; h != nil {
		for key := range h.keys {
			if span.Contains([]byte(key)) {
				locked = append(locked, []byte(key))
			}
		}
	}
	slices.SortFunc(locked, bytes.Compare)
	return locked
}

func (l *locks) resolve(attempt uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.byAttempt[attempt]; h != nil {
		for key := range h.keys {
			l.unlist(h, key)
		}
		delete(l.byAttempt, attempt)
		l.resolved = append(l.resolved, h)
	}
}

func (l *locks) unlist(h *holder, key string) {
	if l.byKey[key] = slices.DeleteFunc(l.byKey[key], func(other *holder) bool { return other == h }); len(l.byKey[key]) == 0 {
		delete(l.byKey, key)
	}
}

// committed follows the commit of a batch.
func (l *locks) committed() {
	if len(l.resolved) == 0 && l.kept == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.resolved {
		close(h.released)
	}
	if l.kept != nil {
		for _, h := range l.byAttempt {
			l.narrow(h, *l.kept)
		}
	}
	l.resolved, l.kept = nil, nil
	l.any.Store(len(l.byAttempt) > 0)
}

func (l *locks) narrow(h *holder, span keys.Span) {
	// Apply goes by the time, so it must be what a replica that loads the locks would find.
	h.Time = int64(Never)
	for key := range h.keys {
		if span.Contains([]byte(key)) {
			h.Time = min(h.Time, h.times[key])
		} else {
			delete(h.keys, key)
			l.unlist(h, key)
		}
	}
	close(h.released)
	if h.released = make(chan struct{}); len(h.keys) == 0 {
		delete(l.byAttempt, h.Attempt.Id)
	}
}

// blocker needs mu, or to be called by apply. It leaves out the resolved.
func (l *locks) blocker(c *Claim) *holder {
	for key, changes := range c.Keys {
		for _, h := range l.byKey[key] {
			if (changes || h.keys[key]) && (c.ReadsUpTo == 0 || entity.Ticks(h.Time) <= c.ReadsUpTo) {
				return h
			}
		}
	}
	if c.Within != nil {
		for _, h := range l.byAttempt {
			if h.blocks(c) {
				return h
			}
		}
	}
	return nil
}

// awaited is blocker for all but apply. It needs mu.
func (l *locks) awaited(c *Claim) *holder {
	if i := slices.IndexFunc(l.resolved, func(h *holder) bool { return c.ReadsUpTo != 0 && h.blocks(c) }); i >= 0 {
		return l.resolved[i]
	}
	return l.blocker(c)
}

// ifFree calls read, and returns true, unless a lock is in a claim's way. Apply takes no lock meanwhile.
func (l *locks) ifFree(c *Claim, read func()) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if c != nil && l.awaited(c) != nil {
		return false
	}
	read()
	return true
}

// isLockedOut reports, to apply, whether a lock is in a command's way.
func (m *Machine) isLockedOut(cmd *clusterpb.Command) bool {
	if len(m.locks.byAttempt) == 0 {
		return false
	}
	claim := ClaimOf(cmd)
	return claim != nil && m.locks.blocker(claim) != nil
}

// NarrowLocks forgets at once the locks outside a span. It is for a replay of a split, which has no readers to wait for the commit.
func (m *Machine) NarrowLocks(span keys.Span) {
	m.locks.kept = &span
	m.locks.committed()
}

// HasLocks reports whether the range has any.
func (m *Machine) HasLocks() bool { return m.locks.any.Load() }

// LockInWay returns nil if no lock is in a claim's way, and otherwise a channel that is closed when it is worth asking again.
func (m *Machine) LockInWay(c *Claim) <-chan struct{} {
	m.locks.mu.RLock()
	defer m.locks.mu.RUnlock()
	if h := m.locks.awaited(c); h != nil {
		return h.released
	}
	return nil
}

// Holders returns the attempts that have locks in the range.
func (m *Machine) Holders() (holders []Holder) {
	m.locks.mu.RLock()
	defer m.locks.mu.RUnlock()
	for _, h := range m.locks.byAttempt {
		holders = append(holders, h.Holder)
	}
	return holders
}

// OldestLock returns the least time of any lock, or Never.
func (m *Machine) OldestLock() entity.Ticks {
	oldest := Never
	for _, h := range m.Holders() {
		oldest = min(oldest, entity.Ticks(h.Time))
	}
	return oldest
}

// ResolveCost returns what applying an attempt's locks takes.
func (m *Machine) ResolveCost(attempt uint64) Cost {
	m.locks.mu.RLock()
	defer m.locks.mu.RUnlock()
	if h := m.locks.byAttempt[attempt]; h != nil {
		return Cost{Effects: h.cost}
	}
	return Cost{}
}
