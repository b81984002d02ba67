package inprocess

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

func newClusterWithHistory(t *testing.T, nodes, ranges int) *cluster {
	c := newCluster(t, nodes, ranges, partition.Config{})
	c.keepHistory(day)
	return c
}

func openCursor(text string) *clusterpb.FeedCursor {
	c := new(clusterpb.FeedCursor)
	if err := proto.Unmarshal(must.Get(base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, "c1."))), c); err != nil {
		panic(err)
	}
	return c
}

func TestTheFeedAndThePastAgreeThroughSplitsMergesAndFailures(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 2, partition.Config{LogBytes: 16 << 10, SweepInterval: 500 * time.Millisecond})
	c.keepHistory(day)
	m := c.mirror(router.FeedQuery{PageSize: 7})
	stop, w := m.follow(), c.startChurn()
	c.fill(60) // The churn alone may leave a range one partition, which can't be split.
	w.await(40)
	child := c.split(1)
	w.await(20)
	grandchild := c.split(child)

	c.leadFromNode1(child)
	disks := c.cutPower("1")
	c.overflowLogs()
	c.restorePower(disks)
	must.Await(t, "a snapshot is installed", func() bool { return c.logs.count(`"installed snapshot" node=1`) > 0 })
	c.awaitWhole()
	c.merge(child, grandchild)
	w.await(20)
	c.restorePower(c.cutPower(c.Nodes()...))
	w.await(20)
	c.merge(1, child)
	c.merge(1, 2)
	// The node that has its history from a snapshot serves it.
	c.leadFromNode1(1)
	w.await(20)
	stop()
	w.check(m)
}

func TestWorkersFiltersAndKeyRangesEachGetJustTheirChanges(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 3)
	var middle entity.Ticks
	for round := range 12 {
		for p := range 8 {
			c.stamp(op(entity.InsertOrReplace, fmt.Sprint("p", p), "a", round), op(entity.InsertOrReplace, fmt.Sprint("p", p), "b", round))
		}
		if round == 9 {
			middle = c.stamp(op(entity.Delete, "p3", "a", 0))
		}
	}
	whole := c.mirror(router.FeedQuery{})
	all := whole.catchUp()
	only := func(keep func(router.Change) bool) []string {
		return spellChanges(slices.DeleteFunc(slices.Clone(all), func(change router.Change) bool { return !keep(change) }))
	}

	owners, shared := map[string]int{}, 0
	for worker := range 5 {
		changes := c.mirror(router.FeedQuery{Segment: router.Segment{Index: worker, Count: 5}, PageSize: 9}).catchUp()
		for _, change := range changes {
			owners[change.PartitionKey] = worker + 1
		}
		must.Equal(t, spellChanges(changes), only(func(change router.Change) bool { return owners[change.PartitionKey] == worker+1 }))
		shared += len(changes)
	}
	must.Equal(t, shared, len(all))

	for filter, keep := range map[string]func(p, r string) bool{
		"PartitionKey eq 'p3'":                          func(p, _ string) bool { return p == "p3" },
		"PartitionKey eq 'p3' and RowKey eq 'a'":        func(p, r string) bool { return p == "p3" && r == "a" },
		"PartitionKey eq 'p3' and RowKey gt 'a'":        func(p, r string) bool { return p == "p3" && r > "a" },
		"PartitionKey le 'p3' and RowKey le 'a'":        func(p, r string) bool { return p <= "p3" && r <= "a" },
		"PartitionKey gt 'p5' or not (RowKey ne 'b')":   func(p, r string) bool { return p > "p5" || r == "b" },
		"PartitionKey eq 'p1' and PartitionKey eq 'p2'": func(_, _ string) bool { return false },
	} {
		m := c.mirror(router.FeedQuery{Filter: filter, PageSize: 5})
		must.Equal(t, spellChanges(m.catchUp()), only(func(change router.Change) bool { return keep(change.PartitionKey, change.RowKey) }))
		must.Equal(t, spellAll(c.all(router.Query{Filter: filter, AsOf: &middle, PageSize: 2})), m.asOf(middle))
	}

	// Not even a cursor has a key from beyond a SAS's range, wherever the ranges stop reading.
	within := keys.Span{Start: keys.Position("p3", "b"), End: keys.Position("p5", "b")}
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if scan := req.GetScan(); scan != nil {
			scan.MaxLooked = 2
		}
		return call()
	})
	for _, start := range []router.Start{router.FromEarliest, router.FromSnapshot} {
		m := c.mirror(router.FeedQuery{Start: start, Within: &within, PageSize: 1})
		for page := (router.FeedPage{Head: 1}); page.Through < page.Head; {
			page = must.Get(m.step(t.Context()))
			if position := openCursor(page.Cursor).Position; len(position) > 0 && !within.Contains(position) {
				t.Fatalf("a cursor has the position %q", position)
			}
		}
		must.Equal(t, m.asOf(m.through), spellAll(c.all(router.Query{Within: &within})))
		if start == router.FromEarliest {
			must.Equal(t, spellChanges(m.changes), only(func(change router.Change) bool {
				return within.Contains(keys.Position(change.PartitionKey, change.RowKey))
			}))
		}
	}
}

