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

// Register adds the count of the Pool's refusals to a registry, unless that is nil.
func (p *Pool) Register(registry prometheus.Registerer, queue string) {
	promauto.With(registry).NewCounterFunc(RefusalsOf(queue), func() float64 { return float64(p.refusals.Load()) })
}
