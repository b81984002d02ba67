package consensus

import (
	"cmp"
	"errors"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// These make up for two faults in the elections of hashicorp/raft v1.7.3.

var errStaleQuorum = errors.New("the log has changed since the pre-vote")

// candidacy is a pre-vote that this replica has asked for.
type candidacy struct{ term, lastIndex, lastTerm uint64 }

// checkQuorumIsCurrent refuses to ask for a vote that Raft might count against too small a quorum.
//
// Raft works out its quorum before the pre-vote, and asks the voters that it has after it. A candidate that gets a
// TimeoutNow in between no longer steps down for a leader's entries, and so can take new voters meanwhile. Campaign looks
// before it sends one, but can be overtaken. Without votes the election times out, and the next one counts afresh.
func (g *Group) checkQuorumIsCurrent(req *raft.RequestVoteRequest) error {
	if began := g.preVote.Load(); began != nil && began.term == req.Term && *began != (candidacy{req.Term, req.LastLogIndex, req.LastLogTerm}) {
		return errStaleQuorum
	}
	return nil
}

// forgetEndedPreVote keeps a pre-vote that came to nothing from spoiling a later campaign for the same term.
func (g *Group) forgetEndedPreVote() {
	if began := g.preVote.Load(); began != nil && g.raft.State() == raft.Follower {
		g.preVote.CompareAndSwap(began, nil)
	}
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
	_, index := g.log.bounds()
	last, _ := g.log.entry(index)
	if cmp.Or(cmp.Compare(ballot.LastTerm, last.Term), cmp.Compare(ballot.LastIndex, index)) > 0 {
		header.ID = []byte(serverID(voters[0].Replica))
	}
	return header
}
