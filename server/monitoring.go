package server

import (
	"crypto/tls"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"trestle/proto/clusterpb"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
	"trestle/server/internal/otlp"
)

// maxScrapes bounds what those who reach the admin port can make the node do at once.
const maxScrapes = 16

// storageMetrics is nil for a node that holds nothing, whose store would only show as an empty disk.
func (n *Node) storageMetrics() prometheus.Registerer {
	if n.cfg.RouterOnly {
		return nil
	}
	return n.metrics
}

// startTracing comes early, so that the last spans are sent after all else has stopped.
func (n *Node) startTracing() error {
	if n.cfg.Untraced {
		return nil
	}
	tracer, stop := otlp.Start(n.dir.Node(), n.metrics, n.cfg.Logger)
	n.recorder.TraceWith(tracer)
	n.onClose(func() error { stop(); return nil })
	return nil
}

// registerOwnMetrics adds the metrics that belong to no one part of the node.
func (n *Node) registerOwnMetrics() {
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for port, limiter := range n.listeners.limiters {
		limiter.Register(n.metrics, port)
	}
	with := promauto.With(n.metrics)
	with.NewGauge(prometheus.GaugeOpts{Name: "trestle_memory_budget_bytes", Help: "The memory that the node keeps within."}).Set(float64(n.cfg.budget()))
	with.NewGauge(prometheus.GaugeOpts{
		Name: "trestle_node_info", Help: "Always 1. Its label is the node's id.", ConstLabels: prometheus.Labels{"node_id": n.dir.Node()},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "trestle_serving", Help: "1 while the node can serve requests."}, func() float64 {
		if n.whyNotServing() != nil {
			return 0
		}
		return 1
	})
	if n.cfg.TLS != nil && n.cfg.TLS.GetCertificate != nil {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "trestle_tls_certificate_expiry_timestamp_seconds", Help: "When the certificate that clients are given expires.",
		}, func() float64 { return expiryOf(n.cfg.TLS) })
	}
}

// expiryOf takes a certificate that can't be had for one that has expired.
func expiryOf(config *tls.Config) float64 {
	certificate, err := config.GetCertificate(nil)
	if err != nil {
		return 0
	}
	return float64(certificate.Leaf.NotAfter.Unix())
}

// metricsHandler keeps the cluster's health out of n.metrics, which can then be read often and never waits for another node.
func (n *Node) metricsHandler() http.Handler {
	health := prometheus.NewRegistry()
	if !n.cfg.RouterOnly {
		health.MustRegister(monitor.NewCluster(n.dir.Node(), func() *clusterpb.StatusResponse {
			catalog := n.router.Catalog()
			status := balance.TakeSurvey(n.ctx, clusterView{n}, catalog).Status(catalog)
			status.Cluster = n.dir.Cluster()
			return status
		}))
		tables := func() []*clusterpb.Table { return n.router.Catalog().AllTables() }
		health.MustRegister(monitor.NewConsumers(n.dir.Cluster, tables, n.cfg.NameConsumers))
	}
	return promhttp.HandlerFor(prometheus.Gatherers{health, n.metrics}, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}
