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
		table, want := &clusterpb.Table{Account: "shop", Name: "Orders"}, map[string]float64{"c": maxConsumerSeries + 5}
		for lag := range maxConsumerSeries + 5 {
			at := entity.TicksOf(time.Now().Add(-time.Duration(lag) * time.Second))
			if table.Consumers = append(table.Consumers, &clusterpb.Consumer{Name: fmt.Sprint(lag), Time: int64(at)}); lag >= 5 {
				want[fmt.Sprintf("shopc%dOrders", lag)] = float64(lag)
			}
		}
		registry, got := prometheus.NewPedanticRegistry(), map[string]float64{}
		registry.MustRegister(NewConsumers(func() string { return "c" }, func() []*clusterpb.Table { return []*clusterpb.Table{table} }))
		for _, family := range must.Get(registry.Gather()) {
			for _, series := range family.Metric {
				var labels string
				for _, label := range series.Label {
					labels += label.GetValue()
				}
				got[labels] = series.Gauge.GetValue()
			}
		}
		must.Equal(t, got, want)
	})
}
