package monitor

import (
	"context"
	"log/slog"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"trestle/proto/entity"
	"trestle/proto/tracing"
)

// SpanLimit is that of a client's request. It has room for a page that reads a few dozen ranges.
var SpanLimit = tracing.Limit{Steps: 128, SlowSteps: 32}

// TraceWith gives the front ends a tracer, which may be nil. It comes before the first request.
func (r *Recorder) TraceWith(tracer *tracing.Tracer) { r.tracer = tracer }

// Tracer is nil if the node doesn't trace.
func (r *Recorder) Tracer() *tracing.Tracer { return r.tracer }

// Traced returns the context in which an authenticated request's steps are below its span.
func (r *Request) Traced(ctx context.Context) context.Context {
	r.hasSteps = true
	return r.Span.Context(ctx)
}

// endSpan sends nothing of a stranger's request unless the server has failed it. Anyone could otherwise
// crowd out real spans, by saying that their trace is sampled.
func (r *Request) endSpan() {
	span, status := r.Span, r.status()
	if !span.IsSampled() || r.Account == "" && !r.hasSteps && !status.isServersFault() {
		return
	}
	optional := func(key attribute.Key, value string) {
		if value != "" {
			// One text that is not UTF-8 would cost a whole batch of spans. A part of a large request would keep all of it.
			span.Set(key.String(strings.Clone(strings.ToValidUTF8(value, "\uFFFD"))))
		}
	}
	span.Set(semconv.DBSystemNameKey.String("trestle"), semconv.DBOperationName(operationNames[r.Operation]), attribute.String("trestle.status", statusNames[status]))
	optional("trestle.request.id", r.ID)
	if r.Address.IsValid() {
		span.Set(semconv.ClientAddress(r.Address.Unmap().String()))
	}
	if r.Account != "" {
		optional(semconv.DBNamespaceKey, r.Account)
		optional(semconv.DBCollectionNameKey, tableNames(strings.SplitN(r.Table, ",", entity.MaxBatchOps)))
		if r.Filter != "" {
			optional(semconv.DBQueryTextKey, r.filterShape())
		}
	}
	if r.Operation == Query {
		span.Set(attribute.Int("trestle.rows_scanned", r.RowsScanned), semconv.DBResponseReturnedRows(r.RowsReturned))
	}
	if r.Entities > 1 {
		span.Set(semconv.DBOperationBatchSize(r.Entities))
	}
	if r.Waited > 0 {
		span.Set(attribute.Int64("trestle.long_poll_ms", r.Waited.Milliseconds()))
	}
	if r.Failure != nil {
		span.Set(semconv.DBResponseStatusCode(string(r.Failure.Code)))
	}
	// The conventions go by what the client is told, which for an account over its limit is 503 too.
	if status.isServersFault() || status == throttled {
		span.Fail(string(r.Failure.Code))
	}
	span.End()
}

func (r *Request) traceAttributes() []slog.Attr {
	switch {
	case r.Span == nil:
		return nil
	case r.Span.IsSampled():
		return []slog.Attr{slog.String("trace_id", r.Span.TraceID())}
	default:
		return []slog.Attr{slog.String("trace_id", r.Span.TraceID()), slog.Bool("sampled", false)}
	}
}
