package router

import (
	"context"

	"trestle/proto/clusterpb"
)

// readChunk gets a chunk from the range that holds its first key. If this node has a replica of that range,
// and the leader confirms that it lacks nothing, the rows come from here and never cross the network.
func (r *Router) readChunk(ctx context.Context, scan *clusterpb.ScanRequest) (*clusterpb.CallResponse, error) {
	self, req := r.cluster.Self(), &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Scan{Scan: scan}}
	rt, _, err := r.locate(ctx, scan.Keys.Start)
	if err != nil {
		return nil, err
	}
	if rt.lastLeader() != self && rt.current().MemberOn(self) != nil {
		// An index means nothing to another range, so this goes to no other even if the key has moved.
		local, _ := r.cluster.Call(ctx, self, locateRequest(rt, nil))
		scan.CallerIndex = local.GetIndex()
		resp, err := r.send(ctx, rt, req)
		if resp.GetScan().GetCallerIsCurrent() {
			scan.Confirmed, scan.Now = true, resp.GetScan().Now
			if resp, err = r.cluster.Call(ctx, self, req); err == nil && resp.GetScan() != nil {
				return resp, nil
			}
		} else if resp.GetRefusal() != clusterpb.Refusal_REFUSAL_WRONG_RANGE {
			return resp, err
		}
		scan.CallerIndex, scan.Confirmed = 0, false
	}
	return r.sendToKey(ctx, scan.Keys.Start, req)
}
