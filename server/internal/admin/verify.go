package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/parallel"
	"trestle/server/internal/peers"
)

const (
	// A replica has this long to reach the checksum's index. Hashing may then take as long as it needs.
	catchUpTimeout = 20 * time.Second
	absentPoll     = 100 * time.Millisecond
)

// Verify collects the checksums of a range's voters at one index.
func (s *Service) Verify(ctx context.Context, req *clusterpb.VerifyRequest) (*clusterpb.VerifyResponse, error) {
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_Checksum{Checksum: &clusterpb.Checksum{}}}
	committed, err := s.Router.CallRange(ctx, req.RangeId, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd}})
	if errors.Is(err, clusterpb.ErrMerged) || committed.GetMerged() {
		return nil, status.Error(codes.NotFound, clusterpb.ErrMerged.Error())
	} else if err != nil {
		return nil, peers.Status(err)
	}
	index := committed.GetOutcome().Number
	voters := slices.DeleteFunc(slices.Clone(committed.Range.Members), func(m *clusterpb.Member) bool { return !m.Voter })
	replicas := parallel.Map(voters, func(voter *clusterpb.Member) *clusterpb.VerifyResponse_Replica {
		sum, problem := s.checksum(ctx, voter.Node, req.RangeId, index)
		return &clusterpb.VerifyResponse_Replica{Node: voter.Node, Checksum: sum, Problem: problem}
	})
	return &clusterpb.VerifyResponse{Index: index, Replicas: replicas}, nil
}

func (s *Service) checksum(ctx context.Context, node string, rangeID, index uint64) (sum []byte, problem string) {
	ask := &clusterpb.ChecksumRequest{Index: index, CatchUpNanos: int64(catchUpTimeout)}
	req := &clusterpb.CallRequest{RangeId: rangeID, Kind: &clusterpb.CallRequest_Checksum{Checksum: ask}}
	giveUp := time.Now().Add(catchUpTimeout)
	resp, err := s.Cluster.Call(ctx, node, req)
	// A replica that isn't running may be the child of a split that its node has yet to apply.
	for resp.GetRefusal() != clusterpb.Refusal_REFUSAL_UNSPECIFIED && !resp.Merged && time.Now().Before(giveUp) && wait.Pause(ctx, absentPoll) {
		resp, err = s.Cluster.Call(ctx, node, req)
	}
	switch {
	case err != nil:
		return nil, "its node did not answer"
	case resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED:
		return nil, "it is not running, or is far behind"
	case len(resp.GetChecksum()) == 0:
		return nil, "it restarted or took a snapshot meanwhile"
	default:
		return resp.GetChecksum(), ""
	}
}
