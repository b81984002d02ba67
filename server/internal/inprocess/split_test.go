package inprocess

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

// fill writes one row into each of some partitions.
func (c *cluster) fill(partitions int) {
	c.t.Helper()
	for i := range partitions {
		must.OK(c.t, c.write(c.t.Context(), op(entity.Insert, fmt.Sprintf("p%04d", i), "", i)))
	}
}

func TestRangesSplitBySizeUnderLoadAndKeepExactSizes(t *testing.T) {
	t.Parallel()
	const limit = 64 << 10
	c := newCluster(t, 3, 1, partition.Config{SplitBytes: limit})
	c.fill(100)
	c.balance(time.Hour)
	load := c.startLoad(2)
	load.limit.Store(1000)
	for load.acked.Load() < 1000 {
		if got := c.all(router.Query{Filter: "PartitionKey ge 'p'", PageSize: 30}); len(got) != 100 {
			t.Fatalf("a scan during splits returned %d of 100 rows", len(got))
		}
	}
	load.finish()

	var want int64
	for _, e := range c.all(router.Query{}) {
		want += int64(10 + len(e.PartitionKey) + len(e.RowKey) + 4 + len(entity.AppendValue(nil, 0, entity.EncodeProperties(e.Properties))))
	}
	must.Await(t, "every range is under the limit, and the sizes add up", func() bool {
		var total int64
		for _, r := range c.status().Ranges {
			if total += r.Size; r.Size > limit {
				return false
			}
		}
		return total == want
	})
	if ranges := len(c.status().Ranges) - 1; int64(ranges) > 3*want/limit {
		t.Errorf("%d bytes took %d ranges", want, ranges)
	}
	c.verify()
}

func TestARetryAcrossASplitIsAnsweredByTheRangeThatAppliedIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(40)
	// Each split takes half of the rows that are left in range 1, so some of these move between their two tries.
	for i := 0; i < 40 && c.state(1).Size > 2000; i++ {
		key, lost := fmt.Sprintf("p%04d", i), false
		c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			resp, err := call()
			if req.GetCommand().GetWrite() == nil || req.RangeId != 1 || resp.GetOutcome() == nil || lost {
				return resp, err
			}
			lost = true
			c.split(1)
			return nil, errCut
		})
		must.OK(t, c.write(t.Context(), op(entity.Insert, key, "second", 0)))
	}
	if ranges := len(c.status().Ranges); ranges < 3 {
		t.Errorf("there are only %d ranges", ranges)
	}
}

func TestARouterThatMissedASplitIsTurnedAway(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(40)
	stale := func() *router.Router {
		r := router.New(router.Config{Cluster: c})
		t.Cleanup(r.Close)
		must.OK(t, r.WaitReady(t.Context()))
		return r
	}
	// A router learns of the splits from its first answer, so each request has one of its own.
	var writers, readers []*router.Router
	for range 40 {
		writers, readers = append(writers, stale()), append(readers, stale())
	}
	scanner := stale()
	c.split(c.split(1))

	for i := range 40 {
		key := fmt.Sprintf("p%04d", i)
		_, err := writers[i].Write(t.Context(), account, tableName, []entity.Op{op(entity.Replace, key, "", -1)})
		must.OK(t, err)
		_, err = readers[i].Get(t.Context(), account, tableName, key, "", nil)
		must.OK(t, err)
	}
	page, err := scanner.Query(t.Context(), account, tableName, router.Query{Filter: "N eq -1"})
	if err != nil || len(page.Entities) != 40 {
		t.Errorf("the scan returned %d rows, %v", len(page.Entities), err)
	}
	// A write is the only thing that gives an outcome, so each range must have applied its own.
	for _, r := range c.status().Ranges[1:] {
		if c.state(r.Range.Id).LastOutcomeIndex == 0 {
			t.Errorf("range %d applied no write", r.Range.Id)
		}
	}
}

