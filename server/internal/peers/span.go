package peers

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/router/admission"
)

// spanLimit is that of one call, on the node that serves it.
var spanLimit = tracing.Limit{Steps: 8, SlowSteps: 4}

// TraceCall makes a call of a sampled request in a span. If the node is another, the trace goes on there.
// req is changed until it returns.
func TraceCall(ctx context.Context, node string, isSelf bool, req *clusterpb.CallRequest, call Replicas) (*clusterpb.CallResponse, error) {
	start := tracing.StartCall
	if isSelf {
		start = tracing.Start
	}
	span := start(ctx, spanName(req))
	if isSelf {
		ctx = span.Context(ctx)
	} else if headers, ok := span.Headers(); ok {
		req.Trace = &clusterpb.TraceContext{Traceparent: headers.Parent, Tracestate: headers.State}
		defer func() { req.Trace = nil }()
	}
	resp, err := call(ctx, req)
	span.Set(attribute.String("trestle.node.id", strings.Clone(node)))
	endSpan(ctx, span, req, resp, err)
	return resp, err
}

// serveTraced goes on with the router's trace. A call that brings none, such as the cluster's own, begins none.
func (s *rangeService) serveTraced(ctx context.Context, req *clusterpb.CallRequest, room *admission.Ticket) (*clusterpb.CallResponse, error) {
	if req.Trace == nil || s.tracer == nil {
		return s.serve(ctx, req, room)
	}
	span := s.tracer.Serve(spanName(req), tracing.Headers{Parent: req.Trace.Traceparent, State: req.Trace.Tracestate}, spanLimit)
	resp, err := s.serve(span.Context(ctx), req, room)
	endSpan(ctx, span, req, resp, err)
	return resp, err
}

// spanName is such as "range get" or "range write".
func spanName(req *clusterpb.CallRequest) string {
	var of proto.Message = req
	if cmd := req.GetCommand(); cmd.GetTransact().GetPrepare() {
		return "range prepare"
	} else if cmd != nil {
		of = cmd
	}
	message := of.ProtoReflect()
	if kind := message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")); kind != nil {
		return "range " + string(kind.Name())
	}
	return "range"
}

func endSpan(ctx context.Context, span *tracing.Span, req *clusterpb.CallRequest, resp *clusterpb.CallResponse, err error) {
	result := "ok"
	switch {
	case err == nil && resp.Refusal == clusterpb.Refusal_REFUSAL_UNSPECIFIED:
		if resp.GetOutcome().GetConflict() {
			result = "conflict"
		}
	case errors.Is(context.Cause(ctx), router.ErrSuperseded):
		result = "superseded"
	// A replica whose caller has gone says that it doesn't lead, which would mislead. A long poll ends in either way.
	case errors.Is(context.Cause(ctx), context.Canceled), ctx.Err() != nil && req.GetAwaitChange() != nil:
		result = "canceled"
	case ctx.Err() != nil:
		result = "timed_out"
		span.Fail(result)
	case err != nil:
		result = "failed"
		span.Fail(result)
	default:
		result = strings.ToLower(strings.TrimPrefix(resp.Refusal.String(), "REFUSAL_"))
	}
	span.Set(attribute.Int64("trestle.range.id", int64(req.RangeId)), attribute.String("trestle.result", result))
	if req.FollowerRead {
		span.Set(attribute.Bool("trestle.follower_read", true))
	}
	if chunk := resp.GetScan(); chunk != nil {
		span.Set(attribute.Int("trestle.rows_scanned", int(chunk.Looked)), attribute.Int("trestle.rows_returned", len(chunk.Rows)),
			attribute.String("trestle.plan", strings.Clone(cmp.Or(chunk.Plan, "scan"))))
	}
	span.End()
}
