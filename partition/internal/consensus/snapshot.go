package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// Pair is one key of a snapshot, with its value.
type Pair = clusterpb.SnapshotRequest_Pair

// Snapshot is a fixed view of a state machine.
type Snapshot interface {
	State() *clusterpb.RangeState
	// Next returns the next few pairs in key order, or none at the end.
	Next() ([]*Pair, error)
	Close() error
}

const (
	// SnapshotChunkBytes is about how much Snapshot.Next should return.
	SnapshotChunkBytes = 256 << 10
	// A snapshot that makes no progress for this long is given up.
	snapshotStall = 30 * time.Second
	// A node sends this many snapshots at once. They share its rate.
	maxSnapshotsOut = 4
)

// snapshotStore shows Raft the state machine as if it were a stored snapshot.
type snapshotStore struct{ *Group }

func metaOf(state *clusterpb.RangeState) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: state.Index, Term: state.Term,
		Configuration: configurationOf(state.Range.Members), ConfigurationIndex: state.MembersIndex,
	}
}

// List tells a starting Raft where the state ends. Later, Raft only uses it to learn that there is one.
func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	if s.cfg.State == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(s.cfg.State)}, nil
}

// Open returns the state as it is now. Raft passes the reader, unread, to InstallSnapshot.
func (s snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.snapshotsOut.Add(1)
	snapshot, err := s.cfg.Machine.Snapshot()
	if err != nil {
		s.snapshotsOut.Add(-1)
		return nil, nil, err
	}
	return metaOf(snapshot.State()), &outgoingSnapshot{snapshot, s.Group}, nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errOwnSnapshots
}

type outgoingSnapshot struct {
	Snapshot
	group *Group
}

func (*outgoingSnapshot) Read([]byte) (int, error) { return 0, errOwnSnapshots }

func (o *outgoingSnapshot) Close() error {
	o.group.snapshotsOut.Add(-1)
	return o.Snapshot.Close()
}

func (s *sender) InstallSnapshot(id raft.ServerID, node raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) (err error) {
	to, snapshot := memberAt(id, node), data.(*outgoingSnapshot)
	defer func() {
		if err != nil {
			s.abandon(req.Term, to)
		}
	}()
	state := snapshot.State()
	if !s.leads(to, req.Term) {
		return errDeposed
	}
	// A replica whose state leaves it out would take itself for removed.
	if clusterpb.FindReplica(state.Range.Members, to.Replica) == nil {
		return fmt.Errorf("the entry that adds replica %d is not applied yet", to.Replica)
	}
	s.followers.update(req.Term, to, func(p *progress) { p.snapshotting, p.abandoned = true, false })
	defer s.followers.update(req.Term, to, func(p *progress) { p.snapshotting = false })
	term, err := s.cfg.Transport.sendSnapshot(s.ctx, &clusterpb.SnapshotRequest_Header{To: to, Term: req.Term, State: state}, snapshot)
	if err != nil {
		s.cfg.Metrics.snapshotsFailed.Inc()
		s.cfg.Logger.Info("snapshot not delivered", "to", to.Node, "error", err)
		return err
	}
	s.cfg.Metrics.snapshotsSent.Inc()
	resp.Term, resp.Success = term, term <= req.Term
	if resp.Success {
		s.followers.update(req.Term, to, func(p *progress) {
			p.match, p.matchTerm, p.told, p.answering, p.snapshotAt = state.Index, state.Term, state.Index, true, time.Now()
		})
	}
	return nil
}

func (t *Transport) sendSnapshot(ctx context.Context, header *clusterpb.SnapshotRequest_Header, snapshot Snapshot) (term uint64, err error) {
	conn, err := t.cfg.Dial(header.To.Node, SnapshotLane)
	if err != nil {
		return 0, err
	}
	if err := t.snapshotTurns.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer t.snapshotTurns.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(snapshotStall, cancel)
	defer watchdog.Stop()

	stream, err := clusterpb.NewRaftServiceClient(conn).Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	for chunk := (&clusterpb.SnapshotRequest{Header: header}); ; {
		// EOF means that the receiver has answered early.
		if err := stream.Send(chunk); errors.Is(err, io.EOF) || err == nil && chunk.Last {
			break
		} else if err != nil {
			return 0, err
		}
		watchdog.Stop()
		if err := t.pace(ctx, chunk.SizeVT()); err != nil {
			return 0, err
		}
		watchdog.Reset(snapshotStall)
		pairs, err := snapshot.Next()
		if err != nil {
			return 0, err
		}
		chunk = &clusterpb.SnapshotRequest{Pairs: pairs, Last: len(pairs) == 0}
	}
	response, err := stream.CloseAndRecv()
	return response.GetTerm(), err
}

// pace waits until the node's rate allows for bytes that it has sent.
func (t *Transport) pace(ctx context.Context, bytes int) error {
	for ; bytes > 0; bytes -= SnapshotChunkBytes {
		if err := t.snapshotRate.WaitN(ctx, min(bytes, SnapshotChunkBytes)); err != nil {
			return err
		}
	}
	return nil
}
