package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server/internal/auth"
)

var starts = map[tablepb.ReadChangesRequest_Start]router.Start{
	tablepb.ReadChangesRequest_START_UNSPECIFIED: router.FromEarliest,
	tablepb.ReadChangesRequest_START_SNAPSHOT:    router.FromSnapshot,
	tablepb.ReadChangesRequest_START_NOW:         router.FromNow,
	tablepb.ReadChangesRequest_START_TIME:        router.FromTime,
}

func (s *service) ReadChanges(ctx context.Context, request *tablepb.ReadChangesRequest) (*tablepb.ReadChangesResponse, error) {
	caller := callerOf(ctx)
	within, err := caller.allowQuery(request.Table, false)
	if err != nil {
		return nil, err
	}
	q := router.FeedQuery{
		Cursor: request.Cursor, Filter: request.Filter, Within: within, PageSize: int(request.PageSize), EmptyFirstPage: request.EmptyFirstPage,
		Segment: router.Segment{Index: int(request.Worker), Count: int(request.Workers)},
		Wait:    request.Wait.AsDuration(), Stopping: s.stopping, Credentials: caller.May(auth.SeeCredentials, auth.Table(request.Table)),
	}
	if q.Start, q.Time, err = startOf(request); err != nil {
		return nil, err
	}
	page, err := s.router.Changes(ctx, caller.account, request.Table, q)
	if caller.seen.Filter, caller.seen.Waited = request.Filter, page.Waited; err != nil {
		return nil, err
	}
	response := &tablepb.ReadChangesResponse{Cursor: page.Cursor, Head: timestamppb.New(page.Head.Time())}
	if page.Through != 0 {
		response.Through = timestamppb.New(page.Through.Time())
	}
	return withChanges(response, page.Changes), nil
}

func startOf(request *tablepb.ReadChangesRequest) (start router.Start, at entity.Ticks, err error) {
	start, known := starts[request.Start]
	switch {
	case !known:
		err = errcode.New(errcode.InvalidInput, "The start, %v, is not one that this server knows.", request.Start)
	case start == router.FromTime:
		at, err = requiredMoment(request.StartTime, "start_time")
	case request.StartTime != nil:
		err = errcode.New(errcode.InvalidInput, "A start_time needs the start START_TIME.")
	}
	return start, at, err
}

func (s *service) ListConsumers(ctx context.Context, request *tablepb.ListConsumersRequest) (*tablepb.ListConsumersResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ListConsumers, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	table, err := s.router.Table(ctx, caller.account, request.Table)
	if err != nil {
		return nil, err
	}
	response := new(tablepb.ListConsumersResponse)
	for _, consumer := range table.Consumers {
		response.Consumers = append(response.Consumers, &tablepb.Consumer{
			Name: consumer.Name, Cursor: consumer.Cursor, Time: timestamppb.New(entity.Ticks(consumer.Time).Time()), Lag: durationpb.New(router.ConsumerLag(consumer)),
		})
	}
	return response, nil
}

func (s *service) SaveConsumer(ctx context.Context, request *tablepb.SaveConsumerRequest) (*tablepb.SaveConsumerResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ChangeConsumer, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.SaveConsumerResponse{}, s.router.SaveConsumer(ctx, caller.account, request.Table, request.Name, request.Cursor)
}

func (s *service) DeleteConsumer(ctx context.Context, request *tablepb.DeleteConsumerRequest) (*tablepb.DeleteConsumerResponse, error) {
	caller := callerOf(ctx)
	if err := caller.Allow(auth.ChangeConsumer, auth.Table(request.Table)); err != nil {
		return nil, err
	}
	return &tablepb.DeleteConsumerResponse{}, s.router.DeleteConsumer(ctx, caller.account, request.Table, request.Name)
}
