package inprocess

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

// A transfer whose router is frozen has to come either wholly before a change that ends its locked entity, or wholly after.
// It is after if the decision's account is found unchanged once the change has returned.
func TestNothingEndsALockedEntityAheadOfItsTransaction(t *testing.T) {
	t.Parallel()
	type change struct {
		do func(*bank, context.Context) error
		// fails is the transfer's error afterwards.
		fails errcode.Code
	}
	changes := map[string]change{
		"a truncation": {fails: errcode.ConditionFailed, do: func(b *bank, ctx context.Context) error {
			return b.router.TruncateTable(ctx, account, otherTable)
		}},
		"a partition's deletion": {fails: errcode.ConditionFailed, do: func(b *bank, ctx context.Context) error {
			return b.router.DeletePartition(ctx, account, otherTable, b.accounts[1].PartitionKey)
		}},
		"an entity's deletion": {fails: errcode.ConditionFailed, do: func(b *bank, ctx context.Context) error {
			return b.put(ctx, b.accounts[1], entity.Op{Kind: entity.Delete})
		}},
		"a rename": {fails: errcode.TableNotFound, do: func(b *bank, ctx context.Context) error {
			return b.router.RenameTable(ctx, account, otherTable, "renamed")
		}},
		"a purge": {fails: errcode.TableNotFound, do: func(b *bank, ctx context.Context) error {
			return b.router.DeleteTable(ctx, account, otherTable)
		}},
		"a table's deletion": {fails: errcode.TableNotFound, do: func(b *bank, ctx context.Context) error {
			return b.sideRouter().DeleteTable(ctx, account, otherTable)
		}},
	}
	run := func(t *testing.T, c change, second entity.Op) {
		b := newBank(t, 1)
		transfer := transaction("token", b.accounts, add(-1), provided("N eq 100", second), add(1))
		s := b.stopped(transfer, beforeCommit)
		s.freeze()
		must.OK(t, c.do(b, t.Context()))
		must.Equal(t, balanceOf(b.get(b.accounts[2])), opening)
		_, err := s.finish()
		if wantCode(t, err, c.fails); err != nil {
			must.Equal(t, errcode.From(err).Op, 1)
		}
		b.awaitNoLocks()
		must.Equal(t, []int64{balanceOf(b.get(b.accounts[0])), balanceOf(b.get(b.accounts[2]))}, []int64{opening, opening})
		b.verify()
	}
	together(t, map[string]entity.Op{"that it writes": add(0), "that it checks": {Kind: entity.Check}}, func(t *testing.T, second entity.Op) {
		together(t, changes, func(t *testing.T, c change) { run(t, c, second) })
	})
}

