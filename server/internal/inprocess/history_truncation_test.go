package inprocess

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

// truncate returns the id that has the old contents.
func (c *cluster) truncate() uint64 {
	c.t.Helper()
	old, err := c.router.TruncateTableWith(c.t.Context(), account, tableName, false)
	must.OK(c.t, err)
	return old.Layout.Id
}

func TestTheFeedAndThePastAgreeThroughTruncationsARenameAndAnUndelete(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, 3, 2, partition.Config{}), t.Context()
	// So many slots are read in another way than the usual few.
	must.OK(t, c.router.DeleteTable(ctx, account, tableName))
	must.OK(t, c.router.CreateTableWith(ctx, account, tableName, entity.Rules{}, 256))
	c.keepHistory(day)
	m := c.mirror(router.FeedQuery{PageSize: 7})
	stop, w := m.follow(), c.startChurn()
	// Another router truncates, so the reader's learns of it from the ranges.
	side := c.sideRouter()
	for round := range 5 {
		w.await(25)
		must.OK(t, side.TruncateTable(ctx, account, tableName))
		switch round {
		case 1:
			c.truncate()
		case 2:
			c.split(1)
		case 3:
			c.restorePower(c.cutPower(c.leader(1)))
		}
	}
	stop()
	w.await(10)
	must.OK(t, side.RenameTable(ctx, account, tableName, "renamed"))
	wantCode(t, must.ErrorOf(m.step(ctx)), errcode.TableNotFound)
	m.table = "renamed"
	must.Get(m.step(ctx))
	must.OK(t, side.DeleteTable(ctx, account, m.table))
	c.undelete(m.table, 0, tableName)
	m.table = tableName
	w.await(10)
	w.check(m)
}

func TestThePastReachesThroughTruncationsAsFarAsThoseAreKept(t *testing.T) {
	t.Parallel()
	c, ctx := newClusterWithHistory(t, 1, 2), t.Context()
	var olds []uint64
	for life := range 3 {
		c.fill(5)
		c.stamp(op(entity.Merge, "p0002", "", 10+life))
		olds = append(olds, c.truncate())
	}
	c.fill(3)
	m := c.mirror(router.FeedQuery{PageSize: 2})
	must.Equal(t, len(m.catchUp()), 3*11+3)
	m.checkPast(len(m.changes))
	var want []string
	for life := range 3 {
		want = append(want, "insert p0002/=2", fmt.Sprint("update p0002/=", 10+life), "delete p0002/")
	}
	must.Equal(t, outline(c.versions("p0002", "")), append(want, "insert p0002/=2"))
	for i, change := range m.changes {
		rest := c.mirror(router.FeedQuery{Cursor: change.Cursor})
		for _, earlier := range m.changes[:i+1] {
			rest.rows[keyOf(earlier)] = earlier.New
		}
		must.Equal(t, spellChanges(rest.catchUp()), spellChanges(m.changes[i+1:]))
	}
	within := keys.Span{Start: keys.Position("p0001", ""), End: keys.Position("p0002", "")}
	must.Equal(t, outline(c.mirror(router.FeedQuery{Within: &within}).catchUp())[:3], []string{"insert p0001/=1", "delete p0001/", "insert p0001/=1"})
	shared := 0
	for worker := range 3 {
		shared += len(c.mirror(router.FeedQuery{Segment: router.Segment{Index: worker, Count: 3}}).catchUp())
	}
	must.Equal(t, shared, len(m.changes))

	firstCut, secondCut := m.changes[10].Time, m.changes[21].Time
	restored, _, err := c.router.RestorePast(ctx, account, router.PastRestore{From: tableName, To: "restored", At: firstCut - 1})
	must.OK(t, err)
	copied := c.mirror(router.FeedQuery{})
	copied.table = "restored"
	copied.catchUp()
	must.Equal(t, []any{restored, copied.asOf(copied.through)}, []any{5, m.asOf(firstCut - 1)})

	// The first life is still kept, but nothing may skip from it over the second.
	pinned := must.Get(c.changes(router.FeedQuery{PageSize: 1})).Cursor
	must.Get(c.router.PurgeTable(ctx, account, tableName, olds[1]))
	must.Equal(t, c.history().Earliest, secondCut)
	wantCode(t, must.ErrorOf(c.router.Query(ctx, account, tableName, router.Query{AsOf: new(secondCut - 1)})), errcode.MomentNotKept)
	for _, cursor := range []string{pinned, m.changes[2].Cursor, m.changes[18].Cursor} {
		var page router.FeedPage
		for page.Cursor, err = cursor, nil; err == nil && page.Through < secondCut; {
			page, err = c.changes(router.FeedQuery{Cursor: page.Cursor})
		}
		wantCode(t, err, errcode.MomentNotKept)
		must.Contain(t, fmt.Sprint(err), fmt.Sprint("keeps is ", secondCut))
	}
	must.Equal(t, spellChanges(c.mirror(router.FeedQuery{}).catchUp()), spellChanges(m.changes[22:]))
}

func TestATruncationWakesAReaderThatIsAboutToWait(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	c.fill(1)
	m := c.mirror(router.FeedQuery{})
	m.catchUp()
	var truncated atomic.Bool
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if req.GetScan() != nil && !truncated.Swap(true) {
			c.truncate()
		}
		return resp, err
	})
	m.q.Wait = router.MaxFeedWait
	page := must.Get(m.step(t.Context()))
	if must.Equal(t, outline(page.Changes), []string{"delete p0000/"}); page.Waited > router.MaxFeedWait/4 {
		t.Errorf("the reader waited for %v", page.Waited)
	}
}

func TestASnapshotPinsWhatFollowsATruncationToo(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 1, clusterpb.LatestVersion, func(cfg *partition.Config) { cfg.SweepInterval = time.Second })
	c.keepHistory(time.Minute)
	c.fill(4)
	m := c.mirror(router.FeedQuery{Start: router.FromSnapshot, PageSize: 1})
	must.Get(m.step(t.Context()))
	c.truncate()
	c.fill(2)
	c.holdThroughSweep(m)
	must.Equal(t, len(m.catchUp()), 3+4+2)
}
