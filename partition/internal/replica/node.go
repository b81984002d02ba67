package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

var errClosed = errors.New("the node is shutting down")

// Node is what a node's replicas share.
type Node struct {
	Store *store.Store
	// Ctx ends when the node starts to close.
	Ctx context.Context
	// InUse is held for reading by each call that touches the store, and is taken for good before the store closes.
	InUse sync.RWMutex
	// WallTime dates what operators see. Nothing in a log comes from it.
	WallTime func() entity.Ticks
	// Split adds a split to a batch, and shrinks the state. What it returns, if not nil, is called once the batch is in the store.
	Split func(parent *Replica, batch *pebble.Batch, state *clusterpb.RangeState, split *clusterpb.Split) (afterwards func(), err error)
	// Merge does the same for a step of a merge.
	Merge func(r *Replica, batch *pebble.Batch, state *clusterpb.RangeState, step *clusterpb.Merge) (afterwards func(), err error)
}

// Go keeps the store open while work runs in the background. It reports false, and starts nothing, if the node is closing.
func (n *Node) Go(work func()) bool {
	if !n.InUse.TryRLock() {
		return false
	}
	go func() {
		defer n.InUse.RUnlock()
		work()
	}()
	return true
}

// Enter keeps the store open until leave is called. The context that it returns ends early if the node closes.
func (n *Node) Enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	if !n.InUse.TryRLock() {
		return nil, nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(n.Ctx, cancel)
	return ctx, func() {
		release()
		cancel()
		n.InUse.RUnlock()
	}, nil
}
