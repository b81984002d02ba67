//go:build faults && linux

package faults

import (
	"fmt"
	"sync"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/history"
	"trestle/test/must"
)

// Each of the bank's tables has some branches, which are partitions, with two accounts in each.
const (
	branches       = 4
	openingBalance = int64(100)
	bankTotal      = int64(len(bankTables)) * branches * 2 * openingBalance
	tellers        = 3
)

var bankTables = [...]string{"checking", "savings"}

// bank moves money between accounts, and audits them in every way that promises one moment.
type bank struct {
	*workload
	accounts []client.TableKey
	feeds    [len(bankTables)]*follower
	// backups is its client's until the workload stops.
	backups []takenBackup

	mu sync.Mutex
	// transfers is indexed by their numbers, which they store in their accounts.
	transfers []*transfer
	// latest is the time of a transfer that was acknowledged a moment ago.
	latest time.Time
}

// transfer is its client's until the workload stops.
type transfer struct {
	number int64
	// amounts add up to nothing.
	amounts map[client.TableKey]int64
	outcome history.Outcome
	// at is set if it succeeded.
	at time.Time
	// repeat is set if it succeeded with a token. It reports whether it got an answer.
	repeat func(via *client.Client) bool
}

func startBank(w *workload) *bank {
	b := &bank{workload: w}
	var opening []client.Operation
	for i, table := range bankTables {
		b.feeds[i] = newFollower(w, table)
		for n := range 2 * branches {
			key := client.TableKey{Table: table, PartitionKey: fmt.Sprint(table, n/2), RowKey: fmt.Sprint(n % 2)}
			b.accounts = append(b.accounts, key)
			opening = append(opening, client.Insert(driver.Row(key.PartitionKey, key.RowKey, "Balance", openingBalance)).In(table))
		}
	}
	opened, err := w.clients[0].Transact(w.t.Context(), opening...)
	must.OK(w.t, err)
	b.latest = opened.Timestamp

	for range tellers {
		w.writeEvery(120*time.Millisecond, func(a *actor) { b.transfer(a, pick(a.random, b.clients), a.patience()) })
	}
	w.writeEvery(200*time.Millisecond, b.transferByBatch)
	w.writeEvery(300*time.Millisecond, b.evenOut)
	w.every(200*time.Millisecond, b.audit)
	w.every(300*time.Millisecond, b.auditPast)
	w.every(time.Duration(*faultCount)*700*time.Millisecond, b.backUp)
	for _, f := range b.feeds {
		w.every(300*time.Millisecond, func(a *actor) {
			f.read(a)
			f.checkPast(a)
		})
	}
	return b
}

func (b *bank) begin() *transfer {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &transfer{number: int64(len(b.transfers)), amounts: make(map[client.TableKey]int64)}
	b.transfers = append(b.transfers, t)
	return t
}

// transfer has one account pay another or several, unless that would overdraw it. Any node may get its later tries.
func (b *bank) transfer(a *actor, via *client.Client, patience time.Duration) {
	t, order := b.begin(), a.random.Perm(len(b.accounts))[:pick(a.random, []int{2, 2, 2, 3, 6, len(b.accounts)})]
	payer := a.random.IntN(len(order))
	for i, n := range order {
		if amount := 1 + a.random.Int64N(2*openingBalance/int64(len(order))); i != payer {
			t.amounts[b.accounts[n]] = amount
			t.amounts[b.accounts[order[payer]]] -= amount
		}
	}
	ops := make([]client.Operation, len(order))
	for i, n := range order {
		key := b.accounts[n]
		ops[i] = client.Patch(key.PartitionKey, key.RowKey).In(key.Table).Add("Balance", t.amounts[key]).Set("Transfer", t.number).ReturnNew()
		if i == payer {
			ops[i] = ops[i].Where(client.Ge("Balance", -t.amounts[key]))
		}
	}

	token := fmt.Sprint("transfer-", t.number)
	result, err := b.tryToken(via, patience, token, ops)
	for t.outcome = outcomeOf(err); t.outcome == history.Unknown && a.pause(40*time.Millisecond); {
		// A refusal says nothing of the earlier tries.
		if result, err = b.tryToken(pick(a.random, b.clients), requestTimeout, token, ops); outcomeOf(err) != history.Refused {
			t.outcome = outcomeOf(err)
			b.counts.add("tokens repeated in doubt", 1)
		}
	}
	repeat := func(via *client.Client) bool { return b.expectSameAgain(via, token, ops, result, err) }
	switch {
	case t.outcome == history.OK:
		t.at, t.repeat = result.Timestamp, repeat
		b.noteTime(t.at)
		b.counts.add("transfers", 1)
		if len(ops) > 3 {
			b.counts.add("wide transfers", 1)
		}
	case t.outcome == conditionFailed && driver.Culprit(err) == payer:
		b.counts.add("overdrafts", 1)
	case t.outcome == history.Refused, t.outcome == history.Unknown:
		return
	default:
		b.t.Errorf("at %v, transfer %d, whose operation %d pays, gave %v", time.Since(b.began), t.number, payer, err)
	}
	if a.random.IntN(4) == 0 {
		repeat(pick(a.random, b.clients))
	}
}

