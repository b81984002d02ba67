package server

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	"trestle/partition"
	"trestle/partition/clock"
	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/balance"
	"trestle/server/internal/peers"
)

const goneBacklog = 16

func (n *Node) openReplicas() (err error) {
	// Replicas dial as soon as they open, which is before there is anyone to tell of a failure.
	gone := make(chan string, goneBacklog)
	n.pool = peers.NewPool(peers.Config{
		Secrets: n.cfg.Secrets, Cluster: n.dir.Cluster, Resolve: n.gossip.Resolve,
		Gone: func(node string) {
			select {
			case gone <- node:
			default: // The next dial reports it again.
			}
		},
	})
	n.onClose(n.pool.Close)
	n.replicas, err = partition.Open(partition.Config{
		ID: n.dir.Node(), FS: n.dir.FS(), Path: n.dir.StorePath(), Dial: n.dialLane, CallLeader: n.callLeader, CallNode: clusterView{n}.Call,
		LogBytes: n.cfg.LogBytes, SplitBytes: n.cfg.SplitBytes, SplitLoad: n.cfg.SplitLoad, SnapshotRate: n.cfg.SnapshotRate,
		SweepInterval: n.cfg.SweepInterval, LoadWindow: n.cfg.LoadWindow, Clock: n.cfg.Clock, PeerClocks: n.peerClocks, Logger: n.cfg.Logger,
		Metrics: n.storageMetrics(), Elected: n.activity.NoteElection, Memory: n.cfg.Memory, ClusterVersion: n.clusterVersion,
		JournalBytes: n.cfg.JournalBytes, ScrubRate: n.cfg.ScrubRate, ScrubEvery: n.cfg.ScrubEvery, Restart: n.cfg.Restart, SetAside: n.setAsideReplica, Coordinator: coordinator{n},
	})
	if integrity.IsDamage(err) {
		return integrity.Damaged("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	} else if err != nil {
		return err
	}
	n.onClose(n.replicas.Close)
	if genesis := n.replicas.Genesis(); genesis != nil {
		if err := n.spreadGenesis(genesis); err != nil {
			return err
		}
	}
	n.background.Go(func() { n.followPeers(gone) })
	return nil
}

func (n *Node) dialLane(node string, lane partition.Lane) (grpc.ClientConnInterface, error) {
	return n.pool.Conn(node, string(lane))
}

// awaitStart waits until the node has its router.
func (n *Node) awaitStart(ctx context.Context) error {
	select {
	case <-n.started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) callLeader(ctx context.Context, rangeID uint64, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if err := n.awaitStart(ctx); err != nil {
		return nil, err
	}
	return n.router.CallRange(ctx, rangeID, req)
}

func (n *Node) peerClocks(ctx context.Context) []clock.Peer {
	if n.awaitStart(ctx) != nil {
		return nil
	}
	return balance.TakeSurvey(ctx, clusterView{n}, n.router.Catalog()).PeerClocks(n.dir.Node())
}

func (n *Node) now(ctx context.Context) (earliest, latest entity.Ticks, err error) {
	now, err := n.replicas.Now(ctx, false)
	return now.Earliest, now.Latest, err
}

// witnessedTime is for what can't be undone. Unless the node holds the catalog alone, another must have confirmed the time.
func (n *Node) witnessedTime(ctx context.Context) (entity.Ticks, error) {
	now, err := n.replicas.Now(ctx, len(n.router.Catalog().Range(keys.CatalogID).GetMembers()) > 1)
	return now.Earliest, err
}