func TestACommitOutlivesChangesToItsTables(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*bank, context.Context){
		"a rename": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.RenameTable(ctx, account, otherTable, "renamed"))
			b.accounts[1].Table = "renamed"
			must.Equal(b.t, b.balances(), afterTransfers(1))
		},
		"a deletion that is undone": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.sideRouter().DeleteTable(ctx, account, otherTable))
			b.undelete(otherTable, 0, "")
			b.wantOneTransfer("token")
		},
		"a truncation of a lock's table": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.sideRouter().TruncateTable(ctx, account, otherTable))
			b.commit(b.transfer("token"))
			must.Equal(b.t, b.balances(), []int64{opening - 2, missing, opening + 1})
			key := b.accounts[1].PartitionKey + "/a"
			must.Equal(b.t, outline(must.Get(b.feed(ctx, otherTable))), []string{"insert " + key + "=100", "update " + key + "=101", "delete " + key})
		},
		"a purging truncation of the decision's table": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.TruncateTable(ctx, account, tableName))
			b.commit(b.transfer("token"))
			must.Equal(b.t, b.balances(), []int64{missing, opening + 1, missing})
		},
		"a purge of the decision's table": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.DeleteTable(ctx, account, tableName))
			must.OK(b.t, b.router.CreateTable(ctx, account, tableName))
			b.commit(b.transfer("token"))
			must.Equal(b.t, b.balances(), []int64{missing, opening + 1, missing})
		},
		"a purge of a lock's table": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.DeleteTable(ctx, account, otherTable))
			b.awaitNoLocks()
			must.Await(b.t, "its range is empty", func() bool { return b.state(2).Size == 0 })
			must.Equal(b.t, balanceOf(b.get(b.accounts[0])), opening-2)
		},
		"a partition's deletion": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.DeletePartition(ctx, account, otherTable, b.accounts[1].PartitionKey))
			must.Equal(b.t, b.balances(), []int64{opening - 2, missing, opening + 1})
		},
		"a new index": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.DropIndex(ctx, account, otherTable, "N"))
			b.createIndexes(otherTable, "N")
			b.awaitIndexes(otherTable)
			must.Equal(b.t, []int{b.count(otherTable, "N eq 100"), b.count(otherTable, "N eq 101")}, []int{0, 1})
		},
		"a new history": func(b *bank, ctx context.Context) {
			must.OK(b.t, b.router.SetHistory(ctx, account, otherTable, 0))
			must.OK(b.t, b.router.SetHistory(ctx, account, otherTable, day))
			// The transfer is from before it began.
			from := must.Get(b.router.History(ctx, account, otherTable)).Earliest
			must.Equal(b.t, balanceOf(new(must.Get(b.router.GetAsOf(ctx, account, otherTable, b.accounts[1].PartitionKey, "a", nil, from)))), opening+1)
			must.Equal(b.t, outline(must.Get(b.feed(ctx, otherTable))), []string{"insert " + b.accounts[1].PartitionKey + "/a=101"})
		},
	}, func(t *testing.T, change func(*bank, context.Context)) {
		b := newBankWithHistory(t, 1)
		b.stopped(b.transfer("token"), afterCommit).die()
		change(b, t.Context())
		b.awaitNoLocks()
		b.verify()
	})
}

func TestATokenOutlivesATruncationOfEitherTable(t *testing.T) {
	t.Parallel()
	for _, merged := range []bool{false, true} {
		for _, table := range []string{tableName, otherTable} {
			b := newBank(t, 1)
			if merged {
				b.merge(2, 3)
				b.merge(1, 2)
			}
			at := b.commit(b.transfer("token"))
			must.OK(t, b.router.TruncateTable(t.Context(), account, table))
			before := b.balances()
			must.Equal(t, b.commit(b.transfer("token")), at)
			must.Equal(t, b.balances(), before)
		}
	}
}

func TestAFirstTryThatIsOvertakenByASecondAndATruncationChangesNothing(t *testing.T) {
	t.Parallel()
	together(t, map[string]string{"it would commit": "", "it would fail": "N gt 0"}, func(t *testing.T, condition string) {
		b := newBank(t, 1)
		second := transaction("token", b.accounts, provided(condition, add(-2)), add(1), add(1))
		first := second
		first.FirstTry = true
		s := b.stopped(first, stop{command: 1})
		at := b.commit(second)
		must.OK(t, b.router.TruncateTable(t.Context(), account, tableName))
		done, err := s.finish()
		must.OK(t, err)
		// The last knows of the new table from the start.
		must.Equal(t, []entity.Ticks{done.Timestamp, b.commit(first)}, []entity.Ticks{at, at})
		must.Equal(t, b.balances(), []int64{missing, opening + 1, missing})
	})
}

