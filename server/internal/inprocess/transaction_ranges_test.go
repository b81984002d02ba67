package inprocess

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition"
	"trestle/partition/recovery"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

// upheaval is something that happens to a bank's ranges while a transfer holds its locks.
type upheaval struct {
	nodes int
	do    func(*bank)
}

var upheavals = map[string]upheaval{
	"a lock is split off":       {1, func(b *bank) { b.splitBefore(b.accounts[0]) }},
	"the decision is split off": {1, func(b *bank) { b.splitBefore(b.accounts[2]) }},
	"a split is undone":         {1, func(b *bank) { b.merge(1, b.splitBefore(b.accounts[0])) }},
	"the locked ranges merge":   {1, func(b *bank) { b.merge(1, 2) }},
	"the decision joins a lock": {1, func(b *bank) { b.merge(2, 3) }},
	"merged locks are split":    {1, func(b *bank) { b.merge(1, 2); b.splitBefore(b.accounts[1]) }},
	"a lock moves":              {1, func(b *bank) { b.move(1) }},
	"the decision moves":        {1, func(b *bank) { b.move(3) }},
	"the power is cut":          {1, func(b *bank) { b.restorePower(b.cutPower("1")) }},
	"the leaders die": {3, func(b *bank) {
		for id := range uint64(3) {
			b.leadFromNode1(id + 1)
		}
		disks := b.cutPower("1")
		b.hasLocks()
		b.restorePower(disks)
	}},
}

// survive has a router stop, the ranges change, and the router then die or go on.
func (u upheaval) survive(t *testing.T, at stop, dies bool) {
	b := newBankWithHistory(t, u.nodes)
	s := b.stopped(b.transfer("token"), at)
	u.do(b)
	var checking sync.WaitGroup
	for _, key := range b.accounts[:min(at.command-1, 2)] {
		if at == beforeCommit || at == afterCommit {
			checking.Go(func() { b.wantLocked(key) })
		}
	}
	if at.transfers() == 1 {
		b.wantNoReadOfOld()
	}
	if checking.Wait(); dies {
		s.die()
		must.Equal(t, b.balances(), afterTransfers(at.transfers()))
	} else {
		must.OK(t, must.ErrorOf(s.finish()))
		must.Equal(t, b.balances(), afterTransfers(1))
	}
	b.wantInHistory(b.wantOneTransfer("token"))
}

func TestASplitLeavesTheParentNoneOfTheChildsLocks(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	b.stopped(b.transfer("token"), beforeCommit)
	b.splitBefore(b.accounts[0])
	must.Equal(t, must.Get(b.router.OldestLock(t.Context(), keys.Spans{keys.SpanOf(b.state(1).Range.Span)})), entity.Never)
}

func TestALeaderFollowsADecisionThatHasLeftItsRangeAndItsNode(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	s := b.stopped(b.transfer("token"), afterCommit)
	child := b.splitBefore(b.accounts[2])
	b.move(child)
	must.Await(t, "node 1 has removed its replica", func() bool { return b.logs.count(`"removed replica" node=1`) > 0 })
	var askedParent atomic.Bool
	b.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		defer askedParent.CompareAndSwap(false, req.GetCommand().GetDecide() != nil)
		return call()
	})
	s.die()
	must.Await(t, "a leader has asked the wrong range", askedParent.Load)
	// This is what the balancer would tell the catalog.
	update := &clusterpb.UpdateRanges{Ranges: []*clusterpb.RangeDescriptor{b.state(3).Range, b.state(child).Range}}
	must.Get(b.router.ChangeCatalog(t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_UpdateRanges{UpdateRanges: update}}))
	must.Equal(t, b.balances(), afterTransfers(1))
}

func TestANewLeaderSettlesLocksThoughNobodyWrites(t *testing.T) {
	t.Parallel()
	b := newBank(t, 3)
	b.leadFromNode1(1)
	s := b.stopped(b.transfer("token"), afterCommit)
	must.Await(t, "the locks are old", func() bool { return s.asked.Load() > 0 })
	b.cutPower("1")
	s.die()
	b.awaitNoLocks()
	must.Equal(t, b.balances(), afterTransfers(1))
}

func TestADelayedTryIsRefusedByARangeThatHasItsKeysBack(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	var delayed caller
	var child uint64
	b.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetTransact() == nil || delayed != nil {
			return call()
		}
		defer hangUp()
		again := proto.CloneOf(req)
		delayed, child = func() (*clusterpb.CallResponse, error) { return b.Call(t.Context(), "1", again) }, b.splitBefore(b.accounts[0])
		return call()
	})
	wantCode(t, must.ErrorOf(b.router.Transact(ctx, account, transaction("", b.accounts[:1], add(1)))), errcode.ServerBusy)
	b.merge(1, child)
	must.Get(delayed())
	must.Equal(t, b.balances(), afterTransfers(0))
}

