package client

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc/metadata"

	"trestle/test/must"
)

// fixedHeaders is a propagator.
type fixedHeaders[C Carrier] map[string]string

func (h fixedHeaders[C]) Inject(_ context.Context, carrier C) {
	for name, value := range h {
		carrier.Set(name, value)
	}
}

func TestOnlyValidTraceHeadersAreSentAndEachOnce(t *testing.T) {
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "earlier", "tracestate", "earlier", "other", "kept")
	propagator := fixedHeaders[Carrier]{"traceparent": "parent", "tracestate": "a=\n", "baggage": "private"}
	sent, _ := metadata.FromOutgoingContext(withTrace(ctx, optionsOf([]Option{WithPropagator(propagator)}).traceOf(ctx)))
	must.Equal(t, sent, metadata.Pairs("traceparent", "parent", "other", "kept"))
}

func TestAPropagatorThatNeedsACarrierOfItsOwnIsRefused(t *testing.T) {
	_, err := New("UseDevelopmentStorage=true", WithPropagator(fixedHeaders[struct{ Carrier }]{}))
	must.Contain(t, fmt.Sprint(err), "Inject must take a Carrier")
}
