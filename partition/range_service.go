package partition

import (
	"context"
	"time"

	"trestle/partition/exchange"
	"trestle/proto/clusterpb"
)

// rangeService is the node as other nodes' routers see it.
type rangeService struct {
	clusterpb.UnimplementedRangeServiceServer
	node *Node
}

func (s rangeService) Call(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	return s.node.Call(ctx, req)
}

func (s rangeService) Forward(stream clusterpb.RangeService_ForwardServer) error {
	return exchange.Serve(stream.Context(), exchange.Stream[*clusterpb.Forwarded, *clusterpb.Forwarded]{
		Send: func(replies []*clusterpb.Forwarded) error {
			return stream.Send(&clusterpb.ForwardResponse{Replies: replies})
		},
		Recv: func() ([]*clusterpb.Forwarded, error) {
			frame, err := stream.Recv()
			return frame.GetCalls(), err
		},
	}, func(ctx context.Context, call *clusterpb.Forwarded) (*clusterpb.Forwarded, time.Duration) {
		message, err := s.answer(ctx, call)
		if err != nil {
			return &clusterpb.Forwarded{Id: call.Id, Error: err.Error()}, 0
		}
		return &clusterpb.Forwarded{Id: call.Id, Message: message}, 0
	})
}

func (s rangeService) answer(ctx context.Context, call *clusterpb.Forwarded) ([]byte, error) {
	req := new(clusterpb.CallRequest)
	if err := req.UnmarshalVTUnsafe(call.Message); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(call.TimeoutNanos))
	defer cancel()
	resp, err := s.node.Call(ctx, req)
	if err != nil {
		return nil, err
	}
	return resp.MarshalVT()
}
