package partition

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"trestle/partition/consensus"
	"trestle/partition/entity"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/partition/outcomes"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

// syncWait is how long a router's watch waits for a change before it is told that there is none.
const syncWait = 5 * time.Second

// A follower whose store has not caught up with its own state in this time leaves the scan to the leader.
const confirmedPatience = 250 * time.Millisecond

// refusedError carries a refusal as an error.
type refusedError clusterpb.Refusal

func (r refusedError) Error() string { return clusterpb.Refusal(r).String() }

// Call serves one request of a router. What a router can mend by retrying is a Refusal, not an error.
func (n *Node) Call(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	resp := &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_NOT_LEADER}
	// This is enter without a context of its own, which every request would pay for.
	// A closing node ends these calls by stopping their replicas, and the servers that they came through.
	if !n.inUse.TryRLock() {
		return resp, nil
	}
	defer n.inUse.RUnlock()
	r := n.replica(req.RangeId)
	if r == nil {
		return resp, nil
	}

	var err error
	resp.Refusal, err = refusalFor(r.serve(ctx, req, resp))
	if resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		resp.Kind = nil
	}
	state := r.state.Load()
	resp.Leader, resp.Range, resp.Index = r.group.Leader(), state.GetRange(), state.GetIndex()
	return resp, err
}

func refusalFor(err error) (clusterpb.Refusal, error) {
	if refusal, ok := errors.AsType[refusedError](err); ok {
		return clusterpb.Refusal(refusal), nil
	}
	switch {
	case errors.Is(err, consensus.ErrOutcomeUnknown):
		return clusterpb.Refusal_REFUSAL_IN_DOUBT, nil
	case errors.Is(err, consensus.ErrBusy):
		return clusterpb.Refusal_REFUSAL_BUSY, nil
	case errors.Is(err, consensus.ErrNotLeader), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return clusterpb.Refusal_REFUSAL_NOT_LEADER, nil
	default:
		return clusterpb.Refusal_REFUSAL_UNSPECIFIED, err
	}
}

func (r *replica) serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_Locate:
		resp.Kind = &clusterpb.CallResponse_Locate{Locate: &clusterpb.LocateResponse{Holder: r.node.holderOf(kind.Locate.Key)}}
		return nil
	case *clusterpb.CallRequest_State:
		err := r.group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_State{State: r.state.Load()}
		return err
	case *clusterpb.CallRequest_Split:
		err := r.split(ctx, kind.Split)
		if r.node.replica(kind.Split.ChildId) != nil {
			r.node.metrics.splits.Inc()
		}
		return err
	case *clusterpb.CallRequest_ChangeMembers:
		return r.group.ChangeMembers(ctx, kind.ChangeMembers)
	case *clusterpb.CallRequest_Transfer:
		return r.group.Transfer(ctx, kind.Transfer)
	case *clusterpb.CallRequest_Checksum:
		sum, err := r.checksum(ctx, kind.Checksum)
		resp.Kind = &clusterpb.CallResponse_Checksum{Checksum: sum}
		return err
	case *clusterpb.CallRequest_Command:
		outcome, err := r.command(ctx, kind.Command, req.InDoubt)
		resp.Kind = &clusterpb.CallResponse_Outcome{Outcome: outcome}
		return err
	case *clusterpb.CallRequest_Get:
		found, err := r.get(ctx, kind.Get)
		resp.Kind = &clusterpb.CallResponse_Get{Get: found}
		return err
	case *clusterpb.CallRequest_Scan:
		chunk, err := r.scan(ctx, kind.Scan)
		resp.Kind = &clusterpb.CallResponse_Scan{Scan: chunk}
		return err
	case *clusterpb.CallRequest_Sync:
		update, err := r.sync(ctx, kind.Sync)
		resp.Kind = &clusterpb.CallResponse_Sync{Sync: update}
		return err
	case *clusterpb.CallRequest_TableState:
		err := r.group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_TableState{TableState: r.table.State(kind.TableState).TableState}
		return err
	case *clusterpb.CallRequest_Demand:
		if !r.group.IsLeader() {
			return consensus.ErrNotLeader
		}
		resp.Kind = &clusterpb.CallResponse_Demand{Demand: r.demands.exchange(kind.Demand, time.Now())}
		return nil
	default:
		return fmt.Errorf("unknown request %T", kind)
	}
}

// holderOf returns the descriptor of this node's replica that holds key, or nil.
func (n *Node) holderOf(key []byte) *clusterpb.RangeDescriptor {
	if key == nil {
		return nil
	}
	for _, r := range n.replicas() {
		if r.span().Contains(key) {
			return r.state.Load().Range
		}
	}
	return nil
}

