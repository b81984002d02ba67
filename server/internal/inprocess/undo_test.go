package inprocess

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/server/internal/janitor"
	"trestle/test/must"
)

// sideRouter is another router, which keeps deleted tables. It reaches the nodes through its own hook.
type sideRouter struct {
	*router.Router
	// deaf keeps its watch from bringing it news of the catalog, which it then gets only by asking.
	deaf atomic.Bool
	// diesAt, if set, chooses a call that ends its request, as the router's death would.
	diesAt atomic.Pointer[func(*clusterpb.CallRequest) bool]
	ctx    context.Context
	die    context.CancelFunc
}

type sideCluster struct {
	*cluster
	of *sideRouter
}

func (s sideCluster) Call(ctx context.Context, id string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if dies := s.of.diesAt.Load(); dies != nil && (*dies)(req) {
		s.of.die()
		return nil, router.ErrNotSent
	}
	resp, err := s.cluster.Call(ctx, id, req)
	if req.GetSync().GetWait() && s.of.deaf.Load() {
		<-ctx.Done()
		return nil, errCut
	}
	return resp, err
}

func (c *cluster) sideRouter() *sideRouter {
	s := new(sideRouter)
	s.ctx, s.die = context.WithCancel(c.t.Context())
	s.Router = router.New(router.Config{Cluster: sideCluster{c, s}, KeepDeleted: time.Hour})
	c.t.Cleanup(s.Close)
	must.OK(c.t, s.Sync(s.ctx))
	return s
}

func (c *cluster) staleRouter() *sideRouter {
	s := c.sideRouter()
	s.deaf.Store(true)
	return s
}

func (s *sideRouter) insert(table, partitionKey string) error {
	return must.ErrorOf(s.Write(s.ctx, account, table, []entity.Op{op(entity.Insert, partitionKey, "", 0)}))
}

func (c *cluster) deleted() []*clusterpb.Table {
	tables, _, err := c.router.DeletedTables(c.t.Context(), account, "", 0, "")
	must.OK(c.t, err)
	return tables
}

func (c *cluster) undelete(name string, id uint64, as string) {
	c.t.Helper()
	must.OK(c.t, must.ErrorOf(c.router.UndeleteTable(c.t.Context(), account, name, id, as)))
}

func wantCode(t *testing.T, err error, code errcode.Code) {
	t.Helper()
	if !errcode.Is(err, code) {
		t.Errorf("got %v, want %s", err, code)
	}
}

func TestAStaleRouterNeverReachesATableByANameThatItHasLost(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, 1, 4, partition.Config{}), t.Context()
	c.fill(20)
	c.createIndexes(tableName, "N")
	keeper, before := c.sideRouter(), c.all(router.Query{})

	stale, staleUntilUndeleted := c.staleRouter(), c.staleRouter()
	must.OK(t, keeper.DeleteTable(ctx, account, tableName))
	wantCode(t, stale.insert(tableName, "after the deletion"), errcode.TableNotFound)
	c.undelete(tableName, 0, "")
	must.Equal(t, fmt.Sprint(c.all(router.Query{})), fmt.Sprint(before))
	must.Equal(t, fmt.Sprint(c.all(router.Query{OrderBy: "N", Filter: "N eq 3"})), fmt.Sprint(before[3:4]))
	must.OK(t, staleUntilUndeleted.insert(tableName, "after the undeletion"))

	stale, staleUntilReused := c.staleRouter(), c.staleRouter()
	must.OK(t, keeper.RenameTable(ctx, account, tableName, "renamed"))
	wantCode(t, must.ErrorOf(stale.Query(ctx, account, tableName, router.Query{})), errcode.TableNotFound)
	must.OK(t, keeper.CreateTable(ctx, account, tableName))
	must.OK(t, staleUntilReused.insert(tableName, "in the new table"))
	must.Equal(t, []int{c.count("renamed", ""), c.count(tableName, "")}, []int{21, 1})

	stale = c.staleRouter()
	must.OK(t, keeper.TruncateTable(ctx, account, "renamed"))
	must.OK(t, stale.insert("renamed", "after the truncation"))
	c.undelete("renamed", 0, "old")
	must.Equal(t, []int{c.count("renamed", "N ge 0"), c.count("old", "N ge 0")}, []int{1, 21})
	c.awaitIndexes("renamed")
}

func TestAWriteInDoubtIsNotCalledMisroutedByARouterThatIsFencedOff(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	stale := c.staleRouter()
	must.OK(t, c.sideRouter().DeleteTable(t.Context(), account, tableName))
	c.undelete(tableName, 0, "")
	// The client would start afresh, while its first try may yet arrive through another router.
	via := &router.Routing{Known: c.identified()}
	via.Known.InDoubt = true
	must.OK(t, must.ErrorOf(stale.WriteVia(t.Context(), account, tableName, []entity.Op{op(entity.Insert, "p", "r", 1)}, via)))
	must.Equal(t, []any{via.Misrouted, c.count(tableName, "")}, []any{false, 1})
}

