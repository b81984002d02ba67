package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Traffic adds up the requests so far. It reads the metrics, so that a request pays for nothing more.
func (r *Recorder) Traffic() (*clusterpb.Traffic, error) {
	traffic := &clusterpb.Traffic{Since: int64(entity.TicksOf(r.since)), Durations: make([]uint64, len(DurationBounds)+1)}
	byLabel := map[string]*uint64{
		operationNames[Get]: &traffic.Reads, operationNames[Query]: &traffic.Reads,
		operationNames[Write]: &traffic.Writes, operationNames[Batch]: &traffic.Writes,
		statusNames[busy]: &traffic.Failed, statusNames[timedOut]: &traffic.Failed, statusNames[internal]: &traffic.Failed,
		statusNames[invalid]: &traffic.Refused, statusNames[denied]: &traffic.Refused, statusNames[throttled]: &traffic.Refused,
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.durations)
	families, err := registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			requests := series.Histogram.GetSampleCount()
			for _, label := range series.Label {
				if total := byLabel[label.GetValue()]; total != nil {
					*total += requests
				}
			}
			for i, bucket := range series.Histogram.Bucket {
				traffic.Durations[i] += bucket.GetCumulativeCount()
			}
			traffic.Durations[len(DurationBounds)] += requests
		}
	}
	return traffic, err
}
