package server

import (
	"context"

	"trestle/server/balance"
)

func (n *Node) clockAgrees(ctx context.Context) bool {
	select {
	case <-n.started:
		return n.router.Ready() && balance.Look(ctx, clusterView{n}, n.router.Catalog()).AgreesWith(n.dir.Node())
	default:
		return false
	}
}
