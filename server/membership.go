package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"trestle/partition"
	"trestle/proto/wait"
)

const (
	rememberInterval = time.Second
	pruneInterval    = time.Minute
)

// followPeers acts on what gossip and failed dials say of other nodes.
func (n *Node) followPeers(gone <-chan string) {
	stopWatching := make(map[string]context.CancelFunc)
	for prunes := time.Tick(pruneInterval); ; {
		changed := n.gossip.Changed()
		n.adoptCluster()
		alive := clusterView{n}.Nodes()
		for _, node := range alive {
			if stopWatching[node] == nil && node != n.dir.Node() {
				ctx, stop := context.WithCancel(n.ctx)
				stopWatching[node] = stop
				go n.pool.Watch(ctx, node, string(partition.ControlLane))
			}
		}
		for node, stop := range stopWatching {
			if !slices.Contains(alive, node) {
				stop()
				delete(stopWatching, node)
			}
		}
		select {
		case <-changed:
		case <-prunes:
			n.pool.Prune()
		case node := <-gone:
			n.replicas.NodeGone(node)
		case <-n.ctx.Done():
			return
		}
	}
}

// rememberPeers keeps the catalog's addresses on disk, so that a cluster that is
// restarted as a whole finds itself even if the nodes that --join names have left it.
func (n *Node) rememberPeers() {
	for stored := n.dir.Peers(); wait.Pause(n.ctx, rememberInterval); {
		var peers []string
		for _, node := range n.router.Catalog().Nodes() {
			if node.Id != n.dir.Node() && node.Address != "" && !node.Dead {
				peers = append(peers, node.Address)
			}
		}
		if !n.router.Ready() || slices.Equal(peers, stored) {
			continue
		}
		if stored = peers; n.dir.SetPeers(peers) != nil {
			stored = nil // The store reports a disk that has failed. This is tried again.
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
