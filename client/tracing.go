package client

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/metadata"

	"trestle/proto/tablepb"
)

// The headers of W3C Trace Context. A longer value than it asks anyone to pass on is left out.
const (
	parentHeader, stateHeader = "traceparent", "tracestate"
	maxTraceHeaderBytes       = 512
)

// Carrier is OpenTelemetry's propagation.TextMapCarrier, which this package spares its users from importing.
type Carrier interface {
	Get(key string) string
	Set(key, value string)
	Keys() []string
}

// WithPropagator has each call pass on the trace of its context, so that the servers' spans go below the caller's:
//
//	client.New(connectionString, client.WithPropagator(propagation.TraceContext{}))
//
// Of what the propagator sets, only traceparent and tracestate are sent. The client makes no spans of its own.
func WithPropagator[C Carrier](propagator interface{ Inject(context.Context, C) }) Option {
	return func(o *options) {
		if _, fits := any(new(traceCarrier)).(C); !fits {
			o.err = errors.New("the propagator's Inject must take a Carrier, or an interface like it")
			return
		}
		o.traceOf = func(ctx context.Context) *tablepb.TraceContext {
			carrier := new(traceCarrier)
			if propagator.Inject(ctx, any(carrier).(C)); carrier.Traceparent == "" {
				return nil
			}
			return &carrier.TraceContext
		}
	}
}

type traceCarrier struct{ tablepb.TraceContext }

func (c *traceCarrier) Keys() []string { return []string{parentHeader, stateHeader} }

func (c *traceCarrier) Get(key string) string {
	switch key {
	case parentHeader:
		return c.Traceparent
	case stateHeader:
		return c.Tracestate
	default:
		return ""
	}
}

// Set passes over a value for which gRPC would fail the call.
func (c *traceCarrier) Set(key, value string) {
	switch {
	case len(value) > maxTraceHeaderBytes || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
	case key == parentHeader:
		c.Traceparent = value
	case key == stateHeader:
		c.Tracestate = value
	}
}

// withTrace is for a call outside a stream.
func withTrace(ctx context.Context, trace *tablepb.TraceContext) context.Context {
	if trace == nil {
		return ctx
	}
	// The caller's own metadata may have them already, and a server believes neither of two.
	pairs, _ := metadata.FromOutgoingContext(ctx)
	pairs = metadata.Join(pairs)
	pairs.Set(parentHeader, trace.Traceparent)
	if pairs.Delete(stateHeader); trace.Tracestate != "" {
		pairs.Set(stateHeader, trace.Tracestate)
	}
	return metadata.NewOutgoingContext(ctx, pairs)
}
