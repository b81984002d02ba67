package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/peers"
)

// ErrAlreadyInitialized means that a node already belongs to a cluster.
var ErrAlreadyInitialized = errors.New("a cluster is made only once")

const (
	bootstrapTimeout = 10 * time.Second
	bootstrapPause   = 200 * time.Millisecond
)

// Init makes a cluster of this node alone.
func (n *Node) Init(_ context.Context, g Genesis) error {
	if err := g.check(1); err != nil {
		return err
	}
	return n.init(g.plan([]string{n.dir.Node()}, clusterpb.LatestVersion))
}

// init decides on a cluster with one synced write. All that follows is repeated after a crash,
// so a cluster is either made whole or not at all.
func (n *Node) init(genesis *clusterpb.Genesis) error {
	n.joining.Lock()
	defer n.joining.Unlock()
	if n.Initialized() {
		return n.join(genesis.Cluster)
	}
	n.replicas.SetGenesis(genesis)
	return n.spreadGenesis(genesis)
}

// spreadGenesis starts this node's replicas of a stored genesis, and has the other nodes start theirs.
func (n *Node) spreadGenesis(genesis *clusterpb.Genesis) error {
	if err := n.bootstrap(n.ctx, &clusterpb.BootstrapRequest{Genesis: genesis}); err != nil {
		return err
	}
	var others []string
	for _, record := range genesis.Records {
		for _, member := range record.GetRange().GetMembers() {
			if member.Node != n.dir.Node() && !slices.Contains(others, member.Node) {
				others = append(others, member.Node)
			}
		}
	}
	n.background.Go(func() {
		campaign := &clusterpb.BootstrapRequest{Genesis: genesis, Campaign: true}
		if n.bootstrapAll(others, &clusterpb.BootstrapRequest{Genesis: genesis}) &&
			n.bootstrap(n.ctx, campaign) == nil && n.bootstrapAll(others, campaign) {
			n.replicas.SetGenesis(nil)
		}
	})
	return nil
}

// bootstrapAll reports whether every node took the request before this one stopped.
func (n *Node) bootstrapAll(nodes []string, req *clusterpb.BootstrapRequest) bool {
	for waiting := slices.Clone(nodes); ; {
		waiting = slices.DeleteFunc(waiting, func(node string) bool {
			conn, err := n.pool.Conn(node, peers.RequestLane)
			if err == nil {
				ctx, cancel := context.WithTimeout(n.ctx, bootstrapTimeout)
				defer cancel()
				_, err = clusterpb.NewNodeServiceClient(conn).Bootstrap(ctx, req, grpc.WaitForReady(true))
			}
			return err == nil
		})
		if len(waiting) == 0 {
			return true
		}
		if !wait.Pause(n.ctx, bootstrapPause) {
			return false
		}
	}
}

// bootstrap needs n.joining, unless the node is in a cluster already or is still starting.
func (n *Node) bootstrap(ctx context.Context, req *clusterpb.BootstrapRequest) error {
	if err := n.join(req.Genesis.Cluster); err != nil {
		return err
	}
	return n.replicas.Bootstrap(ctx, req.Genesis.Records, req.Campaign)
}
