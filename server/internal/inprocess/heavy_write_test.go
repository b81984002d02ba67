package inprocess

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

const largeEntities = 24

func largeInsert(row int) entity.Op {
	large := op(entity.Insert, "p", fmt.Sprint(row), 0)
	for i := range 8 {
		large.Entity.Properties = append(large.Entity.Properties, entity.Property{Name: fmt.Sprint("B", i), Value: entity.Binary(make([]byte, entity.MaxBinaryBytes))})
	}
	return large
}

// fillLarge returns a function that makes a batch of tiny merges into 12 MiB of entities.
func (c *cluster) fillLarge() (merges func(n int) []entity.Op) {
	for row := range largeEntities {
		must.OK(c.t, c.write(c.t.Context(), largeInsert(row)))
	}
	return func(n int) (ops []entity.Op) {
		for row := range largeEntities {
			ops = append(ops, op(entity.Merge, "p", fmt.Sprint(row), n))
		}
		return ops
	}
}

// wholeNumber returns the N that all the large entities must share.
func (c *cluster) wholeNumber() int64 {
	var page router.Page
	// On a slow machine, the wait for a write may use up a page's time.
	must.Await(c.t, "one page has all the entities", func() bool {
		var err error
		page, err = c.router.Query(c.t.Context(), account, tableName, router.Query{Filter: "PartitionKey eq 'p'", Select: []string{"N"}})
		if !errcode.Is(err, errcode.ServerBusy) {
			must.OK(c.t, err)
		}
		return len(page.Entities) == largeEntities
	})
	for _, e := range page.Entities {
		if first := page.Entities[0]; e.Properties[0] != first.Properties[0] || e.Timestamp != first.Timestamp && e.Properties[0].Value.Int() > 0 {
			c.t.Fatalf("a page shows half a batch: %v and %v", first, e)
		}
	}
	return page.Entities[0].Properties[0].Value.Int()
}

func TestNobodySeesAHeavyWriteHalfDone(t *testing.T) {
	t.Parallel()
	const batches = 3
	c := newCluster(t, 3, 1, partition.Config{})
	c.createIndexes(tableName, "N")
	merges := c.fillLarge()
	var writer sync.WaitGroup
	defer writer.Wait()
	var acknowledged atomic.Int64
	writer.Go(func() {
		for n := 1; n <= batches; n++ {
			if err := c.write(t.Context(), merges(n)...); err != nil {
				t.Error(err)
			}
			acknowledged.Store(int64(n))
		}
	})
	writer.Go(func() {
		// The steps go from the last entity to the first.
		for seen := int64(0); acknowledged.Load() < batches; {
			for _, row := range []int{largeEntities - 1, 0} {
				e, err := c.router.Get(t.Context(), account, tableName, "p", fmt.Sprint(row), []string{"N"})
				if errcode.Is(err, errcode.ServerBusy) {
					continue
				}
				if err != nil || e.Properties[0].Value.Int() < seen {
					t.Errorf("after seeing batch %d, a read gives %v, %v", seen, e, err)
					return
				}
				seen = e.Properties[0].Value.Int()
			}
		}
	})
	for least := int64(0); least < batches && !t.Failed(); {
		if least = acknowledged.Load(); c.wholeNumber() < least {
			t.Fatalf("batch %d was acknowledged, and is not seen", least)
		}
	}
	if steps := c.state(1).Index; c.count(tableName, fmt.Sprint("N eq ", batches)) != largeEntities || steps < largeEntities+4*batches {
		t.Errorf("the index lacks entities, or the writes were not staged: the log has %d entries", steps)
	}
	c.verify()
}

func TestAHeavyWriteSurvivesAPowerCutBetweenItsSteps(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	merges := c.fillLarge()
	seen := make(map[bool]bool)
	for cutAt := 1; cutAt <= 4; cutAt++ {
		n, syncs, before := c.node("1"), new(atomic.Int64), c.wholeNumber()
		var left atomic.Pointer[vfs.MemFS]
		n.beforeSync.Store(new(func() {
			if syncs.Add(1) == int64(cutAt) {
				left.Store(n.disk.CrashClone(vfs.CrashCloneCfg{}))
			}
		}))
		must.OK(t, c.write(t.Context(), merges(cutAt)...))
		c.stop(c.detach("1"))
		c.start("1", left.Load())
		after := c.wholeNumber()
		if seen[after != before] = true; after != before && after != int64(cutAt) {
			t.Fatalf("after a cut at sync %d, the entities have %d", cutAt, after)
		}
	}
	if !seen[true] {
		t.Error("no cut came after the write was in the log")
	}
	c.verify()
}

func TestAFollowerCatchesUpOnLargeEntriesFromTheLog(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{LogBytes: 64 << 20})
	c.leadFromNode1(1)
	disks := c.cutPower("3")
	must.OK(t, c.write(t.Context(), c.fillLarge()(1)...))
	c.restorePower(disks)
	if c.verify(); c.logs.count("installed snapshot") > 0 {
		t.Error("the follower was sent a snapshot")
	}
}
