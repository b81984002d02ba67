package admin

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/server/internal/standby"
)

func (s *Service) control() standby.Control {
	return standby.Control{Router: s.Router, Cluster: s.ClusterID()}
}

// GetSite describes the cluster's part as a primary or a standby.
func (s *Service) GetSite(ctx context.Context, req *clusterpb.GetSiteRequest) (*clusterpb.GetSiteResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	resp := s.control().Site(ctx, req.AskPrimary)
	// Whoever may back up could release a standby's pin by its id, and so force a new copy.
	for _, link := range resp.Links {
		link.Pin = 0
	}
	if handback := resp.Site.GetHandback(); handback != nil {
		handback.Pin = 0
	}
	return resp, nil
}

// CreateLink returns once any node would accept the link.
func (s *Service) CreateLink(ctx context.Context, req *clusterpb.CreateLinkRequest) (*clusterpb.CreateLinkResponse, error) {
	return &clusterpb.CreateLinkResponse{}, s.announce(ctx, s.control().CreateLink(ctx, req.Link))
}

// RevokeLink ends a link, if there is one.
func (s *Service) RevokeLink(ctx context.Context, req *clusterpb.RevokeLinkRequest) (*clusterpb.RevokeLinkResponse, error) {
	return &clusterpb.RevokeLinkResponse{}, s.announce(ctx, s.control().RevokeLink(ctx, req.Id))
}

// Follow makes the cluster a standby.
func (s *Service) Follow(ctx context.Context, req *clusterpb.FollowRequest) (*clusterpb.FollowResponse, error) {
	resp, err := s.control().Follow(ctx, req)
	return resp, s.announce(ctx, err)
}

// Demote begins to stop the cluster's writes.
func (s *Service) Demote(ctx context.Context, _ *clusterpb.DemoteRequest) (*clusterpb.DemoteResponse, error) {
	return &clusterpb.DemoteResponse{}, repeatable(s.control().Demote(ctx))
}

// Promote begins to make the cluster writable.
func (s *Service) Promote(ctx context.Context, req *clusterpb.PromoteRequest) (*clusterpb.PromoteResponse, error) {
	return &clusterpb.PromoteResponse{}, repeatable(s.control().Promote(ctx, req.Lossless))
}

// announce waits for the other routers to hear of a change that has succeeded.
func (s *Service) announce(ctx context.Context, err error) error {
	if err == nil {
		s.AwaitRouters(ctx)
	}
	return repeatable(err)
}