func TestAFilterOfChangesNamesOnlyTheKeys(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	c.stamp(op(entity.Insert, "p", "r", 1))
	// Where case matters, the last two are properties like any other.
	for _, filter := range []string{"N eq 1", "Timestamp gt datetime'2020-01-01T00:00:00Z'", "RowKey eq 'r' or not (N eq 1)", "partitionkey eq 'p'", "ROWKEY ne ''"} {
		m := c.mirror(router.FeedQuery{Start: router.FromTime, Time: c.history().Earliest, Filter: filter})
		wantCode(t, must.ErrorOf(m.step(t.Context())), errcode.InvalidInput)
	}

	must.OK(t, c.router.CreateTableWith(t.Context(), account, "caseless", entity.Rules{IgnoreCase: true}, 4))
	must.OK(t, c.router.SetHistory(t.Context(), account, "caseless", day))
	for _, partitionKey := range []string{"p", "q"} {
		must.OK(t, must.ErrorOf(c.router.Write(t.Context(), account, "caseless", []entity.Op{op(entity.Insert, partitionKey, "r", 1)})))
	}
	m := c.mirror(router.FeedQuery{Filter: "partitionkey eq 'p'"})
	m.table = "caseless"
	must.Equal(t, outline(m.catchUp()), []string{"insert p/r=1"})
}

func TestAPageEndsBetweenBatchesAndAnyChangesCursorGoesOn(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 2)
	start := c.history().Latest
	for batch := range 12 {
		c.stamp(hundredRows(fmt.Sprint("p", batch%5))[:3]...)
	}
	m := c.mirror(router.FeedQuery{Start: router.FromTime, Time: start, PageSize: 8})
	for range 6 {
		must.Equal(t, len(must.Get(m.step(t.Context())).Changes), 6)
	}
	for i, change := range m.changes {
		must.Equal(t, spellChanges(must.Get(c.changes(router.FeedQuery{Cursor: change.Cursor})).Changes), spellChanges(m.changes[i+1:]))
	}
	tiny := c.mirror(router.FeedQuery{Start: router.FromTime, Time: start, PageSize: 2})
	must.Equal(t, spellChanges(tiny.catchUp()), spellChanges(m.changes))

	// This is more than its range is first asked for.
	c.stamp(hundredRows("p")...)
	must.Equal(t, len(must.Get(c.changes(router.FeedQuery{Cursor: m.q.Cursor, PageSize: 100})).Changes), 100)
}

func TestALargeDeletionAndAStagedWriteAreEachAtOneMoment(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	const rows = 2500
	for batch := range rows / 100 {
		ops := hundredRows("wide")
		for i := range ops {
			ops[i].Entity.RowKey += fmt.Sprint("-", batch)
		}
		c.stamp(ops...)
	}
	merges := c.fillLarge()
	m := c.mirror(router.FeedQuery{})
	had := len(m.catchUp())
	stop := m.follow()
	merged := c.stamp(merges(7)...)
	must.OK(t, c.router.DeletePartition(t.Context(), account, tableName, "wide"))
	c.stamp(op(entity.Insert, "wide", "0-0", 1))
	stop()
	m.catchUp()

	sizes := map[entity.Ticks]int{}
	for _, change := range m.changes[had:] {
		sizes[change.Time]++
	}
	deleted := m.changes[had+largeEntities].Time
	must.Equal(t, []int{len(sizes), sizes[merged], sizes[deleted]}, []int{3, largeEntities, rows})
	for _, at := range []entity.Ticks{merged - 1, deleted - 1, deleted} {
		must.Equal(t, spellAll(c.all(router.Query{AsOf: &at})), m.asOf(at))
	}
}

