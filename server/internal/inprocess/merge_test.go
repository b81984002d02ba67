package inprocess

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/router"
	"trestle/server/internal/balance"
	"trestle/test/must"
)

// tryMerge asks a range's leader to absorb its right neighbour.
func (c *cluster) tryMerge(left, right uint64) error {
	m := &clusterpb.Merge{LeftId: left, LeftGeneration: c.state(left).Range.Generation, RightId: right, RightGeneration: c.state(right).Range.Generation}
	resp, err := c.Call(c.t.Context(), c.leader(left), &clusterpb.CallRequest{RangeId: left, Kind: &clusterpb.CallRequest_Merge{Merge: m}})
	if resp.GetRefusal() != 0 {
		return errors.New(resp.Refusal.String())
	}
	return err
}

// merge may need several tries on a busy machine, since a merge waits only a second for the slowest node.
func (c *cluster) merge(left, right uint64) {
	c.t.Helper()
	must.Eventually(c.t, "the ranges to merge", func() error { return c.tryMerge(left, right) })
}

// afterFrozen calls do when a node has said that it is ready for a merge's commit, before the leader hears of that.
func (c *cluster) afterFrozen(node string, do func()) {
	var once sync.Once
	c.mu.Lock()
	defer c.mu.Unlock()
	c.afterCall = func(id string, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) {
		if id == node && req.GetAwaitFrozen() != nil && resp.GetRefusal() == 0 {
			once.Do(do)
		}
	}
}

func (c *cluster) awaitNoLeftovers() {
	c.t.Helper()
	must.Await(c.t, "no node has a replica left over", func() bool {
		return !slices.ContainsFunc(c.status().Nodes, func(n *clusterpb.NodeStatus) bool { return n.Leftovers > 0 })
	})
}

func TestRangesMergeBackWhenTheirDataIsDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 2, partition.Config{SplitBytes: 8 << 10})
	c.start("4", vfs.NewCrashableMem())
	c.fill(400)
	c.merges = balance.MergePolicy{After: 200 * time.Millisecond}
	c.balance(time.Hour)
	must.Await(t, "the ranges split and spread", func() bool { return len(c.status().Ranges) > 12 && c.nodeStatus("4").Replicas > 4 })
	must.OK(t, c.router.TruncateTable(t.Context(), account, tableName))
	must.Await(t, "the catalog has one range for each node", func() bool { return len(c.router.Catalog().Ranges()) == 1+4 })
	c.awaitNoLeftovers()
	c.fill(40)
	must.Equal(t, len(c.all(router.Query{})), 40)
}

func TestWritesAndScansGoOnThroughSplitsAndMerges(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	must.OK(t, c.router.CreateIndex(t.Context(), account, tableName, "N"))
	c.fill(100)
	load := c.startPacedLoad()
	var scanning sync.WaitGroup
	var done atomic.Bool
	scanning.Go(func() {
		for i := 0; !done.Load(); i++ {
			all, one := c.all(router.Query{Filter: "PartitionKey ge 'p'", PageSize: 30}), c.all(router.Query{Filter: fmt.Sprint("PartitionKey ge 'p' and N eq ", i%100)})
			if len(all) != 100 || len(one) != 1 {
				t.Errorf("a scan returned %d of 100 rows, and a query by the index %d of 1", len(all), len(one))
			}
		}
	})
	for range 5 {
		right := c.split(1)
		middle := c.split(1)
		c.merge(middle, right)
		load.await(3)
		c.merge(1, middle)
	}
	done.Store(true)
	scanning.Wait()
	load.finishWithoutErrors()
	c.verify()
}

func TestARetryAcrossAMergeGetsTheOutcomeOfItsFirstTry(t *testing.T) {
	t.Parallel()
	for name, arrives := range map[string]bool{"that was applied": true, "that was lost": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 1, partition.Config{})
			c.fill(40)
			right := c.split(1)
			var lost atomic.Bool
			c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
				if req.GetCommand().GetWrite() == nil || req.RangeId != right || lost.Load() {
					return call()
				}
				if arrives {
					if resp, err := call(); resp.GetOutcome() == nil {
						return resp, err
					}
				}
				lost.Store(true)
				c.merge(1, right)
				return nil, errCut
			})
			for i := range 40 {
				must.OK(t, c.write(t.Context(), op(entity.Insert, fmt.Sprintf("p%04d", i), "second", 0)))
			}
			must.Equal(t, []any{lost.Load(), len(c.all(router.Query{}))}, []any{true, 80})
		})
	}
}

