package monitor

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

func TestOnlyTheConsumersThatAreFurthestBehindHaveSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, want := &clusterpb.Table{Account: "shop", Name: "Orders"}, map[string]float64{"trestle_consumers c": maxConsumerSeries + 5}
		for lag := range maxConsumerSeries + 5 {
			at := entity.TicksOf(time.Now().Add(-time.Duration(lag) * time.Second))
			if table.Consumers = append(table.Consumers, &clusterpb.Consumer{Name: fmt.Sprint(lag), Time: int64(at)}); lag >= 5 {
				want[fmt.Sprintf("trestle_consumer_lag_seconds shopc%dOrders", lag)] = float64(lag)
			}
		}
		must.Equal(t, seriesOfConsumers(table, true), want)
		must.Equal(t, seriesOfConsumers(table, false), map[string]float64{"trestle_consumers c": maxConsumerSeries + 5, "trestle_consumer_lag_seconds c": maxConsumerSeries + 4})
	})
}

// seriesOfConsumers keys each value by its metric's name and its labels' values.
func seriesOfConsumers(table *clusterpb.Table, named bool) map[string]float64 {
	registry, values := prometheus.NewPedanticRegistry(), map[string]float64{}
	registry.MustRegister(NewConsumers(func() string { return "c" }, func() []*clusterpb.Table { return []*clusterpb.Table{table} }, named))
	for _, family := range must.Get(registry.Gather()) {
		for _, series := range family.Metric {
			key := family.GetName() + " "
			for _, label := range series.Label {
				key += label.GetValue()
			}
			values[key] = series.Gauge.GetValue()
		}
	}
	return values
}
