package rpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// maxOpenRequestBytes is room for any name that reflection or health could be asked about.
const maxOpenRequestBytes = 4 << 10

var errStopping = status.Error(codes.Unavailable, "The node is shutting down.")

// RegisterDiscovery adds gRPC's health and reflection services, which need no credentials. Their streams
// would hold up a graceful stop, so call endStreams first.
func RegisterDiscovery(server reflection.GRPCServer, whyNotServing func() error) (endStreams func()) {
	stopping, endStreams := context.WithCancel(context.Background())
	grpc_health_v1.RegisterHealthServer(openGate{server, stopping}, &health{whyNotServing: whyNotServing, stopping: stopping})
	reflection.Register(openGate{server, stopping})
	return endStreams
}

// openGate registers services that anyone may call. It bounds how large their requests are, and how long each is awaited.
type openGate struct {
	reflection.GRPCServer
	stopping context.Context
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
	if err := refuseCompression(ctx); err != nil {
		return err
	}
	var raw rawRequest
	in, received := inboundOf(ctx), make(chan error, 1)
	// The handler's return ends this.
	go func() { received <- receive(&raw) }()
	select {
	case err := <-received:
		if err != nil {
			return err
		}
	case <-in.broken:
	case <-g.stopping.Done():
		return errStopping
	case <-time.After(arrivalTimeout):
		return status.Errorf(codes.DeadlineExceeded, "No request came for %v.", arrivalTimeout)
	}
	if in.isBroken() {
		return status.Errorf(codes.InvalidArgument, "The request takes more than %d bytes, which is the limit.", maxOpenRequestBytes)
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