func TestAReaderWaitsForATimelineThatIsBeingBuilt(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	for batch := range 90 {
		c.stamp(hundredRows(fmt.Sprint("p", batch%30))...)
	}
	// Each of these cursors is right at the first change of a batch.
	var cursors []string
	whole := c.mirror(router.FeedQuery{Start: router.FromTime, Time: c.history().Earliest, PageSize: 100})
	for range 30 {
		cursors = append(cursors, must.Get(whole.step(t.Context())).Cursor)
	}
	whole.q.PageSize = 0
	whole.catchUp()
	want := spellChanges(whole.changes)

	// No index is built while the disk is this full, and a restart loses what the child has inherited.
	c.setFreeSpace("1", 100)
	child := c.split(1)
	disks := c.cutPower("1")
	disks["1"].TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: 100 << 20})
	c.restorePower(disks)
	c.history()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var reading sync.WaitGroup
	for _, cursor := range cursors {
		reading.Go(func() {
			if page, _ := c.router.Changes(ctx, account, tableName, router.FeedQuery{Cursor: cursor}); len(page.Changes) > 0 {
				t.Errorf("%v came without the child's changes", outline(page.Changes))
			}
		})
	}
	reading.Wait()
	c.setFreeSpace("1", 5000)
	must.Equal(t, spellChanges(c.mirror(router.FeedQuery{}).catchUp()), want)
	c.merge(1, child)
	must.Equal(t, spellChanges(c.mirror(router.FeedQuery{}).catchUp()), want)
}

func TestAWaitingReaderWritesNothingToTheLogAndWakesAtOnce(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 3, 2)
	must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
	m := c.mirror(router.FeedQuery{Start: router.FromNow})
	m.catchUp()
	var waits atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetAwaitChange() != nil {
			waits.Add(1)
		}
		return call()
	})
	awaitRound := func(after int64) {
		must.Await(t, "the reader waits at both ranges", func() bool { return waits.Load() >= after+2 })
	}
	m.q.Wait = router.MaxFeedWait
	tries := 0
	// Each try begins with a round, so a change that only the next round finds is late.
	must.Eventually(t, "a write and an expiry to wake the reader", func() error {
		had, asked, woken := len(m.changes), waits.Load(), make(chan error)
		go func() { woken <- must.ErrorOf(m.step(t.Context())) }()
		if awaitRound(asked); tries == 0 {
			before := []int64{c.state(1).Closed, c.state(2).Closed}
			awaitRound(asked + 2)
			must.Equal(t, []int64{c.state(1).Closed, c.state(2).Closed}, before)
		}
		tries++
		brief, until := op(entity.Insert, "p", "r", 1), time.Now().Add(100*time.Millisecond)
		brief.Entity.Properties = append(brief.Entity.Properties, entity.Property{Name: "Until", Value: entity.DateTime(entity.TicksOf(until))})
		c.stamp(brief)
		for must.OK(t, <-woken); len(m.changes) < had+2; {
			must.Get(m.step(t.Context()))
		}
		must.Equal(t, outline(m.changes[had:]), []string{"insert p/r=1", "expire p/r"})
		if late := time.Since(until); late > clusterpb.AwaitChangeTime/2 {
			return fmt.Errorf("the expiry came %v late", late)
		}
		return nil
	})

	m.q.Wait = 20 * time.Millisecond
	through := m.through
	if page := must.Get(m.step(t.Context())); page.Through <= through {
		t.Errorf("a quiet table's cursor went from %v to %v", through, page.Through)
	}
}

func TestAReaderCanWaitForLongerThanTheHistoryLasts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.keepHistory(router.MinHistory)
	m := c.mirror(router.FeedQuery{Start: router.FromNow})
	m.catchUp()
	m.q.Wait = router.MinHistory * 3 / 2
	must.OK(t, must.ErrorOf(m.step(t.Context())))
}

