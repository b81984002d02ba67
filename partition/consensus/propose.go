package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

const (
	// While an entry is being committed, further commands wait and then share the next, since an entry
	// costs far more than a command does. Only once they would fill one does a second go at the same time.
	maxEntriesInFlight = 2
	// An entry takes no more commands once it has this much. One command may be larger.
	entryBytes = 1 << 20
	// A group refuses commands while this much is waiting.
	maxWaitingBytes = 16 << 20
)

type proposal struct {
	command []byte
	done    chan struct{}
	outcome *clusterpb.Outcome
	err     error
}

type proposalQueue struct {
	mu         sync.Mutex
	waiting    []*proposal
	bytes      int
	committers int
}

// Propose commits a command and returns what applying it gave.
// It fails with ErrNotLeader, ErrBusy or ErrOutcomeUnknown.
func (g *Group) Propose(ctx context.Context, command []byte) (*clusterpb.Outcome, error) {
	if !g.IsLeader() {
		return nil, ErrNotLeader
	}
	p := &proposal{command: command, done: make(chan struct{})}
	admitted, needsCommitter := g.proposals.add(p)
	if !admitted {
		return nil, ErrBusy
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

func (q *proposalQueue) add(p *proposal) (admitted, needsCommitter bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= maxWaitingBytes {
		return false, false
	}
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+len(p.command)
	if q.committers == maxEntriesInFlight || q.committers > 0 && q.bytes < entryBytes {
		return true, false
	}
	q.committers++
	return true, true
}

// withdraw reports whether p was still waiting, in which case it will never be proposed.
func (q *proposalQueue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, p)
	if i >= 0 {
		q.waiting, q.bytes = slices.Delete(q.waiting, i, i+1), q.bytes-len(p.command)
	}
	return i >= 0
}

// take returns the proposals for one entry. If there are none, the calling committer must end.
func (q *proposalQueue) take() []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	count, bytes := 0, 0
	wanted := q.committers == 1 || q.bytes >= entryBytes
	for ; wanted && count < len(q.waiting) && bytes < entryBytes; count++ {
		bytes += len(q.waiting[count].command)
	}
	if count == 0 {
		q.committers--
	}
	taken := slices.Clone(q.waiting[:count])
	q.waiting, q.bytes = slices.Delete(q.waiting, 0, count), q.bytes-bytes
	return taken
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
		g.handover.observe(err)
		return nil, ErrNotLeader
	default:
		return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
}
