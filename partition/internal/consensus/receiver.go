package consensus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
)

const (
	// Raft queues thousands of committed entries for the state machine, whatever their size.
	// So a follower that has this many still to apply waits a while before it takes more.
	maxUnappliedEntries = 2 * maxAppendEntries
	unappliedTimeout    = time.Second
)

var errStopped = errors.New("the replica is stopped")

// receive is a group's incoming side.
func (g *Group) receive(ctx context.Context, call *clusterpb.RaftCall) (*clusterpb.RaftReply, error) {
	var request any
	switch kind := call.Kind.(type) {
	case *clusterpb.RaftCall_AskTerm:
		// Only a replica that still runs is sure to be the one that would vote.
		term := g.Term()
		if g.ctx.Err() != nil {
			return nil, errStopped
		}
		leads := g.leads(call.From, term)
		if leads && kind.AskTerm.Leaderless {
			g.pushCommitAfter(call.From, 0)
		}
		return &clusterpb.RaftReply{Term: term, Success: leads}, nil
	case *clusterpb.RaftCall_Append:
		if err := g.checkRoom(kind.Append); err != nil {
			return nil, err
		}
		if len(kind.Append.Entries) > 0 {
			g.heldByAll.Store(kind.Append.HeldByAll)
			g.letStateCatchUp(ctx)
		}
		if err := g.checkHistory(call.Term, kind.Append); err != nil {
			g.cfg.Fail(err)
			return nil, err
		}
		request = g.appendRequest(headerOf(call.From), call.Term, kind.Append)
	case *clusterpb.RaftCall_Vote:
		request = &raft.RequestVoteRequest{
			RPCHeader: g.candidateHeader(call.From, kind.Vote), Term: call.Term, LastLogIndex: kind.Vote.LastIndex, LastLogTerm: kind.Vote.LastTerm,
			// Without this, Raft refuses for the sake of the last leader that it heard of, however long ago.
			LeadershipTransfer: kind.Vote.LeadershipTransfer || g.Leader() == "",
		}
	case *clusterpb.RaftCall_PreVote:
		if g.leads(call.From, g.Term()) {
			g.pushCommitAfter(call.From, 0)
		}
		return &clusterpb.RaftReply{Term: g.Term(), Success: g.grantsPreVote(call.From, kind.PreVote)}, nil
	case *clusterpb.RaftCall_TimeoutNow:
		if g.handover.retiring.Load() {
			return nil, errStopped
		}
		g.Campaign()
		return &clusterpb.RaftReply{}, nil
	default:
		return nil, fmt.Errorf("unknown call %T", kind)
	}

	response, err := g.deliver(ctx, request)
	switch r := response.(type) {
	case *raft.AppendEntriesResponse:
		return &clusterpb.RaftReply{
			Term: r.Term, Success: r.Success, LastIndex: r.LastLog, NoRetryBackoff: r.NoRetryBackoff, ShortOfRoom: g.cfg.Transport.cfg.Room() >= RoomLow,
		}, err
	case *raft.RequestVoteResponse:
		if r.Granted {
			g.standBehind(call.From.Replica, candidacyTimeout)
		}
		return &clusterpb.RaftReply{Term: r.Term, Success: r.Granted}, err
	}
	return nil, err
}

func (g *Group) letStateCatchUp(ctx context.Context) {
	if committed := g.raft.CommitIndex(); committed > g.applied.Load()+maxUnappliedEntries {
		ctx, cancel := context.WithTimeout(ctx, unappliedTimeout)
		defer cancel()
		_ = g.AwaitApplied(ctx, committed-maxUnappliedEntries) // The wait only slows the leader.
	}
}

// checkHistory fails if a leader has another entry where this replica has a committed one. Raft rules that out, unless
// a majority has forgotten what it acknowledged. The replicas have then taken different paths, and can never be alike again.
func (g *Group) checkHistory(term uint64, a *clusterpb.Append) error {
	committed := max(g.applied.Load(), g.raft.CommitIndex())
	// If two logs agree on an entry, they agree on all before it.
	index, theirs := min(committed, a.PreviousIndex+uint64(len(a.Entries))), a.PreviousTerm
	switch {
	case index == 0 || index < a.PreviousIndex:
		return nil
	case index > a.PreviousIndex:
		theirs = a.Entries[index-a.PreviousIndex-1].Term
	}
	// Of an entry that is truncated, it is known only that its term was no later than the first one's that is left.
	first, _ := g.log.bounds()
	ours, found := g.log.entry(max(index, first))
	// The term is read last. Only a leader that is at least as new as the commit must have the entry.
	if found && (theirs > ours.Term || theirs < ours.Term && index >= first) && term >= g.Term() {
		return integrity.Damaged("entry %d of range %d is committed here, but its leader has another: this copy may hold writes that the other replicas have lost", index, g.cfg.RangeID)
	}
	return nil
}

// appendRequest converts an append, less any entries that this replica has applied and truncated.
// They are committed, so they match those of any leader whose term Raft accepts. Left in, they
// would be rejected, and the leader would search back through its whole log, one entry at a time.
func (g *Group) appendRequest(header raft.RPCHeader, term uint64, a *clusterpb.Append) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{
		RPCHeader: header, Term: term, PrevLogEntry: a.PreviousIndex, PrevLogTerm: a.PreviousTerm, LeaderCommitIndex: a.CommitIndex,
	}
	first, _ := g.log.bounds()
	for i, entry := range a.Entries {
		if index := a.PreviousIndex + 1 + uint64(i); index <= first {
			req.PrevLogEntry, req.PrevLogTerm = index, entry.Term
		} else {
			req.Entries = append(req.Entries, &raft.Log{Index: index, Term: entry.Term, Type: raft.LogType(entry.Type), Data: entry.Data})
		}
	}
	if req.PrevLogEntry < first {
		req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex = 0, 0, 0
	}
	return req
}

// deliver passes a request to Raft's main loop.
func (g *Group) deliver(ctx context.Context, request any) (any, error) {
	responses := make(chan raft.RPCResponse, 1)
	select {
	case g.inbox <- raft.RPC{Command: request, RespChan: responses}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-g.ctx.Done():
		return nil, errStopped
	}
	// The inbox has no buffer, so Raft has the request, and it always responds.
	response := <-responses
	return response.Response, response.Error
}
