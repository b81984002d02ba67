package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// maxConsumerSeries bounds what clients can add. Those that are furthest behind are reported, so an alert misses nothing.
const maxConsumerSeries = 200

var (
	consumerCount = gauge("trestle_consumers", "Named consumers of change feeds.")
	consumerLag   = prometheus.NewDesc("trestle_consumer_lag_seconds", "Age of a consumer's saved cursor, for the 200 that are furthest behind.",
		[]string{"cluster_id", "account", "table", "consumer"}, nil)
)

// Consumers collects how far behind the consumers of change feeds are. Every node gives the same, from its copy of the catalog.
type Consumers struct {
	cluster func() string
	tables  func() []*clusterpb.Table
}

// NewConsumers returns a collector that calls the functions at each scrape.
func NewConsumers(cluster func() string, tables func() []*clusterpb.Table) *Consumers {
	return &Consumers{cluster, tables}
}

// Describe implements prometheus.Collector.
func (*Consumers) Describe(descs chan<- *prometheus.Desc) {
	descs <- consumerCount
	descs <- consumerLag
}

// Collect implements prometheus.Collector.
func (c *Consumers) Collect(metrics chan<- prometheus.Metric) {
	type tableConsumer struct {
		table *clusterpb.Table
		*clusterpb.Consumer
	}
	var all []tableConsumer
	for _, table := range c.tables() {
		for _, consumer := range table.Consumers {
			if !table.Deleting {
				all = append(all, tableConsumer{table, consumer})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b tableConsumer) int { return cmp.Compare(a.Time, b.Time) })
	cluster := c.cluster()
	metrics <- prometheus.MustNewConstMetric(consumerCount, prometheus.GaugeValue, float64(len(all)), cluster)
	for _, of := range all[:min(len(all), maxConsumerSeries)] {
		lag := max(0, time.Since(entity.Ticks(of.Time).Time()))
		metrics <- prometheus.MustNewConstMetric(consumerLag, prometheus.GaugeValue, lag.Seconds(), cluster, of.table.Account, of.table.Name, of.Name)
	}
}
