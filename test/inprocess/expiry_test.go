package inprocess

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/partition/entity"
	"trestle/partition/errcode"
	"trestle/router"
)

// timedCluster has a clock that moves only when told to, and nodes that agree on it unless told not to.
type timedCluster struct {
	*cluster
	seconds atomic.Int64
	agreed  atomic.Bool
	asked   atomic.Int64
}

const epoch = 1_000_000_000

func newTimedCluster(t *testing.T) *timedCluster {
	c := new(timedCluster)
	c.agreed.Store(true)
	c.cluster = newCluster(t, 3, 1, partition.Config{
		SweepInterval: 200 * time.Millisecond,
		Clock:         func() time.Time { return time.Unix(epoch+c.seconds.Load(), 0) },
		ClockAgrees:   func(context.Context) bool { c.asked.Add(1); return c.agreed.Load() },
	})
	return c
}

func (c *timedCluster) put(kind entity.OpKind, partitionKey string, properties ...entity.Property) error {
	return c.write(c.t.Context(), entity.Op{Kind: kind, Entity: entity.Entity{PartitionKey: partitionKey, Properties: properties}})
}

// want checks every way of reading.
func (c *timedCluster) want(partitionKeys string) {
	c.t.Helper()
	for _, q := range []router.Query{{}, {Filter: "RowKey eq ''"}, {OrderBy: "RowKey"}} {
		if got, _ := c.list(tableName, q); strings.ReplaceAll(strings.Join(got, ""), "/", "") != partitionKeys {
			c.t.Fatalf("at %d s, %+v finds %v, want %s", c.seconds.Load(), q, got, partitionKeys)
		}
	}
	if count := c.count(tableName, ""); count != len(partitionKeys) {
		c.t.Fatalf("at %d s, the count is %d, want %s", c.seconds.Load(), count, partitionKeys)
	}
	for _, key := range strings.Split("abcd", "") {
		if _, err := c.router.Get(c.t.Context(), account, tableName, key, "", nil); (err == nil) != strings.Contains(partitionKeys, key) {
			c.t.Fatalf("at %d s, reading %s gives %v", c.seconds.Load(), key, err)
		}
	}
}

func TestAnExpiredEntityIsGoneAtOnceAndForGood(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t)
	c.createIndexes(tableName, "RowKey", "Old")
	old := entity.Property{Name: "Old", Value: entity.Boolean(true)}
	for _, key := range []string{"a", "b", "c"} {
		check(t, c.put(entity.Insert, key, old))
	}
	check(t, c.router.SetExpiry(t.Context(), account, tableName, time.Minute, ""))
	c.seconds.Store(59)
	c.want("abc")
	check(t, c.put(entity.Merge, "c"))
	c.seconds.Store(61)
	c.want("c")
	for _, kind := range []entity.OpKind{entity.Replace, entity.Merge, entity.Delete} {
		if err := c.put(kind, "a"); !errcode.Is(err, errcode.ResourceNotFound) {
			t.Errorf("write %d to an expired entity got %v", kind, err)
		}
	}
	check(t, c.put(entity.InsertOrMerge, "b"))
	check(t, c.put(entity.Insert, "d"))
	if got, _ := c.list(tableName, router.Query{Filter: "Old"}); len(got) != 1 {
		t.Errorf("a merge kept an expired entity's properties: %v", got)
	}

	check(t, c.router.SetExpiry(t.Context(), account, tableName, 0, ""))
	c.split(1)
	c.restorePower(c.cutPower(c.Nodes()...))
	c.seconds.Store(1000)
	c.want("bcd")
	check(t, c.put(entity.Insert, "a"))
	c.want("abcd")
	c.verify()
}

func TestEntitiesExpireOnlyByAClockThatNodesAgreeOn(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t)
	c.createIndexes(tableName, "RowKey")
	check(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
	until := func(seconds int64) entity.Property {
		return entity.Property{Name: "Until", Value: entity.DateTime(entity.TicksOf(time.Unix(epoch+seconds, 0)))}
	}
	check(t, c.put(entity.Insert, "a"))
	check(t, c.put(entity.Insert, "b", entity.Property{Name: "Until", Value: entity.String("2000-01-01")}))
	lasting := c.state(1).Size
	check(t, c.put(entity.Insert, "c", until(10)))
	check(t, c.put(entity.Insert, "d", until(20)))
	all := c.state(1).Size

	c.agreed.Store(false)
	c.seconds.Store(1e8)
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := c.write(brief, op(entity.InsertOrMerge, "c", "", 0)); !errcode.Is(err, errcode.ServerBusy) {
		t.Errorf("a write by a wrong clock got %v", err)
	}
	rounds := c.asked.Load() + 4
	eventually(t, "the leader has had its chances to sweep", func() bool { return c.asked.Load() > rounds })
	c.seconds.Store(0)
	c.agreed.Store(true)
	c.want("abcd")

	c.seconds.Store(10)
	c.want("abd")
	eventually(t, "one is swept", func() bool { return c.state(1).Size == (all+lasting)/2 })
	c.seconds.Store(30)
	check(t, c.router.SetExpiry(t.Context(), account, tableName, 0, ""))
	eventually(t, "the other is swept", func() bool { return c.state(1).Size == lasting })
	c.want("ab")
	c.verify()
}
