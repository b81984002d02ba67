package inprocess

import (
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

func TestALeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.fill(1)
	stuck, recovered := c.leader(1), make(chan struct{})
	defer close(recovered)
	c.node(stuck).beforeSync.Store(new(func() { <-recovered }))

	must.OK(t, c.write(t.Context(), op(entity.Insert, "during", "", 0)))
	if c.nodeStatus(stuck).GetUp() {
		t.Error("the node is reported as up")
	}
}

func (c *cluster) setFreeSpace(id string, mebibytes uint64) {
	c.node(id).disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: mebibytes << 20})
	must.Await(c.t, "the node has noticed", func() bool { return c.nodeStatus(id).DiskFreeBytes == mebibytes<<20 })
}

func TestNearlyFullDisksRefuseWritesButNotReadsOrDeletes(t *testing.T) {
	t.Parallel()
	for name, full := range map[string][]string{"the leader": {"1"}, "both followers": {"2", "3"}, "all": {"1", "2", "3"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 1, partition.Config{})
			c.leadFromNode1(1)
			c.fill(2)
			for _, id := range full {
				c.setFreeSpace(id, 100)
			}
			// The leader hears of its followers' disks with the next heartbeat. A write before that must still finish.
			must.Await(t, "writes are refused", func() bool {
				err := c.write(t.Context(), op(entity.InsertOrReplace, "p0000", "", 0))
				if err != nil && (!errcode.Is(err, errcode.ServerBusy) || !strings.Contains(err.Error(), "disk")) {
					t.Fatal(err)
				}
				return err != nil
			})
			must.OK(t, c.write(t.Context(), op(entity.Delete, "p0001", "", 0)))
			if got := c.all(router.Query{}); len(got) != 1 {
				t.Errorf("the table has %d rows", len(got))
			}
			must.OK(t, c.router.DeleteTable(t.Context(), account, tableName))

			for _, id := range full {
				c.setFreeSpace(id, 5000)
			}
			must.OK(t, c.router.CreateTable(t.Context(), account, tableName))
			c.fill(1)
		})
	}
}

func TestOneFullFollowerFallsBehindAndLaterCatchesUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(1)
	c.setFreeSpace("3", 100)
	before := c.state(1).Index
	c.fill(20)
	if index := c.locate("3", 1).Index; index > before {
		t.Errorf("the full follower went from entry %d to %d", before, index)
	}
	c.setFreeSpace("3", 5000)
	c.awaitWhole()
	c.verify()
}

func TestAFullFollowerCatchesUpOnceItIsNeededForAMajority(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(1)
	c.setFreeSpace("3", 10)
	c.fill(5)
	c.cutPower("1")
	if got := c.all(router.Query{}); len(got) != 5 {
		t.Errorf("the table has %d rows", len(got))
	}
}
