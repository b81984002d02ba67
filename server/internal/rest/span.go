package rest

import (
	"net/http"

	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"trestle/proto/tracing"
	"trestle/server/internal/monitor"
	"trestle/server/internal/odata"
)

// routes are the paths below an account. A span has one of these in place of the URL, which has keys and may have a SAS.
var routes = map[odata.Kind]string{
	odata.Service: "/", odata.Tables: "/Tables", odata.Table: "/Tables({table})", odata.Entities: "/{table}",
	odata.Entity: "/{table}({keys})", odata.Batch: "/$batch", odata.Changes: "/{table}/$changes",
}

// knownMethod returns a request's method as a span's name has it, and as its attribute does.
func knownMethod(r *http.Request) (name, attribute string) {
	for _, method := range []string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, methodMerge, http.MethodDelete, http.MethodHead, http.MethodOptions,
	} {
		if r.Method == method {
			return method, method
		}
	}
	return "HTTP", "_OTHER"
}

func (c *call) beginSpan() {
	if tracer, header := c.Recorder.Tracer(), c.http.Header; tracer != nil {
		name, _ := knownMethod(c.http)
		c.seen.Span = tracer.Serve(name, tracing.HeadersOf(header["Traceparent"], header["Tracestate"]), monitor.SpanLimit)
	}
}

func (c *call) routeSpan(req *request) {
	if span := c.seen.Span; span.IsSampled() {
		name, _ := knownMethod(c.http)
		span.Rename(name + " " + routes[req.Kind])
		span.Set(semconv.HTTPRoute(routes[req.Kind]))
	}
}

func (c *call) describeSpan(answer response) {
	if span := c.seen.Span; span.IsSampled() {
		_, method := knownMethod(c.http)
		scheme := "http"
		if c.peer.Secure {
			scheme = "https"
		}
		span.Set(semconv.HTTPRequestMethodKey.String(method), semconv.URLScheme(scheme), semconv.HTTPResponseStatusCode(answer.Status))
	}
}
