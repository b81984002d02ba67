package inprocess

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

func everyStop() map[string]stop {
	stops := make(map[string]stop)
	for i, name := range [transferCommands]string{"one prepare", "the other prepare", "the last part", "one resolve", "the other resolve"} {
		stops["before "+name], stops["after "+name] = stop{command: i + 1}, stop{command: i + 1, after: true}
	}
	return stops
}

// transfers is 1 if a transfer that stops there has committed, and otherwise 0.
func (s stop) transfers() int64 {
	if s == afterCommit || s.command > afterCommit.command {
		return 1
	}
	return 0
}

func TestARouterThatDiesAtAnyStepLeavesAllOrNothing(t *testing.T) {
	t.Parallel()
	together(t, everyStop(), func(t *testing.T, at stop) {
		b := newBankWithHistory(t, 1)
		b.stopped(b.transfer("token"), at).die()
		if at.transfers() == 1 {
			b.wantNoReadOfOld()
		}
		must.Equal(t, b.balances(), afterTransfers(at.transfers()))
		b.awaitNoLocks()
		b.wantInHistory(b.wantOneTransfer("token"))
	})
}

func TestAFrozenRouterThatWakesCannotCommitWhatWasAborted(t *testing.T) {
	t.Parallel()
	together(t, everyStop(), func(t *testing.T, at stop) {
		b := newBank(t, 1)
		s := b.stopped(b.transfer("token"), at)
		s.freeze()
		b.awaitNoLocks()
		must.Equal(t, b.balances(), afterTransfers(at.transfers()))
		done, err := s.finish()
		must.OK(t, err)
		must.Equal(t, b.wantOneTransfer("token"), done.Timestamp)
	})
}

func TestAClientThatGivesUpAtAnyStepIsToldTheTruth(t *testing.T) {
	t.Parallel()
	together(t, everyStop(), func(t *testing.T, at stop) {
		b := newBank(t, 1)
		s := b.stopped(b.transfer("token"), at)
		s.hangUp()
		_, err := s.finish()
		must.Await(t, "the router has given the attempt up", func() bool { return !s.own.IsMaking(s.attempt.Load()) })
		b.awaitNoLocks()
		must.Equal(t, b.balances(), afterTransfers(at.transfers()))
		if at.transfers() == 0 {
			wantCode(t, err, errcode.ServerBusy)
		} else if err != nil {
			wantCode(t, err, errcode.OperationTimedOut)
		}
		b.wantOneTransfer("token")
	})
}

func TestARouterResolvesItsOwnLocksAndKeepsThemWhileItIsAtWork(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	s := b.stopped(b.transfer("token"), beforeCommit)
	must.Await(t, "each leader has asked twice", func() bool { return s.asked.Load() >= 4 })
	b.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetDecide() != nil {
			return nil, router.ErrNotSent
		}
		return call()
	})
	must.OK(t, must.ErrorOf(s.finish()))
	must.Equal(t, s.attempts.Load(), 1)
	b.wantOneTransfer("token")
}

func TestAFailureNamesItsOperationAndIsKeptForItsToken(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	// The client's order is not that of the keys.
	backwards := slices.Clone(b.accounts)
	slices.Reverse(backwards)
	for culprit, key := range backwards {
		ops := []entity.Op{add(1), add(1), add(1)}
		ops[culprit].Condition = "N gt 100"
		failing := transaction(fmt.Sprint("token", culprit), backwards, ops...)
		// The condition holds at the second try.
		for _, change := range []int{1, -1} {
			_, err := b.transact(failing)
			if wantCode(t, err, errcode.ConditionFailed); errcode.From(err).Op != culprit {
				t.Errorf("operation %d fails, and the error is %+v", culprit, errcode.From(err))
			}
			must.OK(t, b.put(t.Context(), key, add(change)))
		}
		wantCode(t, must.ErrorOf(b.transact(b.transfer(failing.Token))), errcode.TokenReused)
	}
	b.wantOneTransfer("another")
}

func TestTriesOfOneTokenThatOverlapShareOneOutcome(t *testing.T) {
	t.Parallel()
	together(t, everyStop(), func(t *testing.T, at stop) {
		b := newBank(t, 1)
		// Whichever try comes second would fail its condition.
		once := b.transfer("token")
		once.Ops[0].Condition = "N eq 100"
		for i := range once.Ops {
			once.Ops[i].Returns = entity.ReturnsNew
		}
		first := b.stopped(once, at)
		first.freeze()
		second, err := b.transact(once)
		must.OK(t, err)
		done, err := first.finish()
		must.OK(t, err)
		must.Equal(t, done.Timestamp, second.Timestamp)
		for i, key := range b.accounts {
			must.Equal(t, []string{spell(done.Entities[i]), spell(second.Entities[i])}, slices.Repeat([]string{spell(b.get(key))}, 2))
		}
		must.Equal(t, b.balances(), afterTransfers(1))
	})
}

