package otlp

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/proto/tracing"
	"trestle/test/must"
)

// setVariables leaves only the given ones, each as NAME=VALUE without OTEL_. A name that begins with _ is the exporter's.
func setVariables(t *testing.T, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, v := range variables {
		if v[0] == '_' {
			v = "EXPORTER_OTLP" + v
		}
		name, value, _ := strings.Cut(v, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

// This only reads the variables, and sends nothing to their addresses.
func TestTheVariables(t *testing.T) {
	const at, on = "_ENDPOINT=http://c:1 ", "http/protobuf http://c:1/v1/traces ParentBased{root:AlwaysOnSampler"
	for variables, want := range map[string]string{
		"": "off",
		"SERVICE_NAME=db TRACES_SAMPLER=always_on": "off",
		at:                           on,
		at + "SDK_DISABLED=TRUE":     "off",
		at + "TRACES_EXPORTER=none":  "off",
		at + "_TRACES_ENDPOINT=":     on,
		at + "_HEADERS=a=b%20c,d=e=": on,

		"TRACES_EXPORTER=otlp":                                                 "http/protobuf http://localhost:4318/v1/traces",
		"TRACES_EXPORTER=otlp _PROTOCOL=grpc":                                  "grpc http://localhost:4317",
		"_ENDPOINT=https://c/base/":                                            "http/protobuf https://c/base/v1/traces",
		at + "_TRACES_ENDPOINT=http://d/in":                                    "http/protobuf http://d/in ",
		at + "_TRACES_ENDPOINT=http://d":                                       "http/protobuf http://d/ ",
		at + "_PROTOCOL=http/protobuf _TRACES_PROTOCOL=grpc":                   "grpc http://c:1",
		at + "TRACES_SAMPLER=always_off":                                       "http/protobuf http://c:1/v1/traces AlwaysOffSampler",
		at + "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=.5":               "http/protobuf http://c:1/v1/traces TraceIDRatioBased{0.5}",
		at + "TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0.01": "http/protobuf http://c:1/v1/traces ParentBased{root:TraceIDRatioBased{0.01}",

		at + "SDK_DISABLED=1":                                     "ignored OTEL_SDK_DISABLED " + on,
		at + "_PROTOCOL=http/json":                                "ignored OTEL_EXPORTER_OTLP_PROTOCOL " + on,
		at + "_COMPRESSION=zstd":                                  "ignored OTEL_EXPORTER_OTLP_COMPRESSION " + on,
		at + "TRACES_EXPORTER=console,otlp":                       "ignored OTEL_TRACES_EXPORTER " + on,
		at + "TRACES_SAMPLER=xray":                                "ignored OTEL_TRACES_SAMPLER " + on,
		at + "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=NaN": "ignored OTEL_TRACES_SAMPLER_ARG http",
		at + "RESOURCE_ATTRIBUTES=a=b,c":                          "ignored OTEL_RESOURCE_ATTRIBUTES " + on,

		at + "TRACES_EXPORTER=zipkin":          "refused OTEL_TRACES_EXPORTER",
		"_ENDPOINT=collector:4317":             "refused OTEL_EXPORTER_OTLP_ENDPOINT",
		"_ENDPOINT=http://me:secret@c":         "refused OTEL_EXPORTER_OTLP_ENDPOINT",
		at + "_TRACES_ENDPOINT=http://%secret": "refused OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
		at + "_HEADERS=a=b,secret":             "refused OTEL_EXPORTER_OTLP_HEADERS",
		at + "_HEADERS=key:secret=":            "refused OTEL_EXPORTER_OTLP_HEADERS",
		at + "_TRACES_HEADERS=a=secret%0a1":    "refused OTEL_EXPORTER_OTLP_TRACES_HEADERS",
		at + "_CERTIFICATE=otlp.go":            "refused OTEL_EXPORTER_OTLP_CERTIFICATE",
		at + "_CLIENT_KEY=secret":              "refused OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE",
		at + "_TIMEOUT=5s":                     "refused OTEL_EXPORTER_OTLP_TIMEOUT",
		at + "BSP_MAX_QUEUE_SIZE=-1":           "refused OTEL_BSP_MAX_QUEUE_SIZE",
		at + "RESOURCE_ATTRIBUTES=a=%ff":       "refused OTEL_RESOURCE_ATTRIBUTES",
	} {
		setVariables(t, strings.Fields(variables)...)
		var env environment
		s, err := env.read()
		got := "off"
		if err != nil {
			got = "refused " + err.Error()
		} else if s != nil {
			got = fmt.Sprint(s.protocol(), " ", s.endpoint, " ", s.sampler.Description())
		}
		for _, err := range env.ignored {
			got = "ignored " + strings.Fields(err.Error())[0] + " " + got
		}
		if !strings.HasPrefix(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}

// run records some spans, stops, and returns what was logged from the level warn up.
func run(t *testing.T, spans int, variables ...string) (tracer *tracing.Tracer, lines []string) {
	setVariables(t, variables...)
	var log strings.Builder
	tracer, stop := Start("node", nil, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
	for range spans {
		tracer.Serve("request", tracing.Headers{}, tracing.Limit{}).End()
	}
	stop()
	return tracer, slices.Collect(strings.Lines(log.String()))
}

func TestTracingThatIsOffHasNoTracerAndMakesNoConnection(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()
	at := "_ENDPOINT=" + server.URL + " "
	for variables, warnings := range map[string]int{"": 0, at + "SDK_DISABLED=true": 0, at + "TRACES_EXPORTER=none": 0, at + "_HEADERS=wrong": 1} {
		if tracer, lines := run(t, 1, strings.Fields(variables)...); tracer != nil || len(lines) != warnings || connections.Load() > 0 {
			t.Errorf("%s: got the tracer %v, %d connections, and %q", variables, tracer, connections.Load(), lines)
		}
	}
}

// indiscreet is a collector that repeats the key that it was shown.
type indiscreet struct {
	collector.UnimplementedTraceServiceServer
}

func (indiscreet) Export(ctx context.Context, _ *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	key := strings.Join(metadata.ValueFromIncomingContext(ctx, "key"), "")
	if key == "secret-partly" {
		return &collector.ExportTraceServiceResponse{PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: 1, ErrorMessage: key}}, nil
	}
	return nil, status.Error(codes.Unauthenticated, "bad key\n"+key)
}

func TestACollectorsRefusalsAreOneLineWithoutTheHeaders(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad key\n"+r.Header.Get("key"), http.StatusUnauthorized)
	}))
	defer web.Close()
	listener, server := must.Get(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	collector.RegisterTraceServiceServer(server, indiscreet{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	overGRPC := "_PROTOCOL=grpc _ENDPOINT=http://" + listener.Addr().String()
	for variables, want := range map[string]string{
		"_HEADERS=key=secret _ENDPOINT=" + web.URL: "401 Unauthorized", "_HEADERS=key=secret " + overGRPC: "Unauthenticated", "_HEADERS=key=secret-partly " + overGRPC: "partial success",
	} {
		_, lines := run(t, 5, strings.Fields(variables+" BSP_MAX_EXPORT_BATCH_SIZE=1")...)
		if len(lines) != 1 || !strings.Contains(lines[0], want) || strings.Contains(lines[0], "secret") {
			t.Errorf("%s: got %q", variables, lines)
		}
	}
}

func TestACollectorThatNeverAnswersHoldsUpNeitherRequestsNorAStop(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	// This returns only once the exporter has hung up.
	defer server.Close()
	_, lines := run(t, 100, "_ENDPOINT="+server.URL, "_TIMEOUT=3600000", "BSP_EXPORT_TIMEOUT=3600000", "BSP_MAX_QUEUE_SIZE=4")
	must.Contain(t, strings.Join(lines, ""), "did not take the last spans in time")
}
