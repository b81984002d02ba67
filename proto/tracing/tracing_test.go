package tracing_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"trestle/proto/tracing"
	"trestle/test/must"
)

const (
	traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	sampled = "00-" + traceID + "-00f067aa0ba902b7-01"
)

func newTracer() (*tracing.Tracer, *tracetest.SpanRecorder) {
	ended := tracetest.NewSpanRecorder()
	return tracing.NewTracer(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.AlwaysSample())), sdktrace.WithSpanProcessor(ended))), ended
}

func TestWithoutATracerNothingIsAllocated(t *testing.T) {
	var none *tracing.Tracer
	must.Equal(t, testing.AllocsPerRun(10, func() {
		root := none.Serve("request", tracing.Headers{Parent: sampled}, tracing.Limit{Steps: 1})
		ctx := tracing.Without(root.Context(context.Background()))
		step := tracing.Start(ctx, "step")
		step.Set(attribute.String("name", "value"))
		step.Fail("type")
		step.End()
		root.End()
	}), 0)
}

func TestBeyondItsLimitARequestKeepsOnlySomeSlowSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracer, ended := newTracer()
		root := tracer.Serve("request", tracing.Headers{}, tracing.Limit{Steps: 2, SlowSteps: 1})
		for _, name := range strings.Fields("first second third slow slower last") {
			step := tracing.StartCall(root.Context(t.Context()), name)
			// Another node's spans must have a parent that is sure to be sent.
			_, goesOn := step.Headers()
			must.Equal(t, goesOn, name == "first" || name == "second")
			if strings.HasPrefix(name, "slow") {
				time.Sleep(time.Second)
			}
			step.End()
		}
		root.End()
		spans := ended.Ended()
		var got []string
		for _, span := range spans {
			got = append(got, span.Name()+" "+span.EndTime().Sub(span.StartTime()).String())
		}
		must.Equal(t, got, []string{"first 0s", "second 0s", "slow 1s", "request 2s"})
		must.Equal(t, spans[2].Parent().SpanID(), spans[3].SpanContext().SpanID())
		must.Equal(t, spans[3].Attributes()[0].Value.AsInt64(), 3)
	})
}

func TestStepsOfUnsampledAndDetachedWorkAreNotRecorded(t *testing.T) {
	tracer, ended := newTracer()
	unsampled := tracer.Serve("request", tracing.Headers{Parent: strings.TrimSuffix(sampled, "1") + "0"}, tracing.Limit{Steps: 9})
	must.Equal(t, unsampled.TraceID(), traceID)
	must.Equal(t, tracing.IsSampled(unsampled.Context(t.Context())), false)
	unsampled.End()
	root := tracer.Serve("request", tracing.Headers{Parent: sampled}, tracing.Limit{Steps: 9})
	tracing.Start(tracing.Without(root.Context(t.Context())), "step").End()
	must.Equal(t, len(ended.Ended()), 0)
}

func TestHostileHeadersAreDropped(t *testing.T) {
	tracer, _ := newTracer()
	for _, parents := range [][]string{
		{sampled, sampled}, {sampled + "\n"}, {"ff" + sampled[2:]}, {"00-" + strings.Repeat("0", 32) + sampled[35:]}, {strings.Repeat("-", 1<<18)}, {"\xff\x00"},
	} {
		if id := tracer.Serve("request", tracing.HeadersOf(parents, nil), tracing.Limit{}).TraceID(); id == traceID || strings.Trim(id, "0") == "" {
			t.Errorf("%.80q led to the trace %s", parents, id)
		}
	}
	long := strings.Repeat("v", 200)
	for _, c := range []struct {
		states []string
		want   string
	}{
		{[]string{"a=1", "b=2"}, "a=1,b=2"}, {[]string{"a=\xff"}, ""}, {[]string{"a=1\nb"}, ""}, {[]string{"a=" + long, "b=" + long, "c=" + long}, ""},
	} {
		passed, _ := tracer.Serve("request", tracing.HeadersOf([]string{sampled}, c.states), tracing.Limit{}).Headers()
		must.Contain(t, passed.Parent, traceID)
		must.Equal(t, passed.State, c.want)
	}
}
