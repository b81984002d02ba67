package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// Raft only holds the vote itself, when it is sent a TimeoutNow. The pre-vote that keeps a replica from disturbing
// a leader that the others still hear is held here, because Raft would judge that by its own timers.
const (
	// turnLength is how long each voter leaves to the one before it.
	turnLength = 60 * time.Millisecond
	// candidacyTimeout is how long a first candidacy is left to run.
	candidacyTimeout = 400 * time.Millisecond
)

// election is the one that this replica last took part in.
type election struct {
	// candidate may be this replica. Until the election ends, the replica starts no other.
	candidate uint64
	ends      time.Time
}

func (g *Group) electionEnds() time.Time { return g.election.Load().ends }

func (g *Group) standBehind(candidate uint64, length time.Duration) {
	g.election.Store(&election{candidate, time.Now().Add(length)})
}

// turn returns how long to leave to the other voters. Ranges differ in who goes first, which spreads the leaders.
func (g *Group) turn() time.Duration {
	voters := slices.DeleteFunc(g.voters(), g.isDown)
	at := slices.IndexFunc(voters, func(voter *clusterpb.Member) bool { return voter.Replica == g.cfg.Self.Replica })
	if at < 0 {
		return 0
	}
	return turnLength * time.Duration((uint64(at)+g.cfg.RangeID)%uint64(len(voters)))
}

func (g *Group) mayCampaign() bool {
	return !g.handover.retiring.Load() && !g.IsLeader() && clusterpb.FindReplica(g.voters(), g.cfg.Self.Replica) != nil
}

// Campaign starts an election now, with no pre-vote, if this replica is a voter and has not just started one.
// No read relies on a lease, so an early election can cost time but never correctness.
func (g *Group) Campaign() {
	if e := g.election.Load(); e.candidate != g.cfg.Self.Replica || g.Leader() != "" || time.Now().After(e.ends) {
		// The other members of a new range may take this long to open it.
		g.campaign(openingGrace)
	}
}

func (g *Group) campaign(timeout time.Duration) {
	if !g.mayCampaign() {
		return
	}
	g.standBehind(g.cfg.Self.Replica, timeout)
	// Raft stays a candidate after it has lost, even while it follows the winner, and then ignores a TimeoutNow.
	if g.raft.State() == raft.Candidate {
		g.raiseTerm(g.Term() + 1)
	}
	_, _ = g.deliver(g.ctx, &raft.TimeoutNowRequest{RPCHeader: headerOf(g.cfg.Self)}) // It fails only once stopped.
}

// raiseTerm makes the replica a follower in a term, unless it has reached that. A higher term is always safe.
// The only way to tell Raft of one is a request for its vote, which it refuses since the candidate's log is empty.
func (g *Group) raiseTerm(term uint64) {
	if term > g.Term() {
		header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(g.cfg.Self.Node)}
		_, _ = g.deliver(g.ctx, &raft.RequestVoteRequest{RPCHeader: header, Term: term, LeadershipTransfer: true})
	}
}

// winsPreVote reports whether a majority has no leader either, and would vote for this replica.
func (g *Group) winsPreVote() bool {
	ctx, cancel := context.WithTimeout(g.ctx, askTimeout)
	defer cancel()
	began, term, ballot := g.election.Load(), g.Term(), g.log.ballot()
	others := slices.DeleteFunc(g.others(), func(member *clusterpb.Member) bool { return !member.Voter })
	needed := (len(others) + 1) / 2
	others = slices.DeleteFunc(others, g.isDown)
	replies := make(chan *clusterpb.RaftReply, len(others))
	for _, voter := range others {
		go func() {
			reply, _ := g.call(ctx, voter, &clusterpb.RaftCall{Term: term + 1, Kind: &clusterpb.RaftCall_PreVote{PreVote: ballot}})
			replies <- reply
		}()
	}
	for answered := 0; needed > 0 && answered < len(others); answered++ {
		reply := <-replies
		// A voter of version 3 gives the proposed term back.
		if reply.GetTerm() > term+1 {
			g.raiseTerm(reply.Term)
			return false
		}
		if reply.GetSuccess() {
			needed--
		}
	}
	// Of two replicas that have granted each other's pre-votes, the one with the lower id goes ahead.
	latest := g.election.Load()
	return needed == 0 && g.Leader() == "" && g.Term() == term && (latest == began || latest.candidate > g.cfg.Self.Replica)
}

func (g *Group) grantsPreVote(from *clusterpb.Member, ballot *clusterpb.Ballot) bool {
	ahead, e := compareBallots(ballot, g.log.ballot()), g.election.Load()
	voters := g.voters()
	switch leader := g.Leader(); {
	case ahead < 0, leader != "" && leader != from.Node:
		return false
	case ahead > 0:
	case len(voters) > 0 && clusterpb.FindReplica(voters, from.Replica) == nil, e.candidate == g.cfg.Self.Replica && time.Now().Before(e.ends):
		return false
	}
	g.standBehind(from.Replica, candidacyTimeout)
	return true
}

// ballot describes the log's last entry.
func (l *raftLog) ballot() *clusterpb.Ballot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &clusterpb.Ballot{LastIndex: l.last, LastTerm: l.lastTerm}
}

func compareBallots(a, b *clusterpb.Ballot) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex))
}

// candidateHeader has Raft hear a candidate that this replica doesn't know for a voter, if the candidate's log is ahead.
//
// Raft refuses it, though the entry that made it a voter may be among those that this replica lacks. If the leader is
// then lost, neither can ever be elected. The Raft paper has a voter answer whoever asks. The library records a vote by
// the candidate's address, and uses its id for nothing but that refusal, so the id of a known voter stands in.
func (g *Group) candidateHeader(from *clusterpb.Member, ballot *clusterpb.Ballot) raft.RPCHeader {
	header, voters := headerOf(from), g.voters()
	if len(voters) == 0 || clusterpb.FindReplica(voters, from.GetReplica()) != nil {
		return header
	}
	if compareBallots(ballot, g.log.ballot()) > 0 {
		header.ID = []byte(serverID(voters[0].Replica))
	}
	return header
}
