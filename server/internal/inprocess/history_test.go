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
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

// versions reads an entity's, two to a page.
func (c *cluster) versions(partitionKey, rowKey string) (changes []router.Change) {
	c.t.Helper()
	for token := ""; ; {
		page, next, err := c.router.Versions(c.t.Context(), account, tableName, router.VersionsQuery{
			Key: router.Key{PartitionKey: partitionKey, RowKey: rowKey}, PageSize: 2, Token: token, Credentials: true,
		})
		must.OK(c.t, err)
		if changes, token = append(changes, page.Changes...), next; token == "" {
			return changes
		}
	}
}

// historyFrom returns the time up to which range 1 has swept the table's versions.
func (c *cluster) historyFrom() entity.Ticks {
	c.t.Helper()
	id := must.Get(c.router.Table(c.t.Context(), account, tableName)).Layout.Id
	resp, err := c.router.CallRange(c.t.Context(), 1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_TableState{TableState: id}})
	must.OK(c.t, err)
	return entity.Ticks(resp.GetTableState().GetHistoryFrom())
}

func TestAnEntitysVersionsIncludeItsExpiriesWhetherOrNotTheyAreSwept(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]func(*partition.Config){"swept": nil, "not swept": {withoutSweeps}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTimedCluster(t, 1, clusterpb.LatestVersion, options...)
			c.stamp(op(entity.Insert, "p", "r", 1))
			c.keepHistory(day)
			m := c.mirror(router.FeedQuery{})
			c.stamp(op(entity.Merge, "p", "r", 2), op(entity.Insert, "p", "r2", 2))
			c.pass(2 * time.Hour)
			m.catchUp()
			// This rule expires them in the past, which the reader has already read.
			must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, time.Hour, ""))
			must.Equal(t, outline(m.catchUp()), []string{"expire p/r", "expire p/r2"})
			c.stamp(op(entity.Insert, "p", "r", 3))
			c.stamp(op(entity.Delete, "p", "r", 0))
			last := c.stamp(op(entity.InsertOrMerge, "p", "r", 4))
			if c.pass(2 * time.Hour); options == nil {
				must.Await(t, "the entity is swept", func() bool { return c.state(1).Size == c.history().Bytes })
			}
			versions := c.versions("p", "r")
			must.Equal(t, outline(versions), []string{"update p/r=2", "expire p/r", "insert p/r=3", "delete p/r", "insert p/r=4", "expire p/r"})
			must.Equal(t, versions[5].Time, last+entity.Ticks(time.Hour/entity.Tick))
			m.catchUp()
			must.Equal(t, spellChanges(versions), spellChanges(slices.DeleteFunc(slices.Clone(m.changes[1:]), func(change router.Change) bool { return change.RowKey != "r" })))
			for _, version := range versions {
				for at, want := range map[entity.Ticks]*entity.Entity{version.Time - 1: version.Old, version.Time: version.New} {
					got, err := c.router.GetAsOf(t.Context(), account, tableName, "p", "r", nil, at)
					if want == nil {
						wantCode(t, err, errcode.ResourceNotFound)
					} else {
						must.OK(t, err)
						must.Equal(t, spell(&got), spell(want))
					}
				}
			}
			must.Equal(t, len(c.versions("p", "never")), 0)
		})
	}
}

