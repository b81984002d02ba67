package bench

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Stats is what was measured. Rates and latencies are those of operations that were answered correctly.
type Stats struct {
	Seconds float64 `json:"seconds"`
	Counts
	OperationsPerSecond float64 `json:"operations_per_second"`
	EntitiesPerSecond   float64 `json:"entities_per_second"`
	Latency             Latency `json:"latency_ms"`
	// LongestStall is the most milliseconds in which no operation succeeded.
	LongestStall float64 `json:"longest_stall_ms"`
	// Unsent counts the operations that a fixed rate called for, but that no client was free to start in time.
	Unsent int64 `json:"unsent"`
}

// Counts are running totals.
type Counts struct {
	Operations int64 `json:"operations"`
	Entities   int64 `json:"entities_done"`
	// Conflicts are those of the Operations whose update was rightly refused, as another client's came first.
	Conflicts  int64  `json:"conflicts"`
	Errors     int64  `json:"errors"`
	Wrong      int64  `json:"wrong_answers"`
	FirstError string `json:"first_error,omitempty"`
	FirstWrong string `json:"first_wrong_answer,omitempty"`
}

// Latency is in milliseconds, to three significant digits.
type Latency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

// Err says why the figures can't be trusted, if they can't.
func (c Counts) Err() error {
	switch {
	case c.Wrong > 0:
		return fmt.Errorf("%w (%d in all)", wrongError(c.FirstWrong), c.Wrong)
	case c.Operations == 0:
		return fmt.Errorf("no operation succeeded: %s", cmp.Or(c.FirstError, "none was due in so short a time"))
	default:
		return nil
	}
}

// wrongError is the message of an [ErrWrong].
type wrongError string

func (t wrongError) Error() string { return string(t) }
func (t wrongError) Unwrap() error { return ErrWrong }

func (c *Counts) fail(err error) {
	if errors.Is(err, ErrWrong) {
		c.Wrong++
		c.FirstWrong = cmp.Or(c.FirstWrong, err.Error())
	} else {
		c.Errors++
		c.FirstError = cmp.Or(c.FirstError, err.Error())
	}
}

// recorder gathers the outcomes of all clients, since a stall shows only in all of them together.
type recorder struct {
	start time.Time

	mu           sync.Mutex
	counts       Counts
	microseconds *hdrhistogram.Histogram
	lastSuccess  time.Time
	longestStall time.Duration
}

const longestLatency = 24 * time.Hour

func newRecorder() *recorder {
	microseconds := hdrhistogram.New(1, longestLatency.Microseconds(), 3)
	now := time.Now()
	return &recorder{start: now, lastSuccess: now, microseconds: microseconds}
}

// record notes an operation that has just ended, and reports whether it succeeded.
func (r *recorder) record(began time.Time, entities int, err error) bool {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.counts.Entities += int64(entities)
	case errors.Is(err, ErrConflict):
		r.counts.Conflicts++
	default:
		r.counts.fail(err)
		return false
	}
	r.counts.Operations++
	_ = r.microseconds.RecordValue(min(now.Sub(began), longestLatency).Microseconds()) // It is within range.
	if gap := now.Sub(r.lastSuccess); gap > 0 {
		r.lastSuccess, r.longestStall = now, max(r.longestStall, gap)
	}
	return true
}

// recordUnsent notes the wait so far of operations that never began, which is the least that they would have taken.
func (r *recorder) recordUnsent(due time.Time, count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.microseconds.RecordValues(min(time.Since(due), longestLatency).Microseconds(), count) // It is within range.
}

func (r *recorder) stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.microseconds
	at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1000 }
	s := Stats{
		Seconds:      time.Since(r.start).Seconds(),
		Counts:       r.counts,
		Latency:      Latency{h.Mean() / 1000, at(50), at(90), at(99), at(99.9), float64(h.Max()) / 1000},
		LongestStall: float64(max(r.longestStall, time.Since(r.lastSuccess)).Microseconds()) / 1000,
	}
	if s.Seconds > 0 {
		s.OperationsPerSecond, s.EntitiesPerSecond = float64(s.Operations)/s.Seconds, float64(s.Entities)/s.Seconds
	}
	return s
}

// watch reports the stats every second, until its result is called.
func (r *recorder) watch(phase string, report Progress) (stop func()) {
	if report == nil {
		return func() {}
	}
	done, ticker := make(chan struct{}), time.NewTicker(time.Second)
	go func() {
		for {
			select {
			case <-ticker.C:
				report(phase, r.stats())
			case <-done:
				return
			}
		}
	}()
	return func() {
		ticker.Stop()
		done <- struct{}{}
	}
}

// Progress is told every second how a phase is going.
type Progress func(phase string, soFar Stats)
