package rpc

import (
	"context"

	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/router"
)

var functions = map[tablepb.Aggregate_Function]aggregate.Function{
	tablepb.Aggregate_FUNCTION_SUM: aggregate.Sum, tablepb.Aggregate_FUNCTION_AVERAGE: aggregate.Average,
	tablepb.Aggregate_FUNCTION_MINIMUM: aggregate.Minimum, tablepb.Aggregate_FUNCTION_MAXIMUM: aggregate.Maximum,
}

func (s *service) Aggregate(ctx context.Context, request *tablepb.AggregateRequest) (*tablepb.AggregateResponse, error) {
	caller := callerOf(ctx)
	within, err := caller.allowQuery(request.Table, request.Explain)
	if err != nil {
		return nil, err
	}
	q := router.Query{Filter: request.Filter, Within: within}
	if q.AsOf, err = momentOf(request.AsOf); err != nil {
		return nil, err
	}
	asked := &clusterpb.Aggregation{GroupBy: request.GroupBy}
	for _, a := range request.Aggregates {
		asked.Columns = append(asked.Columns, &clusterpb.Aggregation_Column{Function: uint32(functions[a.Function]), Property: a.Property})
	}
	tally, err := s.router.Aggregate(ctx, caller.account, request.Table, q, asked, request.PageToken)
	caller.seen.Scanned(&q, tally.Scanned, int(tally.Count))
	if err != nil {
		return nil, err
	}
	response := &tablepb.AggregateResponse{NextPageToken: tally.Next}
	if request.Explain {
		response.Stats = encodeStats(tally.Stats)
	}
	var w wire
	for _, group := range tally.Groups {
		w = w.group(group)
	}
	response.ProtoReflect().SetUnknown([]byte(w))
	return response, nil
}

func (w wire) group(g aggregate.Group) wire {
	w, start := w.open(tablepb.TagGroup)
	w = w.unnamed(tablepb.TagGroupKey, g.Key).number(tablepb.TagGroupCount, int64(g.Count))
	for _, result := range g.Results {
		w = w.unnamed(tablepb.TagGroupResult, result)
	}
	return w.close(start)
}

// unnamed appends a Property with only a value, or an empty one for the zero Value.
func (w wire) unnamed(tag byte, v entity.Value) wire {
	w, start := w.open(tag)
	return w.value(v).close(start)
}
