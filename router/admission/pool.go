// Package admission bounds the work that a node has in hand, and shares it fairly.
package admission

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"trestle/proto/errcode"
	"trestle/proto/tracing"
)

// Limits describes a Pool. Amounts are in any unit that the Pool's users agree on.
type Limits struct {
	Capacity int64
	// A claim of up to Small never waits behind a larger one.
	Small int64
	// A group that would hold no more than Modest may go beyond its owner's share, and beyond the capacity by Spare.
	Modest, Spare int64
	// Queue is what the claims that wait may be holding in all. It is shared as the capacity is. With 0, none waits.
	Queue int64
	// MaxWait is how long a claim waits before it is refused.
	MaxWait time.Duration
}

// Claim asks a Pool for an amount.
type Claim struct {
	// Owner is an account, say, and Group one of its tables.
	Owner, Group string
	Amount       int64
	// Holding is what the claim takes up in the queue. It is at least 1.
	Holding int64
}

// Pool lends out a capacity. An owner may hold at most as much as it leaves free. So one owner gets half,
// each of n greedy ones gets 1/(n+1), and whatever they do there is room for another.
//
// Within an owner each group has its own queue, and one that holds little may borrow from the half that is
// left free. So a busy table doesn't hold up a quiet one, even in the same account.
type Pool struct {
	limits Limits
	queue  *Pool
	// name is the one in its metrics.
	name string
	// shortages counts the claims that have had to wait, or were refused.
	shortages, refusals, cuts atomic.Uint64

	mu      sync.Mutex
	free    int64
	owners  map[string]*owner
	groups  map[groupKey]*group
	sweepAt int
	// queued is the owners that have claims waiting, the next to be served first.
	queued []*owner
}

type owner struct {
	held   int64
	groups int
	// queued is the groups that have claims waiting.
	queued []*group
}

type groupKey struct {
	owner, name string
	large       bool
}

type group struct {
	key   groupKey
	owner *owner
	held  int64
	// users counts its tickets and its waiters.
	users   int
	waiting []*waiter
}

type waiter struct {
	amount int64
	// turn rises from one waiter to the next.
	turn     uint64
	admitted chan struct{}
}

// idleGroups is about how many groups are kept that hold nothing.
const idleGroups = 64

// newcomer is the turn of a claim that has not waited.
const newcomer = math.MaxUint64

// NewPool returns a Pool with nothing lent.
func NewPool(limits Limits) *Pool {
	p := &Pool{limits: limits, free: limits.Capacity, owners: make(map[string]*owner), groups: make(map[groupKey]*group)}
	if limits.Queue > 0 {
		p.queue = NewPool(Limits{Capacity: limits.Queue, Modest: limits.Queue / modestShare})
	}
	return p
}

// ErrFull is a Pool's only error.
var ErrFull = errcode.New(errcode.ServerBusy, "The server has too many requests in hand, and did not carry out this one. Try again later.")

// Refuse counts a claim that there was no room for, and returns ErrFull.
func (p *Pool) Refuse() error {
	p.refusals.Add(1)
	return ErrFull
}

