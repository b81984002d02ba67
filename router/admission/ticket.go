package admission

import "context"

// Ticket is a loan from a Pool. The zero Ticket is none, and has room for anything.
type Ticket struct {
	pool   *Pool
	group  *group // Nil once the loan has ended.
	amount int64
}

// Hope raises a loan to an amount that would be useful, if there is room at once and nobody is waiting for it.
func (t *Ticket) Hope(amount int64) bool { return t.raise(amount, false) }

// Need raises a loan to an amount, if there is room at once. It goes ahead of those that wait, so it is for work
// that would otherwise have to be done again.
func (t *Ticket) Need(amount int64) bool { return t.raise(amount, true) }

func (t *Ticket) raise(amount int64, urgent bool) bool {
	if t.group == nil || amount <= t.amount {
		return true
	}
	p := t.pool
	amount = max(t.amount, p.capped(amount))
	p.mu.Lock()
	defer p.mu.Unlock()
	from, to := t.group, p.join(groupKey{t.group.key.owner, t.group.key.name, amount > p.limits.Small})
	p.lend(from, -t.amount)
	ok := amount == t.amount || urgent && p.allows(to, amount, 0) || len(to.waiting) == 0 && p.allows(to, amount, newcomer)
	if ok {
		t.group, t.amount, to = to, amount, from
	}
	p.lend(t.group, t.amount)
	p.leave(to)
	if t.group != from {
		p.serveWaiting()
	}
	return ok
}

// Await ends a loan and waits for another. If it kept what it has, loans could wait for each other.
// So the caller first drops whatever it can, and says what it is still holding.
func (t *Ticket) Await(ctx context.Context, amount, holding int64) (err error) {
	if t.group == nil {
		return nil
	}
	claim := Claim{Owner: t.group.key.owner, Group: t.group.key.name, Amount: amount, Holding: holding}
	t.Release()
	*t, err = t.pool.Admit(ctx, claim)
	return err
}

// Set makes a loan an amount, whether there is room or not. It is for memory that is in use already.
func (t *Ticket) Set(amount int64) {
	if t.group == nil || amount == t.amount {
		return
	}
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lend(t.group, amount-t.amount)
	t.amount = amount
	p.serveWaiting()
}

// Amount returns the size of the loan.
func (t *Ticket) Amount() int64 { return t.amount }

// Release ends the loan.
func (t *Ticket) Release() {
	p, g := t.pool, t.group
	if g == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lend(g, -t.amount)
	t.group, t.amount = nil, 0
	p.leave(g)
	p.serveWaiting()
}
