package inprocess

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

// inBothVersions runs a test on three nodes that can close a range, and on three that may not yet.
func inBothVersions(t *testing.T, test func(*testing.T, *timedCluster)) {
	for name, version := range map[string]uint32{"version 3": clusterpb.ThirdVersion, "latest": clusterpb.LatestVersion} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTimedCluster(t, 3, version)
			test(t, c)
			if closed := c.state(1).Closed; (closed == 0) != (version == clusterpb.ThirdVersion) {
				t.Errorf("the range is closed at %d", closed)
			}
		})
	}
}

func (c *timedCluster) put(kind entity.OpKind, partitionKey string, properties ...entity.Property) error {
	return c.write(c.t.Context(), entity.Op{Kind: kind, Entity: entity.Entity{PartitionKey: partitionKey, Properties: properties}})
}

// want checks every way of reading.
func (c *timedCluster) want(partitionKeys string) {
	c.t.Helper()
	for _, q := range []router.Query{{}, {Filter: "RowKey eq ''"}, {OrderBy: "RowKey"}} {
		if got, _ := c.list(tableName, q); strings.ReplaceAll(strings.Join(got, ""), "/", "") != partitionKeys {
			c.t.Fatalf("%+v finds %v, want %s", q, got, partitionKeys)
		}
	}
	if count := c.count(tableName, ""); count != len(partitionKeys) {
		c.t.Fatalf("the count is %d, want %s", count, partitionKeys)
	}
	for _, key := range strings.Split("abcd", "") {
		if _, err := c.router.Get(c.t.Context(), account, tableName, key, "", nil); (err == nil) != strings.Contains(partitionKeys, key) {
			c.t.Fatalf("reading %s gives %v", key, err)
		}
	}
}

func TestAnExpiredEntityIsGoneAtOnceAndForGood(t *testing.T) {
	t.Parallel()
	inBothVersions(t, testExpiredEntitiesAreGone)
}

func testExpiredEntitiesAreGone(t *testing.T, c *timedCluster) {
	c.createIndexes(tableName, "RowKey", "Old")
	old := entity.Property{Name: "Old", Value: entity.Boolean(true)}
	for _, key := range []string{"a", "b", "c"} {
		must.OK(t, c.put(entity.Insert, key, old))
	}
	must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, time.Hour, ""))
	c.pass(58 * time.Minute)
	c.want("abc")
	must.OK(t, c.put(entity.Merge, "c"))
	c.pass(2 * time.Minute)
	c.want("c")
	for _, kind := range []entity.OpKind{entity.Replace, entity.Merge, entity.Delete} {
		if err := c.put(kind, "a"); !errcode.Is(err, errcode.ResourceNotFound) {
			t.Errorf("write %d to an expired entity got %v", kind, err)
		}
	}
	must.OK(t, c.put(entity.InsertOrMerge, "b"))
	must.OK(t, c.put(entity.Insert, "d"))
	if got, _ := c.list(tableName, router.Query{Filter: "Old"}); len(got) != 1 {
		t.Errorf("a merge kept an expired entity's properties: %v", got)
	}

	must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, ""))
	c.split(1)
	c.restorePower(c.cutPower(c.Nodes()...))
	c.pass(day)
	c.want("bcd")
	must.OK(t, c.put(entity.Insert, "a"))
	c.want("abcd")
	c.verify()
}

func (c *timedCluster) until(d time.Duration) entity.Property {
	return entity.Property{Name: "Until", Value: entity.DateTime(entity.TicksOf(c.now().Add(d)))}
}

func TestExpiredEntitiesAreSweptAndNoOthers(t *testing.T) {
	t.Parallel()
	inBothVersions(t, func(t *testing.T, c *timedCluster) {
		c.createIndexes(tableName, "RowKey")
		must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
		must.OK(t, c.put(entity.Insert, "a"))
		must.OK(t, c.put(entity.Insert, "b", entity.Property{Name: "Until", Value: entity.String("2000-01-01")}))
		lasting := c.state(1).Size
		must.OK(t, c.put(entity.Insert, "c", c.until(time.Hour)))
		must.OK(t, c.put(entity.Insert, "d", c.until(2*time.Hour)))
		all := c.state(1).Size

		c.pass(time.Hour)
		c.want("abd")
		must.Await(t, "one is swept", func() bool { return c.state(1).Size == (all+lasting)/2 })
		c.pass(time.Hour)
		must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, ""))
		must.Await(t, "the other is swept", func() bool { return c.state(1).Size == lasting })
		c.want("ab")
		c.verify()
	})
}

// readers are the ways of asking whether the table's one entity, "a", is there.
func (c *timedCluster) readers() map[string]func() (bool, error) {
	ctx := c.t.Context()
	beside := router.New(router.Config{Cluster: onNode{c.cluster, "3"}})
	c.t.Cleanup(beside.Close)
	query := func(via *router.Router, q router.Query) func() (bool, error) {
		return func() (bool, error) {
			page, err := via.Query(ctx, account, tableName, q)
			return err == nil && len(page.Entities) > 0, err
		}
	}
	return map[string]func() (bool, error){
		"a page": query(c.router, router.Query{}), "a follower's page": query(beside, router.Query{}),
		"an ordered page": query(c.router, router.Query{OrderBy: "RowKey"}),
		"a get": func() (bool, error) {
			_, err := c.router.Get(ctx, account, tableName, "a", "", nil)
			if errcode.Is(err, errcode.ResourceNotFound) {
				return false, nil
			}
			return err == nil, err
		},
		"a count": func() (bool, error) {
			part, err := c.router.Count(ctx, account, tableName, router.Query{}, "")
			return err == nil && part.Count > 0, err
		},
		"a backup": func() (found bool, err error) {
			table, err := c.router.Table(ctx, account, tableName)
			if err != nil {
				return false, err
			}
			req := &clusterpb.ReadRangeRequest{RangeId: 1, Keys: c.state(1).Range.Span, Tables: []*clusterpb.TableLayout{table.Layout}}
			err = c.node(c.leader(1)).ReadRange(ctx, req, func(chunk *clusterpb.ReadRangeResponse) error {
				found = found || len(chunk.Runs) > 0
				return nil
			})
			return found, err
		},
	}
}