func TestWhatHasFallenBehindTheHistoryIsRefusedAndSwept(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 3, clusterpb.LatestVersion)
	c.stamp(hundredRows("p")...)
	live := c.state(1).Size
	wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{})), errcode.HistoryNotEnabled)
	c.keepHistory(time.Hour)
	c.pass(30 * time.Minute)
	m := c.mirror(router.FeedQuery{})
	m.catchUp()
	var old entity.Ticks
	for range 30 {
		old = c.stamp(hundredRows("p")...)
	}
	must.Equal(t, c.history().Bytes, c.state(1).Size-live)
	wantCode(t, must.ErrorOf(c.router.Query(t.Context(), account, tableName, router.Query{AsOf: new(old + entity.Ticks(time.Hour/entity.Tick))})), errcode.OutOfRangeInput)

	refused := func() {
		for _, err := range []error{
			must.ErrorOf(m.step(t.Context())),
			must.ErrorOf(c.changes(router.FeedQuery{Start: router.FromTime, Time: old - 1})),
			must.ErrorOf(c.router.Query(t.Context(), account, tableName, router.Query{AsOf: new(old - 1)})),
			must.ErrorOf(c.router.Count(t.Context(), account, tableName, router.Query{AsOf: new(entity.Ticks(1))}, "")),
		} {
			wantCode(t, err, errcode.MomentNotKept)
			_, named, _ := strings.Cut(err.Error(), "The earliest moment that it keeps is ")
			if earliest := must.Get(time.Parse(time.RFC3339Nano, strings.TrimSuffix(named, "."))); c.now().Sub(earliest).Round(time.Minute) != time.Hour {
				t.Fatalf("at %v: %v", c.now(), err)
			}
		}
	}
	c.pass(61 * time.Minute)
	// Readers that are refused hold nothing back, however often they ask.
	must.Await(t, "the versions are swept", func() bool { refused(); return c.state(1).Size == live })
	refused()
	must.Equal(t, len(c.mirror(router.FeedQuery{}).catchUp()), 100)

	// A history that is turned off and on again has a gap, which no cursor crosses.
	m = c.mirror(router.FeedQuery{})
	m.catchUp()
	c.stamp(hundredRows("p")...)
	c.keepHistory(0)
	wantCode(t, must.ErrorOf(m.step(t.Context())), errcode.HistoryNotEnabled)
	must.Await(t, "the versions are gone", func() bool { return c.state(1).Size == live })
	c.keepHistory(time.Hour)
	wantCode(t, must.ErrorOf(m.step(t.Context())), errcode.MomentNotKept)
	c.verify()
}

// holdThroughSweep lets an hour pass, and has a reader ask for its next page again and again until another table is swept.
func (c *timedCluster) holdThroughSweep(m *mirror) {
	t, ctx := c.t, c.t.Context()
	must.OK(t, c.router.CreateTable(ctx, account, "unread"))
	must.OK(t, c.router.SetHistory(ctx, account, "unread", time.Minute))
	must.Get(c.router.Write(ctx, account, "unread", hundredRows("p")))
	must.OK(t, must.ErrorOf(c.changes(m.q)))
	c.pass(time.Hour)
	must.Await(t, "the other table is swept", func() bool {
		must.OK(t, must.ErrorOf(c.changes(m.q)))
		return must.Get(c.router.History(ctx, account, "unread")).Bytes == 0
	})
}

func TestASnapshotMayOutlastTheHistory(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 1, clusterpb.LatestVersion, func(cfg *partition.Config) { cfg.SweepInterval = time.Second })
	c.keepHistory(time.Minute)
	c.fill(1)
	c.stamp(hundredRows("p")...)
	m := c.mirror(router.FeedQuery{Start: router.FromSnapshot, PageSize: 1})
	first := must.Get(m.step(t.Context()))
	last := c.stamp(hundredRows("p")...)
	c.stamp(op(entity.Delete, "p0000", "", 0))
	c.holdThroughSweep(m)
	m.q.PageSize = 30
	must.Equal(t, len(m.catchUp()), 201)
	must.Equal(t, m.asOf(m.through), spellAll(c.all(router.Query{})))

	// The pin ends with the reader's need of it.
	must.Await(t, "the table is swept", func() bool { m.catchUp(); return c.historyFrom() >= last })
	last = c.stamp(hundredRows("p")...)
	c.pass(time.Hour)
	must.Await(t, "the table is swept, though a snapshot that is too late keeps trying", func() bool {
		wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{Cursor: first.Cursor})), errcode.MomentNotKept)
		return c.historyFrom() >= last
	})
}

func TestARangeThatIsAllHistorySplitsInHalf(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	c.fill(40)
	full := c.history().Latest
	for i := range 40 {
		c.stamp(op(entity.Delete, fmt.Sprintf("p%04d", i), "", 0))
	}
	size, child := c.state(1).Size, c.split(1)
	must.Await(t, "both are counted", func() bool { return c.state(1).SizeGuessedAt == 0 && c.state(child).SizeGuessedAt == 0 })
	if left, right := c.state(1).Size, c.state(child).Size; left+right != size || min(left, right) < size*2/5 {
		t.Errorf("%d bytes were split into %d and %d", size, left, right)
	}
	must.Equal(t, len(c.all(router.Query{AsOf: &full})), 40)
	must.Equal(t, len(c.mirror(router.FeedQuery{}).catchUp()), 80)
}

