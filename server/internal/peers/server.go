package peers

import (
	"context"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/proto/tablepb"
	"trestle/router/audit"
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

// ServerConfig describes a node's cluster port.
type ServerConfig struct {
	Secrets secret.Ring
	Node    string
	// Cluster returns the id of this node's cluster, or "".
	Cluster func() string
	// Catalog has the links and the operators' credentials. WaitReady returns nil once that is recent enough to act on.
	Catalog   *registry.Registry
	WaitReady func(context.Context) error
	// NoteUse is told of each use of an operator's credential, with no account.
	NoteUse func(account, name string)
	Trail   *audit.Trail
	Metrics prometheus.Registerer
}

// NewServer returns the server for a node's cluster port. The handshake finds who is calling, and the gate what they may do.
func NewServer(cfg ServerConfig) (*grpc.Server, error) {
	ofSecret, err := cfg.Secrets.ServerTLS(cfg.Node)
	if err != nil {
		return nil, err
	}
	g := &gate{&cfg, promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "trestle_peer_messages_total", Help: "Messages in and out of the cluster port. One may carry many calls.",
	})}
	return grpc.NewServer(
		grpc.Creds(handshakes{credentials.NewTLS(ofSecret), &cfg, ofSecret}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.ForceServerCodecV2(tablepb.Codec()),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		// Workers keep their grown stacks from one call to the next.
		grpc.NumStreamWorkers(uint32(32*runtime.GOMAXPROCS(0))),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveIdle, Timeout: keepaliveTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveIdle / 2, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(g.unary),
		grpc.StreamInterceptor(g.stream),
	), nil
}

func isOf(service *grpc.ServiceDesc, method string) bool {
	return strings.HasPrefix(strings.TrimPrefix(method, "/"), service.ServiceName+"/")
}

func isForAnyCluster(method string) bool {
	return isOf(&clusterpb.AdminService_ServiceDesc, method) || isOf(&clusterpb.NodeService_ServiceDesc, method) && method != clusterpb.NodeService_ReadRange_FullMethodName
}
