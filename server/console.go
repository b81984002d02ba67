package server

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"trestle/proto/clusterpb"
	"trestle/server/console"
	"trestle/server/peers"
)

func (n *Node) newConsole() http.Handler {
	rest := n.listeners.rest.Addr().(*net.TCPAddr)
	endpoints := console.Endpoints{REST: rest.Port, GRPC: n.listeners.public.Addr().(*net.TCPAddr).Port, TLS: n.cfg.TLS != nil}
	if !rest.IP.IsUnspecified() && n.cfg.Host != n.cfg.AdminHost {
		endpoints.Host = n.cfg.Host
	}
	return console.New(console.Config{
		Router: n.router, Cluster: clusterView{n}, Recorder: n.recorder, Secrets: n.cfg.Secrets, Endpoints: endpoints,
		Development: n.cfg.Development, TrustedProxies: n.cfg.TrustedProxies, TempDir: n.cfg.DataDir,
	})
}

func (n *Node) noteElection(rangeID uint64) {
	n.events.Note("election", n.dir.Node(), fmt.Sprintf("Became the leader of range %d", rangeID))
}

func (s nodeService) Activity(context.Context, *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	traffic, err := s.node.recorder.Traffic()
	return &clusterpb.ActivityResponse{Traffic: traffic, Events: s.node.events.Latest()}, err
}

func (s nodeService) TableSizes(ctx context.Context, _ *clusterpb.TableSizesRequest) (*clusterpb.TableSizesResponse, error) {
	return s.node.replicas.TableSizes(ctx)
}

func (v clusterView) Activity(ctx context.Context, node string) (*clusterpb.ActivityResponse, error) {
	if node == v.Self() {
		return nodeService{node: v.node}.Activity(ctx, nil)
	}
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	return clusterpb.NewNodeServiceClient(conn).Activity(ctx, &clusterpb.ActivityRequest{})
}

func (v clusterView) TableSizes(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error) {
	if node == v.Self() {
		return nodeService{node: v.node}.TableSizes(ctx, nil)
	}
	conn, err := v.node.pool.Conn(node, peers.RequestLane)
	if err != nil {
		return nil, err
	}
	return clusterpb.NewNodeServiceClient(conn).TableSizes(ctx, &clusterpb.TableSizesRequest{})
}
