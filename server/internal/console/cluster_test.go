package console_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/server"
	"trestle/test/must"
)

type node struct{ ID string }

func nodesOf(operator browser) []node {
	return decode[struct{ Nodes []node }](operator, "cluster", object{}).Nodes
}

func TestTheClustersPagesShowTrafficHeatAndSplits(t *testing.T) {
	b := startWithTable(t, server.Config{SplitBytes: 256 << 10, LoadWindow: 200 * time.Millisecond})
	operator := b.asOperator()
	fill(b, "Orders", 10, strings.Repeat("x", 1000))
	b.expect(http.StatusBadRequest, "/query", object{"table": "Orders", "filter": "("})
	type event struct{ Kind string }
	must.Eventually(t, "the pages to show it all", func() error {
		fill(b, "Orders", 1, "")
		var sum struct{ Writes, Refused, Failed float64 }
		for _, p := range decode[[]struct{ Writes, Refused, Failed float64 }](operator, "chart", object{"seconds": 300}) {
			sum.Writes, sum.Refused, sum.Failed = sum.Writes+p.Writes, sum.Refused+p.Refused, sum.Failed+p.Failed
		}
		events := decode[[]event](operator, "events", object{})
		hottest := decode[struct {
			Hottest []struct{ Table, PartitionKey string }
		}](operator, "cluster", object{}).Hottest
		if sum.Writes == 0 || sum.Refused == 0 || sum.Failed != 0 || !slices.Contains(events, event{"split"}) || !slices.Contains(events, event{"election"}) ||
			len(hottest) != 1 || hottest[0].Table != "Orders" || hottest[0].PartitionKey != "0" {
			return fmt.Errorf("they have %+v, %v and %+v", sum, events, hottest)
		}
		return nil
	})
	must.Equal(t, slices.Compact(decode[[]event](operator, "events", object{"kind": "split"})), []event{{"split"}})
	must.Equal(t, decode[[]event](operator, "events", object{"range": 999}), []event{})
	must.Equal(t, decode[[]event](operator, "events", object{"node": "another"}), []event{})
	operator.expect(http.StatusNotFound, "node", object{"id": "another"})
	operator.expect(http.StatusNotFound, "range", object{"id": 999})
}
