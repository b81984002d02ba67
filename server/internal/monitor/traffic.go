package monitor

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Traffic adds up the requests so far. It reads the metrics, so that a request pays for nothing more.
func (r *Recorder) Traffic() (*clusterpb.Traffic, error) {
	traffic := &clusterpb.Traffic{Since: int64(entity.TicksOf(r.since)), Durations: make([]uint64, len(DurationBounds)+1)}
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.durations)
	families, err := registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			labels := make(map[string]string)
			for _, label := range series.Label {
				labels[label.GetName()] = label.GetValue()
			}
			operation, outcome := slices.Index(operationNames[:], labels["operation"]), slices.Index(statusNames[:], labels["status"])
			requests := series.Histogram.GetSampleCount()
			addTraffic(traffic, Operation(operation), status(outcome), requests)
			for i, bucket := range series.Histogram.Bucket {
				traffic.Durations[i] += bucket.GetCumulativeCount()
			}
			traffic.Durations[len(DurationBounds)] += requests
		}
	}
	return traffic, err
}

// addTraffic counts a request once at most, so that failures never pass for throughput.
func addTraffic(traffic *clusterpb.Traffic, operation Operation, s status, requests uint64) {
	switch {
	case s.isServersFault():
		traffic.Failed += requests
	case s == invalid || s == denied || s == throttled:
		traffic.Refused += requests
	case s == abandoned:
		traffic.Abandoned += requests
	case slices.Contains([]Operation{Get, GetMany, Query, Aggregate, ReadTransaction, Changes}, operation):
		traffic.Reads += requests
	case slices.Contains([]Operation{Write, Update, Batch, Transaction}, operation):
		traffic.Writes += requests
	}
}
