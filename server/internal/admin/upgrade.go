package admin

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
)

// Upgrade raises the cluster's version. The catalog itself refuses that while a storage node has an older release.
func (s *Service) Upgrade(ctx context.Context, req *clusterpb.UpgradeRequest) (*clusterpb.UpgradeResponse, error) {
	if req.Version <= s.Router.Catalog().Version() {
		return &clusterpb.UpgradeResponse{}, nil
	}
	survey, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkUpgrade(survey.Status(s.Router.Catalog()).Nodes, req.Version); err != nil {
		return nil, err
	}
	return &clusterpb.UpgradeResponse{}, s.changeAfter(ctx, survey, &clusterpb.Command{Kind: &clusterpb.Command_RaiseVersion{RaiseVersion: req.Version}})
}

// checkUpgrade looks for what the catalog has no record of: nodes that are down, and router-only ones.
func checkUpgrade(nodes []*clusterpb.NodeStatus, version uint32) error {
	for _, n := range nodes {
		switch {
		case n.Node.Dead && n.Replicas == 0:
		case !n.Up:
			return status.Errorf(codes.FailedPrecondition, "node %s is down, and may come back with an older release: start it, or replace it", n.Node.Label())
		case n.RouterOnly && n.Node.Version < version:
			return status.Errorf(codes.FailedPrecondition, "router-only node %s is too old for version %d: give it the new release, or stop it", n.Node.Label(), version)
		}
	}
	return nil
}
