//go:build faults

package inprocess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

func TestEveryUpheavalUnderLocks(t *testing.T) {
	stops := everyStop()
	for _, name := range []string{"before the other prepare", "before the last part", "after the last part", "before the other resolve"} {
		for ending, dies := range map[string]bool{"dies": true, "goes on": false} {
			t.Run(fmt.Sprint("a router stops ", name, ", and ", ending), func(t *testing.T) {
				together(t, upheavals, func(t *testing.T, u upheaval) { u.survive(t, stops[name], dies) })
			})
		}
	}
}

// fillHeavy gives each account's partition so many large entities that a range applies merges into them all in steps.
// It returns the transaction of those merges.
func (b *bank) fillHeavy() router.Transaction {
	var on []router.TableKey
	var ops []entity.Op
	for _, key := range []router.TableKey{b.accounts[0], b.accounts[2]} {
		for row := range largeEntities {
			key.RowKey = fmt.Sprint("large", row)
			must.OK(b.t, b.put(b.t.Context(), key, largeInsert(row)))
			on, ops = append(on, key), append(ops, add(1))
		}
	}
	return transaction("token", on, ops...)
}

func TestAHeavyTransactionIsWholeUnderLocks(t *testing.T) {
	for name, end := range map[string]func(*bank, *teller){
		"its router goes on":   func(_ *bank, s *teller) { s.release() },
		"its router dies":      func(_ *bank, s *teller) { s.die() },
		"the power is cut":     func(b *bank, s *teller) { s.die(); b.restorePower(b.cutPower("1")) },
		"its ranges merge":     func(b *bank, s *teller) { b.merge(2, 3); b.merge(1, 2); s.die() },
		"it must be recovered": func(b *bank, _ *teller) { b.recoverFrom("1") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBank(t, 1)
			b.createIndexes(tableName, "N")
			heavy := b.fillHeavy()
			end(b, b.stopped(heavy, stop{command: 2, after: true}))
			var found []entity.Entity
			for _, key := range []router.TableKey{b.accounts[0], b.accounts[2]} {
				found = append(found, b.all(router.Query{Filter: fmt.Sprintf("PartitionKey eq '%s' and RowKey gt 'a'", key.PartitionKey), Select: []string{"N"}})...)
			}
			at := b.commit(heavy)
			if len(found) != len(heavy.Ops) || slices.ContainsFunc(found, func(e entity.Entity) bool { return balanceOf(&e) != 1 || e.Timestamp != at }) {
				t.Errorf("after the transaction at %v, the entities are %v", at, spellAll(found))
			}
			b.awaitIndexes(tableName)
			must.Equal(t, b.count(tableName, "N eq 1"), len(heavy.Ops))
			b.awaitNoLocks()
			b.verify()
		})
	}
}

// TestAPowerCutAtEachStepOfACommit counts the syncs of the nodes that are to lose power, as TestAPowerCutAfterEachStep does.
func TestAPowerCutAtEachStepOfACommit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]commitCut{
		"of every node and the router":            {nodes: 3, cut: []string{"1", "2", "3"}, routerToo: true},
		"of the ranges' leader":                   {nodes: 3, cut: []string{"1"}},
		"of a lone node, while the router lives":  {nodes: 1, cut: []string{"1"}},
		"while leaders abort what a router left":  {nodes: 1, cut: []string{"1"}, left: &beforeCommit},
		"while leaders finish what a router left": {nodes: 1, cut: []string{"1"}, left: &afterCommit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachSync(t, c.run)
		})
	}
}

type commitCut struct {
	nodes     int
	cut       []string
	routerToo bool
	// left, if set, is where the router has died before the syncs are counted.
	left *stop
}

func (c commitCut) run(t *testing.T, cutAt int) (reached bool) {
	b := newBankWithHistory(t, c.nodes)
	for id := range uint64(3) {
		b.leadFromNode1(id + 1)
	}
	// The teller waits at its first command, if not later, until the syncs are being counted.
	s := b.stopped(b.transfer("token"), *cmp.Or(c.left, &stop{command: 1}))
	power := b.cutAtSync(cutAt, c.cut...)
	if c.left != nil {
		s.die()
	}
	s.release()
	must.Await(t, "the commit ends", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), lockedOut)
		defer cancel()
		if power.isCut() || !isClosed(s.done) {
			return power.isCut()
		}
		oldest, err := b.router.OldestLock(ctx, keys.Spans{keys.AllEntities()})
		return err == nil && oldest == entity.Never
	})
	disks, reached := power.finish()
	if c.routerToo {
		s.die()
	}
	b.restorePower(disks)

	_, err := s.finish()
	b.awaitNoLocks()
	switch found := b.balances(); {
	case c.left != nil:
		must.Equal(t, found, afterTransfers(c.left.transfers()))
	case err == nil:
		must.Equal(t, found, afterTransfers(1))
	case !c.routerToo:
		t.Errorf("the transfer failed: %v", err)
	case errcode.Is(err, errcode.ServerBusy) || !slices.Equal(found, afterTransfers(1)):
		must.Equal(t, found, afterTransfers(0))
	}
	b.wantInHistory(b.wantOneTransfer("token"))
	return reached
}

func TestARouterThatStaysAtWorkUnderLocksLosesThemInTheEnd(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	s := b.stopped(b.transfer("token"), beforeCommit)
	b.awaitNoLocks()
	must.Equal(t, b.balances(), afterTransfers(0))
	must.OK(t, must.ErrorOf(s.finish()))
	b.wantOneTransfer("token")
}