func TestForgedCursorsAreRefusedOrHarmless(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 2)
	c.fill(10)
	written := c.stamp(hundredRows("p")[:3]...)
	genuine := must.Get(c.changes(router.FeedQuery{Start: router.FromNow})).Cursor
	forge := func(moment keys.Moment, position []byte, snapshot bool) string {
		forged := &clusterpb.FeedCursor{FeedId: openCursor(genuine).FeedId, Moment: uint64(moment), Position: position, Snapshot: snapshot, Pinned: true}
		return "c1." + base64.RawURLEncoding.EncodeToString(must.Get(proto.Marshal(forged)))
	}
	for cursor, code := range map[string]errcode.Code{
		"c1.": errcode.InvalidInput, "c1.!": errcode.InvalidInput, "c1.AAAA": errcode.InvalidInput, "c2." + genuine[3:]: errcode.InvalidInput,
		forge(math.MaxUint64, nil, false):                       errcode.InvalidInput,
		forge(keys.WriteAt(written), make([]byte, 1<<20), true): errcode.InvalidInput,
		forge(1, nil, false):                                    errcode.MomentNotKept,
		forge(100, nil, true):                                   errcode.MomentNotKept,
		forge(keys.WriteAt(entity.MaxTicks), nil, false):        errcode.OutOfRangeInput,
	} {
		wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{Cursor: cursor})), code)
	}

	whole := keys.Position("p", "1")
	positions := [][]byte{{0}, {0, 0}, {0xff}, bytes.Repeat([]byte{0xff}, 20), {'p', 0, 9}, append(slices.Clone(whole), 0xff), append(slices.Clone(whole), 0, 1), {0xed, 0xa0, 0, 1, 0xc0, 0, 1}}
	for length := range whole {
		positions = append(positions, whole[:length+1])
	}
	within := keys.Span{Start: keys.Position("p", ""), End: keys.Position("p", "2")}
	for _, position := range positions {
		for _, snapshot := range []bool{false, true} {
			for _, filter := range []string{"", "PartitionKey eq 'p'", "PartitionKey eq 'p' and RowKey eq '1'"} {
				q := router.FeedQuery{Cursor: forge(keys.WriteAt(written), position, snapshot), Filter: filter, Within: &within, PageSize: 1}
				for pages, page := 0, (router.FeedPage{Head: 1}); page.Through < page.Head; pages++ {
					var err error
					if page, err = c.changes(q); err != nil || pages > 10 {
						t.Fatalf("from the position %q, page %d got %v", position, pages, err)
					}
					if q.Cursor = page.Cursor; len(page.Changes) > 0 && !within.Contains(keys.Position(page.Changes[0].PartitionKey, page.Changes[0].RowKey)) {
						t.Fatalf("the position %q gives %v", position, outline(page.Changes))
					}
				}
			}
		}
	}

	must.OK(t, c.router.DeleteTable(t.Context(), account, tableName))
	wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{Cursor: genuine})), errcode.TableNotFound)
	must.OK(t, c.router.CreateTable(t.Context(), account, tableName))
	c.keepHistory(day)
	wantCode(t, must.ErrorOf(c.changes(router.FeedQuery{Cursor: genuine})), errcode.InvalidInput)
}

func TestAConsumerKeepsItsCursor(t *testing.T) {
	t.Parallel()
	c := newClusterWithHistory(t, 1, 1)
	ctx, m := t.Context(), c.mirror(router.FeedQuery{})
	c.fill(2)
	m.catchUp()
	must.OK(t, c.router.SaveConsumer(ctx, account, tableName, "cache", m.changes[0].Cursor))
	must.OK(t, c.router.SaveConsumer(ctx, account, tableName, "audit", m.changes[0].Cursor))
	must.OK(t, c.router.SaveConsumer(ctx, account, tableName, "cache", m.q.Cursor))
	wantCode(t, c.router.SaveConsumer(ctx, account, tableName, "no spaces", m.q.Cursor), errcode.InvalidInput)
	wantCode(t, c.router.SaveConsumer(ctx, account, tableName, "cache", ""), errcode.InvalidInput)
	must.OK(t, c.router.CreateTable(ctx, account, "another"))
	wantCode(t, c.router.SaveConsumer(ctx, account, "another", "cache", m.q.Cursor), errcode.InvalidInput)

	c.restorePower(c.cutPower("1"))
	consumers := must.Get(c.router.Table(ctx, account, tableName)).Consumers
	must.Equal(t, []string{consumers[0].Name, consumers[1].Name, consumers[1].Cursor}, []string{"audit", "cache", m.q.Cursor})
	must.Equal(t, entity.Ticks(consumers[1].Time), m.through)
	must.Equal(t, outline(must.Get(c.changes(router.FeedQuery{Cursor: consumers[0].Cursor})).Changes), []string{"insert p0001/=1"})
	must.OK(t, c.router.DeleteConsumer(ctx, account, tableName, "audit"))
	wantCode(t, c.router.DeleteConsumer(ctx, account, tableName, "audit"), errcode.ResourceNotFound)
	must.Equal(t, len(must.Get(c.router.Table(ctx, account, tableName)).Consumers), 1)
}
