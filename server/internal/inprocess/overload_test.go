package inprocess

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/admission"
	"trestle/test/must"
)

func TestOneAccountsScansAreRefusedBeforeTheyHoldUpAnother(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fill(1)
	must.OK(t, c.router.CreateTable(t.Context(), otherAccount, tableName))
	_, err := c.router.Write(t.Context(), otherAccount, tableName, []entity.Op{op(entity.Insert, "p", "r", 0)})
	must.OK(t, err)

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
	must.Await(t, "4 scans run, 256 wait, and the rest are refused", func() bool { return running.Load() == 4 && refused.Load() == scans-4-256 })

	ticket, err := c.router.Admit(t.Context(), otherAccount, tableName, 0)
	must.OK(t, err)
	defer ticket.Release()
	_, err = c.router.Get(t.Context(), otherAccount, tableName, "p", "r", nil)
	must.OK(t, err)
	_, err = c.router.Query(t.Context(), otherAccount, tableName, router.Query{})
	must.OK(t, err)
	if got := c.all(router.Query{Filter: "PartitionKey eq 'p0000'"}); len(got) != 1 {
		t.Errorf("the scanning account's own partition page has %d rows", len(got))
	}
}

func TestSlowScansOfOneTableHoldUpNoOther(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	must.OK(t, c.router.CreateTable(t.Context(), account, "others"))
	finish := make(chan struct{})
	var running atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetScan().GetFilter() != "" {
			running.Add(1)
			<-finish
		}
		return call()
	})
	var scanning sync.WaitGroup
	defer scanning.Wait()
	defer close(finish)
	for range 20 {
		scanning.Go(func() { _, _ = c.router.Query(t.Context(), account, tableName, router.Query{Filter: "N eq 1"}) })
	}
	must.Await(t, "the account's share of the scans is taken", func() bool { return running.Load() == 4 })
	_, err := c.router.Query(t.Context(), account, "others", router.Query{})
	must.OK(t, err)
}

const largeRowBytes = 60 << 10

func (c *cluster) fillLargeRows(partitions, rows int) {
	for i := range partitions * rows {
		large := op(entity.Insert, fmt.Sprint("p", i/rows), fmt.Sprintf("%03d", i%rows), i)
		large.Entity.Properties[1].Value = entity.Binary(make([]byte, largeRowBytes))
		must.OK(c.t, c.write(c.t.Context(), large))
	}
}

// smallRouter has 6.5 MiB for requests, and so pages of 1 MiB, of which a quarter is assured.
func (c *cluster) smallRouter() *router.Router {
	r := router.New(router.Config{Cluster: c, Budget: 64 << 20})
	c.t.Cleanup(r.Close)
	return r
}

func admitted(t *testing.T, r *router.Router, table string) (context.Context, *router.Room) {
	room, err := r.Admit(t.Context(), account, table, 0)
	must.OK(t, err)
	t.Cleanup(room.Release)
	return room.Context(t.Context()), room
}

func TestAPageIsAsLargeAsThereIsRoomFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 4, partition.Config{})
	c.fillLargeRows(1, 40)
	r := c.smallRouter()
	for _, q := range []router.Query{{Filter: "PartitionKey eq 'p0'"}, {}, {Filter: "PartitionKey eq 'p0'", PageSize: 30}, {PageSize: 30}} {
		for taken, want := range map[int][2]int{0: {18, 18}, 2 << 20: {5, 9}} {
			_, other := admitted(t, r, "others")
			other.Keep(taken)
			var sizes []int
			next := 0
			for q.Token = (router.Token{}); next == 0 || q.Token != (router.Token{}); {
				ctx, room := admitted(t, r, tableName)
				page, err := r.Query(ctx, account, tableName, q)
				must.OK(t, err)
				for _, e := range page.Entities {
					if e.RowKey != fmt.Sprintf("%03d", next) {
						t.Fatalf("row %d is %s", next, e.RowKey)
					}
					next++
				}
				sizes, q.Token = append(sizes, len(page.Entities)), page.Next
				room.Release()
			}
			if other.Release(); next != 40 || sizes[0] < want[0] || sizes[0] > want[1] {
				t.Errorf("%+v with %d bytes taken: the pages have %v rows, want %d to %d", q, taken, sizes, want[0], want[1])
			}
		}
	}
}

