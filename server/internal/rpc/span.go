package rpc

import (
	"context"

	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/metadata"

	"trestle/proto/errcode"
	"trestle/proto/tracing"
	"trestle/server/internal/monitor"
)

// traceOf returns the trace in the metadata of a call that has a gRPC stream to itself.
func (g *gate) traceOf(ctx context.Context) (none tracing.Headers) {
	if g.recorder.Tracer() == nil {
		return none
	}
	return tracing.HeadersOf(metadata.ValueFromIncomingContext(ctx, tracing.ParentHeader), metadata.ValueFromIncomingContext(ctx, tracing.StateHeader))
}

// beginSpan gives each page of a stream but the first a trace of its own, since they never end.
func (g *gate) beginSpan(ctx context.Context, m *method, caller tracing.Headers) *tracing.Span {
	tracer, name := g.recorder.Tracer(), m.fullName[len("/"):]
	if tracer != nil && ctx.Value(openStreamKey{}) != nil {
		return tracer.ServeLinked(name, caller, monitor.SpanLimit)
	}
	return tracer.Serve(name, caller, monitor.SpanLimit)
}

func describeSpan(span *tracing.Span, m *method, err error) {
	if !span.IsSampled() {
		return
	}
	result := code.Code_OK
	if err != nil {
		result = code.Code(grpcCode(errcode.From(err).Code))
	}
	span.Set(semconv.RPCSystemNameGRPC, semconv.RPCMethod(m.fullName[len("/"):]), semconv.RPCResponseStatusCode(result.String()))
}
