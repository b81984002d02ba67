package inprocess

import (
	"context"
	"slices"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

func TestAReplicaThatWasRemovedBeforeAMergeIsNotSentItsCommit(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(0)
	c.fill(40)
	right := c.split(1)
	c.leadFromNode1(1)
	c.leadFromNode1(right)
	disk := c.cutPower("3")["3"]
	must.Get(c.router.CallRange(t.Context(), 1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: &clusterpb.Command{Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}}}}))
	time.Sleep(2 * time.Second)
	for _, id := range []uint64{1, right} {
		change := &clusterpb.ChangeMembersRequest{Member: c.state(id).Range.MemberOn("3"), Remove: true, MembersIndex: c.state(id).MembersIndex}
		must.Get(c.router.CallRange(t.Context(), id, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}}))
	}
	c.merge(1, right)
	c.start("3", disk)
	c.awaitNoLeftovers()
}

func TestAVoterThatWasTakenForLostIsNotRemovedOnceItIsBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(0)
	c.leadFromNode1(1)
	remove := func() (voters int) {
		change := &clusterpb.ChangeMembersRequest{Member: c.state(1).Range.MemberOn("3"), Remove: true, IfLost: true}
		_, _ = c.Call(t.Context(), "1", &clusterpb.CallRequest{RangeId: 1, Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}})
		return c.state(1).Range.CountVoters()
	}
	c.awaitWhole()
	must.Equal(t, remove(), 3)
	c.cutPower("3")
	must.Await(t, "the lost voter is removed", func() bool {
		must.OK(t, c.write(t.Context(), op(entity.InsertOrReplace, "p", "", 1)))
		return remove() == 2
	})
}

func TestALostVoterIsNotRemovedByALeaderThatHasLostAnother(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(0)
	c.leadFromNode1(1)
	change := &clusterpb.ChangeMembersRequest{Member: c.state(1).Range.MemberOn("2"), Remove: true, IfLost: true}
	disks := c.cutPower("2")
	must.Await(t, "the leader notices", func() bool {
		must.OK(t, c.write(t.Context(), op(entity.InsertOrReplace, "p", "", 1)))
		return !slices.ContainsFunc(must.Get(c.Report(t.Context(), "1")).Replicas, func(r *clusterpb.ReplicaReport) bool {
			return r.RangeId == 1 && !slices.ContainsFunc(r.Leader.GetFollowers(), func(f *clusterpb.FollowerReport) bool { return !f.CaughtUp })
		})
	})
	c.cutPower("3")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, _ = c.Call(ctx, "1", &clusterpb.CallRequest{RangeId: 1, Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}})
	c.restorePower(disks)
	must.Await(t, "the two that are left serve", func() bool { return c.write(t.Context(), op(entity.InsertOrReplace, "p", "", 2)) == nil })
}

func TestNoChangeOfVotersMakesARangeNeedANodeThatIsGone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(0)
	c.leadFromNode1(1)
	c.awaitWhole()
	votersAfter := func(change *clusterpb.ChangeMembersRequest) int {
		_, _ = c.Call(t.Context(), "1", &clusterpb.CallRequest{RangeId: 1, Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}})
		must.Eventually(t, "a write", func() error { return c.write(t.Context(), op(entity.InsertOrReplace, "p", "", 1)) })
		return c.state(1).Range.CountVoters()
	}
	living, gone := c.state(1).Range.MemberOn("2"), c.state(1).Range.MemberOn("3")
	c.cutPower("3")
	must.Equal(t, votersAfter(&clusterpb.ChangeMembersRequest{Member: living, Remove: true}), 3)
	must.Equal(t, votersAfter(&clusterpb.ChangeMembersRequest{Member: gone, Remove: true}), 2)
	must.Equal(t, votersAfter(&clusterpb.ChangeMembersRequest{Member: living, Remove: true}), 1)
	must.Equal(t, votersAfter(&clusterpb.ChangeMembersRequest{Member: &clusterpb.Member{Node: "3", Replica: 99, Voter: true}}), 1)
}
