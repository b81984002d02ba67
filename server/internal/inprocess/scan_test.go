package inprocess

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

func TestALongScanOfOneRangeIsReadSlotBySlotAndLosesNoRow(t *testing.T) {
	t.Parallel()
	const partitions, batchSize = 450, 100
	c := newCluster(t, 1, 1, partition.Config{})
	for p := range partitions {
		ops := make([]entity.Op, batchSize)
		for i := range ops {
			ops[i] = op(entity.Insert, fmt.Sprintf("%03d", p), fmt.Sprintf("%02d", i), i)
		}
		must.OK(t, c.write(t.Context(), ops...))
	}
	var ofOneSlot atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if span := req.GetScan().GetKeys(); span != nil && slices.Equal(span.Start[:2], span.End[:2]) {
			ofOneSlot.Add(1)
		}
		return call()
	})
	for filter, want := range map[string]int{"N eq 7": partitions, "N lt 4": 4 * partitions, "N eq 7 and PartitionKey ge '100'": partitions - 100} {
		if got := c.count(tableName, filter); got != want || ofOneSlot.Swap(0) < keys.DefaultSlots {
			t.Errorf("%s: counted %d, want %d, and slot by slot", filter, got, want)
		}
		if got := len(c.all(router.Query{Filter: filter})); got != want || ofOneSlot.Swap(0) < keys.DefaultSlots {
			t.Errorf("%s: found %d, want %d, and slot by slot", filter, got, want)
		}
	}
}
