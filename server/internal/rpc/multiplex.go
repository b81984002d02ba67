package rpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/monitor"
)

// multiplexer serves MultiplexService. Each call goes through the gate as it would have outside the stream.
type multiplexer struct {
	tablepb.UnimplementedMultiplexServiceServer
	gate    *gate
	methods map[string]*method
	streams *admission.Pool
	// stopping ends when the server begins a graceful stop.
	stopping context.Context
}

func (m *multiplexer) Multiplex(stream tablepb.MultiplexService_MultiplexServer) error {
	in, err := begin(stream.Context())
	if err != nil {
		return err
	}
	defer in.end()
	ticket, err := m.admit(stream.Context())
	if err != nil {
		return statusOf(err, "")
	}
	defer ticket.Release()
	in.ticket.Release()

	// A call must not reach the stream's own headers and trailers.
	ctx, cancel := context.WithCancel(grpc.NewContextWithServerTransportStream(stream.Context(), nil))
	defer cancel()
	go func() {
		select {
		case <-in.broken:
			cancel()
		case <-ctx.Done():
		}
	}()
	err = newCallStream(m.answer).serve(ctx, m.stopping,
		func() (*tablepb.MultiplexRequest, error) { return receiveFrame(stream, in) },
		func(frame *tablepb.MultiplexResponse, holds []hold) error {
			body, err := frame.MarshalVT()
			if err != nil {
				releaseAll(holds)
				return err
			}
			return stream.SendMsg(&answer{body: body, holds: holds})
		})
	if in.isBroken() {
		return errLargeFrame
	}
	return err
}

// admit keeps unauthenticated callers from holding streams, and so from holding the memory that goes with one.
func (m *multiplexer) admit(ctx context.Context) (none admission.Ticket, err error) {
	ctx, cancel := context.WithTimeout(ctx, router.MaxTimeout)
	defer cancel()
	from := newCaller(monitor.Request{Protocol: monitor.GRPC})
	err = catchPanic(&from.seen, func() error {
		return m.gate.authenticate(ctx, from, tablepb.MultiplexService_Multiplex_FullMethodName, "")
	})
	if err != nil {
		from.seen.Failure = errcode.From(err)
		m.gate.recorder.Record(&from.seen)
		return none, err
	}
	return m.streams.Admit(ctx, admission.Claim{Owner: from.account, Amount: 1})
}

func (m *multiplexer) answer(ctx context.Context, call *tablepb.Call) ([]byte, hold, error) {
	method := m.methods[call.Method]
	ticket, err := m.gate.arrivals.calls.Admit(ctx, admission.Claim{Owner: peerOf(ctx).Addr.String(), Amount: callBytes + int64(len(call.Request))})
	if err != nil {
		return nil, hold{}, m.gate.finishUnread(new(method.seen()), err)
	}
	// A token may be larger than a call can be, so a call may leave it to the stream.
	if len(call.Metadata) > 0 || !hasToken(ctx) {
		ctx = metadata.NewIncomingContext(ctx, metadata.Pairs(call.Metadata...))
	}
	trace := tracing.Headers{Parent: call.Trace.GetTraceparent(), State: call.Trace.GetTracestate()}
	reply, err := m.gate.serve(ctx, method, call.Request, trace, &ticket)
	if err != nil {
		return nil, hold{}, err
	}
	// A frame will hold a copy.
	reply.body = append(reply.body, reply.head...)
	reply.holds[0].room.Keep(2 * cap(reply.body))
	return reply.body, reply.holds[0], nil
}

func hasToken(ctx context.Context) bool {
	_, isBearer := bearerToken(ctx)
	return isBearer
}

var errLargeFrame = brokenRule("a MultiplexRequest may take %d bytes", tablepb.MaxMultiplexBytes)

func receiveFrame(stream grpc.ServerStream, in *inbound) (*tablepb.MultiplexRequest, error) {
	var raw rawRequest
	if err := stream.RecvMsg(&raw); err != nil {
		return nil, err
	}
	if in.isBroken() {
		return nil, errLargeFrame
	}
	frame := new(tablepb.MultiplexRequest)
	if err := frame.UnmarshalVT(raw); err != nil {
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