func TestNoReaderMissesAnEntityWhoseRenewalIsOnItsWay(t *testing.T) {
	t.Parallel()
	inBothVersions(t, func(t *testing.T, c *timedCluster) {
		c.createIndexes(tableName, "RowKey")
		must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
		etag, err := c.router.Write(t.Context(), account, tableName, []entity.Op{{
			Kind: entity.Insert, Entity: entity.Entity{PartitionKey: "a", Properties: []entity.Property{c.until(time.Hour)}},
		}})
		must.OK(t, err)
		readers := c.readers()

		// The renewal gets its time, and then waits for the leader's disk while the entity's time runs out.
		stamped, release := make(chan struct{}), make(chan struct{})
		reached := sync.OnceFunc(func() { close(stamped) })
		c.node("1").beforeSync.Store(new(func() { reached(); <-release }))
		var running sync.WaitGroup
		var renewal error
		running.Go(func() {
			renewal = c.write(t.Context(), entity.Op{
				Kind: entity.Merge, IfMatch: &etag, Entity: entity.Entity{PartitionKey: "a", Properties: []entity.Property{c.until(day)}},
			})
		})
		<-stamped
		c.pass(time.Hour)
		var missed sync.Map
		for name, read := range readers {
			running.Go(func() {
				if found, err := read(); err != nil || !found {
					missed.Store(name, err)
				}
			})
		}
		// A right reader waits for the renewal, and gives no sign of that. A wrong one has answered by now.
		time.AfterFunc(300*time.Millisecond, func() { close(release) })
		running.Wait()
		for name, err := range missed.Range {
			if renewal == nil || err != nil {
				t.Errorf("%s missed the entity (%v), and the renewal got %v", name, err, renewal)
			}
		}
	})
}

func TestAnExpiredEntityStaysGoneUnderALeaderWhoseClockIsBehind(t *testing.T) {
	t.Parallel()
	inBothVersions(t, func(t *testing.T, c *timedCluster) {
		c.createIndexes(tableName, "RowKey")
		must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
		for name, read := range c.readers() {
			c.leadFromNode1(1)
			c.pass(time.Minute)
			must.OK(t, c.put(entity.InsertOrReplace, "a", c.until(4*time.Second)))
			c.setWall("1", 4*time.Second)
			must.Await(t, name+" misses the entity", func() bool { found, err := read(); return err == nil && !found })
			c.setWall("1", 0)
			_, err := c.router.CallRange(t.Context(), 1, &clusterpb.CallRequest{
				Kind: &clusterpb.CallRequest_Transfer{Transfer: c.state(1).Range.MemberOn("2")},
			})
			must.OK(t, err)
			if err := c.put(entity.Merge, "a"); !errcode.Is(err, errcode.ResourceNotFound) {
				t.Errorf("after %s missed the entity, a merge got %v", name, err)
			}
			c.want("")
		}
	})
}

func TestOnlyAReadThatMeetsAJustExpiredEntityWritesToTheLog(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 3, clusterpb.LatestVersion, withoutSweeps)
	must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
	must.OK(t, c.put(entity.Insert, "a", c.until(time.Hour)))
	must.OK(t, c.put(entity.Insert, "b", c.until(day)))
	c.createIndexes(tableName, "RowKey")
	closed := c.state(1).Closed
	c.want("ab")
	c.pass(time.Hour)
	c.list(tableName, router.Query{Filter: "PartitionKey eq 'b'"})
	_, err := c.router.Get(t.Context(), account, tableName, "b", "", nil)
	if must.OK(t, err); c.state(1).Closed != closed {
		t.Error("reads of live entities closed the range")
	}

	// The disks are nearly full, and the readers all arrive while the first one's close is on its way.
	const readers = 20
	for _, id := range c.Nodes() {
		c.setFreeSpace(id, 100)
	}
	before := c.state(1).Index
	var arrived atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetGet() != nil {
			arrived.Add(1)
		}
		return call()
	})
	c.node("1").beforeSync.Store(new(func() { must.Await(t, "all have arrived", func() bool { return arrived.Load() >= readers }) }))
	var reading sync.WaitGroup
	for range readers {
		reading.Go(func() {
			if _, err := c.router.Get(context.Background(), account, tableName, "a", "", nil); !errcode.Is(err, errcode.ResourceNotFound) {
				t.Errorf("a read got %v", err)
			}
		})
	}
	reading.Wait()
	c.want("b")
	if entries := c.state(1).Index - before; entries < 1 || entries > 2 {
		t.Errorf("%d readers wrote %d entries", readers, entries)
	}
}
