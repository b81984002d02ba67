package rpc

import (
	"context"
	"encoding/binary"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/partition/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/monitor"
)

// streamLimits counts streams, and an account may hold half. A client that gets none makes its calls one by one.
var streamLimits = admission.Limits{Capacity: 128}

// multiplexer serves MultiplexService. Each call goes through the handler that it would have met outside the stream.
type multiplexer struct {
	tablepb.UnimplementedMultiplexServiceServer
	gate     *gate
	service  *service
	handlers map[string]grpc.MethodHandler
	places   *admission.Pool
	// stopping ends when the server begins a graceful stop.
	stopping context.Context
}

func newMultiplexer(stopping context.Context, g *gate, s *service, guarded *grpc.ServiceDesc) *multiplexer {
	m := &multiplexer{gate: g, service: s, handlers: map[string]grpc.MethodHandler{}, places: admission.NewPool(streamLimits), stopping: stopping}
	for _, method := range guarded.Methods {
		if name := "/" + guarded.ServiceName + "/" + method.MethodName; tablepb.CanMultiplex(name) {
			m.handlers[name] = method.Handler
		}
	}
	return m
}

func (m *multiplexer) Multiplex(stream tablepb.MultiplexService_MultiplexServer) error {
	place, err := m.admit(stream.Context())
	if err != nil {
		return statusOf(errcode.From(err), "")
	}
	defer place.Release()
	frames := grpc.ServerTransportStreamFromContext(stream.Context()).(frameReader)
	// A call must not reach the stream's own headers and trailers.
	ctx := grpc.NewContextWithServerTransportStream(stream.Context(), nil)
	return newCallStream(m.answer).serve(ctx, m.stopping, func() (*tablepb.MultiplexRequest, error) { return readFrame(frames) }, stream.Send)
}

// admit keeps strangers from holding streams, and so from holding the memory that goes with one.
func (m *multiplexer) admit(ctx context.Context) (none admission.Ticket, err error) {
	ctx, cancel := context.WithTimeout(ctx, router.MaxTimeout)
	defer cancel()
	arrival, err := m.gate.arrivals.prompt.Admit(ctx, peerOf(ctx).Addr.String(), 1)
	if err != nil {
		return none, err
	}
	defer arrival.Release()
	var from caller
	_, err = surviving(&from.seen, func() (any, error) {
		return nil, m.gate.authenticate(ctx, &from, tablepb.MultiplexService_Multiplex_FullMethodName, "")
	})
	if from.seen.Panic != "" {
		from.seen.Protocol, from.seen.Failure = monitor.GRPC, errcode.From(err)
		m.gate.recorder.Record(&from.seen)
	}
	if err != nil {
		return none, err
	}
	return m.places.Admit(ctx, from.account, 1)
}

func (m *multiplexer) answer(ctx context.Context, call *tablepb.Call) ([]byte, error) {
	ctx = metadata.NewIncomingContext(ctx, metadata.Pairs(call.Metadata...))
	response, err := m.handlers[call.Method](m.service, ctx, func(request any) error {
		*request.(*rawRequest) = call.Request
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	return response.(tablepb.Encodable).MarshalVT()
}

// frameReader is how gRPC itself reads a stream. Its Recv would take in as much as the largest write before
// a frame could be refused. The methods are not in gRPC's interface, so a test holds gRPC to them.
type frameReader interface {
	ReadMessageHeader([]byte) error
	Read(n int) (mem.BufferSlice, error)
}

func readFrame(stream frameReader) (*tablepb.MultiplexRequest, error) {
	var header [5]byte
	if err := stream.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	compressed, size := header[0] != 0, binary.BigEndian.Uint32(header[1:])
	if compressed || size > tablepb.MaxMultiplexBytes {
		return nil, brokenRule("a MultiplexRequest may take %d bytes, and may not be compressed", tablepb.MaxMultiplexBytes)
	}
	data, err := stream.Read(int(size))
	if err != nil {
		return nil, err
	}
	defer data.Free()
	frame := new(tablepb.MultiplexRequest)
	if err := tablepb.Codec().Unmarshal(data, frame); err != nil {
		return nil, brokenRule("it is not a valid MultiplexRequest: %v", err)
	}
	return frame, checkFrame(frame)
}

// maxCallMetadata is room for the four names that credentials use, and their values.
const maxCallMetadata = 8

func checkFrame(frame *tablepb.MultiplexRequest) error {
	if max(len(frame.Calls), len(frame.Cancelled)) > tablepb.MaxUnansweredCalls {
		return brokenRule("it may make or cancel %d calls", tablepb.MaxUnansweredCalls)
	}
	for _, call := range frame.Calls {
		switch {
		case !tablepb.CanMultiplex(call.Method):
			return brokenRule("the method %.80q cannot be multiplexed", call.Method)
		case call.SizeVT() > tablepb.MaxCallBytes:
			return brokenRule("a call may take %d bytes", tablepb.MaxCallBytes)
		case len(call.Metadata)%2 != 0 || len(call.Metadata) > maxCallMetadata:
			return brokenRule("a call's metadata must be at most %d names, each with a value", maxCallMetadata/2)
		case call.TimeoutNanos < 0:
			return brokenRule("a call's timeout cannot be negative")
		}
	}
	return nil
}

// brokenRule ends a stream. It has no tablepb.Error, which would claim that the stream's other calls had no effect.
func brokenRule(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, "The stream's request was refused: "+format+".", args...)
}
