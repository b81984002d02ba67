package consensus

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
)

// Lane names one of the connections between two nodes.
// They are apart so that a heartbeat never waits behind entries, nor entries behind a snapshot.
type Lane string

// The lanes.
const (
	ControlLane  Lane = "control"
	EntryLane    Lane = "entries"
	SnapshotLane Lane = "snapshots"
)

// Dialer returns the connection to a node on a lane, without waiting for it to be up.
type Dialer func(node string, lane Lane) (grpc.ClientConnInterface, error)

const (
	controlTimeout = 2 * time.Second
	entryTimeout   = 10 * time.Second
	// Heartbeats wait this long for those of other groups, which is what makes an idle range cheap.
	heartbeatLinger = 50 * time.Millisecond
)

type raftLink = multiplex.Link[*clusterpb.RaftCall, *clusterpb.RaftReply]

// Transport sends the Raft calls of all of a node's groups.
type Transport struct {
	backlog       backlog
	dial          Dialer
	lineage       *Lineage
	snapshotTurns *semaphore.Weighted
	snapshotRate  *rate.Limiter

	mu    sync.Mutex
	links map[route]*raftLink
}

type route struct {
	node string
	lane Lane
}

// NewTransport returns a Transport that sends snapshots at so many bytes a second in all.
// Its streams end when their connections close.
func NewTransport(dial Dialer, lineage *Lineage, snapshotRate int64) *Transport {
	return &Transport{
		dial: dial, lineage: lineage, links: make(map[route]*raftLink),
		snapshotTurns: semaphore.NewWeighted(maxSnapshotsOut), snapshotRate: rate.NewLimiter(rate.Limit(snapshotRate), SnapshotChunkBytes),
	}
}

func (t *Transport) call(ctx context.Context, call *clusterpb.RaftCall) (*clusterpb.RaftReply, error) {
	lane, timeout, linger := ControlLane, controlTimeout, time.Duration(0)
	if a := call.GetAppend(); isHeartbeat(a) {
		linger = heartbeatLinger
	} else if len(a.GetEntries()) > 0 {
		lane, timeout = EntryLane, entryTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link := t.link(route{call.To.Node, lane})
	call.Id = link.NewID()
	reply, err := link.Call(ctx, call, linger)
	if err == nil && reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return reply, err
}

// Greet exchanges frames with a node, for the sake of the Standing in them. The call is for no replica, and is refused.
func (t *Transport) Greet(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	link := t.link(route{node, ControlLane})
	_, _ = link.Call(ctx, &clusterpb.RaftCall{Id: link.NewID()}, 0)
}

func (t *Transport) link(r route) *raftLink {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links[r] == nil {
		t.links[r] = multiplex.NewLink(func(ctx context.Context) (ends multiplex.Stream[*clusterpb.RaftCall, *clusterpb.RaftReply], err error) {
			conn, err := t.dial(r.node, r.lane)
			if err != nil {
				return ends, err
			}
			stream, err := clusterpb.NewRaftServiceClient(conn).Exchange(ctx)
			peer := t.lineage.meet(r.node)
			ends.Send = func(calls []*clusterpb.RaftCall) error {
				return stream.Send(&clusterpb.ExchangeRequest{Calls: calls, Standing: peer.outgoing()})
			}
			ends.Recv = func() ([]*clusterpb.RaftReply, error) {
				frame, err := stream.Recv()
				if err == nil {
					err = peer.incoming(frame.Standing)
				}
				return frame.GetReplies(), err
			}
			return ends, err
		})
	}
	return t.links[r]
}
