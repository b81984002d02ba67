package inprocess

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

type caller = func() (*clusterpb.CallResponse, error)

func TestAcknowledgedWritesSurviveAPowerCutOnEveryNode(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			// The log is small, so that truncation runs throughout.
			c := newCluster(t, nodes, 2, partition.Config{LogBytes: 16 << 10})
			load := c.startLoad(8)
			for range 3 {
				load.await(400)
				c.restorePower(c.cutPower(c.Nodes()...))
			}
			load.await(10)
			load.finish()
		})
	}
}

func TestAReplicaThatWasDownPastTruncationCatchesUpBySnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{LogBytes: 4 << 10})
	must.OK(t, c.write(t.Context(), op(entity.Insert, "deleted", "", 0)))
	behind := c.others(c.leader(1))[0]
	disks := c.cutPower(behind)

	must.OK(t, c.write(t.Context(), op(entity.Delete, "deleted", "", 0)))
	load := c.startLoad(4)
	load.await(1500)
	c.restorePower(disks)
	must.Await(t, "a snapshot is installed", func() bool { return c.logs.count(`"installed snapshot" node=`+behind+" range=1") > 0 })

	// With the third node off, no write commits without the one that was behind. Then only it can lead.
	leader := c.leader(1)
	third := c.others(behind)[0]
	if third == leader {
		third = c.others(behind)[1]
	}
	disks = c.cutPower(third)
	load.await(50)
	c.cutPower(leader)
	c.restorePower(disks)
	load.finish()
	if _, err := c.router.Get(t.Context(), account, tableName, "deleted", "", nil); !errcode.Is(err, errcode.ResourceNotFound) {
		t.Errorf("a row that was deleted while the replica was down: %v", err)
	}
}

func TestALostReplyIsRetriedWithoutApplyingTheWriteTwice(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	var served atomic.Int64
	c.setIntercept(func(_ *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if resp.GetOutcome() != nil && served.Add(1)%2 == 1 {
			return nil, errCut
		}
		return resp, err
	})
	must.OK(t, c.router.CreateTable(t.Context(), account, "other"))
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "r", 1)))
	must.OK(t, c.write(t.Context(), op(entity.Delete, "p", "r", 0)))
	must.OK(t, c.router.DeleteTable(t.Context(), account, "other"))
	if served.Load() < 8 {
		t.Errorf("only %d commands were served", served.Load())
	}
}

func TestADelayedTryIsRefusedOnceItsOutcomeIsSwept(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, partition.Config{SweepInterval: 10 * time.Millisecond})
	var delayed *clusterpb.CallRequest
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetWrite() != nil {
			delayed = proto.CloneOf(req)
		}
		return call()
	})
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "r", 1)))
	c.setIntercept(nil)
	must.OK(t, c.write(t.Context(), op(entity.Delete, "p", "r", 0)))

	delayed.InDoubt = true
	must.Await(t, "the outcome is swept", func() bool {
		resp, err := c.Call(t.Context(), "1", delayed)
		must.OK(t, err)
		return resp.Refusal == clusterpb.Refusal_REFUSAL_STALE_BASE
	})
	// The router's own base is now stale too, and it starts again.
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "r", 2)))
}

func TestACutOffLeaderServesNoStaleRead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	must.OK(t, c.write(t.Context(), op(entity.Insert, "p", "r", 1)))
	var get *clusterpb.CallRequest
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetGet() != nil {
			get = req
		}
		return call()
	})
	_, err := c.router.Get(t.Context(), account, tableName, "p", "r", nil)
	must.OK(t, err)
	c.setIntercept(nil)

	// The others elect a leader at once, while the old one still believes in itself.
	old := c.leader(1)
	c.isolate(old, true)
	for _, id := range c.others(old) {
		c.node(id).NodeGone(old)
	}
	c.leader(1)
	resp, err := c.Call(t.Context(), old, get)
	must.OK(t, err)
	if resp.Refusal != clusterpb.Refusal_REFUSAL_NOT_LEADER {
		t.Errorf("the deposed leader answered %v", resp)
	}

	must.OK(t, c.write(t.Context(), op(entity.Replace, "p", "r", 2)))
	if got := c.all(router.Query{Filter: "N eq 2"}); len(got) != 1 {
		t.Errorf("after the failover the table has %v", got)
	}
}

func TestWithoutAQuorumAWriteIsEitherRefusedOrInDoubt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	must.OK(t, c.write(t.Context(), op(entity.Insert, "first", "", 0)))
	disks := c.cutPower(c.others(c.leader(1))...)

	// Until the leader steps down it takes writes, whose fate it then can't know.
	var refused string
	for i := 0; refused == ""; i++ {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err := c.write(ctx, op(entity.Insert, fmt.Sprint(i), "", 0))
		cancel()
		if errcode.Is(err, errcode.ServerBusy) {
			refused = fmt.Sprint(i)
		} else if !errcode.Is(err, errcode.OperationTimedOut) {
			t.Fatalf("write %d: %v", i, err)
		}
	}
	c.restorePower(disks)
	if got := c.all(router.Query{Filter: "PartitionKey eq '" + refused + "'"}); len(got) > 0 {
		t.Errorf("the refused write was applied: %v", got)
	}
}

