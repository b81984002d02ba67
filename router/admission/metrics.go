package admission

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// RefusalsOf describes the count of the requests that one queue had no room for.
func RefusalsOf(queue string) prometheus.CounterOpts {
	return prometheus.CounterOpts{
		Name: "trestle_overload_refusals_total", Help: "Requests refused because a queue was full, or too slow.",
		ConstLabels: prometheus.Labels{"queue": queue},
	}
}

// Register adds the Pool's metrics to a registry, unless that is nil. It comes before the first claim.
func (p *Pool) Register(registry prometheus.Registerer, queue string) {
	p.name = queue
	with, labels := promauto.With(registry), prometheus.Labels{"queue": queue}
	with.NewCounterFunc(RefusalsOf(queue), func() float64 { return float64(p.refusals.Load()) })
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "trestle_slow_clients_cut_total", Help: "Requests and answers that were cut off because their client was too slow.", ConstLabels: labels,
	}, func() float64 { return float64(p.cuts.Load()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "trestle_queue_used_ratio", Help: "How much of a queue's capacity is lent. One account's share is a half.", ConstLabels: labels,
	}, p.Used)
}

// Used returns the part of the capacity that is lent.
func (p *Pool) Used() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return 1 - float64(p.free)/float64(p.limits.Capacity)
}

// Claims counts those that have a loan, or are waiting for one.
func (p *Pool) Claims() (claims int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, g := range p.groups {
		claims += g.users
	}
	return claims
}
