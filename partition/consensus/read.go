package consensus

import (
	"context"
	"time"

	"trestle/proto/clusterpb"
)

// readTimeout bounds one round of reads. A leader that can't finish in this time has likely lost its place.
const readTimeout = 2 * time.Second

// Read returns once the state machine holds every write that was acknowledged before the call.
// It fails with ErrNotLeader, or with the context's error.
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
	if !g.majorityWithin(ctx, term) || g.AwaitApplied(ctx, index) != nil {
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

// majorityWithin reports whether a majority of the voters has seen no term above the given one.
func (g *Group) majorityWithin(ctx context.Context, term uint64) bool {
	voters := g.voters()
	answers := make(chan bool, len(voters))
	for _, voter := range voters {
		if voter.Replica == g.cfg.Self.Replica {
			answers <- g.Term() <= term
			continue
		}
		go func() {
			call := &clusterpb.RaftCall{Kind: &clusterpb.RaftCall_AskTerm{AskTerm: &clusterpb.AskTerm{}}}
			reply, err := g.call(ctx, voter, call)
			answers <- err == nil && reply.Term <= term
		}()
	}
	agreed := 0
	for range voters {
		if <-answers {
			agreed++
		}
		if agreed > len(voters)/2 {
			return true
		}
	}
	return false
}