// command leaves every other check to apply, since only apply can tell what became of an earlier try.
func (r *replica) command(ctx context.Context, cmd *clusterpb.Command, inDoubt bool) (*clusterpb.Outcome, error) {
	if !r.group.IsLeader() {
		return nil, consensus.ErrNotLeader
	}
	if len(cmd.RequestId) > 0 && !inDoubt && !outcomes.Lasts(r.state.Load(), cmd.BaseIndex) {
		return nil, refusedError(clusterpb.Refusal_REFUSAL_STALE_BASE)
	}
	if ops := cmd.GetWrite().GetOps(); len(ops) > 0 {
		if r.group.ShortOfRoom() && slices.ContainsFunc(ops, needsSpace) {
			return nil, refusedError(clusterpb.Refusal_REFUSAL_DISK_FULL)
		}
		if r.node.pacer.wait(ctx, cmd.SizeVT()) != nil {
			return nil, consensus.ErrBusy
		}
		r.load.record(ops[0].Key, len(ops))
	}
	outcome, err := r.propose(ctx, cmd)
	if cmd.GetChecksum() != nil && err == nil {
		_ = r.group.Announce(ctx) // It only saves the followers a wait.
	}
	if refusal := outcome.GetRefusal(); refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return nil, refusedError(refusal)
	}
	return outcome, err
}

func needsSpace(op *clusterpb.Write_Op) bool { return entity.OpKind(op.Kind) != entity.Delete }

func (r *replica) get(ctx context.Context, req *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	if err := r.group.Read(ctx); err != nil {
		return nil, err
	}
	now, err := r.timeFor(ctx, req.TableId)
	if err != nil {
		return nil, err
	}
	r.load.record(req.Key, 1)
	found, err := r.table.Get(r.node.store.state, req, now)
	r.node.must(err)
	return found, r.checkRead(req.TableId, r.span().Contains(req.Key))
}

func (r *replica) scan(ctx context.Context, req *clusterpb.ScanRequest) (*clusterpb.ScanResponse, error) {
	deadline := time.Now().Add(time.Duration(req.MaxNanos))
	match, err := filter.ParseFor(req.Filter, entity.RulesOf(req.Table))
	if err != nil {
		return nil, err
	}
	if req.Confirmed {
		patience, cancel := context.WithTimeout(ctx, confirmedPatience)
		defer cancel()
		err = r.group.AwaitApplied(patience, req.CallerIndex)
	} else if err = r.group.Read(ctx); err == nil {
		var now entity.Ticks
		now, err = r.timeFor(ctx, req.Table.Id)
		req.Now = int64(now)
	}
	if err != nil {
		return nil, err
	}
	asked, held := keys.SpanOf(req.Keys), r.span()
	if !held.Contains(asked.Start) {
		return nil, refusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	}
	if !req.Confirmed && req.CallerIndex >= r.state.Load().Index {
		r.load.recordScan(asked, 0)
		return &clusterpb.ScanResponse{CallerIsCurrent: true, Now: req.Now}, nil
	}
	turn, err := r.node.scanTurns.take(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.end()
	chunk, err := r.table.Scan(ctx, r.node.store.state, table.Scan{ScanRequest: req, Span: asked.Intersect(held), Match: match, Late: func() bool {
		return !turn.share(ctx) || time.Now().After(deadline)
	}})
	if r.node.must(err); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.load.recordScan(asked, int(chunk.Looked))
	return chunk, r.checkRead(req.Table.Id, bytes.Compare(chunk.End, r.span().End) <= 0)
}

// checkRead comes after a read, to confirm that what was read was still this replica's to serve.
func (r *replica) checkRead(tableID uint64, withinSpan bool) error {
	switch {
	case r.stopped.Load():
		return consensus.ErrNotLeader
	case !withinSpan:
		return refusedError(clusterpb.Refusal_REFUSAL_WRONG_RANGE)
	case r.table.Dropped(tableID):
		return refusedError(clusterpb.Refusal_REFUSAL_TABLE_DROPPED)
	default:
		return nil
	}
}

// sync confirms its leadership last, so that "nothing has changed" is as true as any other answer.
func (r *replica) sync(ctx context.Context, req *clusterpb.SyncRequest) (*clusterpb.SyncResponse, error) {
	if revision, changed := r.catalog.Revision(); req.Wait && revision == req.Revision && r.group.IsLeader() {
		select {
		case <-changed:
		case <-time.After(syncWait):
		case <-ctx.Done():
		case <-r.node.ctx.Done():
		}
	}
	if err := r.group.Read(ctx); err != nil {
		return nil, err
	}
	return r.catalog.Since(req.Revision), nil
}