func TestATableIsRestoredFromItsPast(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 2)
	ctx := t.Context()
	c.createIndexes(tableName, "N")
	for p := range 22 {
		c.stamp(hundredRows(fmt.Sprint("p", p))...)
	}
	req := router.PastRestore{From: tableName, To: "restored", At: c.history().Latest, Filter: "N ge 50"}
	want := spellAll(c.all(router.Query{Filter: req.Filter}))
	must.OK(t, c.router.DeletePartition(ctx, account, tableName, "p1"))
	c.stamp(hundredRows("p2")...)
	c.stamp(hundredRows("later")...)

	early := req
	early.At = c.history().Earliest - 1
	_, _, err := c.router.RestorePast(ctx, account, early)
	wantCode(t, err, errcode.MomentNotKept)
	wantCode(t, must.ErrorOf(c.router.Table(ctx, account, req.To)), errcode.TableNotFound)

	// The first part uses up its time.
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetWrite() != nil {
			c.setIntercept(nil)
			time.Sleep(2 * time.Second)
		}
		return call()
	})
	first, next, err := c.router.RestorePast(ctx, account, req)
	must.OK(t, err)
	wantCode(t, must.ErrorOf(c.router.Query(ctx, account, req.To, router.Query{})), errcode.BeingRestored(req.To).Code)
	req.Token = next
	for range 2 {
		rest, next, err := c.router.RestorePast(ctx, account, req)
		must.OK(t, err)
		must.Equal(t, []any{first + rest, next}, []any{len(want), router.Token{}})
	}
	m := c.mirror(router.FeedQuery{})
	m.table = req.To
	m.catchUp()
	must.Equal(t, m.asOf(m.through), want)
	c.awaitIndexes(req.To)

	// No repeat undoes what a client has done since.
	must.OK(t, c.router.DeletePartition(ctx, account, req.To, "p9"))
	_, _, err = c.router.RestorePast(ctx, account, req)
	must.OK(t, err)
	req.Token = router.Token{}
	_, _, err = c.router.RestorePast(ctx, account, req)
	wantCode(t, err, errcode.TableAlreadyExists)
	must.Equal(t, c.count(req.To, ""), len(want)-50)
}

func TestAFollowerThatLacksATablesHistoryLeavesItToTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(1)
	at := c.stamp(op(entity.Insert, "p", "r", 1))
	must.Await(t, "node 3 has the write", func() bool { return c.locate("3", 1).GetIndex() >= c.state(1).Index })
	layout := must.Get(c.router.Table(t.Context(), account, tableName)).Layout
	scan := &clusterpb.ScanRequest{Table: layout, Keys: keys.TableOf(layout).AllKeys().Hull().Proto(), Positions: keys.Spans{keys.AllPositions()}.Proto(), Past: &clusterpb.Past{At: int64(at)}}
	resp, err := c.Call(t.Context(), "3", &clusterpb.CallRequest{RangeId: 1, FollowerRead: true, Kind: &clusterpb.CallRequest_Scan{Scan: scan}})
	must.OK(t, err)
	must.Equal(t, resp.Refusal, clusterpb.Refusal_REFUSAL_NOT_LEADER)
}

func TestAClusterOfVersion3HasNoHistory(t *testing.T) {
	t.Parallel()
	c := newClusterOfVersion(t, clusterpb.ThirdVersion, 1, 1, partition.Config{ClusterVersion: func() uint32 { return clusterpb.ThirdVersion }})
	at := c.stamp(op(entity.Insert, "p", "r", 1))
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetHistory() != nil || req.GetAwaitChange() != nil || req.GetScan().GetPast() != nil || strings.Contains(req.String(), "key/app") {
			t.Errorf("a node was sent %v", req)
		}
		return call()
	})
	must.OK(t, c.write(c.as("key/app"), op(entity.Insert, "q", "r", 1)))
	must.OK(t, c.router.DeletePartition(c.as("key/app"), account, tableName, "q"))
	must.Contain(t, fmt.Sprint(c.router.SetAccessPolicy(t.Context(), account, tableName, &clusterpb.AccessPolicy{Id: "p"})), "cluster upgrade")
	must.Contain(t, fmt.Sprint(c.router.SetHistory(t.Context(), account, tableName, day)), "cluster upgrade")
	wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{})), errcode.HistoryNotEnabled)
	wantCode(t, must.ErrorOf(c.router.GetAsOf(t.Context(), account, tableName, "p", "r", nil, at)), errcode.HistoryNotEnabled)
	must.OK(t, c.router.TruncateTable(t.Context(), account, tableName))
	must.Equal(t, []int64{int64(c.history().Earliest), c.state(1).Closed, c.state(1).Size}, []int64{0, 0, 0})
}