// Admit waits its turn for a claim, or fails with ServerBusy.
func (p *Pool) Admit(ctx context.Context, claim Claim) (Ticket, error) {
	amount := p.capped(claim.Amount)
	p.mu.Lock()
	g := p.join(groupKey{claim.Owner, claim.Group, amount > p.limits.Small})
	ticket := Ticket{p, g, amount}
	if len(g.waiting) == 0 && p.allows(g, amount, newcomer) {
		p.lend(g, amount)
		p.mu.Unlock()
		return ticket, nil
	}
	w := &waiter{amount, p.shortages.Add(1), make(chan struct{})}
	queued, ok := p.enqueue(ctx, g, w, claim.Holding)
	p.mu.Unlock()
	if !ok {
		return Ticket{}, p.Refuse()
	}
	defer queued.Release()
	span := tracing.Start(ctx, "wait in queue")
	defer span.End()
	span.Set(attribute.String("trestle.queue", p.name))

	select {
	case <-w.admitted:
		return ticket, nil
	case <-ctx.Done():
	case <-time.After(p.limits.MaxWait):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(g.waiting, w)
	if i < 0 {
		return ticket, nil
	}
	p.dequeue(g, i)
	p.leave(g)
	p.serveWaiting()
	return Ticket{}, p.Refuse()
}

// Capacity returns that of the Pool's Limits.
func (p *Pool) Capacity() int64 { return p.limits.Capacity }

// capped lets through a claim that would never fit, though only one at a time.
func (p *Pool) capped(amount int64) int64 { return min(amount, max(1, p.limits.Capacity*3/8)) }

func (p *Pool) join(key groupKey) *group {
	g := p.groups[key]
	if g == nil {
		o := p.owners[key.owner]
		if o == nil {
			o = new(owner)
			p.owners[key.owner] = o
		}
		g = &group{key: key, owner: o}
		p.groups[key] = g
		o.groups++
	}
	g.users++
	return g
}

// leave keeps a group that falls idle, since its next request is likely to come soon. Now and then it drops all such.
func (p *Pool) leave(g *group) {
	if g.users--; g.users > 0 || len(p.groups) < p.sweepAt {
		return
	}
	for key, idle := range p.groups {
		if idle.users > 0 {
			continue
		}
		delete(p.groups, key)
		if idle.owner.groups--; idle.owner.groups == 0 {
			delete(p.owners, key.owner)
		}
	}
	p.sweepAt = 2*len(p.groups) + idleGroups
}

// enqueue gives a waiter room in the queue, or else takes it out of its group.
func (p *Pool) enqueue(ctx context.Context, g *group, w *waiter, holding int64) (queued Ticket, ok bool) {
	if p.queue != nil {
		queued, _ = p.queue.Admit(ctx, Claim{Owner: g.key.owner, Group: g.key.name, Amount: max(1, holding)})
	}
	if queued.group == nil {
		p.leave(g)
		return queued, false
	}
	if len(g.owner.queued) == 0 {
		p.queued = append(p.queued, g.owner)
	}
	if len(g.waiting) == 0 {
		g.owner.queued = append(g.owner.queued, g)
	}
	g.waiting = append(g.waiting, w)
	return queued, true
}

func (p *Pool) dequeue(g *group, i int) {
	if g.waiting = slices.Delete(g.waiting, i, i+1); len(g.waiting) == 0 {
		g.owner.queued = without(g.owner.queued, g)
	}
	if len(g.owner.queued) == 0 {
		p.queued = without(p.queued, g.owner)
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// allows reports whether a group may have an amount more. An owner's large claims are served in their order,
// or the largest would never find room.
func (p *Pool) allows(g *group, amount int64, turn uint64) bool {
	held, free := g.owner.held+amount, p.free-amount
	if g.held+amount <= p.limits.Modest {
		// Large claims may take the owner to two thirds of the capacity, and small ones to three quarters.
		free += p.limits.Spare
		return held <= 2*free || !g.key.large && held <= 3*free
	}
	isAhead := func(other *group) bool { return g.key.large && other.key.large && other.waiting[0].turn < turn }
	return held <= free && !slices.ContainsFunc(g.owner.queued, isAhead)
}

func (p *Pool) lend(g *group, amount int64) {
	g.held, g.owner.held, p.free = g.held+amount, g.owner.held+amount, p.free-amount
}

// serveWaiting admits one claim of each owner in turn, for as long as any fits.
func (p *Pool) serveWaiting() {
	for i := 0; i < len(p.queued); i++ {
		o := p.queued[i]
		next := slices.IndexFunc(o.queued, func(g *group) bool { return p.allows(g, g.waiting[0].amount, g.waiting[0].turn) })
		if next < 0 {
			continue
		}
		g := o.queued[next]
		p.lend(g, g.waiting[0].amount)
		close(g.waiting[0].admitted)
		o.queued, p.queued = append(without(o.queued, g), g), append(without(p.queued, o), o)
		p.dequeue(g, 0)
		i = -1
	}
}
