package inprocess

import (
	"fmt"
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

// answer is all that a client is told of a transaction.
func (b *bank) answer(t router.Transaction) string {
	done, err := b.transact(t)
	told := fmt.Sprint(done.Timestamp, err)
	for _, e := range done.Entities {
		told += spell(e)
	}
	return told
}

func returningNew(t router.Transaction) router.Transaction {
	for i := range t.Ops {
		t.Ops[i].Returns = entity.ReturnsNew
	}
	return t
}

// largestAnswer returns nearly as much as a transaction may.
func (b *bank) largestAnswer() router.Transaction {
	var large entity.Entity
	for i := range 15 {
		large.Properties = append(large.Properties, entity.Property{Name: fmt.Sprint("B", i), Value: entity.Binary(make([]byte, 64<<10))})
	}
	var on []router.TableKey
	var ops []entity.Op
	for i := range 4 {
		on, ops = append(on, b.keyIn(tableName, 1+i%3, fmt.Sprint("large", i))), append(ops, add(1))
		must.OK(b.t, b.put(b.t.Context(), on[i], entity.Op{Kind: entity.Insert, Entity: large}))
	}
	return returningNew(transaction("large", on, ops...))
}

func TestATokenOutlivesAPromotion(t *testing.T) {
	t.Parallel()
	together(t, map[string]bool{"in the journal": true, "in the copy": false}, func(t *testing.T, followsFirst bool) {
		b := newBank(t, 1)
		east, west := asSite(b.cluster, "east"), newStandby(t, partition.Config{})
		if followsFirst {
			west.follow(east)
			west.catchUp()
		}
		tried := []router.Transaction{
			returningNew(b.transfer("across")), transaction("within", b.accounts[:1], add(1)), b.largestAnswer(),
			// These two would succeed in the end. One fails in a part that is prepared, and one in the last.
			transaction("first fails", b.accounts, provided("N gt 500", add(1)), add(1), add(1)),
			transaction("last fails", b.accounts, add(1), add(1), provided("N gt 500", add(1))),
		}
		var answers []string
		for _, tx := range tried {
			answers = append(answers, b.answer(tx))
		}
		b.commit(transaction("", b.accounts, add(1000), add(1000), add(1000)))
		if !followsFirst {
			west.follow(east)
		}
		west.catchUp()
		want := east.everything()

		west.stopKeeper()
		b.commit(b.transfer("lost"))
		east.destroy()
		west.keep(west.cluster)
		west.promote()
		moved := &bank{cluster: west.cluster, accounts: b.accounts}
		for i, tx := range tried {
			if got := moved.answer(tx); got != answers[i] {
				t.Errorf("%q gave %.200s, and after the promotion %.200s", tx.Token, answers[i], got)
			}
		}
		wantCode(t, must.ErrorOf(moved.transact(transaction("within", b.accounts[:1], add(2)))), errcode.TokenReused)
		must.Equal(t, west.everything(), want)

		before := moved.balances()[0]
		must.Equal(t, moved.commit(moved.transfer("lost")), moved.commit(moved.transfer("lost")))
		must.Equal(t, moved.balances()[0], before-2)
		moved.awaitNoLocks()
	})
}

func TestAStandbyHasATokenInEachTableThatItsTransactionWrote(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	at := b.commit(b.transfer("token"))
	must.OK(t, b.router.TruncateTable(t.Context(), account, tableName))
	west.catchUp()
	west.promote()
	must.Equal(t, (&bank{cluster: west.cluster}).commit(b.transfer("token")), at)
	must.Equal(t, west.everything(), east.everything())
}

func TestATokenThatWasRefusedDuringASwitchOverWorksAfterIt(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	moved := &bank{cluster: west.cluster, accounts: b.accounts}
	wantRefused(t, must.ErrorOf(moved.transact(b.transfer("token"))))
	east.demote()
	wantRefused(t, must.ErrorOf(b.transact(b.transfer("token"))))
	west.awaitSite("the standby has all", func(site *clusterpb.Site) bool { return site.Demotion != 0 })
	west.promote()
	at := moved.wantOneTransfer("token")

	// The old primary follows with its own tables, and so gets the outcome under other ids.
	must.Equal(t, east.follow(west).Resumes, true)
	east.catchUp()
	east.promote()
	must.Equal(t, b.wantOneTransfer("token"), at)
}
