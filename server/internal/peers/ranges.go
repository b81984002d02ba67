package peers

import (
	"context"
	"errors"
	"strconv"
	"time"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
	"trestle/proto/tracing"
	"trestle/router/admission"
)

// What a forwarded call costs, in bytes of memory.
const (
	// callOverhead is a goroutine's stack, a call's state, and smallReply.
	callOverhead = 32 << 10
	smallReply   = 8 << 10
	// A read's messages are there both decoded and encoded. A write's copy in the log is counted with the log.
	copies = 2
	// A parsed filter takes this many times its text.
	filterGrowth = 24
	// A chunk waits for room for this part of the capacity, and is larger only if there is room at once.
	assuredChunkShare = 8
)

// Replicas serves routers' calls.
type Replicas func(context.Context, *clusterpb.CallRequest) (*clusterpb.CallResponse, error)

// RegisterRanges serves other nodes' routers. Each has admitted its own requests, but any number of them may
// call one leader, so their calls are charged to a pool here too, until their replies have left.
func RegisterRanges(server grpc.ServiceRegistrar, replicas Replicas, pool *admission.Pool, tracer *tracing.Tracer) {
	clusterpb.RegisterRangeServiceServer(server, &rangeService{replicas: replicas, pool: pool, tracer: tracer})
}

type rangeService struct {
	clusterpb.UnimplementedRangeServiceServer
	replicas Replicas
	pool     *admission.Pool
	tracer   *tracing.Tracer
}

// Call gives its room back as gRPC takes the reply. The caller has made room for that, and reads it at once.
func (s *rangeService) Call(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	var room admission.Ticket
	defer room.Release()
	return s.serveTraced(ctx, req, &room)
}

// forwardedReply keeps its room until it has been sent.
type forwardedReply struct {
	*clusterpb.Forwarded
	room admission.Ticket
}

// Done is called by multiplex.Serve.
func (r *forwardedReply) Done() { r.room.Release() }

func (s *rangeService) Forward(stream clusterpb.RangeService_ForwardServer) error {
	return multiplex.Serve(stream.Context(), multiplex.Stream[*forwardedReply, *clusterpb.Forwarded]{
		Send: func(replies []*forwardedReply) error {
			frame := &clusterpb.ForwardResponse{Replies: make([]*clusterpb.Forwarded, len(replies))}
			for i, reply := range replies {
				frame.Replies[i] = reply.Forwarded
			}
			return stream.Send(frame)
		},
		Recv: func() ([]*clusterpb.Forwarded, error) {
			frame, err := stream.Recv()
			return frame.GetCalls(), err
		},
	}, func(ctx context.Context, call *clusterpb.Forwarded) *forwardedReply {
		reply := &forwardedReply{Forwarded: &clusterpb.Forwarded{Id: call.Id}}
		var err error
		if reply.Message, err = s.answer(ctx, call, &reply.room); err != nil {
			reply.Error = err.Error()
		}
		return reply
	})
}

func (s *rangeService) answer(ctx context.Context, call *clusterpb.Forwarded, room *admission.Ticket) ([]byte, error) {
	req := new(clusterpb.CallRequest)
	if err := req.UnmarshalVTUnsafe(call.Message); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(call.TimeoutNanos))
	defer cancel()
	resp, err := s.serveTraced(ctx, req, room)
	if err != nil {
		return nil, err
	}
	return resp.MarshalVT()
}

// serve charges only for clients' work, so that the cluster's own never waits behind it.
func (s *rangeService) serve(ctx context.Context, req *clusterpb.CallRequest, room *admission.Ticket) (resp *clusterpb.CallResponse, err error) {
	// No table has the id 0.
	table := max(req.GetGet().GetTableId(), req.GetGetEach().GetTable().GetId(), req.GetScan().GetTable().GetId(), req.GetCommand().GetWrite().GetTableId())
	if writes := req.GetCommand().GetTransact().GetWrites(); len(writes) > 0 {
		table = writes[0].TableId
	}
	if table == 0 {
		return s.replicas(ctx, req)
	}
	size := int64(req.SizeVT())
	cost := callOverhead + size
	if req.GetCommand() == nil {
		cost += size + filterGrowth*int64(len(req.GetScan().GetFilter()))
	}
	*room, err = s.pool.Admit(ctx, admission.Claim{Group: strconv.FormatUint(table, 10), Amount: cost, Holding: smallReply + size})
	switch {
	case err != nil:
	case req.GetCommand() != nil:
		resp, err = s.replicas(ctx, req)
	default:
		resp, err = s.read(ctx, req, replyRoom{room, cost, smallReply + size})
	}
	if errors.Is(err, admission.ErrFull) {
		return &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_BUSY}, nil
	}
	return resp, err
}

// replyRoom is the room of a call that has some cost without its reply, and holds some bytes while it waits.
type replyRoom struct {
	*admission.Ticket
	cost, holding int64
}

func (r replyRoom) with(reply int64) int64 { return r.cost + copies*(reply-smallReply) }

// read drops a reply that it has no room for, waits for that room, and reads again.
func (s *rangeService) read(ctx context.Context, req *clusterpb.CallRequest, room replyRoom) (*clusterpb.CallResponse, error) {
	scan := req.GetScan()
	asked := int64(scan.GetMaxBytes())
	assured, limit := min(asked, s.pool.Capacity()/assuredChunkShare), asked
	for limit > smallReply && !room.Hope(room.with(limit)) {
		limit /= 4
	}
	for {
		if scan != nil {
			scan.MaxBytes = uint32(limit)
		}
		resp, err := s.replicas(ctx, req)
		if err != nil {
			return nil, err
		}
		size, chunk := int64(resp.SizeVT()), resp.GetScan()
		if limit < assured && size >= limit && len(chunk.GetNext()) > 0 && len(chunk.Rows) < int(scan.MaxRows) {
			limit, size = assured, size+assured
		} else if room.Need(room.with(size)) {
			if size > smallReply || limit > smallReply {
				room.Set(min(room.Amount(), max(room.cost, room.with(size))))
			}
			return resp, nil
		}
		if err := room.Await(ctx, room.with(max(size, limit)), room.holding); err != nil {
			return nil, err
		}
	}
}
