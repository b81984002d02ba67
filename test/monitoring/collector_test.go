package monitoring

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"trestle/test/harness"
	"trestle/test/must"
)

// collector takes spans in both of OTLP's protocols.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	// These are the variables that have a node send to it.
	overHTTP, overGRPC []string

	mu    sync.Mutex
	spans []span
}

type span struct {
	*tracepb.Span
	// attributes has the resource's too.
	attributes map[string]string
}

func startCollector(t *testing.T) *collector {
	c := new(collector)
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request otlp.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && r.URL.Path == "/v1/traces" && r.Header.Get("Key") == "a secret" && proto.Unmarshal(body, &request) == nil {
			_, _ = c.Export(r.Context(), &request)
		}
	}))
	t.Cleanup(web.Close)
	listener, server := must.Get(net.Listen("tcp", harness.Address(0))), grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c.overHTTP = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + web.URL, "OTEL_EXPORTER_OTLP_HEADERS=key=a%20secret"}
	c.overGRPC = []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}
	return c
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				attributes := map[string]string{}
				for _, a := range slices.Concat(resource.Resource.Attributes, s.Attributes) {
					if attributes[a.Key] = a.Value.GetStringValue(); a.Value.GetStringValue() == "" {
						attributes[a.Key] = fmt.Sprint(a.Value.GetIntValue())
					}
				}
				c.spans = append(c.spans, span{s, attributes})
			}
		}
	}
	return new(otlp.ExportTraceServiceResponse), nil
}

func (c *collector) where(keep func(span) bool) []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s span) bool { return !keep(s) })
}

func (c *collector) inTrace(id string) []span {
	return c.where(func(s span) bool { return hex.EncodeToString(s.TraceId) == id })
}

// paths returns each span of a trace by the way to it from the caller's, as in "router: GET > data: range get".
func (c *collector) paths(t *testing.T, of caller) map[string][]span {
	t.Helper()
	spans, paths := c.inTrace(of.traceID), map[string][]span{}
	var below func(parent, path string) int
	below = func(parent, path string) (count int) {
		for _, s := range spans {
			if hex.EncodeToString(s.ParentSpanId) == parent {
				own := path + s.attributes["service.name"] + ": " + strings.TrimPrefix(s.Name, "trestle.table.v1.")
				paths[own] = append(paths[own], s)
				count += 1 + below(hex.EncodeToString(s.SpanId), own+" > ")
			}
		}
		return count
	}
	if reached := below(callersSpan, ""); reached != len(spans) {
		t.Errorf("only %d of %d spans are below the caller's: %v", reached, len(spans), spans)
	}
	return paths
}

// want returns the spans on a path, one of which must have some attributes, each as NAME=VALUE.
func (c *collector) want(t *testing.T, of caller, path string, attributes ...string) []span {
	t.Helper()
	paths := c.paths(t, of)
	if !slices.ContainsFunc(paths[path], func(s span) bool {
		return !slices.ContainsFunc(attributes, func(want string) bool {
			name, value, _ := strings.Cut(want, "=")
			return s.attributes[name] != value
		})
	}) {
		t.Fatalf("no %q has %q; there are %v, among %q", path, attributes, paths[path], slices.Sorted(maps.Keys(paths)))
	}
	return paths[path]
}
