package admin

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/peers"
)

// Whoever shortens the trail leaves a record of that, which this gives others time to see.
const leastAuditRetention = 24 * time.Hour

// ReadAudit returns a page of the audit trail.
func (s *Service) ReadAudit(ctx context.Context, req *clusterpb.ReadAuditRequest) (*clusterpb.ReadAuditResponse, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	page, err := s.Router.ReadAudit(ctx, cmp.Or(req.Query, new(clusterpb.AuditQuery)))
	return &clusterpb.ReadAuditResponse{Page: page, Retention: s.Router.Catalog().Settings().KeepsAuditFor()}, peers.Status(err)
}

// SetAuditRetention says how long audit records are kept.
func (s *Service) SetAuditRetention(ctx context.Context, req *clusterpb.SetAuditRetentionRequest) (*clusterpb.SetAuditRetentionResponse, error) {
	if req.Retention < int64(leastAuditRetention/entity.Tick) {
		return nil, status.Error(codes.InvalidArgument, "audit records must be kept for at least a day")
	}
	_, err := s.Router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetAuditRetention{SetAuditRetention: req.Retention}})
	return &clusterpb.SetAuditRetentionResponse{}, peers.Status(err)
}
