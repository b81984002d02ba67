// Package tracing records the steps of clients' requests as OpenTelemetry spans.
//
// Only a request's own context has its span. So work that outlives a request, or serves many, such as a log entry or a
// round of ReadIndex, belongs to no trace, and each request shows only its wait for that.
//
// A nil *Tracer and a nil *Span do nothing, and allocate nothing.
package tracing

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// A step that comes after a request has used up its spans is still recorded if it takes this long.
const slowStep = 100 * time.Millisecond

// Limit bounds the spans below a served request, on the node that serves it.
type Limit struct {
	// The first Steps are all recorded, and after those up to SlowSteps slow ones.
	Steps, SlowSteps int32
}

// Tracer begins the spans of the requests that a node serves.
type Tracer struct{ tracer trace.Tracer }

// inUse spares a process that has no Tracer the search of each context.
var inUse atomic.Bool

// NewTracer returns a Tracer whose spans go to a provider.
func NewTracer(provider trace.TracerProvider) *Tracer {
	inUse.Store(true)
	return &Tracer{provider.Tracer("trestle")}
}

// Serve begins a request's span, in its caller's trace if that is valid, and otherwise in a new one.
func (t *Tracer) Serve(name string, caller Headers, limit Limit) *Span {
	if t == nil {
		return nil
	}
	return t.serve(caller.extract(), name, limit)
}

// ServeLinked is Serve in a new trace, which has a link to the caller's. It is for what a caller gets without end.
func (t *Tracer) ServeLinked(name string, caller Headers, limit Limit) *Span {
	if t == nil {
		return nil
	}
	return t.serve(context.Background(), name, limit, trace.WithLinks(trace.LinkFromContext(caller.extract())))
}

var asServer = trace.WithSpanKind(trace.SpanKindServer)

func (t *Tracer) serve(parent context.Context, name string, limit Limit, options ...trace.SpanStartOption) *Span {
	s := &Span{isRoot: true}
	if s.ctx, s.span = t.tracer.Start(parent, name, append(options, asServer)...); s.span.IsRecording() {
		s.request = &request{tracer: t.tracer, Limit: limit}
	}
	return s
}

// request is what one request's spans on one node share.
type request struct {
	tracer trace.Tracer
	Limit
	steps, slowSteps atomic.Int32
}

// Span is one step of a request. Other goroutines may start steps below it, but only one may change or end it.
type Span struct {
	// request is nil if the trace is not sampled.
	request *request
	isRoot  bool
	// ctx has span, and nothing else of the request. For a step beyond the limit span is nil, and ctx has the parent.
	ctx  context.Context
	span trace.Span

	name       string
	kind       trace.SpanKind
	began      time.Time
	attributes []attribute.KeyValue
	failed     bool
}

type spanKey struct{}

func spanOf(ctx context.Context) *Span {
	if !inUse.Load() {
		return nil
	}
	s, _ := ctx.Value(spanKey{}).(*Span)
	return s
}

// Start begins a step of the request that ctx is for. It returns nil unless that is sampled.
func Start(ctx context.Context, name string) *Span {
	return spanOf(ctx).start(name, trace.SpanKindInternal)
}

// StartCall is Start for a call to another node.
func StartCall(ctx context.Context, name string) *Span {
	return spanOf(ctx).start(name, trace.SpanKindClient)
}

// IsSampled reports whether Start would return a span.
func IsSampled(ctx context.Context) bool { return spanOf(ctx) != nil }

// Without returns a context whose steps belong to no trace.
func Without(ctx context.Context) context.Context {
	if !IsSampled(ctx) {
		return ctx
	}
	return context.WithValue(ctx, spanKey{}, (*Span)(nil))
}

func (s *Span) start(name string, kind trace.SpanKind) *Span {
	if s == nil {
		return nil
	}
	step := &Span{request: s.request, ctx: s.ctx, name: name, kind: kind, began: time.Now()}
	if s.request.steps.Add(1) <= s.request.Steps {
		step.open()
	}
	return step
}

func (s *Span) open() {
	s.ctx, s.span = s.request.tracer.Start(s.ctx, s.name, trace.WithSpanKind(s.kind), trace.WithTimestamp(s.began))
}

// IsSampled reports whether it is worth describing the span.
func (s *Span) IsSampled() bool { return s != nil && s.request != nil }

// Context returns a context whose steps are below the span. Those of a step beyond the limit go beside it.
func (s *Span) Context(ctx context.Context) context.Context {
	if !s.IsSampled() || s.span == nil {
		return ctx
	}
	return context.WithValue(ctx, spanKey{}, s)
}

// Headers returns what another node needs to go on below the span, if it should.
func (s *Span) Headers() (h Headers, ok bool) {
	if !s.IsSampled() || s.span == nil {
		return h, false
	}
	propagation.TraceContext{}.Inject(s.ctx, &h)
	return h, true
}

// TraceID returns the id of a served request's trace, sampled or not.
func (s *Span) TraceID() string { return s.span.SpanContext().TraceID().String() }

// Rename is for a served request whose name is known only later.
func (s *Span) Rename(name string) { s.span.SetName(name) }

// Set adds attributes. They must have no part of an entity or a credential.
func (s *Span) Set(attributes ...attribute.KeyValue) {
	if s.IsSampled() {
		s.attributes = append(s.attributes, attributes...)
	}
}

// Fail marks the span as an error of some type. It takes no message, which might quote a client's data.
func (s *Span) Fail(errorType string) {
	if s.IsSampled() {
		s.failed = true
		s.Set(attribute.String("error.type", errorType))
	}
}

// End records the span. One that is never ended is never sent.
func (s *Span) End() {
	if !s.IsSampled() {
		return
	}
	r := s.request
	if s.span == nil {
		if time.Since(s.began) < slowStep || r.slowSteps.Add(1) > r.SlowSteps {
			return
		}
		s.open()
	}
	if omitted := r.steps.Load() - r.Steps - min(r.slowSteps.Load(), r.SlowSteps); s.isRoot && omitted > 0 {
		s.Set(attribute.Int("trestle.spans_omitted", int(omitted)))
	}
	if s.span.SetAttributes(s.attributes...); s.failed {
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}