func TestALockedEntityExpiresWhollyBeforeOrAfterItsTransaction(t *testing.T) {
	t.Parallel()
	const lifetime = 20 * time.Second
	together(t, map[string]stop{"before": beforeCommit, "after": afterCommit}, func(t *testing.T, at stop) {
		b := newBank(t, 1, sweepingOften)
		lease := b.accounts[1]
		must.OK(t, b.router.SetExpiry(t.Context(), account, otherTable, 0, "Until"))
		must.OK(t, b.put(t.Context(), lease, entity.Op{Kind: entity.Merge, Entity: entity.Entity{Properties: b.until(lifetime)}}))
		renewal := b.transfer("token")
		renewal.Ops[1].MustExist, renewal.Ops[1].Entity.Properties = true, b.until(day)
		s := b.stopped(renewal, at)

		b.pass(lifetime + time.Second)
		b.awaitSweep()
		if at == afterCommit {
			s.die()
			must.Equal(t, b.balances(), afterTransfers(1))
		} else {
			wantCode(t, must.ErrorOf(s.finish()), errcode.ResourceNotFound)
			must.Equal(t, b.balances(), []int64{opening, missing, opening})
		}
		b.verify()
	})
}

func TestARetryWaitsForTheWitnessOfItsFirstTry(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	// No lock is in the decision's table, so its truncation waits for none.
	payment := transaction("token", b.accounts[1:], add(-1), add(1))
	b.stopped(payment, stop{command: 2, after: true}).die()
	must.OK(t, b.router.TruncateTable(t.Context(), account, tableName))
	b.commit(payment)
	must.Equal(t, b.balances(), []int64{missing, opening - 1, missing})
}

func TestATruncationComesAfterATransactionThatCommitsBehindItsFence(t *testing.T) {
	t.Parallel()
	b, fenced := newBankWithHistory(t, 1), new(atomic.Bool)
	s := b.stopped(b.transfer("token"), beforeCommit)
	b.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		fenced.CompareAndSwap(false, req.GetTableState() != 0)
		return call()
	})
	keeper, truncated := b.sideRouter(), make(chan error, 1)
	go func() { truncated <- keeper.TruncateTable(t.Context(), account, otherTable) }()
	must.Await(t, "the table is fenced", fenced.Load)
	b.pass(time.Second)
	done, err := s.finish()
	must.OK(t, errors.Join(err, <-truncated))
	changes := must.Get(b.feed(t.Context(), otherTable))
	if !slices.ContainsFunc(changes, func(c router.Change) bool { return c.Time == done.Timestamp }) {
		t.Errorf("the feed lacks the transfer: %v", outline(changes))
	}
}

func TestAStaleRouterFindsTheNewTableForATransaction(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1), t.Context()
	reader, writer := b.staleRouter(), b.staleRouter()
	must.OK(t, b.sideRouter().TruncateTable(ctx, account, otherTable))
	must.OK(t, b.put(ctx, b.accounts[1], add(7)))
	must.Equal(t, balancesOf(must.Get(reader.ReadTransaction(ctx, account, b.accounts))), []int64{opening, 7, opening})
	must.Get(writer.Transact(ctx, account, b.transfer("")))
	must.Equal(t, b.balances(), []int64{opening - 2, 8, opening + 1})
}

func TestAnExpiryThatIsRemovedStillTakesWhatATransactionWroteBefore(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1, sweepingOften), t.Context()
	must.OK(t, b.router.SetExpiry(ctx, account, otherTable, 0, "Until"))
	transfer := b.transfer("token")
	transfer.Ops[1].Entity.Properties = b.until(-time.Second)
	s := b.stopped(transfer, afterCommit)
	must.OK(t, b.router.SetExpiry(ctx, account, otherTable, 0, ""))
	b.pass(20 * time.Second)
	b.awaitSweep()
	s.release()
	must.Equal(t, b.balances(), []int64{opening - 2, missing, opening + 1})
}

func (b *bank) until(d time.Duration) []entity.Property {
	return []entity.Property{{Name: "Until", Value: entity.DateTime(entity.TicksOf(b.now().Add(d)))}}
}

// awaitSweep closes the second account's range at the present, and gives its leader the chance to sweep.
func (b *bank) awaitSweep() {
	must.OK(b.t, b.put(b.t.Context(), b.keyIn(otherTable, 2, "later"), add(1)))
	index := b.state(2).Index
	must.Await(b.t, "the leader has swept", func() bool { return b.state(2).SweepNext >= index })
}