func TestALossOfNameOutlivesItsRouter(t *testing.T) {
	t.Parallel()
	steps := map[string]func(*clusterpb.CallRequest) bool{
		"within the fence": func(req *clusterpb.CallRequest) bool {
			return req.GetCommand().GetConfigureTable() != nil && req.RangeId == 3
		},
		"before the last step": func(req *clusterpb.CallRequest) bool {
			return req.GetCommand().GetFinishHandover() != nil || req.GetCommand().GetFinishTableDeletion() != nil
		},
	}
	for step, diesAt := range steps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			c, ctx := newCluster(t, 1, 4, partition.Config{}), t.Context()
			c.fill(30)
			begin := func(change func(*sideRouter) error) *clusterpb.Table {
				t.Helper()
				doomed := c.sideRouter()
				doomed.diesAt.Store(&diesAt)
				wantCode(t, change(doomed), errcode.OperationTimedOut)
				must.OK(t, c.router.Sync(ctx))
				return c.router.Catalog().Table(account, tableName)
			}

			// A request that is refused finishes it, though the ranges have changed meanwhile.
			truncating := begin(func(r *sideRouter) error { return r.TruncateTable(r.ctx, account, tableName) })
			c.split(2)
			c.merge(3, 4)
			must.Equal(t, c.count(tableName, ""), 0)
			c.fill(5)
			c.undelete(tableName, 0, "old")

			// So does another change that it is in the way of. Its new name stays claimed.
			renaming := begin(func(r *sideRouter) error { return r.RenameTable(r.ctx, account, tableName, "renamed") })
			wantCode(t, c.router.CreateTable(ctx, account, "RENAMED"), errcode.TableAlreadyExists)
			must.OK(t, c.router.RenameTable(ctx, account, "renamed", tableName))

			// And so does the janitor.
			deleting := begin(func(r *sideRouter) error { return r.DeleteTable(r.ctx, account, tableName) })
			var running sync.WaitGroup
			sweeping, stop := context.WithCancel(ctx)
			running.Go(func() { janitor.Run(sweeping, c.router, time.Millisecond, func() bool { return true }, c.logger()) })
			must.Await(t, "the table is among the deleted", func() bool { return len(c.deleted()) == 1 })
			stop()
			running.Wait()
			c.undelete(tableName, 0, "")

			// Routers that come late change nothing.
			for _, late := range []*clusterpb.Table{truncating, renaming, deleting} {
				must.OK(t, c.router.FinishChange(ctx, late))
			}
			must.Equal(t, []int{c.count(tableName, ""), c.count("old", ""), len(c.deleted())}, []int{5, 30, 0})
		})
	}
}

// Each writer fills partitions in order, so a truncation at one moment leaves it an unbroken run in each table.
func TestATruncationIsOneMomentForWritersAndReaders(t *testing.T) {
	t.Parallel()
	const writers, truncations = 4, 6
	c, ctx := newCluster(t, 3, 4, partition.Config{}), t.Context()
	keeper := c.sideRouter()
	var working sync.WaitGroup
	var stop atomic.Bool
	var written [writers]atomic.Int64
	defer working.Wait()
	defer stop.Store(true)
	key := func(writer int, n int64) string { return fmt.Sprintf("%d-%06d", writer, n) }
	for writer := range writers {
		r := c.staleRouter()
		working.Go(func() {
			for n := int64(0); !stop.Load(); n = written[writer].Add(1) {
				if err := r.insert(tableName, key(writer, n)); err != nil {
					t.Errorf("a write: %v", err)
					return
				}
			}
		})
	}
	reader := c.sideRouter()
	working.Go(func() {
		has := func(n int64) bool {
			_, err := reader.Get(ctx, account, tableName, key(0, n), "", nil)
			if err != nil && !errcode.Is(err, errcode.ResourceNotFound) {
				t.Errorf("a read: %v", err)
			}
			return err == nil
		}
		for !stop.Load() {
			if n := written[0].Load() - 1; n > 0 && !has(n) && has(n-1) {
				t.Errorf("entity %d was gone, and then the one before it was not", n)
			}
		}
	})
	for i := range truncations {
		from := written[0].Load()
		must.Await(t, "writes go on", func() bool { return written[0].Load() > from+10 || t.Failed() })
		var reshaping sync.WaitGroup
		reshaping.Go(func() {
			switch i {
			case 0:
				c.split(4)
			case 2:
				_ = c.tryMerge(1, 2) // It is refused if it meets a fence that only one of them has.
			}
		})
		must.OK(t, keeper.TruncateTable(ctx, account, tableName))
		reshaping.Wait()
	}
	stop.Store(true)
	working.Wait()

	var names []string
	for i, table := range c.deleted() {
		names = append(names, fmt.Sprint("old", i))
		c.undelete(tableName, table.Layout.Id, names[i])
	}
	must.Equal(t, len(names), truncations)
	var next [writers]int64
	var latest entity.Ticks
	for _, name := range append(names, tableName) {
		began := entity.Ticks(must.Get(c.router.Table(ctx, account, name)).Settings.BeginsAt)
		if began <= latest && latest != 0 {
			t.Errorf("%s began at %v, and the table before it had a write at %v", name, began, latest)
		}
		for q, more := (router.Query{}), true; more; more = q.Token != (router.Token{}) {
			page := must.Get(c.router.Query(ctx, account, name, q))
			for _, e := range page.Entities {
				writer := int(e.PartitionKey[0] - '0')
				must.Equal(t, e.PartitionKey, key(writer, next[writer]))
				next[writer]++
				if latest = max(latest, e.Timestamp); e.Timestamp <= began {
					t.Errorf("%s began at %v, and has a write at %v", name, began, e.Timestamp)
				}
			}
			q.Token = page.Next
		}
	}
	for writer := range writers {
		must.Equal(t, next[writer], written[writer].Load())
	}
}

