package peers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/multiplex"
)

const (
	// RequestLane is the connection that carries routers' calls, apart from Raft's.
	RequestLane = "requests"
	// A larger write has a call of its own, so that small ones don't wait behind it.
	maxForwardedBytes = 32 << 10
)

type forwardLink = multiplex.Link[*clusterpb.Forwarded, *clusterpb.Forwarded]

// Call sends a router's request to a node. Its error has multiplex.ErrNotSent if the node certainly did not act on it.
func (p *Pool) Call(ctx context.Context, node string, req *clusterpb.CallRequest) (resp *clusterpb.CallResponse, err error) {
	deadline, limited := ctx.Deadline()
	if limited && (req.GetGet() != nil || req.GetCommand() != nil || req.GetDecision() != nil || req.GetGetEach() != nil && (len(req.GetGetEach().Keys) == 1 || req.GetGetEach().MaxBytes <= entity.MaxEntityBytes)) && req.SizeVT() <= maxForwardedBytes {
		resp, err = p.forward(ctx, node, req, time.Until(deadline))
	} else {
		resp, err = p.callAlone(ctx, node, req)
	}
	if err != nil && status.Code(err) == otherCluster {
		return nil, notSent(err)
	}
	return resp, err
}

func notSent(err error) error { return fmt.Errorf("%w: %w", multiplex.ErrNotSent, err) }

func (p *Pool) callAlone(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	conn, err := p.Conn(node, RequestLane)
	if err != nil {
		return nil, notSent(err)
	}
	// gRPC names the peer only once the call has a stream on a live connection.
	var reached peer.Peer
	resp, err := clusterpb.NewRangeServiceClient(conn).Call(ctx, req, grpc.Peer(&reached))
	if err != nil && reached.Addr == nil {
		return nil, notSent(err)
	}
	return resp, err
}

// forward encodes the request at once, since the router may change it for its next try while this one is still queued.
func (p *Pool) forward(ctx context.Context, node string, req *clusterpb.CallRequest, timeout time.Duration) (*clusterpb.CallResponse, error) {
	message, err := req.MarshalVT()
	if err != nil {
		return nil, notSent(err)
	}
	link := p.link(node)
	reply, err := link.Call(ctx, &clusterpb.Forwarded{Id: link.NewID(), Message: message, TimeoutNanos: int64(timeout)})
	if err != nil {
		return nil, err
	}
	if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	resp := new(clusterpb.CallResponse)
	return resp, resp.UnmarshalVTUnsafe(reply.Message)
}

func (p *Pool) link(node string) *forwardLink {
	if link, ok := p.links.Load(node); ok {
		return link.(*forwardLink)
	}
	link, _ := p.links.LoadOrStore(node, multiplex.NewLink(func(ctx context.Context) (ends multiplex.Stream[*clusterpb.Forwarded, *clusterpb.Forwarded], err error) {
		conn, err := p.Conn(node, RequestLane)
		if err != nil {
			return ends, err
		}
		stream, err := clusterpb.NewRangeServiceClient(conn).Forward(ctx)
		ends.Send = func(calls []*clusterpb.Forwarded) error { return stream.Send(&clusterpb.ForwardRequest{Calls: calls}) }
		ends.Recv = func() ([]*clusterpb.Forwarded, error) {
			frame, err := stream.Recv()
			return frame.GetReplies(), err
		}
		return ends, err
	}))
	return link.(*forwardLink)
}
