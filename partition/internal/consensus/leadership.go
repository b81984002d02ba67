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

// Campaign starts an election now, if this replica is a voter and a follower.
// No read relies on a lease, so an early election can cost time but never correctness.
func (g *Group) Campaign() {
	if g.handover.retiring.Load() || g.raft.State() != raft.Follower || clusterpb.FindReplica(g.voters(), g.cfg.Self.Replica) == nil {
		return
	}
	_, _ = g.deliver(g.ctx, &raft.TimeoutNowRequest{RPCHeader: headerOf(g.cfg.Self)}) // It fails only once stopped.
}

// campaignStagger is how long each follower of a dead leader leaves to the one before it.
const campaignStagger = 200 * time.Millisecond

// LeaderGone tells the replica that a node's process is gone. If that node led the group, its
// followers campaign in turn rather than wait out a timeout: the first may have too short a log.
func (g *Group) LeaderGone(node string) {
	if g.Leader() != node {
		return
	}
	var turn time.Duration
	for _, voter := range g.voters() {
		if voter.Node != node && voter.Replica < g.cfg.Self.Replica {
			turn += campaignStagger
		}
	}
	time.AfterFunc(turn, func() {
		if leader := g.Leader(); leader == node || leader == "" {
			g.Campaign()
		}
	})
}

// Raft gives up a transfer after two election timeouts. One that lasts this long never will end.
const wedgedAfter = 5 * time.Second

// handover is the state of a replica's attempts to give up leading.
type handover struct {
	// mu is held during a transfer.
	mu        sync.Mutex
	startedAt atomic.Pointer[time.Time]
	wedged    atomic.Bool
	retiring  atomic.Bool
}

// observe looks at any error from Raft for the sign of a transfer that has stuck.
func (h *handover) observe(err error) {
	if startedAt := h.startedAt.Load(); errors.Is(err, raft.ErrLeadershipTransferInProgress) && startedAt != nil && time.Since(*startedAt) > wedgedAfter {
		h.wedged.Store(true)
	}
}

// Wedged reports whether a transfer has stuck, after which Raft refuses all commands until it is opened again.
func (g *Group) Wedged() bool { return g.handover.wedged.Load() }

// Transfer hands leadership to a voter that has caught up.
func (g *Group) Transfer(ctx context.Context, to *clusterpb.Member) error {
	h := &g.handover
	if !h.mu.TryLock() {
		return ErrBusy
	}
	defer h.mu.Unlock()
	if !g.IsLeader() {
		return ErrNotLeader
	}
	if clusterpb.FindReplica(g.voters(), to.Replica) == nil || !g.followerReport(to.Replica).CaughtUp {
		return fmt.Errorf("replica %d is not a voter that has caught up", to.Replica)
	}
	now := time.Now()
	earlier := h.startedAt.Swap(&now)
	err := g.wait(ctx, g.raft.LeadershipTransferToServer(serverID(to.Replica), raft.ServerAddress(to.Node)))
	if errors.Is(err, raft.ErrLeadershipTransferInProgress) {
		h.startedAt.Store(earlier)
		h.observe(err)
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
		if g.IsLeader() && voter.Replica != g.cfg.Self.Replica {
			_ = g.Transfer(ctx, voter) // The next voter is tried.
		}
	}
	return !g.IsLeader() || len(voters) == 1
}
