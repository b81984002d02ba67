package consensus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// campaignStagger is how long each follower of a dead leader leaves to the one before it.
const campaignStagger = 200 * time.Millisecond

// LeaderGone tells the replica that a node's process is gone. If that node led the group, its
// followers campaign in turn rather than wait until it is taken for silent: the first may have too short a log.
func (g *Group) LeaderGone(node string) {
	if leader, _ := g.raft.LeaderWithID(); string(leader) != node {
		return
	}
	var turn time.Duration
	for _, voter := range g.voters() {
		if voter.Node != node && voter.Replica < g.cfg.Self.Replica {
			turn += campaignStagger
		}
	}
	time.AfterFunc(turn, func() {
		if leader := g.Leader(); (leader == node || leader == "") && time.Now().After(g.electionEnds()) {
			g.Campaign()
		}
	})
}

const (
	// Raft refuses commands during a transfer, and only the end of its leadership ends one that gets nowhere.
	transferTimeout = 2 * time.Second
	// A transfer that outlasts that too has stuck, and never will end.
	wedgedAfter = 5 * time.Second
)

// handover is the state of a replica's attempts to give up leading.
type handover struct {
	// mu is held during a transfer.
	mu        sync.Mutex
	startedAt atomic.Pointer[time.Time]
	wedged    atomic.Bool
	retiring  atomic.Bool
}

// checkWedged looks at any error from Raft for the sign of a transfer that has stuck.
func (g *Group) checkWedged(err error) {
	startedAt := g.handover.startedAt.Load()
	if errors.Is(err, raft.ErrLeadershipTransferInProgress) && startedAt != nil && time.Since(*startedAt) > wedgedAfter && !g.handover.wedged.Swap(true) {
		g.cfg.Events.Wedged()
	}
}

// Transfer hands leadership to a voter that has caught up.
func (g *Group) Transfer(to *clusterpb.Member) error {
	h := &g.handover
	if !h.mu.TryLock() {
		return ErrBusy
	}
	defer h.mu.Unlock()
	if !g.IsLeader() {
		return ErrNotLeader
	}
	if clusterpb.FindReplica(g.voters(), to.Replica) == nil || !g.followerReport(to).CaughtUp {
		return fmt.Errorf("replica %d is not a voter that has caught up", to.Replica)
	}
	ctx, cancel := context.WithTimeout(g.ctx, transferTimeout)
	defer cancel()
	now, term := time.Now(), g.Term()
	earlier := h.startedAt.Swap(&now)
	err := g.wait(ctx, g.raft.LeadershipTransferToServer(serverID(to.Replica), raft.ServerAddress(to.Node)))
	if errors.Is(err, raft.ErrLeadershipTransferInProgress) {
		h.startedAt.Store(earlier)
		g.checkWedged(err)
	} else if errors.Is(err, context.DeadlineExceeded) {
		go g.raiseTerm(term + 1)
	}
	return err
}

// Retire hands leadership to any voter that will take it, and declines to be handed it again.
// It reports false if the replica still leads although the group has other voters.
func (g *Group) Retire(ctx context.Context) bool {
	g.handover.retiring.Store(true)
	voters := g.voters()
	// Each range starts with a different voter, which spreads a node's leaderships over the rest.
	for i := range voters {
		voter := voters[(g.cfg.RangeID+uint64(i))%uint64(len(voters))]
		if g.IsLeader() && ctx.Err() == nil && voter.Replica != g.cfg.Self.Replica {
			_ = g.Transfer(voter) // The next voter is tried.
		}
	}
	return !g.IsLeader() || len(voters) == 1
}
