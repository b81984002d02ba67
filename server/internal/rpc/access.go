package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/server/internal/auth"
)

func (s *service) ListAccessPolicies(ctx context.Context, request *tablepb.ListAccessPoliciesRequest) (*tablepb.ListAccessPoliciesResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ReadPolicies, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	table, err := s.router.Table(ctx, caller.account, request.Table)
	if err != nil {
		return nil, err
	}
	response := new(tablepb.ListAccessPoliciesResponse)
	for _, p := range table.Policies {
		response.Policies = append(response.Policies, &tablepb.AccessPolicy{
			Id: p.Id, Permissions: p.GetPermissions(), Start: optionalTime(p.Start), Expiry: optionalTime(p.Expiry),
		})
	}
	return response, nil
}

func optionalTime(ticks *int64) *timestamppb.Timestamp {
	if ticks == nil {
		return nil
	}
	return timestamppb.New(entity.Ticks(*ticks).Time())
}

func (s *service) SetAccessPolicy(ctx context.Context, request *tablepb.SetAccessPolicyRequest) (*tablepb.SetAccessPolicyResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.SetPolicies, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	start, startErr := momentOf(request.Policy.GetStart())
	expiry, expiryErr := momentOf(request.Policy.GetExpiry())
	if err := cmp.Or(startErr, expiryErr); err != nil {
		return nil, err
	}
	policy := &clusterpb.AccessPolicy{Id: request.Policy.GetId(), Start: (*int64)(start), Expiry: (*int64)(expiry)}
	if permissions := request.Policy.GetPermissions(); permissions != "" {
		policy.Permissions = &permissions
	}
	return &tablepb.SetAccessPolicyResponse{}, s.router.SetAccessPolicy(ctx, caller.account, request.Table, policy)
}

func (s *service) DeleteAccessPolicy(ctx context.Context, request *tablepb.DeleteAccessPolicyRequest) (*tablepb.DeleteAccessPolicyResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.SetPolicies, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.DeleteAccessPolicyResponse{}, s.router.DeleteAccessPolicy(ctx, caller.account, request.Table, request.Id)
}

func (s *service) GetLogging(ctx context.Context, _ *tablepb.GetLoggingRequest) (*tablepb.GetLoggingResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ReadService, auth.Target{}); err != nil {
		return nil, err
	}
	l, err := s.router.Logging(ctx, caller.account)
	return &tablepb.GetLoggingResponse{Logging: &tablepb.Logging{Read: l.GetRead(), Write: l.GetWrite(), Delete: l.GetDelete()}}, err
}

func (s *service) SetLogging(ctx context.Context, request *tablepb.SetLoggingRequest) (*tablepb.SetLoggingResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.WriteService, auth.Target{}); err != nil {
		return nil, err
	}
	l := request.Logging
	return &tablepb.SetLoggingResponse{}, s.router.SetLogging(ctx, caller.account, l.GetRead(), l.GetWrite(), l.GetDelete())
}
