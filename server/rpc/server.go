// Package rpc is the public gRPC front end. It authenticates, decodes and encodes; the router does the rest.
package rpc

import (
	"context"
	"crypto/tls"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"trestle/partition/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/auth"
)

const (
	maxMetadataBytes      = 32 << 10
	maxCallsPerConnection = 1024
	handshakeTimeout      = 10 * time.Second
	// Clients ping to notice a node that has gone silent. gRPC's default would hang up on them for it.
	minPingInterval = 5 * time.Second
)

// NewServer returns a server of the public API, for the caller to serve and stop. With no TLS config it is plain text.
func NewServer(r *router.Router, a *auth.Authenticator, tlsConfig *tls.Config, logger *slog.Logger) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(tablepb.MaxWriteBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
	}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	server := grpc.NewServer(options...)

	// An interceptor would run only after decoding, and so could not answer for a malformed request.
	g := &gate{auth: a, logger: logger}
	description := tablepb.TableService_ServiceDesc
	description.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		description.Methods[i].Handler = g.guard(method)
	}
	server.RegisterService(&description, &service{router: r})
	return server
}

// gate is what every call of the table service passes through.
type gate struct {
	auth   *auth.Authenticator
	logger *slog.Logger
}

func (g *gate) guard(method grpc.MethodDesc) grpc.MethodHandler {
	return func(service any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (reply any, err error) {
		var request rawRequest
		if err := receive(&request); err != nil {
			return nil, err // gRPC has already sent it.
		}
		defer func() {
			if cause := recover(); cause != nil {
				g.logger.Error("gRPC call panicked", "method", method.MethodName, "panic", cause, "stack", string(debug.Stack()))
				err = statusOf(errcode.New(errcode.InternalError, "The server failed unexpectedly; its log has the cause."))
			}
		}()
		ctx, cancel := context.WithTimeout(ctx, router.MaxTimeout)
		defer cancel()
		if reply, err = method.Handler(service, ctx, request.decode, g.authenticate); err != nil {
			failure := errcode.From(err)
			if failure.Code == errcode.InternalError {
				g.logger.Error("gRPC call failed", "method", method.MethodName, "error", err)
			}
			return nil, statusOf(failure)
		}
		return reply, nil
	}
}
