package consensus

import (
	"context"
	"errors"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/tracing"
)

// readTimeout bounds one round of reads. A leader that can't finish in this time has likely been replaced.
const readTimeout = 2 * time.Second

// witnessTimeout is how long a read waits for the first voters that it asks before it asks the rest.
const witnessTimeout = 10 * time.Millisecond

// Read returns once the state machine holds every write that was acknowledged before the call.
// It fails with ErrNotLeader or ErrBusy, or with the context's error.
//
// Raft's own VerifyLeader counts non-voters, and answers to heartbeats sent before the read, so
// it proves nothing. These steps do, in this order:
//
//  1. The leader has committed an entry in its term T, so its commit index covers earlier terms.
//  2. It notes its commit index.
//  3. A majority of voters then report no term above T. So no later leader had been elected
//     when the index was noted, and the index covered every acknowledged write.
//  4. The state machine reaches that index.
//
// Reads that arrive during a round share the next.
func (g *Group) Read(ctx context.Context) error {
	if !g.IsLeader() {
		return ErrNotLeader
	}
	if g.isSoleVoterAndCurrent() {
		return nil
	}
	defer tracing.Start(ctx, "read index").End()
	return g.reads.Do(ctx)
}

// isSoleVoterAndCurrent takes the same steps for a group of one, where none of them has to wait.
func (g *Group) isSoleVoterAndCurrent() bool {
	term, index := g.servingTerm.Load(), g.raft.CommitIndex()
	servers := g.raft.GetConfiguration().Configuration().Servers
	return len(servers) == 1 && string(servers[0].Address) == g.cfg.Self.Node &&
		g.Term() == term && g.applied.Load() >= index
}

func (g *Group) confirmReads() error {
	ctx, cancel := context.WithTimeout(g.ctx, readTimeout)
	defer cancel()

	term := g.servingTerm.Load()
	if term != g.Term() {
		entry, err := g.commit(ctx, nil)
		if err != nil {
			return ErrNotLeader
		}
		term = entry.Term
		g.servingTerm.Store(term)
	}
	index := g.raft.CommitIndex()
	var confirmed bool
	if g.lastWitness, confirmed = g.majorityWithin(ctx, term, g.voters(), g.lastWitness); !confirmed {
		return ErrNotLeader
	}
	// The majority has answered, so if time runs out now, this leader is only behind with applying.
	err := g.AwaitApplied(ctx, index)
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrBusy
	} else if err != nil {
		return ErrNotLeader
	}
	return nil
}

// AwaitApplied waits until the state machine has finished with the entry at index.
func (g *Group) AwaitApplied(ctx context.Context, index uint64) error {
	err := g.advanced.Until(ctx, func() bool { return g.applied.Load() >= index || g.ctx.Err() != nil })
	if err == nil && g.applied.Load() < index {
		return ErrNotLeader
	}
	return err
}

// majorityWithin reports whether a majority of some voters has seen no term above the given one, and which was the last to say so.
// It starts with as few as would do, an earlier call's witness first, and asks the rest if one fails or is slow.
func (g *Group) majorityWithin(ctx context.Context, term uint64, voters []*clusterpb.Member, witness uint64) (uint64, bool) {
	needed := len(voters)/2 + 1
	if clusterpb.FindReplica(voters, g.cfg.Self.Replica) != nil && g.Term() <= term {
		needed--
	}
	others := slices.DeleteFunc(voters, func(voter *clusterpb.Member) bool { return voter.Replica == g.cfg.Self.Replica })
	if i := slices.IndexFunc(others, func(voter *clusterpb.Member) bool { return voter.Replica == witness }); i > 0 {
		others[0], others[i] = others[i], others[0]
	}

	// An answer is the voter that agrees, or nil.
	answers, asked := make(chan *clusterpb.Member, len(others)), 0
	askUpTo := func(count int) {
		for ; asked < min(count, len(others)); asked++ {
			go func(voter *clusterpb.Member) {
				reply, err := g.askTerm(ctx, voter, &clusterpb.AskTerm{})
				if err != nil || reply.Term > term {
					voter = nil
				}
				answers <- voter
			}(others[asked])
		}
	}
	askUpTo(needed)
	slow := time.After(witnessTimeout)
	for answered := 0; needed > 0 && answered < len(others); {
		select {
		case voter := <-answers:
			if answered++; voter != nil {
				needed, witness = needed-1, voter.Replica
			} else {
				askUpTo(len(others))
			}
		case <-slow:
			askUpTo(len(others))
		}
	}
	return witness, needed == 0
}
