package peers

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server/internal/conns"
	"trestle/server/secret"
)

const (
	clusterHeader    = "trestle-cluster"
	handshakeTimeout = 10 * time.Second
)

// otherCluster is the status of a call that was refused, unread, because it came from another cluster.
const otherCluster = codes.FailedPrecondition

// clusterName names the caller's cluster in each call.
type clusterName func() string

func (name clusterName) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{clusterHeader: name()}, nil
}

func (clusterName) RequireTransportSecurity() bool { return true }

// InCluster returns a context whose calls only the nodes of one cluster will serve.
func InCluster(ctx context.Context, cluster string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, clusterHeader, cluster)
}

// NewServer returns the server for a node's cluster port. Two clusters may share a secret, so a call
// that names a range or a table by its id must also name this node's cluster.
//
// A standby has no secret. It names its link in the handshake, which linkTLS then gives the settings for.
func NewServer(secrets secret.Ring, node string, cluster func() string, linkTLS func(link string) (*tls.Config, error), metrics prometheus.Registerer) (*grpc.Server, error) {
	tlsConfig, err := secrets.ServerTLS(node)
	if err != nil {
		return nil, err
	}
	tlsConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if link, named := strings.CutSuffix(hello.ServerName, linkDomain); named {
			return linkTLS(link)
		}
		return nil, nil
	}
	messages := promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_peer_messages_total", Help: "Messages in and out of the cluster port. One may carry many calls.",
	})
	check := func(ctx context.Context, method string) error {
		_, overLink := LinkOf(ctx)
		if overLink != isOf(&clusterpb.LinkService_ServiceDesc, method) {
			return status.Error(codes.PermissionDenied, "a link can only follow, and only a link can")
		}
		own := cluster()
		if overLink || own != "" && slices.Contains(metadata.ValueFromIncomingContext(ctx, clusterHeader), own) || isForAnyCluster(method) {
			return nil
		}
		return status.Errorf(otherCluster, "node %s is not in the caller's cluster", node)
	}
	return grpc.NewServer(
		grpc.Creds(trusting{credentials.NewTLS(tlsConfig)}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.ForceServerCodecV2(tablepb.Codec()),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		// Workers keep their grown stacks from one call to the next.
		grpc.NumStreamWorkers(uint32(32*runtime.GOMAXPROCS(0))),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveIdle, Timeout: keepaliveTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveIdle / 2, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := check(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			messages.Add(2)
			return handle(ctx, req)
		}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := check(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return handle(srv, countedStream{stream, messages})
		}),
	), nil
}

// trusting protects a connection from eviction, once the other end has shown that it has the secret.
type trusting struct {
	credentials.TransportCredentials
}

func (t trusting) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := t.TransportCredentials.ServerHandshake(raw)
	if err == nil {
		conns.Of(raw).Begin()
	}
	return conn, info, err
}

func isOf(service *grpc.ServiceDesc, method string) bool {
	return strings.HasPrefix(strings.TrimPrefix(method, "/"), service.ServiceName+"/")
}

func isForAnyCluster(method string) bool {
	return isOf(&clusterpb.AdminService_ServiceDesc, method) || isOf(&clusterpb.NodeService_ServiceDesc, method) && method != clusterpb.NodeService_ReadRange_FullMethodName
}

type countedStream struct {
	grpc.ServerStream
	messages prometheus.Counter
}

func (s countedStream) SendMsg(m any) error {
	s.messages.Inc()
	return s.ServerStream.SendMsg(m)
}

func (s countedStream) RecvMsg(m any) error {
	defer s.messages.Inc()
	return s.ServerStream.RecvMsg(m)
}
