package rpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
)

// A node stops serving by the mere passing of time, when it hears nothing from the catalog, so a watch has to look.
const healthWatchPeriod = 250 * time.Millisecond

// healthServices are the names that may be asked about. The empty one stands for the whole node.
var healthServices = []string{"", tablepb.TableService_ServiceDesc.ServiceName}

// health asks the node each time. gRPC's own server keeps a copy of the answer, and never ends a watch.
type health struct {
	healthpb.UnimplementedHealthServer
	whyNotServing func() error
	stopping      context.Context
}

func (h *health) statusOf(service string) *healthpb.HealthCheckResponse {
	switch {
	case !slices.Contains(healthServices, service):
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.stopping.Err() != nil || h.whyNotServing() != nil:
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
	default:
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}
	}
}

func (h *health) Check(_ context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if !slices.Contains(healthServices, request.Service) {
		return nil, status.Errorf(codes.NotFound, "The services that report their health are %q.", healthServices)
	}
	return h.statusOf(request.Service), nil
}

func (h *health) List(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := map[string]*healthpb.HealthCheckResponse{}
	for _, service := range healthServices {
		statuses[service] = h.statusOf(service)
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

func (h *health) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ticks := time.Tick(healthWatchPeriod)
	for sent := healthpb.HealthCheckResponse_UNKNOWN; ; {
		// This is noted first, so that the last thing sent is NOT_SERVING.
		stopping := h.stopping.Err() != nil
		if now := h.statusOf(request.Service); now.Status != sent {
			if err := stream.Send(now); err != nil {
				return err
			}
			sent = now.Status
		}
		if stopping {
			return errStopping
		}
		select {
		case <-ticks:
		case <-h.stopping.Done():
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}