// loseRouter kills the router-only node amid transfers, until a leader has had to resolve some router's locks. The faults may never hit one.
func (b *bank) loseRouter(n *nemesis) {
	const atOnce = 6
	router := b.Nodes[len(b.Nodes)-1]
	must.Await(b.t, "a router to die under locks", func() bool {
		router.WaitReady()
		ended := make(chan struct{}, atOnce)
		for range atOnce {
			a := b.newActor(false)
			b.running.Go(func() {
				b.transfer(a, b.clients[router.Index], requestTimeout)
				ended <- struct{}{}
			})
		}
		<-ended
		b.note("kill the router amid transfers")
		n.kill([]*harness.Node{router})()
		must.Await(b.t, "the other transfers to end", func() bool { return len(ended) == atOnce-1 })
		return abandonedLocks(b.Nodes...) > 0
	})
}

// expectSameAgain repeats a transaction whose outcome is known, as a client would that had lost the answer.
func (b *bank) expectSameAgain(via *client.Client, token string, ops []client.Operation, first client.Result, firstErr error) (answered bool) {
	again, err := b.tryToken(via, requestTimeout, token, ops)
	if outcome := outcomeOf(err); outcome == history.Refused || outcome == history.Unknown {
		return false
	}
	tell := func(r client.Result, err error) string {
		return fmt.Sprint(outcomeOf(err), driver.Culprit(err), r.ETag, exactly(r.Entities...))
	}
	if tell(again, err) != tell(first, firstErr) {
		b.t.Errorf("at %v, %s gave %s, and then %s", time.Since(b.began), token, tell(first, firstErr), tell(again, err))
	}
	b.counts.add("tokens repeated", 1)
	return true
}

// evenOut reads two accounts and then writes them, so it would lose any transfer that came in between.
func (b *bank) evenOut(a *actor) {
	ctx, cancel := a.request()
	defer cancel()
	t, order := b.begin(), a.random.Perm(len(b.accounts))
	pair := []client.TableKey{b.accounts[order[0]], b.accounts[order[1]]}
	result, err := pick(a.random, b.clients).RunTransaction(ctx, func(tx *client.Tx) error {
		found, err := tx.GetMany(pair...)
		if err == nil {
			for i, e := range t.evenOut(pair, found) {
				tx.Queue(client.InsertOrReplace(e).In(pair[i].Table))
			}
		}
		return err
	})
	if t.outcome, t.at = outcomeOf(err), result.Timestamp; err == nil {
		b.counts.add("transfers by a read and a write", 1)
	}
	a.expect("a read and a write of two accounts", t.outcome, history.OK, history.Refused)
}

// evenOut makes the transfer one that leaves two accounts about equal, and returns what they become.
func (t *transfer) evenOut(pair []client.TableKey, found []*client.Entity) (next []client.Entity) {
	amount := (balanceOf(found[0]) - balanceOf(found[1])) / 2
	for i, key := range pair {
		amount = -amount
		t.amounts[key] = amount
		next = append(next, driver.Row(key.PartitionKey, key.RowKey, "Balance", balanceOf(found[i])+amount, "Transfer", t.number))
	}
	return next
}

// transferByBatch is all that Azure's SDKs can do: it reads a branch, and writes both accounts if their ETags still hold.
func (b *bank) transferByBatch(a *actor) {
	ctx, cancel := a.request()
	defer cancel()
	pair, d := b.accounts[2*a.random.IntN(len(b.accounts)/2):][:2], a.anyDriver()
	branch := pair[0]
	page, err := d.Query(ctx, branch.Table, client.Query{Filter: "PartitionKey eq " + client.Quote(branch.PartitionKey)})
	if !a.expect("a page of "+branch.PartitionKey, outcomeOf(err), history.OK, history.Refused) || err != nil {
		return
	}
	if len(page.Entities) != 2 {
		b.t.Errorf("at %v, a page of %s by %v is %+v", time.Since(b.began), branch.PartitionKey, d, page)
		return
	}
	t := b.begin()
	var ops []driver.Op
	for i, e := range t.evenOut(pair, []*client.Entity{&page.Entities[0], &page.Entities[1]}) {
		ops = append(ops, driver.Op{Kind: driver.Replace, Entity: e, IfMatch: page.Entities[i].ETag})
	}
	etag, err := d.Write(ctx, branch.Table, ops...)
	if t.outcome = outcomeOf(err); err == nil {
		t.at = b.stampOf(etag)
		b.counts.add("transfers by a batch", 1)
	}
	a.expect("a batch in "+branch.PartitionKey, t.outcome, history.OK, history.Refused, history.Mismatch)
}

func (b *bank) noteTime(at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest = at
}

func (b *bank) latestTime() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.latest
}

func balanceOf(e *client.Entity) int64 {
	balance, _ := e.Get("Balance").(int64)
	return balance
}