func TestALargeResultWaitsForRoomAndIsReadAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fillLargeRows(1, 4)
	for i := range 100 {
		small := op(entity.Insert, "small", fmt.Sprint(i), i)
		small.Entity.Properties[1].Value = entity.Binary(make([]byte, 2000))
		must.OK(t, c.write(t.Context(), small))
	}
	r := c.smallRouter()
	for name, read := range map[string]func(context.Context) (whole bool, err error){
		"an entity": func(ctx context.Context) (bool, error) {
			_, err := r.Get(ctx, account, tableName, "p0", "000", nil)
			return true, err
		},
		"a page": func(ctx context.Context) (bool, error) {
			page, err := r.Query(ctx, account, tableName, router.Query{Filter: "PartitionKey eq 'p0'"})
			return len(page.Entities) == 4, err
		},
		// It is within the size that is assured, so it is not cut short.
		"a page of small rows": func(ctx context.Context) (bool, error) {
			page, err := r.Query(ctx, account, tableName, router.Query{Filter: "PartitionKey eq 'small'"})
			return len(page.Entities) == 100, err
		},
	} {
		_, other := admitted(t, r, "others")
		other.Keep(13 << 18)
		ctx, room := admitted(t, r, tableName)
		brief, cancel := context.WithCancel(ctx)
		c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			if req.GetGet() != nil || req.GetScan() != nil {
				defer cancel()
			}
			return call()
		})
		if _, err := read(brief); !errors.Is(err, admission.ErrFull) {
			t.Errorf("%s with no room: got %v", name, err)
		}
		room.Release()

		ctx, room = admitted(t, r, tableName)
		var once sync.Once
		c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			if req.GetGet() != nil || req.GetScan() != nil {
				once.Do(func() { time.AfterFunc(50*time.Millisecond, other.Release) })
			}
			return call()
		})
		if whole, err := read(ctx); err != nil || !whole {
			t.Errorf("%s once there was room: whole %v, %v", name, whole, err)
		}
		room.Release()
	}
}

// Each range's first chunk has a row, which is far more than its share of the page.
func TestAWriteWithNoRoomForItsEntityFetchesThatAgainAndAddsOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fillLargeRows(1, 1)
	r := c.smallRouter()
	add := []entity.Op{{
		Kind: entity.Update, Entity: entity.Entity{PartitionKey: "p0", RowKey: "000"}, Returns: entity.ReturnsNew,
		Add: []entity.Property{{Name: "Hits", Value: entity.Int32(1)}},
	}}
	_, other := admitted(t, r, "others")
	other.Keep(13 << 18)
	afterEachTry := func(then func()) {
		c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			if req.GetCommand().GetWrite() != nil {
				defer then()
			}
			return call()
		})
	}
	ctx, room := admitted(t, r, tableName)
	brief, cancel := context.WithCancel(ctx)
	afterEachTry(cancel)
	if _, err := r.WriteVia(brief, account, tableName, add, nil); !errcode.Is(err, errcode.OperationTimedOut) {
		t.Errorf("a write that has happened gave %v", err)
	}
	room.Release()

	ctx, _ = admitted(t, r, tableName)
	afterEachTry(sync.OnceFunc(func() { time.AfterFunc(50*time.Millisecond, other.Release) }))
	written := must.Get(r.WriteVia(ctx, account, tableName, add, nil))
	if hits, _ := written.Entities[0].Lookup("Hits"); hits.Int() != 2 {
		t.Errorf("after two writes the count is %d", hits.Int())
	}
}

