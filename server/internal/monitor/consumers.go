package monitor

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/router"
)

// maxConsumerSeries bounds what clients can add. Those that are furthest behind are reported, so an alert misses nothing.
const maxConsumerSeries = 200

var (
	consumerCount = gauge("trestle_consumers", "Named consumers of change feeds.")
	consumerLag   = prometheus.NewDesc("trestle_consumer_lag_seconds", "Age of the oldest saved cursor or, with --name-consumers, of the 200 oldest.",
		[]string{"cluster_id", "account", "table", "consumer"}, nil)
)

// Consumers collects how far behind the consumers of change feeds are. Every node gives the same, from its copy of the catalog.
type Consumers struct {
	cluster func() string
	tables  func() []*clusterpb.Table
	named   bool
}

// NewConsumers returns a collector that calls the functions at each scrape.
// A scrape needs no credential, so unless named is set it gets only the greatest lag, and no names.
func NewConsumers(cluster func() string, tables func() []*clusterpb.Table, named bool) *Consumers {
	return &Consumers{cluster, tables, named}
}

// Describe implements prometheus.Collector.
func (*Consumers) Describe(descs chan<- *prometheus.Desc) {
	descs <- consumerCount
	descs <- consumerLag
}

// Collect implements prometheus.Collector.
func (c *Consumers) Collect(metrics chan<- prometheus.Metric) {
	all, cluster := ConsumersByLag(c.tables()), c.cluster()
	metrics <- prometheus.MustNewConstMetric(consumerCount, prometheus.GaugeValue, float64(len(all)), cluster)
	for _, of := range all[:min(len(all), maxConsumerSeries)] {
		lag := router.ConsumerLag(of.Consumer).Seconds()
		if !c.named {
			metrics <- prometheus.MustNewConstMetric(consumerLag, prometheus.GaugeValue, lag, cluster, "", "", "")
			return
		}
		metrics <- prometheus.MustNewConstMetric(consumerLag, prometheus.GaugeValue, lag, cluster, of.Table.Account, of.Table.Name, of.Name)
	}
}

// TableConsumer is a consumer with the table whose feed it reads.
type TableConsumer struct {
	Table *clusterpb.Table
	*clusterpb.Consumer
}

// ConsumersByLag returns those of the tables that are not being deleted, the furthest behind first.
func ConsumersByLag(tables []*clusterpb.Table) (all []TableConsumer) {
	for _, table := range tables {
		for _, consumer := range table.Consumers {
			if !table.Deleting {
				all = append(all, TableConsumer{table, consumer})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b TableConsumer) int { return cmp.Compare(a.Time, b.Time) })
	return all
}
