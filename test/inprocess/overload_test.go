package inprocess

import (
	"sync"
	"sync/atomic"
	"testing"

	"trestle/partition"
	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/proto/clusterpb"
	"trestle/router"
)

func TestOneAccountsScansAreRefusedBeforeTheyHoldUpAnother(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(1)
	check(t, c.router.CreateTable(t.Context(), otherAccount, tableName))
	_, err := c.router.Write(t.Context(), otherAccount, tableName, []entity.Op{op(entity.Insert, "p", "r", 0)})
	check(t, err)

	const scans, slowFilter = 1000, "N eq 12345"
	finish := make(chan struct{})
	var running, refused atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetScan().GetFilter() == slowFilter {
			running.Add(1)
			<-finish
		}
		return call()
	})
	var scanning sync.WaitGroup
	defer scanning.Wait()
	defer close(finish)
	for range scans {
		scanning.Go(func() {
			ticket, err := c.router.Admit(t.Context(), account, tableName, 0)
			if err == nil {
				defer ticket.Release()
				_, err = c.router.Query(t.Context(), account, tableName, router.Query{Filter: slowFilter})
			}
			if errcode.Is(err, errcode.ServerBusy) {
				refused.Add(1)
			}
		})
	}
	eventually(t, "4 scans run, 256 wait, and the rest are refused", func() bool { return running.Load() == 4 && refused.Load() == scans-4-256 })

	ticket, err := c.router.Admit(t.Context(), otherAccount, tableName, 0)
	check(t, err)
	defer ticket.Release()
	_, err = c.router.Get(t.Context(), otherAccount, tableName, "p", "r", nil)
	check(t, err)
	_, err = c.router.Query(t.Context(), otherAccount, tableName, router.Query{})
	check(t, err)
	if got := c.all(router.Query{Filter: "PartitionKey eq 'p0000'"}); len(got) != 1 {
		t.Errorf("the scanning account's own partition page has %d rows", len(got))
	}
}
