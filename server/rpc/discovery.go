package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/router/admission"
)

// maxOpenRequestBytes is room for any name that reflection or health could be asked about.
const maxOpenRequestBytes = 4 << 10

var errStopping = status.Error(codes.Unavailable, "The node is shutting down.")

// RegisterDiscovery adds gRPC's health and reflection services, which need no credentials. Their streams
// would hold up a graceful stop, so call endStreams first.
func RegisterDiscovery(server reflection.GRPCServer, whyNotServing func() error) (endStreams func()) {
	stopping, endStreams := context.WithCancel(context.Background())
	// Each has its own pool, so that idle reflection streams cannot fail a health check.
	grpc_health_v1.RegisterHealthServer(openGate{server, stopping, admission.NewPool(promptLimits)}, &health{whyNotServing: whyNotServing, stopping: stopping})
	reflection.Register(openGate{server, stopping, admission.NewPool(promptLimits)})
	return endStreams
}

// openGate registers services that anyone may call. It bounds how many requests are awaited, and for how long.
type openGate struct {
	reflection.GRPCServer
	stopping context.Context
	awaited  *admission.Pool
}

func (g openGate) RegisterService(plain *grpc.ServiceDesc, service any) {
	guarded := *plain
	guarded.Methods, guarded.Streams = slices.Clone(plain.Methods), slices.Clone(plain.Streams)
	for i, method := range plain.Methods {
		guarded.Methods[i].Handler = func(service any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return method.Handler(service, ctx, func(request any) error { return g.await(ctx, receive, request) }, nil)
		}
	}
	for i, method := range plain.Streams {
		guarded.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			return method.Handler(service, openStream{stream, g})
		}
	}
	g.GRPCServer.RegisterService(&guarded, service)
}

func (g openGate) await(ctx context.Context, receive func(any) error, request any) error {
	ticket, err := g.awaited.Admit(ctx, peerOf(ctx).Addr.String(), 1)
	if err != nil {
		return status.Error(codes.ResourceExhausted, "Too many calls are open. Try again later.")
	}
	defer ticket.Release()
	patience, cancel := context.WithTimeout(g.stopping, arrivalTimeout)
	defer cancel()
	defer context.AfterFunc(patience, func() {
		why := status.Newf(codes.DeadlineExceeded, "No request came for %v.", arrivalTimeout)
		if g.stopping.Err() != nil {
			why = status.Convert(errStopping)
		}
		endStream(grpc.ServerTransportStreamFromContext(ctx), why)
	})()

	var raw rawRequest
	if err := receive(&raw); err != nil {
		return err
	}
	if len(raw) > maxOpenRequestBytes {
		return status.Errorf(codes.InvalidArgument, "The request takes %d bytes; the limit is %d.", len(raw), maxOpenRequestBytes)
	}
	if err := proto.Unmarshal(raw, request.(proto.Message)); err != nil {
		return status.Errorf(codes.InvalidArgument, "The request is not valid: %v.", err)
	}
	return nil
}

type openStream struct {
	grpc.ServerStream
	gate openGate
}

func (s openStream) RecvMsg(request any) error {
	return s.gate.await(s.Context(), s.ServerStream.RecvMsg, request)
}