func TestADeletionReachesKeysThatArriveByAMerge(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(40)
	right := c.split(1)
	var once sync.Once
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if req.GetCommand().GetDropTable() != nil {
			// A response tells of the range as it is afterwards.
			once.Do(func() {
				c.merge(1, right)
				resp.Range = c.state(1).Range
			})
		}
		return resp, err
	})
	must.OK(t, c.router.DeleteTable(t.Context(), account, tableName))
	must.Await(t, "every entity is deleted", func() bool { return c.state(1).Size == 0 })
}

func TestAMergeIsCanceledIfANodeIsDownOrItsLeaderIsLost(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*cluster){
		"a follower": func(c *cluster) { c.cutPower("3") },
		"the leader": func(c *cluster) { c.afterFrozen("3", func() { c.isolate("1", true) }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 1, partition.Config{})
			c.fill(40)
			right := c.split(1)
			c.leadFromNode1(1)
			before := c.state(right).Range.Generation
			if lose(c); c.tryMerge(1, right) == nil {
				t.Fatal("the ranges have merged")
			}
			must.Equal(t, len(c.all(router.Query{})), 40)
			must.Await(t, "the merge is forgotten", func() bool { return c.state(1).Merge == nil && c.state(right).Range.Generation > before })
		})
	}
}

// missMerge has node 3 cut off just before the commit of a merge into range 1, and returns the range that is gone.
func (c *cluster) missMerge() uint64 {
	right := c.split(1)
	c.leadFromNode1(1)
	c.afterFrozen("3", func() { c.isolate("3", true) })
	c.merge(1, right)
	return right
}

func TestAReplicaThatMissedAMergeCatchesUp(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]struct {
		logBytes  int64
		meanwhile func(*cluster)
	}{
		"from the log":  {1 << 30, func(*cluster) {}},
		"by a snapshot": {2 << 10, func(*cluster) {}},
		"after a split": {2 << 10, func(c *cluster) { c.split(1); c.split(1) }},
		"as a new one":  {1 << 30, func(c *cluster) { c.changeMembers(c.state(1).Range.MemberOn("3"), true) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 1, partition.Config{LogBytes: s.logBytes})
			c.leadFromNode1(0)
			c.fill(40)
			right := c.missMerge()
			// The frozen replica has no leader, and learns that its range is gone. It must stay all the same.
			must.Await(t, "node 3 keeps it", func() bool { return c.logs.count(fmt.Sprint(`"keeping a frozen replica" node=3 range=`, right)) > 0 })
			s.meanwhile(c)
			for i := range 40 {
				must.OK(t, c.write(t.Context(), op(entity.Delete, fmt.Sprintf("p%04d", i), "", 0)))
			}
			load := c.startLoad(4)
			load.await(300)
			c.isolate("3", false)
			load.finish()
			c.balance(time.Hour)
			c.awaitWhole()
			c.awaitNoLeftovers()
			c.verify()
		})
	}
}

func TestRoutersThatMissedAMergeFindTheKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(40)
	right := c.split(1)
	var stale []*router.Router
	for range 2 {
		r := router.New(router.Config{Cluster: c})
		t.Cleanup(r.Close)
		must.Get(r.Query(t.Context(), account, tableName, router.Query{}))
		stale = append(stale, r)
	}
	// The range that is split off next starts where the absorbed one did.
	c.merge(1, right)
	for i, r := range stale {
		if i == 1 {
			c.split(1)
		}
		for i := range 40 {
			must.Get(r.Get(t.Context(), account, tableName, fmt.Sprintf("p%04d", i), "", nil))
		}
		if _, err := r.RangeState(t.Context(), right); !errors.Is(err, clusterpb.ErrMerged) {
			t.Errorf("a call to the absorbed range got %v", err)
		}
	}
}
