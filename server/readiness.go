package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/parallel"
)

const catchUpTimeout = 3 * time.Second

var (
	errStarting  = errors.New("starting")
	errStopping  = errors.New("shutting down")
	errNoCluster = errors.New("not in a cluster yet")
	errNoCatalog = errors.New("no word from the catalog's leader")
)

// ErrPreparing is what /readyz says of a node that waits for nothing but MarkPrepared.
var ErrPreparing = errors.New("its accounts and tables are being loaded")

// whyNotServing is for load balancers: it says whether a request would be served now.
func (n *Node) whyNotServing() error {
	switch {
	case n.stopping.Load():
		return errStopping
	case !n.Initialized():
		return errNoCluster
	case !n.router.Ready():
		return errNoCatalog
	default:
		return nil
	}
}

// whyNotReady is for whatever restarts nodes in turn: it says whether the next may go. A node that has caught up
// stays ready, since otherwise one failure could take every node out of service.
func (n *Node) whyNotReady() error {
	behind := n.behind.Load()
	if n.cfg.RouterOnly || n.stopping.Load() || behind != nil && !n.router.Ready() {
		return n.whyNotServing()
	}
	if behind != nil {
		return *behind
	}
	if n.cfg.NeedsPreparing && !n.prepared.Load() {
		return ErrPreparing
	}
	return nil
}

func (n *Node) catchUp() {
	caughtUp := make(map[uint64]bool)
	backoff := wait.Backoff{First: 20 * time.Millisecond, Longest: time.Second}
	for n.WaitReady(n.ctx) == nil {
		err := n.checkCaughtUp(caughtUp)
		if err == nil {
			n.behind.Store(nil)
			return
		}
		n.behind.Store(&err)
		if !backoff.Pause(n.ctx) {
			return
		}
	}
}

// checkCaughtUp notes the ranges that are done, and skips them the next time.
func (n *Node) checkCaughtUp(done map[uint64]bool) error {
	catalog := n.router.Catalog()
	self := &clusterpb.Node{Id: n.dir.Node(), Name: n.cfg.Name, Address: n.address()}
	var behind []uint64
	for _, descriptor := range catalog.Ranges() {
		for _, member := range descriptor.Members {
			if old := catalog.Node(member.Node); self.Replaces(old) {
				return fmt.Errorf("range %d has yet to replace its replica on node %s", descriptor.Id, old.Label())
			}
		}
		if !done[descriptor.Id] && descriptor.MemberOn(self.Id) != nil {
			behind = append(behind, descriptor.Id)
		}
	}
	// A follower may hear of a commit late, so the ranges must not wait in turn.
	causes := parallel.Map(behind, func(id uint64) error {
		if err := n.checkReplica(id, int(catalog.Settings().Replicas)); err != nil {
			return fmt.Errorf("range %d has yet to catch up here: %w", id, err)
		}
		return nil
	})
	for i, id := range behind {
		done[id] = causes[i] == nil
	}
	return cmp.Or(causes...)
}

func (n *Node) checkReplica(rangeID uint64, wanted int) error {
	ctx, cancel := context.WithTimeout(n.ctx, catchUpTimeout)
	defer cancel()
	state, err := n.router.RangeState(ctx, rangeID)
	if errors.Is(err, clusterpb.ErrMerged) {
		return errors.New("it has just merged into another")
	} else if err != nil {
		return errors.New("it has no leader")
	}
	switch member := state.Range.MemberOn(n.dir.Node()); {
	case member.GetVoter():
		if n.replicas.AwaitApplied(ctx, rangeID, state.Index) != nil {
			return fmt.Errorf("it is short of index %d", state.Index)
		}
		return nil
	// A replica that is only moving here for balance is not needed yet, and moves may go on for hours.
	case member == nil || state.Range.CountVoters() >= wanted:
		return nil
	default:
		return errors.New("it is being rebuilt")
	}
}