// newHalfDeletedCluster has a table that range 3 has yet to drop.
func newHalfDeletedCluster(t *testing.T) *cluster {
	c := newCluster(t, 1, 4, partition.Config{})
	c.fill(50)
	ctx, cancel := context.WithCancel(t.Context())
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetDropTable() != nil && req.RangeId == 3 {
			cancel()
			return nil, errCut
		}
		return call()
	})
	if err := c.router.DeleteTable(ctx, account, tableName); !errcode.Is(err, errcode.OperationTimedOut) {
		t.Fatalf("the interrupted deletion: %v", err)
	}
	c.setIntercept(nil)
	return c
}

func TestADeletionThatLosesItsCallerIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	c := newHalfDeletedCluster(t)
	must.OK(t, c.router.CreateTable(t.Context(), account, tableName))
	if got := c.all(router.Query{}); len(got) > 0 {
		t.Errorf("the new table has %d rows", len(got))
	}
}

func TestAHalfDeletedTableTakesNoWriteOnceItHasBeenFoundMissing(t *testing.T) {
	t.Parallel()
	for name, look := range map[string]func(*cluster) error{
		"a scan": func(c *cluster) error {
			return must.ErrorOf(c.router.Query(c.t.Context(), account, tableName, router.Query{}))
		},
		"a rename":      func(c *cluster) error { return c.router.RenameTable(c.t.Context(), account, tableName, "renamed") },
		"a setting":     func(c *cluster) error { return c.router.SetExpiry(c.t.Context(), account, tableName, time.Hour, "") },
		"a description": func(c *cluster) error { return must.ErrorOf(c.router.Table(c.t.Context(), account, tableName)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newHalfDeletedCluster(t)
			must.Equal(t, must.Get(c.router.ListTables(t.Context(), account, router.TableQuery{})).Names, []string{tableName})
			must.Equal(t, errcode.From(look(c)).Code, errcode.TableNotFound)
			must.Equal(t, len(must.Get(c.router.ListTables(t.Context(), account, router.TableQuery{})).Names), 0)
			for i := range 50 {
				if err := c.write(t.Context(), op(entity.Insert, fmt.Sprint(i), "", 0)); !errcode.Is(err, errcode.TableNotFound) {
					t.Fatalf("write %d: %v", i, err)
				}
			}
		})
	}
}

func TestAPageAcrossRangesReadsLittleMoreThanItReturns(t *testing.T) {
	t.Parallel()
	const ranges, pageSize = 16, 200
	c := newCluster(t, 1, ranges, partition.Config{})
	// The first pages are spread over every range, and the last lie in one.
	for i := range 600 {
		must.OK(t, c.write(t.Context(), op(entity.Insert, fmt.Sprintf("a%03d", i), "", 0)))
		must.OK(t, c.write(t.Context(), op(entity.Insert, "b", fmt.Sprintf("%03d", i), 0)))
		must.OK(t, c.write(t.Context(), op(entity.Insert, fmt.Sprintf("c%03d", i), "", 0)))
	}
	var looked atomic.Int64
	c.setIntercept(func(_ *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		looked.Add(int64(resp.GetScan().GetLooked()))
		return resp, err
	})
	q := router.Query{PageSize: pageSize}
	for number := range 1800 / pageSize {
		page, err := c.router.Query(t.Context(), account, tableName, q)
		must.OK(t, err)
		if read := looked.Swap(0); len(page.Entities) != pageSize || read > 2*pageSize+10*ranges {
			t.Errorf("page %d read %d rows for %d", number, read, len(page.Entities))
		}
		q.Token = page.Next
	}
	if q.Token != (router.Token{}) {
		t.Error("the last page has a token")
	}
}

func TestAFollowerServesItsOwnRoutersScansOnlyWhileItLacksNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 1, partition.Config{})
	c.leadFromNode1(1)
	c.fill(1)
	beside := router.New(router.Config{Cluster: onNode{c, "3"}})
	defer beside.Close()
	var local atomic.Int64
	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		resp, err := call()
		if req.FollowerRead && resp.GetScan() != nil {
			local.Add(1)
		}
		return resp, err
	})
	scan := func(want int) {
		t.Helper()
		page, err := beside.Query(t.Context(), account, tableName, router.Query{})
		if err != nil || len(page.Entities) != want {
			t.Fatalf("got %d rows, want %d: %v", len(page.Entities), want, err)
		}
	}
	must.Await(t, "the follower serves a scan", func() bool { scan(1); return local.Load() > 0 })

	c.isolate("3", true)
	must.OK(t, c.write(t.Context(), op(entity.Insert, "unseen", "", 0)))
	scan(2)
}

// onNode is the cluster as the router of one of its nodes sees it.
type onNode struct {
	*cluster
	id string
}

func (o onNode) Self() string { return o.id }
