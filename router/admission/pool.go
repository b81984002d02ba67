// Package admission bounds the work that a node has in hand, and shares it fairly.
package admission

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/partition/errcode"
)

// Limits describes a Pool.
type Limits struct {
	// Capacity is in any unit that the Pool's users agree on. No one request may need more than half of it.
	Capacity int64
	// Each owner may have this many requests waiting, which need this much in all.
	MaxWaiting       int
	MaxWaitingAmount int64
	// MaxWait is how long a request waits before it is refused.
	MaxWait time.Duration
}

// Pool lends out a capacity. An owner may hold at most as much as it leaves free. So one owner gets half,
// each of n greedy ones gets 1/(n+1), and whatever they do there is room for a modest one.
type Pool struct {
	limits   Limits
	refusals atomic.Uint64

	mu     sync.Mutex
	free   int64
	owners map[string]*owner
	// queued is the owners that have requests waiting, the next to be served first.
	queued []*owner
}

type owner struct {
	name          string
	held          int64
	waiting       []*waiter
	waitingAmount int64
}

type waiter struct {
	amount   int64
	admitted chan struct{}
}

// NewPool returns a Pool with nothing lent.
func NewPool(limits Limits) *Pool {
	return &Pool{limits: limits, free: limits.Capacity, owners: make(map[string]*owner)}
}

// Ticket is a loan from a Pool. The zero Ticket is none.
type Ticket struct {
	pool   *Pool
	owner  *owner
	amount int64
}

// ErrFull is a Pool's only error.
var ErrFull = errcode.New(errcode.ServerBusy, "The server has too many requests in hand, and did not carry out this one. Try again later.")

func (p *Pool) refuse() error {
	p.refusals.Add(1)
	return ErrFull
}

// Admit waits its turn for an amount, or fails with ServerBusy.
func (p *Pool) Admit(ctx context.Context, name string, amount int64) (Ticket, error) {
	p.mu.Lock()
	o := p.owners[name]
	if o == nil {
		o = &owner{name: name}
		p.owners[name] = o
	}
	ticket := Ticket{p, o, amount}
	if len(o.waiting) == 0 && p.lend(o, amount) {
		p.mu.Unlock()
		return ticket, nil
	}
	if len(o.waiting) >= p.limits.MaxWaiting || o.waitingAmount+amount > p.limits.MaxWaitingAmount {
		p.tidy(o)
		p.mu.Unlock()
		return Ticket{}, p.refuse()
	}
	w := &waiter{amount, make(chan struct{})}
	if len(o.waiting) == 0 {
		p.queued = append(p.queued, o)
	}
	o.waiting, o.waitingAmount = append(o.waiting, w), o.waitingAmount+amount
	p.mu.Unlock()

	select {
	case <-w.admitted:
		return ticket, nil
	case <-ctx.Done():
	case <-time.After(p.limits.MaxWait):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(o.waiting, w)
	if i < 0 {
		return ticket, nil
	}
	o.waiting, o.waitingAmount = slices.Delete(o.waiting, i, i+1), o.waitingAmount-amount
	p.serveWaiting()
	p.tidy(o)
	return Ticket{}, p.refuse()
}

func (p *Pool) lend(o *owner, amount int64) bool {
	if o.held+amount > p.free-amount {
		return false
	}
	o.held, p.free = o.held+amount, p.free-amount
	return true
}

// serveWaiting admits one request of each owner in turn, for as long as any fits.
func (p *Pool) serveWaiting() {
	for refused := 0; refused < len(p.queued); {
		o := p.queued[0]
		p.queued = p.queued[1:]
		if len(o.waiting) == 0 {
			continue
		}
		if w := o.waiting[0]; p.lend(o, w.amount) {
			o.waiting, o.waitingAmount, refused = o.waiting[1:], o.waitingAmount-w.amount, 0
			close(w.admitted)
		} else {
			refused++
		}
		if len(o.waiting) > 0 {
			p.queued = append(p.queued, o)
		}
	}
}

func (p *Pool) tidy(o *owner) {
	if o.held == 0 && len(o.waiting) == 0 {
		delete(p.owners, o.name)
	}
}

// Grow adds to a loan without waiting, for memory that is already in use. Later requests wait instead.
// A negative amount gives back part of it.
func (t *Ticket) Grow(amount int64) {
	if t.pool == nil {
		return
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.amount, t.owner.held, t.pool.free = t.amount+amount, t.owner.held+amount, t.pool.free-amount
	if amount < 0 {
		t.pool.serveWaiting()
	}
}

// TryGrow adds to a loan if the owner's share has room at once, and otherwise fails with ServerBusy.
func (t *Ticket) TryGrow(amount int64) error {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	if !t.pool.lend(t.owner, amount) {
		return t.pool.refuse()
	}
	t.amount += amount
	return nil
}

// Release ends the loan.
func (t *Ticket) Release() {
	p := t.pool
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	t.owner.held, p.free, t.pool = t.owner.held-t.amount, p.free+t.amount, nil
	p.serveWaiting()
	p.tidy(t.owner)
}