func TestChecksShareTheirLocksAndHoldOffOnlyWrites(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	on := []router.TableKey{b.accounts[0], b.keyIn(otherTable, 2, "absent"), b.accounts[2]}
	checks := func() router.Transaction {
		return transaction("", on, provided("N eq 100", entity.Op{Kind: entity.Check}), entity.Op{Kind: entity.Check, MustNotExist: true}, add(1))
	}
	before := b.get(on[0])
	s := b.stopped(checks(), beforeCommit)
	b.commit(checks())
	must.Equal(t, b.balances(), []int64{opening, opening, opening + 1})
	b.wantLocked(on[0])
	b.wantLocked(on[1])
	must.OK(t, must.ErrorOf(s.finish()))
	b.awaitNoLocks()
	must.Equal(t, []string{spell(b.get(on[0])), spell(b.get(on[1]))}, []string{spell(before), spell(nil)})
	// Nobody has had to wait until the first was aborted.
	must.Equal(t, s.attempts.Load(), 1)
}

func TestALockHoldsUpNoOtherEntity(t *testing.T) {
	t.Parallel()
	b, ctx := newBankWithHistory(t, 1), t.Context()
	locked := b.accounts[0]
	s := b.stopped(b.transfer("token"), beforeCommit)
	neighbour := locked
	neighbour.RowKey = "b"
	must.OK(t, b.put(ctx, neighbour, op(entity.Insert, "", "", 7)))
	must.Equal(t, balanceOf(b.get(neighbour)), 7)
	must.Equal(t, len(b.all(router.Query{Filter: fmt.Sprintf("PartitionKey eq '%s' and RowKey gt 'a'", locked.PartitionKey)})), 1)
	must.OK(t, must.ErrorOf(s.finish()))
	must.Equal(t, s.attempts.Load(), 1)
	b.wantInHistory(b.wantOneTransfer("token"))
}

func TestATransactionTakesTheLatestOfItsRangesTimes(t *testing.T) {
	t.Parallel()
	together(t, map[string]int{"a locked range": 0, "the decision's range": 2}, func(t *testing.T, ahead int) {
		b := newBank(t, 1)
		b.confineOtherTable()
		b.keepHistories()
		neighbour := b.accounts[ahead]
		neighbour.RowKey = "b"
		b.pass(time.Second)
		must.OK(t, b.put(t.Context(), neighbour, op(entity.Insert, "", "", 0)))
		b.pass(-time.Second)

		s := b.stopped(b.transfer("token"), afterCommit)
		// The other table's only range has yet to hear of the transfer's time, which its feed must reach.
		var changes []router.Change
		var reading sync.WaitGroup
		reading.Go(func() { changes, _ = b.feed(t.Context(), otherTable) })
		b.wantLocked(b.accounts[1])
		s.release()
		at := b.wantOneTransfer("token")
		if earlier := b.get(neighbour).Timestamp; at <= earlier {
			t.Errorf("the transfer at %v came after a write at %v", at, earlier)
		}
		for _, key := range b.accounts {
			key.RowKey = "c"
			if must.OK(t, b.put(t.Context(), key, op(entity.Insert, "", "", 0))); b.get(key).Timestamp <= at {
				t.Errorf("a write to %v at %v came after the transfer at %v", key, b.get(key).Timestamp, at)
			}
		}
		if reading.Wait(); !slices.ContainsFunc(changes, func(c router.Change) bool { return c.Time == at }) {
			t.Errorf("a reader that began after the commit caught up with only %v", outline(changes))
		}
		b.wantInHistory(at)
	})
}

// meddle calls do before each of the router's gets, which it has go one at a time.
func (b *bank) meddle(do func(key []byte)) {
	var turn sync.Mutex
	b.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if get := req.GetGetEach(); get != nil {
			turn.Lock()
			defer turn.Unlock()
			do(get.Keys[0])
		}
		return call()
	})
}

