package monitor

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/filter"
	"trestle/proto/tracing"
)

// DefaultSlowQuery is how long a request may take before it is logged.
const DefaultSlowQuery = time.Second

// DurationBounds are the upper ends, in seconds, of the buckets in which requests are counted.
var DurationBounds = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// A log line has this many characters, at most, of what a client wrote.
const (
	maxLoggedTable  = 63
	maxLoggedFilter = 500
)

// Recorder counts the requests of every front end, and logs those that were slow or that the server failed.
type Recorder struct {
	// series saves each request a look-up by its labels.
	series                          [len(protocolNames)][len(operationNames)][len(statusNames)]series
	durations                       *prometheus.HistogramVec
	since                           time.Time
	slowAfter                       time.Duration
	slow, rowsScanned, rowsReturned prometheus.Counter
	// Each has its own limit, so that a flood of one kind can't hide another.
	slowLog, unservedLog, internalLog *LimitedLog
	auditor                           Auditor
	tracer                            *tracing.Tracer
	workload                          *Workload
}

type series struct {
	count prometheus.Counter
	// A histogram is many series and most are never needed, so each is made at its first use.
	// The counters all exist from the start, or Prometheus would miss the first error of each kind.
	duration func() prometheus.Observer
}

// NewRecorder registers the requests' metrics, unless registry is nil. A slowAfter of 0 stands for DefaultSlowQuery.
func NewRecorder(registry prometheus.Registerer, logger *slog.Logger, slowAfter time.Duration) *Recorder {
	with, labels := promauto.With(registry), []string{"protocol", "operation", "status"}
	counts := with.NewCounterVec(prometheus.CounterOpts{Name: "trestle_requests_total", Help: "Clients' requests that this node answered."}, labels)
	durations := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "trestle_request_duration_seconds", Help: "Time from a request's arrival until its answer was ready.",
		Buckets: DurationBounds,
	}, labels)
	r := &Recorder{
		durations:    durations,
		since:        time.Now(),
		slowAfter:    cmp.Or(slowAfter, DefaultSlowQuery),
		slow:         with.NewCounter(prometheus.CounterOpts{Name: "trestle_slow_requests_total", Help: "Requests that took longer than --slow-query."}),
		rowsScanned:  with.NewCounter(prometheus.CounterOpts{Name: "trestle_rows_scanned_total", Help: "Rows read, on any node, for this node's queries."}),
		rowsReturned: with.NewCounter(prometheus.CounterOpts{Name: "trestle_rows_returned_total", Help: "Rows that this node's queries returned."}),
		slowLog:      NewLimitedLog(logger, slog.LevelInfo, "slow query"),
		unservedLog:  NewLimitedLog(logger, slog.LevelWarn, "request not served"),
		internalLog:  NewLimitedLog(logger, slog.LevelError, "request failed"),
	}
	for p, protocol := range protocolNames {
		for o, operation := range operationNames {
			for s, status := range statusNames {
				r.series[p][o][s] = series{
					count:    counts.WithLabelValues(protocol, operation, status),
					duration: sync.OnceValue(func() prometheus.Observer { return durations.WithLabelValues(protocol, operation, status) }),
				}
			}
		}
	}
	return r
}

// IsSlow reports whether a request is worth a line in the log for its duration. An unauthenticated one never is.
func (r *Recorder) IsSlow(req *Request) bool { return req.work() >= r.slowAfter && req.Account != "" }

// Count is Record without the log, for refusals that anyone could cause at will.
func (r *Recorder) Count(req *Request) {
	s := &r.series[req.Protocol][req.Operation][req.status()]
	s.count.Inc()
	s.duration().Observe(req.work().Seconds())
}

// AddTo has the recorder add each request to a workload. It comes before the first request.
func (r *Recorder) AddTo(workload *Workload) { r.workload = workload }

// Record takes note of a request that has been answered. It allocates nothing unless it logs or traces,
// or the workload has yet to hear of its account, table or shape.
func (r *Recorder) Record(req *Request) {
	r.Count(req)
	r.audit(req)
	req.endSpan()
	if req.RowsScanned > 0 {
		r.rowsScanned.Add(float64(req.RowsScanned))
		r.rowsReturned.Add(float64(req.RowsReturned))
	}
	slow := r.IsSlow(req)
	if r.workload != nil {
		r.workload.add(req, slow)
	}
	var log *LimitedLog
	if slow {
		r.slow.Inc()
		log = r.slowLog
	}
	switch req.status() {
	case busy, timedOut:
		log = r.unservedLog
	case internal:
		log = r.internalLog
	}
	if log != nil && log.Admit() {
		log.Write(req.attributes()...)
	}
}

// attributes leaves out the URL, which has keys and may have a SAS, and the message of a client's mistake, which may quote its data.
func (r *Request) attributes() []slog.Attr {
	status := r.status()
	attributes := []slog.Attr{
		slog.String("request", r.ID), slog.String("protocol", protocolNames[r.Protocol]), slog.String("operation", operationNames[r.Operation]),
		slog.String("status", statusNames[status]), slog.Float64("duration_ms", float64(r.work().Microseconds())/1000),
	}
	attributes = append(attributes, r.traceAttributes()...)
	optional := func(key, value string) {
		if value != "" {
			attributes = append(attributes, slog.String(key, value))
		}
	}
	if r.Account != "" {
		optional("account", r.Account)
		optional("table", fmt.Sprintf("%.*s", maxLoggedTable, r.Table))
		optional("filter", r.filterShape())
	}
	if r.Operation == Query {
		attributes = append(attributes, slog.Int("rows_scanned", r.RowsScanned), slog.Int("rows_returned", r.RowsReturned))
	}
	if r.Entities > 0 {
		attributes = append(attributes, slog.Int("entities", r.Entities))
	}
	if status.isServersFault() {
		optional("error", r.Failure.Message)
	}
	optional("panic", r.Panic)
	return attributes
}

func (r *Request) filterShape() string {
	return fmt.Sprintf("%.*s", maxLoggedFilter, filter.Shape(r.Filter))
}