func TestHistoryReachesThroughATruncationUnlessThatIsPurged(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, 1, 2, partition.Config{}), t.Context()
	must.OK(t, c.router.SetHistory(ctx, account, tableName, time.Hour))
	c.fill(5)
	cursor := must.Get(c.router.Changes(ctx, account, tableName, router.FeedQuery{Start: router.FromNow})).Cursor
	before := entity.TicksOf(time.Now())
	// This router keeps no deleted table, but the history needs this one.
	old := must.Get(c.router.TruncateTableWith(ctx, account, tableName, false))
	if left := time.Until(entity.Ticks(old.GetDeletion().GetKeptUntil()).Time()); left < 59*time.Minute {
		t.Errorf("the old contents are kept for %v", left)
	}
	c.fill(2)
	c.undelete(tableName, 0, "old")
	wantCode(t, must.ErrorOf(c.router.Changes(ctx, account, "old", router.FeedQuery{Cursor: cursor})), errcode.InvalidInput)
	must.OK(t, c.router.DeleteTable(ctx, account, "old"))
	must.OK(t, c.sideRouter().DeleteTable(ctx, account, tableName))
	c.undelete(tableName, 0, "")
	must.Equal(t, len(c.all(router.Query{AsOf: &before})), 5)
	kinds := make(map[entity.ChangeKind]int)
	for q, more := (router.FeedQuery{Cursor: cursor}), true; more; {
		page := must.Get(c.router.Changes(ctx, account, tableName, q))
		for _, change := range page.Changes {
			kinds[change.Kind]++
		}
		q.Cursor, more = page.Cursor, page.Through < page.Head
	}
	must.Equal(t, kinds, map[entity.ChangeKind]int{entity.Deleted: 5, entity.Inserted: 2})

	must.OK(t, must.ErrorOf(c.router.TruncateTableWith(ctx, account, tableName, true)))
	wantCode(t, must.ErrorOf(c.router.Query(ctx, account, tableName, router.Query{AsOf: &before})), errcode.MomentNotKept)
	wantCode(t, must.ErrorOf(c.router.Changes(ctx, account, tableName, router.FeedQuery{Cursor: cursor})), errcode.MomentNotKept)
	must.Equal(t, must.Get(c.router.PurgeTable(ctx, account, "old", 0)), 1)
	must.Equal(t, c.router.Catalog().CountDeleted(), 0)
}

func TestAClusterOfVersion3KeepsNoDeletedTable(t *testing.T) {
	t.Parallel()
	c, ctx := newClusterOfVersion(t, clusterpb.ThirdVersion, 1, 2, partition.Config{}), t.Context()
	keeper := c.sideRouter()
	c.fill(10)
	layout := keeper.Catalog().Table(account, tableName).Layout
	must.OK(t, keeper.TruncateTable(ctx, account, tableName))
	must.Equal(t, []any{c.count(tableName, ""), keeper.Catalog().Table(account, tableName).Layout.Is(layout)}, []any{0, true})
	for _, err := range []error{keeper.RenameTable(ctx, account, tableName, "other"), keeper.SetProtection(ctx, account, tableName, true)} {
		must.Contain(t, fmt.Sprint(err), "trestle cluster upgrade")
	}
	must.OK(t, keeper.DeleteTable(ctx, account, tableName))
	must.Equal(t, keeper.Catalog().CountDeleted(), 0)
}