func TestAReadTransactionIsOneMomentWhateverHappensBetweenItsGets(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1), t.Context()
	var transfers int64
	b.meddle(func([]byte) {
		if _, err := b.transact(b.transfer("")); err == nil {
			transfers++
		}
	})
	found, err := b.router.ReadTransaction(ctx, account, b.accounts)
	must.OK(t, err)
	must.Equal(t, balancesOf(found), afterTransfers(max(transfers, 1)))

	// One of two entities always exists, but never the one that is being read.
	pair := []router.TableKey{b.keyIn(tableName, 1, "coin"), b.keyIn(otherTable, 3, "coin")}
	must.OK(t, b.put(ctx, pair[0], op(entity.Insert, "", "", 1)))
	b.meddle(func(key []byte) {
		ops := []entity.Op{{Kind: entity.Delete}, op(entity.Insert, "", "", 1)}
		if bytes.Equal(key, b.stored(pair[1])) {
			slices.Reverse(ops)
		}
		_, _ = b.transact(transaction("", pair, ops...)) // It fails if the entity is away already.
	})
	found, err = b.router.ReadTransaction(ctx, account, pair)
	if must.OK(t, err); (found[0] == nil) == (found[1] == nil) {
		t.Errorf("the read found %v", found)
	}
}

func TestAPageOfOnePartitionIsOneSnapshotAndNotStarvedByAStreamOfTransactions(t *testing.T) {
	t.Parallel()
	metrics := prometheus.NewRegistry()
	b := newBank(t, 1, func(cfg *partition.Config) { cfg.Metrics = metrics })
	waits := func() float64 {
		for _, family := range must.Get(metrics.Gather()) {
			if family.GetName() == "trestle_lock_waits_total" {
				return family.Metric[0].GetCounter().GetValue()
			}
		}
		return 0
	}
	lockRow := func(row int) *teller {
		key := b.accounts[0]
		key.RowKey = fmt.Sprint(row)
		return b.startTeller(transaction("", []router.TableKey{key, b.accounts[2]}, add(1), add(1)), stop{command: 2, after: true})
	}
	holder := lockRow(0)
	holder.awaitStop()
	read := make(chan struct{})
	go func() {
		defer close(read)
		page, err := b.router.Query(t.Context(), account, tableName, router.Query{Filter: fmt.Sprintf("PartitionKey eq '%s'", b.accounts[0].PartitionKey)})
		if err != nil {
			t.Error(err)
		}
		for _, e := range page.Entities {
			if row, ok := strings.CutPrefix(e.RowKey, "after "); ok && !slices.ContainsFunc(page.Entities, func(e entity.Entity) bool { return e.RowKey == row }) {
				t.Errorf("a page has a write but not the transaction before it: %v", spellAll(page.Entities))
			}
		}
	}()
	must.Await(t, "the page waits", func() bool { return waits() > 0 })
	// Each transaction ends only once the next has committed with a row locked, or is made to wait.
	for row := 1; !isClosed(read); row++ {
		if row > 20 {
			t.Error("the page is still waiting")
			break
		}
		before, next := waits(), lockRow(row)
		must.Await(t, "the next locks or waits", func() bool { return isClosed(next.reached) || waits() > before })
		if key := b.accounts[0]; isClosed(next.reached) {
			key.RowKey = fmt.Sprint("after ", row)
			must.OK(t, b.put(t.Context(), key, add(1)))
		}
		must.OK(t, must.ErrorOf(holder.finish()))
		holder = next
		holder.awaitStop()
	}
	holder.release()
	<-read
}

func TestRivalTransactionsAllFinishAndEveryAuditAddsUp(t *testing.T) {
	t.Parallel()
	const rivals, each = 6, 15
	b := newBank(t, 3)
	b.accounts = append(b.accounts, b.keyIn(otherTable, 1, "more"), b.keyIn(tableName, 2, "more"))
	b.open()
	want := slices.Repeat([]int64{opening}, len(b.accounts))
	var running sync.WaitGroup
	for seed := range uint64(rivals) {
		random := rand.New(rand.NewPCG(seed, 0))
		var transfers []router.Transaction
		for range each {
			var on []router.TableKey
			ops := []entity.Op{add(-2), add(1), add(1)}
			for i, n := range random.Perm(len(b.accounts))[:len(ops)] {
				on, want[n] = append(on, b.accounts[n]), want[n]+ops[i].Add[0].Value.Int()
			}
			transfers = append(transfers, transaction("", on, ops...))
		}
		running.Go(func() {
			for _, transfer := range transfers {
				_, err := b.transact(transfer)
				found, readErr := b.router.ReadTransaction(t.Context(), account, b.accounts)
				var total int64
				for _, e := range found {
					total += balanceOf(e)
				}
				if err != nil || readErr != nil || total != opening*int64(len(b.accounts)) {
					t.Errorf("a transfer gave %v, and then a read %v, %v", err, balancesOf(found), readErr)
					return
				}
			}
		})
	}
	running.Wait()
	must.Equal(t, b.balances(), want)
	b.awaitNoLocks()
	b.verify()
}
