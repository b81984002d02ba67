package standby

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
)

// Lag returns how far a standby is behind at a time. During its first copy, that counts from when it began to follow.
func Lag(site *clusterpb.Site, at int64) time.Duration {
	if !site.IsStandby() {
		return 0
	}
	return age(cmp.Or(site.LastSync(), site.Since), at)
}

// LinkLag is Lag as the primary last heard of it, or 0 for a link that no standby has used.
func LinkLag(link *clusterpb.Link, at int64) time.Duration {
	if link.Standby == "" {
		return 0
	}
	return age(cmp.Or(link.Synced, link.Created), at)
}

func age(moment, at int64) time.Duration { return time.Duration(max(0, at-moment)) * entity.Tick }

// registerMetrics has every node give the same, from its copy of the catalog.
func registerMetrics(metrics prometheus.Registerer, catalog *registry.Registry) {
	gauge := func(name, help string, value func() float64) {
		promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("trestle_standby_lag_seconds", "How far this cluster is behind its primary, or 0 if it is no standby.", func() float64 {
		return Lag(catalog.Site(), now()).Seconds()
	})
	gauge("trestle_standby_link_lag_seconds", "How far the slowest of this cluster's standbys is behind, as it last said.", func() (worst float64) {
		for _, link := range catalog.Links() {
			worst = max(worst, LinkLag(link, now()).Seconds())
		}
		return worst
	})
	gauge("trestle_standby_copies", "The standbys, of this cluster and its own, that are copying or have to copy again.", func() (count float64) {
		if catalog.Site().IsCopying() {
			count++
		}
		for _, link := range catalog.Links() {
			if link.Lost || link.Copying {
				count++
			}
		}
		return count
	})
}
