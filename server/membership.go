package server

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"trestle/partition/consensus"
	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/server/peers"
)

const (
	// requestLane is the connection that carries routers' calls, apart from Raft's.
	requestLane = "requests"
	goneBacklog = 16
)

func (n *Node) dialLane(node string, lane consensus.Lane) (grpc.ClientConnInterface, error) {
	return n.pool.Conn(node, string(lane))
}

func (n *Node) askLeader(ctx context.Context, rangeID uint64) (*clusterpb.RangeState, error) {
	select {
	case <-n.started:
		return n.router.RangeState(ctx, rangeID)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// followPeers acts on what gossip and failed dials say of other nodes.
func (n *Node) followPeers(gone <-chan string) {
	watched := map[string]bool{n.dir.Node(): true}
	for {
		changed := n.gossip.Changed()
		n.adoptCluster()
		for _, node := range (clusterView{n}).Nodes() {
			if !watched[node] {
				watched[node] = true
				go n.pool.Watch(node, string(consensus.ControlLane))
			}
		}
		select {
		case <-changed:
		case node := <-gone:
			n.replicas.NodeGone(node)
		case <-n.ctx.Done():
			return
		}
	}
}

// adoptCluster makes an empty node part of the cluster that its peers are in, if they agree on one.
func (n *Node) adoptCluster() {
	if n.Initialized() {
		return
	}
	var clusters []string
	for _, member := range n.gossip.Members() {
		if member.Cluster != "" && !slices.Contains(clusters, member.Cluster) {
			clusters = append(clusters, member.Cluster)
		}
	}
	if len(clusters) > 1 {
		n.cfg.Logger.Warn("not joining: the other nodes belong to different clusters", "clusters", clusters)
	} else if len(clusters) == 1 {
		n.joining.Lock()
		defer n.joining.Unlock()
		if err := n.join(clusters[0]); err != nil {
			n.cfg.Logger.Error("cannot join the cluster", "error", err)
		}
	}
}

// join makes the node part of a cluster for good. It needs n.joining.
func (n *Node) join(cluster string) error {
	if own := n.dir.Cluster(); own == cluster {
		return nil
	} else if own != "" {
		return fmt.Errorf("node %s is in cluster %s: %w", n.dir.Node(), own, ErrAlreadyInitialized)
	}
	if err := n.dir.SetCluster(cluster); err != nil {
		return err
	}
	n.gossip.SetCluster(cluster)
	n.cfg.Logger.Info("joined a cluster", "cluster", cluster, "node", n.dir.Node())
	return nil
}

// clusterView is the cluster as this node's router sees it.
type clusterView struct{ node *Node }

func (v clusterView) Self() string { return v.node.dir.Node() }

func (v clusterView) Nodes() []string {
	cluster := v.node.dir.Cluster()
	if cluster == "" {
		return nil
	}
	nodes := []string{v.Self()}
	for _, member := range v.node.gossip.Members() {
		if member.Cluster == cluster && member.Node != v.Self() {
			nodes = append(nodes, member.Node)
		}
	}
	return nodes
}

func (v clusterView) Call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if node == v.Self() {
		return v.node.replicas.Call(ctx, req)
	}
	conn, err := v.node.pool.Conn(node, requestLane)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", router.ErrNotSent, err)
	}
	// gRPC names the peer only once the call has a stream on a live connection.
	var reached peer.Peer
	resp, err := clusterpb.NewRangeServiceClient(conn).Call(ctx, req, grpc.Peer(&reached))
	if err != nil && (reached.Addr == nil || status.Code(err) == peers.OtherCluster) {
		return nil, fmt.Errorf("%w: %w", router.ErrNotSent, err)
	}
	return resp, err
}

func (v clusterView) Report(ctx context.Context, node string) (*clusterpb.NodeReport, error) {
	if node == v.Self() {
		resp, err := nodeService{node: v.node}.Report(ctx, nil)
		return resp.GetReport(), err
	}
	conn, err := v.node.pool.Conn(node, requestLane)
	if err != nil {
		return nil, err
	}
	resp, err := clusterpb.NewNodeServiceClient(conn).Report(ctx, &clusterpb.ReportRequest{})
	return resp.GetReport(), err
}
