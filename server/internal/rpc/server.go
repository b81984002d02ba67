// Package rpc is the public gRPC front end. It authenticates, decodes and encodes; the router does the rest.
package rpc

import (
	"context"
	"crypto/tls"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/auth"
	"trestle/server/internal/inject"
	"trestle/server/internal/monitor"
)

const (
	maxMetadataBytes      = 32 << 10
	maxCallsPerConnection = 1024
	handshakeTimeout      = 10 * time.Second
	// Clients ping to notice a node that has gone silent. gRPC's default would hang up on them for it.
	minPingInterval = 5 * time.Second
	// This much of a request is taken before it is admitted. The rest is asked for when it is read.
	streamWindowBytes = 64 << 10
	connWindowBytes   = 16 << 20
)

// Options configures a server.
type Options struct {
	// TLS is nil for plain text.
	TLS    *tls.Config
	Budget admission.Budget
	// Uploads is the router's.
	Uploads  *admission.Pool
	Recorder *monitor.Recorder
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Injector is nil but in development.
	Injector *inject.Injector
}

// NewServer returns a server of the public API, for the caller to serve and stop.
func NewServer(r *router.Router, a *auth.Authenticator, o Options) *Server {
	stopping, closeStreams := context.WithCancel(context.Background())
	g := &gate{router: r, service: &service{router: r, injector: o.Injector, stopping: stopping}, auth: a, recorder: o.Recorder}
	g.arrivals = arrivals{admission.NewPool(o.Budget.Arrivals()), o.Uploads}
	g.arrivals.calls.Register(o.Metrics, "grpc_arrivals")
	security := insecure.NewCredentials()
	if o.TLS != nil {
		security = credentials.NewTLS(o.TLS)
	}
	server := grpc.NewServer(
		grpc.Creds(watchingCredentials{security}),
		grpc.ReadBufferSize(0), // A watchedConn has one.
		grpc.WriteBufferSize(tablepb.SocketBufferBytes),
		grpc.InTapHandle(g.open),
		grpc.ForceServerCodecV2(codec{tablepb.Codec()}),
		grpc.MaxRecvMsgSize(tablepb.MaxWriteBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		// Workers keep their grown stacks from one call to the next.
		grpc.NumStreamWorkers(uint32(32*runtime.GOMAXPROCS(0))),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
	)

	// An interceptor would run only after decoding, and so could not answer for a malformed request.
	description, methods := tablepb.TableService_ServiceDesc, map[string]*method{}
	description.Methods = slices.Clone(description.Methods)
	for i, plain := range description.Methods {
		m := methodOf(plain)
		description.Methods[i].Handler, methods[m.fullName] = g.guard(m), m
	}
	description.Streams = []grpc.StreamDesc{{StreamName: streamChanges, Handler: g.streamChanges, ServerStreams: true}}
	server.RegisterService(&description, g.service)
	// An account may hold half of the streams. A client that gets none makes its calls one by one.
	streams := admission.NewPool(admission.Limits{Capacity: o.Budget.Streams() / streamWindowBytes})
	tablepb.RegisterMultiplexServiceServer(server, &multiplexer{gate: g, methods: methods, streams: streams, stopping: stopping})
	return &Server{server, closeStreams}
}

// Server is a gRPC server that knows how to close its streams.
type Server struct {
	*grpc.Server
	closeStreams context.CancelFunc
}

// GracefulStop takes no more calls, in streams or outside them, and returns when those in flight are answered.
func (s *Server) GracefulStop() {
	s.closeStreams()
	s.Server.GracefulStop()
}
