package router

import (
	"bytes"
	"cmp"
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/tablepb"
)

// Routing is what passes between the router and a client that sends its calls to their leaders.
// A nil Routing is that of a client that doesn't.
type Routing struct {
	// Known is the route that the client is following.
	Known *tablepb.Routing

	// The router sets the rest, which are the fields of a tablepb.WriteResponse.
	Route     *tablepb.Route
	Index     uint64
	Misrouted bool
}

// Self returns the id of the router's node.
func (r *Router) Self() string { return r.cluster.Self() }

// Locate returns the route of a partition.
func (r *Router) Locate(ctx context.Context, account, table, partitionKey string) (*tablepb.Route, error) {
	if err := cmp.Or(entity.CheckKeys(partitionKey, ""), r.checkVersion(ctx, clusterpb.FourthVersion)); err != nil {
		return nil, err
	}
	via := &Routing{Known: new(tablepb.Routing)}
	_, _, err := r.get(ctx, account, table, keys.Position(partitionKey, ""), []string{entity.RowKey}, via)
	switch {
	case err != nil && !errcode.Is(err, errcode.ResourceNotFound):
		return nil, err
	case via.Route == nil:
		return nil, errcode.New(errcode.ServerBusy, "The partition is moving to another range. Try again.")
	default:
		return via.Route, nil
	}
}

// noteRoute takes the response of the range that has served a key.
func (r *Router) noteRoute(via *Routing, layout *clusterpb.TableLayout, key []byte, resp *clusterpb.CallResponse) {
	if via == nil || resp.GetKind() == nil || resp.Merged {
		return
	}
	known := via.Known
	if via.Index = resp.Index; known.Node == resp.Leader && known.TableId == layout.Id && known.RangeId == resp.Range.Id {
		return
	}
	// A node of version 3 would ignore a write's id, and so might apply it again.
	if !keys.SpanOf(resp.Range.Span).Contains(key) || r.catalog.Version() < clusterpb.FourthVersion {
		return
	}
	inSlot := func(bound []byte) []byte {
		if position, found := bytes.CutPrefix(bound, key[:keys.PrefixSize]); found {
			return position
		}
		return nil
	}
	r.routesGiven.Inc()
	via.Route = &tablepb.Route{
		Node: resp.Leader, TableId: layout.Id, RangeId: resp.Range.Id, Index: resp.Index,
		Seed: layout.Seed, Slots: layout.Slots, Start: inSlot(resp.Range.Span.Start), End: inSlot(resp.Range.Span.End),
	}
}

// identifies reports whether the client has given its write an id.
func (via *Routing) identifies() bool { return via != nil && len(via.Known.WriteId) > 0 }

// sendIdentified sends a write under the client's id, to the range that the client names and no other. Another router
// may be sending the same write, and only that one range can tell. So if the range is wrong, the client has to start afresh.
func (r *Router) sendIdentified(ctx context.Context, via *Routing, cmd *clusterpb.Command) (*clusterpb.CallResponse, error) {
	// A leader of version 3 takes any base, and replicas that disagree on the earlier tries of a false one would differ.
	known, tooEarly := via.Known, r.catalog.Version() < clusterpb.FourthVersion
	switch {
	case len(known.WriteId) != tablepb.WriteIDBytes || known.RangeId == keys.CatalogID:
		return nil, errcode.New(errcode.InvalidInput, "A write's id must have %d bytes, and come with the range of a route.", tablepb.WriteIDBytes)
	case known.TableId != cmd.GetWrite().TableId && known.InDoubt:
		return nil, errcode.New(errcode.OperationTimedOut, "The table has been deleted or truncated since the write was first sent. It may or may not have happened.")
	case tooEarly && known.InDoubt:
		return nil, errcode.New(errcode.OperationTimedOut, "This node can't yet repeat a write by its id. It may or may not have happened.")
	case known.TableId != cmd.GetWrite().TableId || tooEarly:
		via.Misrouted = true
		return nil, nil
	}
	cmd.RequestId, cmd.BaseIndex = known.WriteId, known.Index
	req := commandRequest(cmd)
	req.InDoubt = known.InDoubt
	resp, err := r.ranges.Resend(ctx, known.RangeId, req)
	// A fence stops only this router's tries. An earlier one may be on its way through a router with a later epoch.
	if isDropped(resp) && known.InDoubt {
		return resp, nil
	}
	if via.Misrouted = err == nil && resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED; via.Misrouted {
		return nil, nil
	}
	return resp, err
}
