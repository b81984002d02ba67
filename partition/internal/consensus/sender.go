package consensus

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	// One call carries about this much. A larger append goes as several.
	maxAppendBytes = 4 << 20
	// How often to try a follower that fails while its node is up, and while it is down.
	redeliveryPause, downPause = 100 * time.Millisecond, 10 * time.Second
)

var errDeposed = errors.New("no longer leading that replica")

// sender is a group's outgoing side, as Raft's Transport.
type sender struct{ *Group }

func (s *sender) Consumer() <-chan raft.RPC     { return s.inbox }
func (s *sender) LocalAddr() raft.ServerAddress { return raft.ServerAddress(s.cfg.Self.Node) }

func (*sender) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte { return []byte(address) }
func (*sender) DecodePeer(address []byte) raft.ServerAddress                  { return raft.ServerAddress(address) }

// SetHeartbeatHandler ignores Raft's fast path for heartbeats, which races with its main loop.
func (*sender) SetHeartbeatHandler(func(raft.RPC)) {}

func (*sender) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (g *Group) call(ctx context.Context, to *clusterpb.Member, call *clusterpb.RaftCall) (*clusterpb.RaftReply, error) {
	call.RangeId, call.From, call.To = g.cfg.RangeID, g.cfg.Self, to
	return g.cfg.Transport.call(ctx, call)
}

func (g *Group) askTerm(ctx context.Context, to *clusterpb.Member, ask *clusterpb.AskTerm) (*clusterpb.RaftReply, error) {
	return g.call(ctx, to, &clusterpb.RaftCall{Kind: &clusterpb.RaftCall_AskTerm{AskTerm: ask}})
}

func (s *sender) AppendEntries(id raft.ServerID, node raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	// Raft's senders outlive its leadership, and go on reading a log that the next leader may be
	// rewriting. The term rises before that can begin, so entries read before this check are ours.
	// They outlive a follower's membership too. One that was sent a later merge would lack the range to absorb.
	to := memberAt(id, node)
	if !s.leads(to, req.Term) {
		return errDeposed
	}
	_, last := s.log.bounds()
	for _, part := range splitAppend(req) {
		reply, err := s.deliverAppend(to, req.Term, part)
		if err != nil {
			s.abandon(req.Term, to)
			return err
		}
		*resp = raft.AppendEntriesResponse{
			Term: reply.Term, LastLog: reply.LastIndex, Success: reply.Success, NoRetryBackoff: reply.NoRetryBackoff,
		}
		if !reply.Success {
			return nil
		}
		s.noteAppended(req.Term, to, part, last)
	}
	return nil
}

// deliverAppend waits for a follower that is down. If it failed instead, Raft would back off
// for up to 10 seconds, and sleep on after the follower was back.
func (s *sender) deliverAppend(to *clusterpb.Member, term uint64, part *clusterpb.Append) (*clusterpb.RaftReply, error) {
	for {
		// An earlier try may still be queued, so each has a message of its own.
		try := &clusterpb.Append{
			PreviousIndex: part.PreviousIndex, PreviousTerm: part.PreviousTerm, Entries: part.Entries, CommitIndex: part.CommitIndex,
			Essential: len(part.Entries) > 0 && s.needsFullFollower(), HeldByAll: s.heldByAll.Load(),
		}
		reply, err := s.sendAppend(to, term, try)
		if err == nil || errors.Is(err, errEntryGone) {
			return reply, err
		}
		s.followers.update(term, to, func(p *progress) { p.answering = false })
		peer := s.cfg.Transport.peer(to.Node)
		down, cancel := context.WithTimeout(s.ctx, downPause)
		wasDown := peer.down()
		_ = peer.changed.Until(down, func() bool { return !peer.down() })
		if cancel(); !wasDown && !wait.Pause(s.ctx, redeliveryPause) || s.ctx.Err() != nil || !s.leads(to, term) {
			return nil, err
		}
	}
}

// splitAppend cuts an append into calls of bounded size. It can't just be trimmed,
// because on success Raft credits the follower with every entry that it asked to send.
func splitAppend(req *raft.AppendEntriesRequest) []*clusterpb.Append {
	part := &clusterpb.Append{PreviousIndex: req.PrevLogEntry, PreviousTerm: req.PrevLogTerm}
	parts, bytes := []*clusterpb.Append{part}, 0
	for i, entry := range req.Entries {
		if i > 0 && bytes+len(entry.Data) > maxAppendBytes {
			part = &clusterpb.Append{PreviousIndex: entry.Index - 1, PreviousTerm: req.Entries[i-1].Term}
			parts, bytes = append(parts, part), 0
		}
		part.Entries = append(part.Entries, &clusterpb.Append_Entry{Term: entry.Term, Type: uint32(entry.Type), Data: entry.Data})
		bytes += len(entry.Data)
	}
	for _, part := range parts {
		// A follower commits up to its own last entry, even a stale one that this call doesn't vouch for.
		part.CommitIndex = min(req.LeaderCommitIndex, part.PreviousIndex+uint64(len(part.Entries)))
	}
	return parts
}

func (s *sender) RequestVote(id raft.ServerID, node raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	ballot := &clusterpb.Ballot{LastIndex: req.LastLogIndex, LastTerm: req.LastLogTerm, LeadershipTransfer: req.LeadershipTransfer}
	reply, err := s.call(s.ctx, memberAt(id, node), &clusterpb.RaftCall{Term: req.Term, Kind: &clusterpb.RaftCall_Vote{Vote: ballot}})
	resp.Term, resp.Granted = reply.GetTerm(), reply.GetSuccess()
	return err
}

func (s *sender) TimeoutNow(id raft.ServerID, node raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	_, err := s.call(s.ctx, memberAt(id, node), &clusterpb.RaftCall{Kind: &clusterpb.RaftCall_TimeoutNow{TimeoutNow: &clusterpb.TimeoutNow{}}})
	return err
}
