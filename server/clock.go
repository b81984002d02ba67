package server

import (
	"context"

	"trestle/partition/clock"
	"trestle/server/internal/balance"
)

func (n *Node) peerClocks(ctx context.Context) []clock.Peer {
	select {
	case <-n.started:
		return balance.Look(ctx, clusterView{n}, n.router.Catalog()).PeerClocks(n.dir.Node())
	case <-ctx.Done():
		return nil
	}
}
