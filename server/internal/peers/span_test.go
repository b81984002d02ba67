package peers

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"trestle/proto/clusterpb"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/test/must"
)

func TestACallThatIsCutShortSaysWhy(t *testing.T) {
	for want, cause := range map[string]error{"superseded": router.ErrSuperseded, "timed_out": context.DeadlineExceeded, "canceled": nil} {
		ended := tracetest.NewSpanRecorder()
		tracer := tracing.NewTracer(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(ended)))
		ctx, cancel := context.WithCancelCause(tracer.Serve("request", tracing.Headers{}, tracing.Limit{Steps: 1}).Context(t.Context()))
		cancel(cause)
		_, _ = TraceCall(ctx, "a", false, new(clusterpb.CallRequest), func(context.Context, *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
			return nil, ctx.Err()
		})
		result, _ := new(attribute.NewSet(ended.Ended()[0].Attributes()...)).Value("trestle.result")
		must.Equal(t, result.AsString(), want)
	}
}

func TestEachTryOfACallHasItsOwnSpanAndResult(t *testing.T) {
	ended := tracetest.NewSpanRecorder()
	tracer := tracing.NewTracer(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(ended)))
	ctx, cancel := context.WithCancel(tracer.Serve("request", tracing.Headers{}, tracing.Limit{Steps: 4}).Context(t.Context()))
	defer cancel()
	req := &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Get{Get: new(clusterpb.GetRequest)}}
	notLeader := &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_NOT_LEADER}
	var sentTrace []bool
	try := func(node string, resp *clusterpb.CallResponse, err error) {
		_, _ = TraceCall(ctx, node, node == "self", req, func(context.Context, *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
			sentTrace = append(sentTrace, req.Trace != nil)
			return resp, err
		})
	}
	try("a", nil, errors.New("unreachable"))
	try("self", notLeader, nil)
	try("b", new(clusterpb.CallResponse), nil)
	cancel()
	try("b", notLeader, nil)
	try("beyond the limit", notLeader, nil)

	var got []string
	for _, span := range ended.Ended() {
		result, _ := new(attribute.NewSet(span.Attributes()...)).Value("trestle.result")
		got = append(got, fmt.Sprint(span.Name(), " ", span.SpanKind(), " ", result.AsString(), " ", span.Status().Code))
	}
	must.Equal(t, got, []string{"range get client failed Error", "range get internal not_leader Unset", "range get client ok Unset", "range get client canceled Unset"})
	must.Equal(t, sentTrace, []bool{true, false, true, true, false})
}
