package inprocess

import (
	"fmt"
	"slices"
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

const idleRanges = 8

// awaitIdle waits for a stretch in which nodes ping each other many times, and no range has anything to say.
func (c *cluster) awaitIdle() traffic {
	c.t.Helper()
	since := c.traffic()
	must.Await(c.t, "the ranges to fall silent", func() bool {
		now := c.traffic()
		if now.forRanges != since.forRanges {
			since = now
		}
		return now.pings >= since.pings+16
	})
	return since
}

// awaitAgreement waits until some nodes all name one of themselves as each range's leader, and have applied as much as it has.
// It sends nothing that would wake a range.
func (c *cluster) awaitAgreement(nodes ...string) {
	c.t.Helper()
	must.Eventually(c.t, "the nodes to agree", func() error {
		for id := range uint64(1 + idleRanges) {
			first := c.locate(nodes[0], id)
			for _, node := range nodes {
				if its := c.locate(node, id); !slices.Contains(nodes, its.GetLeader()) || its.Leader != first.GetLeader() || its.Index != first.Index {
					return fmt.Errorf("of range %d, node %s says %v and node %s says %v", id, nodes[0], first, node, its)
				}
			}
		}
		return nil
	})
}

func TestIdleRangesSendNothingOnceEveryReplicaHasAppliedAll(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, idleRanges, partition.Config{})
	for i := range 40 {
		must.OK(t, c.write(t.Context(), op(entity.Insert, fmt.Sprint(i), "", i)))
	}
	c.awaitAgreement(c.Nodes()...)
	c.awaitIdle()
}

func TestIdleRangesReplaceALeaderThatIsLostInAnyWay(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(c *cluster, node string) (restore func()){
		"cut off": func(c *cluster, node string) func() {
			c.isolate(node, true)
			must.Await(c.t, "the old leader to resign", func() bool { return c.locate(node, 1).GetLeader() == "" })
			return func() { c.isolate(node, false) }
		},
		"without power": func(c *cluster, node string) func() {
			disks := c.cutPower(node)
			return func() { c.restorePower(disks) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, idleRanges, partition.Config{})
			c.awaitIdle()
			old := c.leader(1)
			restore := lose(c, old)
			c.awaitAgreement(c.others(old)...)
			votes := c.awaitIdle().votes

			restore()
			c.awaitAgreement(c.Nodes()...)
			if more := c.awaitIdle().votes - votes; more > 0 {
				t.Errorf("the node's return caused %d requests for votes", more)
			}
		})
	}
}

// The others never stop hearing from the node, and so must learn in another way that it leads no more.
func TestIdleRangesReplaceALeaderThatAnswersButHasResigned(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, idleRanges, partition.Config{})
	c.awaitIdle()
	old := c.leader(1)
	for _, other := range c.others(old) {
		c.sever(old, other, true)
	}
	c.awaitAgreement(c.others(old)...)
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "r", 1)))
}

func TestAFollowerThatAloneHasLostItsLeaderHoldsNoElection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	before, leader := c.awaitIdle(), c.leader(1)
	c.sever(c.others(leader)[0], leader, true)
	must.Await(t, "several pre-votes", func() bool { return c.traffic().preVotes > before.preVotes+8 || c.traffic().votes > before.votes })
	if now := c.traffic(); now.votes > before.votes || c.leader(1) != leader {
		t.Errorf("node %s led, and node %s does now, after %d requests for votes", leader, c.leader(1), now.votes-before.votes)
	}
}

// command has a range's leader carry out a request.
func (c *cluster) command(rangeID uint64, req *clusterpb.CallRequest) (resp *clusterpb.CallResponse) {
	c.t.Helper()
	must.Eventually(c.t, "the leader to serve a request", func() (err error) {
		resp, err = c.router.CallRange(c.t.Context(), rangeID, req)
		return err
	})
	return resp
}

func TestAReplicaThatWasRemovedWhileCutOffIsDeletedThoughItsLeadersHasGoneToo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, 1, partition.Config{})
	c.awaitIdle()
	old := c.leader(1)
	rest := c.others(old)
	before := c.command(1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_State{State: &clusterpb.StateRequest{}}})
	handOver := func(node string) {
		c.command(1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Transfer{Transfer: before.Range.MemberOn(node)}})
	}
	remove := func(node string) {
		change := &clusterpb.ChangeMembersRequest{Member: before.Range.MemberOn(node), Remove: true}
		c.command(1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}})
	}
	c.isolate(rest[0], true)
	handOver(rest[1])
	remove(old)
	must.Await(t, "the old leader's replica to be deleted", func() bool { return c.locate(old, 1).GetRange() == nil })

	// The router is not cut off, but the node must not learn of its removal that way until it hears the others again.
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetState() != nil {
			return before, nil
		}
		return call()
	})
	remove(rest[0])
	handOver(rest[2])
	c.isolate(rest[0], false)
	healed := c.traffic()
	must.Await(t, "the nodes to hear each other", func() bool { return c.traffic().pings > healed.pings+150 })
	c.setIntercept(nil)
	must.Await(t, "the replica to be deleted", func() bool { return c.locate(rest[0], 1).GetRange() == nil })
}

func TestIdleRangesReplaceALeaderThatRestartsBeforeItIsMissed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, idleRanges, partition.Config{})
	c.awaitIdle()
	c.restorePower(c.cutPower(c.leader(1)))
	c.awaitAgreement(c.Nodes()...)
}
