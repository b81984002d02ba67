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
	"google.golang.org/grpc/keepalive"

	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/auth"
	"trestle/server/monitor"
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

// NewServer returns a server of the public API, for the caller to serve and stop. With no TLS config it is plain text.
func NewServer(r *router.Router, a *auth.Authenticator, tlsConfig *tls.Config, recorder *monitor.Recorder, registry prometheus.Registerer) *Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(tablepb.MaxWriteBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		// Workers keep their grown stacks from one call to the next.
		grpc.NumStreamWorkers(uint32(32 * runtime.GOMAXPROCS(0))),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
	}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	server := grpc.NewServer(options...)

	// An interceptor would run only after decoding, and so could not answer for a malformed request.
	g := &gate{router: r, auth: a, recorder: recorder, arrivals: newArrivals(registry)}
	description := tablepb.TableService_ServiceDesc
	description.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		description.Methods[i].Handler = g.guard(method)
	}
	tables := &service{router: r}
	server.RegisterService(&description, tables)
	stopping, closeStreams := context.WithCancel(context.Background())
	tablepb.RegisterMultiplexServiceServer(server, newMultiplexer(stopping, g, tables, &description))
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
