package inprocess

import (
	"fmt"
	"testing"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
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

// tryAll returns a function that repeats the transactions elsewhere.
func (b *bank) tryAll(tried ...router.Transaction) (wantSameAnswers func(*bank)) {
	var answers []string
	for _, t := range tried {
		answers = append(answers, b.answer(t))
	}
	return func(moved *bank) {
		for i, t := range tried {
			if got := moved.answer(t); got != answers[i] {
				b.t.Errorf("%q gave %.200s, and after the promotion %.200s", t.Token, answers[i], got)
			}
		}
	}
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
		wantSameAnswers := b.tryAll(
			returningNew(b.transfer("across")), transaction("within", b.accounts[:1], add(1)), b.largestAnswer(),
			// These two would succeed in the end. One fails in a part that is prepared, and one in the last.
			transaction("first fails", b.accounts, provided("N gt 500", add(1)), add(1), add(1)),
			transaction("last fails", b.accounts, add(1), add(1), provided("N gt 500", add(1))),
		)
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
		wantSameAnswers(moved)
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

// The tables share their slots, so their ids decide which has the anchor.
func TestATokenOutlivesAPromotionThatReordersItsTables(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1), t.Context()
	first, second := b.accounts[0], router.TableKey{Table: otherTable}
	slotOf := func(key router.TableKey) byte { return keys.SlotOf(b.stored(key)) }
	for slotOf(first)%keys.DefaultSlots != slotOf(second)%keys.DefaultSlots {
		must.OK(t, b.router.DeleteTable(ctx, account, otherTable))
		must.OK(t, b.router.CreateTable(ctx, account, otherTable))
	}
	for i := 0; slotOf(second) != slotOf(first); i++ {
		second.PartitionKey = fmt.Sprint(i)
	}
	must.OK(t, b.put(ctx, second, op(entity.InsertOrReplace, "", "", opening)))
	east, west := asSite(b.cluster, "east"), newStandby(t, partition.Config{})
	west.follow(east)
	west.catchUp()

	// A second copy numbers a table that has changed before one that has not.
	east.destroy()
	must.OK(t, b.router.SetProtection(ctx, account, otherTable, true))
	must.OK(t, must.ErrorOf(b.router.PinJournal(ctx, &clusterpb.JournalPin{Id: east.links()[0].Pin, Release: true})))
	east.serve()
	west.catchUp()
	isInOrder := func(s *site) bool {
		return s.router.Catalog().Table(account, tableName).Layout.Id < s.router.Catalog().Table(account, otherTable).Layout.Id
	}
	must.Equal(t, []bool{isInOrder(east), isInOrder(west)}, []bool{true, false})

	both := []router.TableKey{first, second}
	wantSameAnswers := b.tryAll(
		returningNew(transaction("returns", both, add(1), add(1))),
		transaction("a write fails", both, add(1), provided("N gt 500", add(1))),
		transaction("a check fails", both, add(1), provided("N gt 500", entity.Op{Kind: entity.Check})),
	)
	must.OK(t, b.put(ctx, second, add(1000)))
	west.catchUp()
	west.promote()
	wantSameAnswers(&bank{cluster: west.cluster})
	must.Equal(t, west.everything(), east.everything())
}

func TestADemotedPrimaryReportsNoFailureThatItsStandbyLacks(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	// Its first part fails, and that reaches the anchor as its second command.
	late := b.stopped(transaction("token", []router.TableKey{b.accounts[0], b.accounts[2]}, provided("N gt 500", add(1)), add(1)), stop{command: 2})
	east.demote()
	west.awaitSite("the standby has all", func(site *clusterpb.Site) bool { return site.Demotion != 0 })
	wantRefused(t, must.ErrorOf(late.finish()))
}
