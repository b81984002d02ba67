// Package otlp sends a node's spans to a collector, as OpenTelemetry's OTEL_ variables say.
package otlp

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"trestle/proto/tracing"
)

const (
	// A stop waits this long for the collector, or less for one that did not take the last batch.
	flushTimeout, flushTimeoutIfFailing = 2 * time.Second, 200 * time.Millisecond
	// A collector that stays down is logged this often.
	complainEvery = 10 * time.Minute
)

// The SDK's own messages would repeat ours, in a format of their own, and quote headers.
var silenceSDK = sync.OnceFunc(func() {
	otel.SetLogger(logr.Discard())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
})

// Start returns a node's tracer, which is nil unless the variables ask for one, and a function that sends the last spans.
// A wrong variable is logged, and never keeps a node from serving.
func Start(node string, registry prometheus.Registerer, logger *slog.Logger) (_ *tracing.Tracer, stop func()) {
	with := promauto.With(registry)
	ended := with.NewCounter(prometheus.CounterOpts{Name: "trestle_spans_total", Help: "Spans that this node has recorded."})
	out := &exporter{
		logger: logger, complaints: rate.Sometimes{Interval: complainEvery},
		sent: with.NewCounter(prometheus.CounterOpts{Name: "trestle_spans_sent_total", Help: "Spans that the collector has taken."}),
	}
	var env environment
	s, err := env.read()
	if s != nil {
		silenceSDK()
		out.SpanExporter, err = s.newExporter()
	}
	if err != nil {
		logger.Warn("tracing is off", "error", err)
		return nil, func() {}
	}
	for _, err := range env.ignored {
		logger.Warn("tracing ignores a wrong value", "error", err)
	}
	if s == nil {
		return nil, func() {}
	}
	// Its only errors are for a host without a name, and for attributes that have been logged.
	self, _ := resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(semconv.ServiceName("trestle"), semconv.ServiceInstanceID(node)), resource.WithFromEnv())
	out.collector = s.endpoint.Scheme + "://" + s.endpoint.Host
	out.abandoned, out.abandon = context.WithCancel(context.Background())
	// The batcher drops the spans that it has no room for, so no request waits for the collector.
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(self), sdktrace.WithSampler(s.sampler),
		sdktrace.WithSpanProcessor(countingProcessor{sdktrace.NewBatchSpanProcessor(out), ended}))
	logger.Info("tracing", "collector", out.collector, "protocol", s.protocol())
	return tracing.NewTracer(provider), func() {
		defer out.abandon()
		timeout := flushTimeout
		if out.failing.Load() {
			timeout = flushTimeoutIfFailing
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		if provider.Shutdown(ctx) != nil {
			out.complain(errors.New("it did not take the last spans in time"))
		}
	}
}

func (s *settings) protocol() string {
	if s.grpc {
		return "grpc"
	}
	return "http/protobuf"
}

// newExporter makes no connection until there are spans.
func (s *settings) newExporter() (sdktrace.SpanExporter, error) {
	if s.grpc {
		transport := insecure.NewCredentials()
		if s.tls != nil {
			transport = credentials.NewTLS(s.tls)
		}
		return otlptracegrpc.New(context.Background(), otlptracegrpc.WithEndpointURL(s.endpoint.String()), otlptracegrpc.WithTLSCredentials(transport))
	}
	return otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(s.endpoint.String()), otlptracehttp.WithTLSClientConfig(s.tls))
}

type countingProcessor struct {
	sdktrace.SpanProcessor
	ended prometheus.Counter
}

func (p countingProcessor) OnEnd(span sdktrace.ReadOnlySpan) {
	p.ended.Inc()
	p.SpanProcessor.OnEnd(span)
}

// exporter counts what it sends, logs its failures, and gives up once the node has stopped.
type exporter struct {
	sdktrace.SpanExporter
	collector  string
	sent       prometheus.Counter
	logger     *slog.Logger
	complaints rate.Sometimes
	failing    atomic.Bool
	abandoned  context.Context
	abandon    context.CancelFunc
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.abandoned, cancel)()
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if e.failing.Store(err != nil); err == nil {
		e.sent.Add(float64(len(spans)))
	} else if e.abandoned.Err() == nil {
		e.complain(err)
	}
	return err
}

func (e *exporter) complain(err error) {
	e.complaints.Do(func() {
		e.logger.Warn("cannot send spans to the collector, and drops them", "collector", e.collector, "error", withoutAnswer(err))
	})
}

// quotedAnswer matches from where an exporter's error begins to quote the collector.
var quotedAnswer = regexp.MustCompile(`(?s)(?::? \(?body: | desc = |(partial success): ).*`)

// neverConnected matches gRPC's own words for a call that got no answer, where they come before any of the collector's.
var neverConnected = regexp.MustCompile(`^[^=]*code = Unavailable desc = (?:connection error: |name resolver error|dns: |(?:read|write) tcp )`)

// withoutAnswer leaves out what the collector said, which may repeat the headers that it has refused.
func withoutAnswer(err error) string {
	if neverConnected.MatchString(err.Error()) {
		return err.Error()
	}
	return quotedAnswer.ReplaceAllString(err.Error(), "$1")
}
