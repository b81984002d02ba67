package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/proto/tracing"
)

const (
	// While an entry is being committed, further commands wait and then share the next, since an entry
	// costs far more than a command does. Only once they would fill one does a second go at the same time.
	maxEntriesInFlight = 2
	// An entry takes no more commands once it has this much. One command may be larger.
	entryBytes = 1 << 20
	// Nor does it once they cost this much to apply, which every command behind them has to wait for.
	entryCost = 2 << 20
	// A group refuses commands while this much is waiting.
	maxWaitingBytes = 16 << 20
)

// charge says whose a command is, and what applying it costs, in bytes.
type charge struct {
	flow uint64
	cost int
}

type chargeKey struct{}

// WithCost tells Propose what applying a command costs, if that is more than its size. The flows that have commands
// waiting share each entry equally by cost.
func WithCost(ctx context.Context, flow uint64, cost int) context.Context {
	return context.WithValue(ctx, chargeKey{}, charge{flow, cost})
}

type leisureKey struct{}

// leisureTime is the longest that a command waits for another to share an entry with.
const leisureTime = 20 * time.Millisecond

// AtLeisure tells Propose that a command needs no entry of its own unless hurry is closed, or no other comes soon.
func AtLeisure(ctx context.Context, hurry <-chan struct{}) context.Context {
	return context.WithValue(ctx, leisureKey{}, hurry)
}

type proposal struct {
	command []byte
	charge
	done    chan struct{}
	outcome *clusterpb.Outcome
	err     error
}

type proposalQueue struct {
	mu          sync.Mutex
	waiting     []*proposal
	bytes, cost int
	committers  int
}

// Propose commits a command and returns what applying it gave.
// It fails with ErrNotLeader, ErrBusy or ErrOutcomeUnknown.
func (g *Group) Propose(ctx context.Context, command []byte) (*clusterpb.Outcome, error) {
	if !g.IsLeader() {
		return nil, ErrNotLeader
	}
	defer tracing.Start(ctx, "raft commit").End()
	p := &proposal{command: command, done: make(chan struct{})}
	p.charge, _ = ctx.Value(chargeKey{}).(charge)
	p.cost = max(p.cost, len(command))
	hurry, _ := ctx.Value(leisureKey{}).(<-chan struct{})
	admitted, needsCommitter := g.proposals.add(p, hurry == nil)
	if !admitted {
		return nil, ErrBusy
	}
	if hurry != nil {
		select {
		case <-p.done:
			return p.outcome, p.err
		case <-hurry:
		case <-time.After(leisureTime):
		}
		needsCommitter = g.proposals.urge()
	}
	if needsCommitter {
		go g.commitWaiting()
	}
	select {
	case <-p.done:
		return p.outcome, p.err
	case <-ctx.Done():
		if g.proposals.withdraw(p) {
			return nil, ErrBusy
		}
		return nil, ErrOutcomeUnknown
	}
}

func (q *proposalQueue) add(p *proposal, urgent bool) (admitted, needsCommitter bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxWaitingBytes {
		return false, false
	}
	q.waiting, q.bytes, q.cost = append(q.waiting, p), q.bytes+len(p.command), q.cost+p.cost
	return true, urgent && q.addCommitter()
}

func (q *proposalQueue) urge() (needsCommitter bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 0 && q.addCommitter()
}

// addCommitter needs q.mu.
func (q *proposalQueue) addCommitter() bool {
	if q.committers == maxEntriesInFlight || q.committers > 0 && !fillsEntry(q.bytes, q.cost) {
		return false
	}
	q.committers++
	return true
}

// withdraw reports whether p was still waiting, in which case it will never be proposed.
func (q *proposalQueue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, p)
	if i >= 0 {
		q.waiting, q.bytes, q.cost = slices.Delete(q.waiting, i, i+1), q.bytes-len(p.command), q.cost-p.cost
	}
	return i >= 0
}

// take returns the proposals for one entry. If there are none, the calling committer must end.
func (q *proposalQueue) take() []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	full := fillsEntry(q.bytes, q.cost)
	if len(q.waiting) == 0 || q.committers > 1 && !full {
		q.committers--
		return nil
	}
	taken := q.waiting
	if q.waiting = nil; full {
		taken, q.waiting = fairShare(taken)
	}
	for _, p := range taken {
		q.bytes, q.cost = q.bytes-len(p.command), q.cost-p.cost
	}
	return taken
}

func fillsEntry(bytes, cost int) bool { return bytes >= entryBytes || cost >= entryCost }

// fairShare chooses one entry's proposals: those with the least cost up to them in their own flows, and then the oldest,
// so that none waits for ever. Both lists stay in order of arrival.
func fairShare(waiting []*proposal) (taken, left []*proposal) {
	upTo, byFlow := make(map[*proposal]int, len(waiting)), make(map[uint64]int)
	for _, p := range waiting {
		byFlow[p.flow] += p.cost
		upTo[p] = byFlow[p.flow]
	}
	chosen, bytes, cost := map[*proposal]bool{waiting[0]: true}, 0, 0
	for _, p := range slices.SortedStableFunc(slices.Values(waiting), func(a, b *proposal) int { return upTo[a] - upTo[b] }) {
		if bytes, cost = bytes+len(p.command), cost+p.cost; fillsEntry(bytes, cost) {
			break
		}
		chosen[p] = true
	}
	for _, p := range waiting {
		if chosen[p] {
			taken = append(taken, p)
		} else {
			left = append(left, p)
		}
	}
	return taken, left
}

func (g *Group) commitWaiting() {
	for taken := g.proposals.take(); len(taken) > 0; taken = g.proposals.take() {
		commands := make([][]byte, len(taken))
		for i, p := range taken {
			commands[i] = p.command
		}
		entry, err := g.commit(g.ctx, commands)
		for i, p := range taken {
			if p.err = err; err == nil {
				p.outcome = entry.Outcomes[i]
			}
			close(p.done)
		}
	}
}

// commit appends one entry, which may be empty, and waits until it is applied here.
func (g *Group) commit(ctx context.Context, commands [][]byte) (*Entry, error) {
	if g.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	data, err := (&clusterpb.Proposals{Commands: commands}).MarshalVT()
	if err != nil {
		return nil, err
	}
	future := g.raft.Apply(data, 0)
	switch err := g.wait(ctx, future); {
	case err == nil:
		return future.Response().(*Entry), nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		// Raft gives these two only before it appends.
		g.checkWedged(err)
		return nil, ErrNotLeader
	default:
		return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
}
