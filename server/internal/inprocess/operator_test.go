package inprocess

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/server/internal/admin"
	"trestle/server/internal/balance"
	"trestle/test/must"
)

func (c *cluster) Report(ctx context.Context, id string) (*clusterpb.NodeReport, error) {
	n := c.node(id)
	if n == nil {
		return nil, errCut
	}
	report, err := n.Report(ctx)
	if err == nil {
		report.Address, report.Version = id, clusterpb.LatestVersion
	}
	return report, err
}

// balance runs a balancer until the test ends.
func (c *cluster) balance(deadAfter time.Duration) {
	b := &balance.Balancer{Cluster: c, Router: c.router, Leads: func() bool { return true }, DeadAfter: deadAfter, Merges: c.merges, Logger: c.logger()}
	b.Note = func(string, string, string, ...uint64) {}
	var running sync.WaitGroup
	running.Go(func() { b.Run(c.t.Context()) })
	c.t.Cleanup(running.Wait)
}

func (c *cluster) admin() *admin.Service {
	return &admin.Service{Cluster: c, Router: c.router, ClusterID: func() string { return "test" }}
}

func (c *cluster) status() *clusterpb.StatusResponse {
	c.t.Helper()
	status, err := c.admin().Status(c.t.Context(), nil)
	must.OK(c.t, err)
	return status
}

func (c *cluster) nodeStatus(id string) *clusterpb.NodeStatus {
	for _, node := range c.status().Nodes {
		if node.Node.Id == id {
			return node
		}
	}
	return nil
}

// awaitWhole waits until every range has just the replicas that it should, all caught up.
func (c *cluster) awaitWhole() {
	c.t.Helper()
	must.Await(c.t, "every range is whole", func() bool {
		return !slices.ContainsFunc(c.status().Ranges, func(r *clusterpb.RangeStatus) bool {
			return len(r.Healthy) != int(r.Wanted) || len(r.Range.Members) != int(r.Wanted)
		})
	})
}

// verify waits until every voter of every range has given a checksum, and fails if any two differ.
func (c *cluster) verify() {
	c.t.Helper()
	for _, r := range c.status().Ranges {
		must.Await(c.t, fmt.Sprintf("range %d is verified", r.Range.Id), func() bool {
			resp, err := c.admin().Verify(c.t.Context(), &clusterpb.VerifyRequest{RangeId: r.Range.Id})
			must.OK(c.t, err)
			for _, replica := range resp.Replicas {
				if replica.Problem != "" {
					return false
				}
				if !bytes.Equal(replica.Checksum, resp.Replicas[0].Checksum) {
					c.t.Fatalf("the replicas of range %d differ: %v", r.Range.Id, resp)
				}
			}
			return true
		})
	}
}

// state returns a range's state as its leader has it.
func (c *cluster) state(rangeID uint64) *clusterpb.RangeState {
	c.t.Helper()
	state, err := c.router.RangeState(c.t.Context(), rangeID)
	must.OK(c.t, err)
	return state
}

// split cuts a range in the middle, and returns the child's id.
func (c *cluster) split(rangeID uint64) uint64 {
	c.t.Helper()
	outcome, err := c.router.ChangeCatalog(c.t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_AllocateId{AllocateId: &clusterpb.AllocateId{}}})
	must.OK(c.t, err)
	split := &clusterpb.SplitRequest{ChildId: outcome.Number, Generation: c.state(rangeID).Range.Generation, Reason: clusterpb.SplitReason_SPLIT_REASON_SIZE}
	_, err = c.router.CallRange(c.t.Context(), rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Split{Split: split}})
	must.OK(c.t, err)
	return outcome.Number
}

// changeMembers changes range 1.
func (c *cluster) changeMembers(member *clusterpb.Member, remove bool) {
	c.t.Helper()
	c.changeMembersOf(1, member, remove)
}

func (c *cluster) changeMembersOf(rangeID uint64, member *clusterpb.Member, remove bool) {
	c.t.Helper()
	change := &clusterpb.ChangeMembersRequest{Member: member, Remove: remove, MembersIndex: c.state(rangeID).MembersIndex}
	_, err := c.router.CallRange(c.t.Context(), rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_ChangeMembers{ChangeMembers: change}})
	must.OK(c.t, err)
}

func (c *cluster) leadFromNode1(rangeID uint64) {
	c.t.Helper()
	c.leadFrom("1", rangeID)
}

func (c *cluster) leadFrom(id string, rangeID uint64) {
	c.t.Helper()
	transfer := &clusterpb.CallRequest_Transfer{Transfer: c.state(rangeID).Range.MemberOn(id)}
	must.Await(c.t, "node "+id+" leads", func() bool {
		leader := c.leader(rangeID)
		if leader != id {
			_, _ = c.Call(c.t.Context(), leader, &clusterpb.CallRequest{RangeId: rangeID, Kind: transfer})
		}
		return leader == id
	})
}

func TestTextThatCannotBeStoredNeverReachesTheLog(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{})
	if err := c.router.SetAccessPolicies(t.Context(), account, tableName, []*clusterpb.AccessPolicy{{Id: "a\xff"}}); !errcode.Is(err, errcode.InvalidInput) {
		t.Errorf("got %v", err)
	}
	must.OK(t, c.router.CreateTable(t.Context(), account, "another"))
}
