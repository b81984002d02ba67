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

var errNoReply = errors.New("no reply in time")

// Transport sends the Raft calls of all of a node's groups.
type Transport struct {
	dial          Dialer
	snapshotTurns *semaphore.Weighted
	snapshotRate  *rate.Limiter

	mu        sync.Mutex
	exchanges map[route]*exchange
}

type route struct {
	node string
	lane Lane
}

// NewTransport returns a Transport that sends snapshots at so many bytes a second in all.
// Its streams end when their connections close.
func NewTransport(dial Dialer, snapshotRate int64) *Transport {
	return &Transport{
		dial: dial, exchanges: make(map[route]*exchange),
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
	x, err := t.exchange(route{call.To.Node, lane})
	if err != nil {
		return nil, err
	}
	reply, err := x.call(ctx, call, timeout, linger)
	if err == nil && reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return reply, err
}

func (t *Transport) exchange(r route) (*exchange, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if x := t.exchanges[r]; x != nil && x.ctx.Err() == nil {
		return x, nil
	}
	conn, err := t.dial(r.node, r.lane)
	if err != nil {
		return nil, err
	}
	x := &exchange{outbox: newOutbox[*clusterpb.RaftCall](), pending: make(map[uint64]chan *clusterpb.RaftReply)}
	x.ctx, x.end = context.WithCancelCause(context.Background())
	go func() { x.end(x.run(clusterpb.NewRaftServiceClient(conn))) }()
	t.exchanges[r] = x
	return x, nil
}

// exchange is one stream to one node, with the calls that await its replies.
type exchange struct {
	ctx    context.Context
	end    context.CancelCauseFunc
	outbox *outbox[*clusterpb.RaftCall]

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]chan *clusterpb.RaftReply
	heardAt time.Time
}

func (x *exchange) run(client clusterpb.RaftServiceClient) error {
	stream, err := client.Exchange(x.ctx)
	if err != nil {
		return err
	}
	go func() {
		// If sending fails, Recv gives the cause.
		_ = x.outbox.drain(x.ctx, func(calls []*clusterpb.RaftCall) error {
			return stream.Send(&clusterpb.ExchangeRequest{Calls: calls})
		})
	}()
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		x.mu.Lock()
		x.heardAt = time.Now()
		for _, reply := range frame.Replies {
			if caller, ok := x.pending[reply.Id]; ok {
				caller <- reply
				delete(x.pending, reply.Id)
			}
		}
		x.mu.Unlock()
	}
}

func (x *exchange) call(ctx context.Context, call *clusterpb.RaftCall, timeout, linger time.Duration) (*clusterpb.RaftReply, error) {
	replies := make(chan *clusterpb.RaftReply, 1)
	x.mu.Lock()
	x.lastID++
	call.Id, x.pending[x.lastID] = x.lastID, replies
	x.mu.Unlock()
	x.outbox.put(call, linger)

	err := errNoReply
	select {
	case reply := <-replies:
		return reply, nil
	case <-x.ctx.Done():
		return nil, context.Cause(x.ctx)
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(timeout):
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.pending, call.Id)
	if errors.Is(err, errNoReply) && time.Since(x.heardAt) >= timeout {
		// The node has gone silent. Drop what is queued for it, rather than pile up retries.
		x.end(err)
	}
	return nil, err
}
