package inprocess

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/router"
	"trestle/test/must"
)

func TestOneNodeGrowsIntoThreeAndTheFirstIsDrained(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, partition.Config{})
	c.balance(time.Hour)
	load := c.startPacedLoad()
	for _, id := range []string{"2", "3", "4"} {
		c.start(id, vfs.NewCrashableMem())
	}
	if _, err := c.admin().SetReplicas(t.Context(), &clusterpb.SetReplicasRequest{Replicas: 5}); err == nil {
		t.Error("four nodes were set to hold five replicas")
	}
	_, err := c.admin().SetReplicas(t.Context(), &clusterpb.SetReplicasRequest{Replicas: 3})
	must.OK(t, err)
	c.awaitWhole()

	_, err = c.admin().Drain(t.Context(), &clusterpb.DrainRequest{Node: "1"})
	must.OK(t, err)
	if _, err := c.admin().Drain(t.Context(), &clusterpb.DrainRequest{Node: "2"}); err == nil {
		t.Error("a drain was allowed to leave two nodes for three replicas")
	}
	must.Await(t, "node 1 is empty", func() bool { status := c.nodeStatus("1"); return status.Replicas+status.Leftovers == 0 })
	c.awaitWhole()
	c.cutPower("1")
	load.await(10)
	load.finishWithoutErrors()
	c.verify()
}

func TestADeadNodeIsReplacedAndCleansUpWhenItReturns(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 2, partition.Config{})
	c.fill(50)
	c.balance(500 * time.Millisecond)
	c.start("4", vfs.NewCrashableMem())
	disks := c.cutPower("1")
	must.Await(t, "node 1 is forgotten", func() bool { return c.nodeStatus("1") == nil })
	c.awaitWhole()

	c.restorePower(disks)
	must.Await(t, "node 1 has removed its replicas", func() bool { return c.logs.count(`"removed replica" node=1`) >= 3 })
	c.awaitWhole()
	c.verify()
	if got := len(c.all(router.Query{})); got != 50 {
		t.Errorf("%d of 50 rows are left", got)
	}
}

func TestARemovedReplicaIsNeverMadeAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(1)
	member := c.state(1).Range.MemberOn("3")
	c.changeMembers(member, true)
	must.Await(t, "the replica is removed", func() bool { return c.logs.count(`"removed replica" node=3`) > 0 })
	c.restorePower(c.cutPower("3"))

	// Its old id is refused even when a leader calls for it, and a new one is let in.
	c.changeMembers(&clusterpb.Member{Node: "3", Replica: member.Replica}, false)
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "", 0)))
	c.changeMembers(member, true)
	c.changeMembers(&clusterpb.Member{Node: "3", Replica: 77}, false)
	must.Await(t, "the new replica has the range", func() bool { return c.locate("3", 1).GetRange().MemberOn("3").GetReplica() == 77 })
	if installs := c.logs.count(`"installed snapshot" node=3`); installs != 1 {
		t.Errorf("node 3 installed %d snapshots", installs)
	}
}

func TestALeaderWithAWrongClockHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	var offset atomic.Int64
	c.settings.Clock = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	c.restorePower(c.cutPower("1"))
	c.leadFromNode1(1)
	before, err := c.router.Write(t.Context(), account, tableName, []entity.Op{op(entity.Insert, "p", "", 0)})
	must.OK(t, err)

	offset.Store(int64(-time.Hour))
	after, err := c.router.Write(t.Context(), account, tableName, []entity.Op{op(entity.Replace, "p", "", 1)})
	if err != nil || after <= before {
		t.Errorf("the Timestamp went from %v to %v, %v", before, after, err)
	}
	c.balance(time.Hour)
	must.Await(t, "node 1 leads nothing", func() bool { status := c.nodeStatus("1"); return status.ClockWrong && status.Leaders == 0 })
}

func TestAStoppingNodeHandsOverItsLeaderships(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 4, partition.Config{})
	c.awaitWhole()
	stopping := c.leader(1)
	c.node(stopping).HandOver(t.Context())
	if slices.ContainsFunc(c.status().Ranges, func(r *clusterpb.RangeStatus) bool { return r.Leader == stopping }) {
		t.Errorf("node %s still leads: %v", stopping, c.status().Ranges)
	}
}
