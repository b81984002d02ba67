package clusterpb

import "time"

// DecisionLife is the least time for which a range remembers what became of a transaction.
const DecisionLife = 10 * time.Minute

// HoldLife is how long a range keeps its past for a backup that has stopped asking.
const HoldLife = 5 * time.Minute

// Writes returns a command's writes, which for a transaction are one for each table.
func (c *Command) Writes() []*Write {
	if write := c.GetWrite(); write != nil {
		return []*Write{write}
	}
	return c.GetTransact().GetWrites()
}

// Join returns what the parts of both ask. p may be nil.
func (p *Prepared) Join(other *Prepared) *Prepared {
	if p == nil {
		return other
	}
	return &Prepared{First: min(p.First, other.First), Last: max(p.Last, other.Last), Timestamp: max(p.Timestamp, other.Timestamp), Expiry: min(p.Expiry, other.Expiry)}
}

// Resolution returns what the locks of an attempt are sent, given what has become of its transaction.
func (o *Outcome) Resolution(attempt uint64) *Resolve {
	if o.GetCommitted().GetAttempt() == attempt {
		return o.Committed
	}
	return &Resolve{Attempt: attempt}
}

// Command returns the command that carries it.
func (r *Resolve) Command() *Command { return &Command{Kind: &Command_Resolve{Resolve: r}} }

// Command returns the command that carries it.
func (h *HoldPast) Command() *Command { return &Command{Kind: &Command_HoldPast{HoldPast: h}} }

// Command returns the command that carries it.
func (p *JournalPin) Command() *Command { return &Command{Kind: &Command_JournalPin{JournalPin: p}} }

// SettlesAt returns a time, or 0, at which a command leaves its range closed and without a lock from before.
func (c *Command) SettlesAt() int64 { return max(c.GetHoldPast().GetAt(), c.GetClose().GetAt()) }