func TestAChildRefusesTheTablesThatItsParentDropped(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(40)
	must.OK(t, c.router.CreateTable(t.Context(), account, "dropped"))
	table, err := c.router.Table(t.Context(), account, "dropped")
	must.OK(t, err)
	must.OK(t, c.router.DeleteTable(t.Context(), account, "dropped"))
	child := c.split(1)

	get := &clusterpb.GetRequest{TableId: table.Layout.Id, Key: append(c.state(child).Range.Span.Start, 0, 1)}
	resp, err := c.router.CallRange(t.Context(), child, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Get{Get: get}})
	if err != nil || resp.Refusal != clusterpb.Refusal_REFUSAL_TABLE_DROPPED {
		t.Errorf("the child answered %v, %v", resp, err)
	}
}

func TestAReplicaThatMissedSplitsAndTheirLogCatchesUp(t *testing.T) {
	t.Parallel()
	for name, logBytes := range map[string]int64{"from the log": 1 << 30, "by snapshots": 2 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 1, partition.Config{LogBytes: logBytes})
			c.fill(40)
			disks := c.cutPower(c.others(c.leader(1))[0])
			c.split(c.split(1))
			c.split(1)
			for i := range 20 {
				must.OK(t, c.write(t.Context(), op(entity.Delete, fmt.Sprintf("p%04d", i), "", 0)))
			}
			load := c.startLoad(4)
			load.await(2000)
			c.restorePower(disks)
			load.finish()
			c.awaitWhole()
			c.verify()
		})
	}
}

func TestLoadSplitsARangeUnlessOnePartitionHasItAll(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{SplitLoad: 20, LoadWindow: 100 * time.Millisecond})
	c.fill(10)
	c.balance(time.Hour)
	readUntil := func(what string, partitions int, done func([]*clusterpb.RangeStatus) bool) {
		must.Await(t, what, func() bool {
			for i := range 50 {
				_, err := c.router.Get(t.Context(), account, tableName, fmt.Sprintf("p%04d", i%partitions), "", nil)
				must.OK(t, err)
			}
			return done(c.status().Ranges)
		})
	}
	readUntil("the hot partition is named", 1, func(ranges []*clusterpb.RangeStatus) bool {
		if len(ranges) != 2 {
			t.Fatalf("one partition's load made %d ranges", len(ranges)-1)
		}
		return ranges[1].HotPartition.GetPartitionKey() == "p0000" && ranges[1].HotPartition.Table == tableName
	})
	readUntil("the range splits", 10, func(ranges []*clusterpb.RangeStatus) bool { return len(ranges) > 2 })
}

func TestAPartitionTooLargeToSplitGetsARangeToItselfAndIsNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{SplitBytes: 32 << 10})
	c.fill(30)
	for i := range 300 {
		must.OK(t, c.write(t.Context(), op(entity.Insert, "large", fmt.Sprint(i), 0)))
	}
	c.balance(time.Hour)
	must.Await(t, "the partition is named", func() bool {
		return slices.ContainsFunc(c.status().Ranges, func(r *clusterpb.RangeStatus) bool { return r.LargePartition.GetPartitionKey() == "large" })
	})
	if ranges := len(c.status().Ranges) - 1; ranges > 3 {
		t.Errorf("it took %d ranges", ranges)
	}
	if _, err := c.router.Get(t.Context(), account, tableName, "large", "300", nil); !errcode.Is(err, errcode.ResourceNotFound) || len(c.all(router.Query{})) != 330 {
		t.Errorf("the table has changed: %v", err)
	}
}

func TestVerifyWaitsForAReplicaThatHasYetToApplyTheSplit(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(0)
	c.leadFromNode1(1)
	c.fill(10)
	c.isolate("3", true)
	child := c.split(1)
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if req.GetChecksum() != nil && resp.GetRefusal() != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
			c.isolate("3", false)
		}
		return resp, err
	})
	resp, err := c.admin().Verify(t.Context(), &clusterpb.VerifyRequest{RangeId: child})
	must.OK(t, err)
	// It may have caught up by a snapshot, and so have no checksum, which a second try mends.
	if problem := resp.Replicas[2].Problem; strings.Contains(problem, "not running") {
		t.Errorf("node 3 was passed over: %s", problem)
	}
}
