package inprocess

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/janitor"
	"trestle/test/must"
)

// purger runs on a cluster of one node, by a clock that the test sets.
type purger struct {
	c      *cluster
	now    atomic.Int64
	rounds atomic.Int64
	events atomic.Int64
	// sizesFail is as if the ranges had no leaders to ask.
	sizesFail atomic.Bool
}

func (c *cluster) startPurger(maxKept int) *purger {
	p := &purger{c: c}
	purging := &janitor.Purger{
		Router: c.router, MaxKept: maxKept, Logger: c.logger(), Note: func(string, string, string, ...uint64) { p.events.Add(1) },
		Leads: func() bool { return p.rounds.Add(1) > 0 },
		Now:   func(context.Context) (entity.Ticks, error) { return entity.Ticks(p.now.Load()), nil },
		Reports: func() []*clusterpb.NodeReport {
			return []*clusterpb.NodeReport{must.Get(c.Report(context.Background(), "1"))}
		},
		TableSizes: func(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error) {
			if p.sizesFail.Load() {
				return nil, context.DeadlineExceeded
			}
			return c.node(node).TableSizes(ctx)
		},
	}
	var running sync.WaitGroup
	running.Go(func() { purging.Run(c.t.Context(), 5*time.Millisecond) })
	c.t.Cleanup(running.Wait)
	return p
}

// leaves waits until just these tables are kept, and checks that later rounds take no more.
func (p *purger) leaves(want ...string) {
	p.c.t.Helper()
	must.Await(p.c.t, fmt.Sprint("no more are left than ", want), func() bool { return p.c.router.Catalog().CountDeleted() <= len(want) })
	from := p.rounds.Load()
	must.Await(p.c.t, "the purger has looked again", func() bool { return p.rounds.Load() > from+3 })
	var names []string
	for _, table := range p.c.deleted() {
		names = append(names, table.Name)
	}
	must.Equal(p.c.t, names, slices.Sorted(slices.Values(want)))
}

// deleteFilled deletes tables of about 700 KiB, in order.
func (c *cluster) deleteFilled(names ...string) {
	keeper := c.sideRouter()
	for _, name := range names {
		must.OK(c.t, keeper.CreateTable(keeper.ctx, account, name))
		var ops []entity.Op
		for row := range 12 {
			ops = append(ops, op(entity.Insert, "p", fmt.Sprint(row), 0))
			ops[row].Entity.Properties[1].Value = entity.Binary(make([]byte, 60_000))
		}
		must.OK(c.t, must.ErrorOf(keeper.Write(keeper.ctx, account, name, ops)))
		must.OK(c.t, keeper.DeleteTable(keeper.ctx, account, name))
	}
	must.OK(c.t, c.router.Sync(keeper.ctx))
}

func TestDeletedTablesArePurgedWhenTooManyOrWhenTheirTimeIsUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.deleteFilled("zfirst", "second", "third")
	p := c.startPurger(2)
	p.leaves("second", "third")
	until := c.deleted()[0].Deletion.KeptUntil
	p.now.Store(until - 1)
	p.leaves("second", "third")
	p.now.Store(until)
	p.leaves("third")
	p.now.Store(int64(entity.TicksOf(time.Now().Add(time.Hour))))
	p.leaves()
	must.Await(t, "the entities are gone", func() bool { return c.state(1).Size == 0 })
}

func TestADiskThatRunsLowPurgesTheOldestThatItMustBeforeItRefusesWrites(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.deleteFilled("zfirst", "second", "third", "fourth")
	p := c.startPurger(0)
	c.setFreeSpace("1", 512)
	p.leaves("zfirst", "second", "third", "fourth")
	c.setFreeSpace("1", 511)
	p.leaves("third", "fourth")
	c.fill(1)
	c.setFreeSpace("1", 510)
	p.leaves("fourth")
	must.Equal(t, []int{c.logs.count("because a disk is running low"), int(p.events.Load())}, []int{3, 2})
}

func TestALowDiskPurgesNoTableThatHasNothingOnIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	keeper := c.sideRouter()
	must.OK(t, keeper.CreateTable(keeper.ctx, account, "absent"))
	must.OK(t, keeper.DeleteTable(keeper.ctx, account, "absent"))
	c.deleteFilled("present")
	p := c.startPurger(0)
	c.setFreeSpace("1", 400)
	p.leaves("absent")
}

func TestALowDiskDoesNotPurgeEveryTableWhileTheirSizesAreUnknown(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.deleteFilled("zfirst", "second", "third")
	p := c.startPurger(0)
	p.sizesFail.Store(true)
	c.setFreeSpace("1", 511)
	p.leaves("second", "third")
}