func TestATransactionStopsGatheringEntitiesThatItHasNoRoomFor(t *testing.T) {
	t.Parallel()
	const entities = 40
	c := newCluster(t, 1, 4, partition.Config{})
	c.fillLargeRows(entities, 1)
	r := c.smallRouter()
	var wanted []router.TableKey
	for i := range entities {
		wanted = append(wanted, router.TableKey{Table: tableName, Key: router.Key{PartitionKey: fmt.Sprint("p", i), RowKey: "000"}})
	}
	for _, op := range []entity.Op{{Kind: entity.Check}, {Kind: entity.Update, Add: []entity.Property{{Name: "Hits", Value: entity.Int32(1)}}}} {
		op.Returns = entity.ReturnsNew
		all := transaction("", wanted, slices.Repeat([]entity.Op{op}, entities)...)
		var fetched atomic.Int64
		c.setIntercept(func(_ *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			resp, err := call()
			fetched.Add(int64(resp.SizeVT() / largeRowBytes))
			return resp, err
		})
		_, other := admitted(t, r, "others")
		other.Keep(13 << 18)
		ctx, room := admitted(t, r, tableName)
		brief, cancel := context.WithTimeout(ctx, lockedOut)
		wantCode(t, must.ErrorOf(r.Transact(brief, account, all)), errcode.ServerBusy)
		if cancel(); fetched.Load() >= entities {
			t.Errorf("with no room, operations of kind %d fetched %d entities", op.Kind, fetched.Load())
		}
		room.Release()

		ctx, room = admitted(t, r, tableName)
		time.AfterFunc(lockedOut, other.Release)
		for _, e := range must.Get(r.Transact(ctx, account, all)).Entities {
			hits, _ := e.Lookup("Hits")
			must.Equal(t, hits.Int(), int64(len(op.Add)))
		}
		room.Release()
	}
}

func TestAScanKeepsOnlyTheChunksThatItHasRoomFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 16, partition.Config{})
	c.fillLargeRows(64, 1)
	r := c.smallRouter()
	var mu sync.Mutex
	reads := map[string]int{}
	c.setIntercept(func(_ *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		mu.Lock()
		defer mu.Unlock()
		for _, row := range resp.GetScan().GetRows() {
			reads[string(row.Position)]++
		}
		return resp, err
	})
	ctx, _ := admitted(t, r, tableName)
	page, err := r.Query(ctx, account, tableName, router.Query{PageSize: 12})
	must.OK(t, err)
	if most := slices.Max(slices.Collect(maps.Values(reads))); most != 2 {
		t.Errorf("a row was read at most %d times; want some dropped, and read again only when needed", most)
	}
	c.setIntercept(nil)
	for i, e := range c.all(router.Query{})[:12] {
		if i >= len(page.Entities) || page.Entities[i].PartitionKey != e.PartitionKey {
			t.Fatalf("row %d of %d is not %s", i, len(page.Entities), e.PartitionKey)
		}
	}
}

func TestOnlyARangeWithoutALeaderBlamesItsMajority(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.fill(1)
	failure := func() string {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
			if req.GetGet() != nil {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return call()
		})
		_, err := c.router.Get(ctx, account, tableName, "p0000", "", nil)
		return fmt.Sprint(err)
	}
	if got := failure(); !strings.Contains(got, "server is busy") {
		t.Errorf("a slow leader: %s", got)
	}
	for _, id := range c.Nodes() {
		c.isolate(id, true)
	}
	must.Await(t, "the majority is blamed", func() bool { return strings.Contains(failure(), "majority") })
}

func TestAStampedeOnLargeEntitiesWaitsBeforeItReads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	c.fillLargeRows(1, 1)
	must.OK(t, c.router.CreateTable(t.Context(), account, "others"))
	r := c.smallRouter()
	var reads atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetGet() != nil {
			reads.Add(1)
		}
		return call()
	})
	// isRead reports whether a point read gets as far as the range.
	isRead := func(table string) bool {
		ctx, room := admitted(t, r, table)
		defer room.Release()
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		before := reads.Load()
		_, err := r.Get(ctx, account, table, "p0", "none", nil)
		return reads.Load() > before || !errors.Is(err, admission.ErrFull)
	}
	_, other := admitted(t, r, "hog")
	other.Keep(13 << 18)
	var calling sync.WaitGroup
	for i := range int64(16) {
		ctx, room := admitted(t, r, tableName)
		calling.Go(func() {
			defer room.Release()
			_, _ = r.Get(ctx, account, tableName, "p0", "000", nil)
		})
		must.Await(t, "the caller has read its entity", func() bool { return reads.Load() > i })
	}
	must.Await(t, "a later caller waits first", func() bool { return !isRead(tableName) })
	if !isRead("others") {
		t.Error("a read of another table waits too")
	}
	other.Release()
	if calling.Wait(); !isRead(tableName) {
		t.Error("a read still waits after the stampede")
	}
}
