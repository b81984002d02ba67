package tracing

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/propagation"
)

// The names of W3C Trace Context's headers.
const (
	ParentHeader = "traceparent"
	StateHeader  = "tracestate"
)

// maxStateBytes is what W3C Trace Context asks everyone to pass on. A longer tracestate is dropped, since each span has a copy.
const maxStateBytes = 512

// Headers is a caller's trace context, as it was sent. It is a propagation.TextMapCarrier.
type Headers struct{ Parent, State string }

// HeadersOf takes all the values that a request has for each header. Of two parents, neither is believed.
func HeadersOf(parents, states []string) Headers {
	if len(parents) != 1 {
		return Headers{}
	}
	return Headers{parents[0], strings.Join(states, ",")}
}

func (h Headers) extract() context.Context {
	if h.Parent == "" {
		return context.Background()
	}
	if len(h.State) > maxStateBytes {
		h.State = ""
	}
	// Spans keep the state until they are sent, and it may be a part of a large message.
	return propagation.TraceContext{}.Extract(context.Background(), &Headers{h.Parent, strings.Clone(h.State)})
}

func (h *Headers) Keys() []string { return []string{ParentHeader, StateHeader} }

func (h *Headers) Get(name string) string {
	if name == ParentHeader {
		return h.Parent
	}
	return h.State
}

func (h *Headers) Set(name, value string) {
	if name == ParentHeader {
		h.Parent = value
	} else {
		h.State = value
	}
}
