package consensus

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
)

// Lane names one of the connections between two nodes.
// They are apart so that a ping or a vote never waits behind entries, nor entries behind a snapshot.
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
)

type raftLink = multiplex.Link[*clusterpb.RaftCall, *clusterpb.RaftReply]

// TransportConfig describes a node's way to the others.
type TransportConfig struct {
	Dial    Dialer
	Lineage *Lineage
	Room    func() Room
	// SnapshotRate is the bytes a second at which the node sends snapshots, in all.
	SnapshotRate int64
}

// Transport sends the Raft calls of all of a node's groups, and watches the other nodes for them.
type Transport struct {
	cfg TransportConfig
	ctx context.Context

	backlog       backlog
	snapshotTurns *semaphore.Weighted
	snapshotRate  *rate.Limiter

	// groups has each running *Group as a key, and peers a *peer for each node's id.
	groups, peers sync.Map
	// epoch starts at random, and rises whenever a group stops leading one of its members.
	epoch                           atomic.Uint64
	stalledWrites, peersShortOfRoom atomic.Int32
	// pauses rises when the node has stood still for so long that others may have taken it for silent.
	pauses atomic.Uint64

	mu    sync.Mutex
	links map[route]*raftLink
}

type route struct {
	node string
	lane Lane
}

// NewTransport returns a Transport that watches other nodes until ctx ends. Its streams end when their connections close.
func NewTransport(ctx context.Context, cfg TransportConfig) *Transport {
	t := &Transport{
		cfg: cfg, ctx: ctx, links: make(map[route]*raftLink),
		snapshotTurns: semaphore.NewWeighted(maxSnapshotsOut), snapshotRate: rate.NewLimiter(rate.Limit(cfg.SnapshotRate), SnapshotChunkBytes),
	}
	t.epoch.Store(rand.Uint64())
	return t
}

// refusedError is the answer of a node whose replica could not take a call.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func (t *Transport) call(ctx context.Context, call *clusterpb.RaftCall) (*clusterpb.RaftReply, error) {
	lane, timeout := ControlLane, controlTimeout
	if len(call.GetAppend().GetEntries()) > 0 {
		lane, timeout = EntryLane, entryTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link := t.link(route{call.To.Node, lane})
	call.Id = link.NewID()
	reply, err := link.Call(ctx, call)
	if err != nil {
		return nil, err
	}
	if reply.Error != "" {
		return nil, refusedError(reply.Error)
	}
	if call.GetAppend() != nil {
		if p := t.peer(call.To.Node); p.version3.Load() {
			t.noteRoom(p, reply.ShortOfRoom)
		}
	}
	return reply, nil
}

// Ping exchanges frames with a node, for the sake of the Standing in them. The call is for no replica, and is refused.
func (t *Transport) Ping(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	link := t.link(route{node, ControlLane})
	_, _ = link.Call(ctx, &clusterpb.RaftCall{Id: link.NewID()})
}

func (t *Transport) link(r route) *raftLink {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links[r] == nil {
		t.links[r] = multiplex.NewLink(func(ctx context.Context) (ends multiplex.Stream[*clusterpb.RaftCall, *clusterpb.RaftReply], err error) {
			conn, err := t.cfg.Dial(r.node, r.lane)
			if err != nil {
				return ends, err
			}
			stream, err := clusterpb.NewRaftServiceClient(conn).Exchange(ctx)
			known, p := t.cfg.Lineage.meet(r.node), t.peer(r.node)
			ends.Send = func(calls []*clusterpb.RaftCall) error {
				return stream.Send(&clusterpb.ExchangeRequest{Calls: calls, Standing: known.outgoing()})
			}
			ends.Recv = func() ([]*clusterpb.RaftReply, error) {
				frame, err := stream.Recv()
				if err == nil {
					err = known.incoming(frame.Standing)
				}
				if err == nil {
					t.heard(p, frame.Standing)
				}
				return frame.GetReplies(), err
			}
			return ends, err
		})
	}
	return t.links[r]
}