// TestEveryUpheavalUnderLocks has the other stops and endings.
func TestLocksAndDecisionsGoWithTheirKeys(t *testing.T) {
	t.Parallel()
	together(t, upheavals, func(t *testing.T, u upheaval) { u.survive(t, afterCommit, true) })
}

func sweepingOften(cfg *partition.Config) { cfg.SweepInterval = 200 * time.Millisecond }

func TestACommitIsKeptForAsLongAsAnyOfItsLocks(t *testing.T) {
	t.Parallel()
	together(t, map[string]bool{"in a range that is down": true, "of a slow router": false}, func(t *testing.T, down bool) {
		b := newBank(t, 1, sweepingOften)
		b.move(1)
		s := b.stopped(b.transfer("token"), afterCommit)
		var disks map[string]*vfs.MemFS
		if down {
			disks = b.cutPower("2")
			s.die()
		}
		b.pass(2 * clusterpb.DecisionLife)
		must.Await(t, "a sweep has ended", func() bool { return b.coordinator.looks.Load() >= 2 || !down && !b.hasLocks() })
		s.die()
		b.restorePower(disks)
		must.Equal(t, b.balances(), afterTransfers(1))
		b.awaitForgotten(b.transfer("token"), b.get(b.accounts[0]).Timestamp)
	})
}

// awaitForgotten repeats a transaction until it happens again.
func (b *bank) awaitForgotten(t router.Transaction, first entity.Ticks) {
	b.t.Helper()
	must.Await(b.t, "the token is forgotten", func() bool {
		done, err := b.transact(t)
		return err == nil && done.Timestamp != first
	})
}

func TestATokenIsKeptForTenMinutesAndAnAbortOutlastsItsAttempt(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1, sweepingOften)
	marker := transaction("marker", []router.TableKey{b.keyIn(tableName, 3, "marker")}, add(1))
	marked := b.commit(marker)
	b.pass(2 * time.Minute)
	at := b.commit(b.transfer("token"))
	s := b.stopped(b.transfer("frozen"), beforeCommit)
	s.freeze()
	b.awaitNoLocks()

	b.pass(clusterpb.DecisionLife - time.Minute)
	b.awaitForgotten(marker, marked)
	must.Equal(t, b.wantOneTransfer("token"), at)

	// The abort is forgotten no later than the marker's second outcome.
	marked = b.commit(marker)
	b.pass(clusterpb.DecisionLife + time.Minute)
	b.awaitForgotten(marker, marked)
	transfers := int64(1)
	if _, err := s.finish(); err == nil {
		transfers++
	} else if !ranOutOfTime(err) {
		t.Error(err)
	}
	must.Equal(t, b.balances(), afterTransfers(transfers))
}

func TestRecoverySettlesTheLocksThatItFinds(t *testing.T) {
	t.Parallel()
	together(t, map[string]stop{"before the commit": beforeCommit, "after it": afterCommit, "half resolved": {command: 5}}, func(t *testing.T, at stop) {
		b := newBank(t, 1)
		b.createIndexes(otherTable, "N")
		b.stopped(b.transfer("token"), at)
		b.recoverFrom("1")
		if b.hasLocks() {
			t.Error("the new cluster has locks")
		}
		must.Equal(t, b.balances(), afterTransfers(at.transfers()))
		b.wantOneTransfer("token")
		b.awaitIndexes(otherTable)
		must.Equal(t, b.count(otherTable, "N eq 101"), 1)
	})
}

// recoverFrom cuts the power, and gives the bank a new cluster that is made of one node's disk.
func (b *bank) recoverFrom(id string) *recovery.Plan {
	ctx, disk := b.t.Context(), vfs.NewCrashableMem()
	survivor, err := recovery.OpenSurvivor(ctx, id, filesOf(id, b.cutPower(b.Nodes()...)[id]), b.settings.Path, nil)
	must.OK(b.t, err)
	plan, err := recovery.NewPlan(ctx, []*recovery.Survivor{survivor}, b.logger())
	must.OK(b.t, err)
	must.OK(b.t, errors.Join(plan.Write(ctx, "new", disk, b.settings.Path), survivor.Close()))
	b.cluster = newEmptyCluster(b.t, b.settings)
	b.coordinator.join(b.cluster)
	b.start("new", disk)
	return plan
}
