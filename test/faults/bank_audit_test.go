//go:build faults && linux

package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

// maxRestores bounds the time that the backups of a long run take to check.
const maxRestores = 3

func (b *bank) expectTotal(what string, accounts []*client.Entity) {
	var total int64
	for _, e := range accounts {
		if e == nil || balanceOf(e) < 0 {
			total = -1
			break
		}
		total += balanceOf(e)
	}
	if total != bankTotal || len(accounts) != len(b.accounts) {
		b.t.Errorf("at %v, %s has a total of %d, want %d and no overdraft: %q", time.Since(b.began), what, total, bankTotal, exactly(accounts...))
	}
}

func (b *bank) audit(a *actor) {
	ctx, cancel := a.request()
	defer cancel()
	accounts, err := pick(a.random, b.clients).ReadTransaction(ctx, b.accounts...)
	if a.expect("a read transaction", outcomeOf(err), history.OK, history.Refused) && err == nil {
		b.expectTotal("a read transaction", accounts)
		b.counts.add("audits", 1)
	}
}

// auditPast reads as of the present, or of the latest transfer. Those are the times at which locks are still held.
func (b *bank) auditPast(a *actor) {
	at := pick(a.random, []time.Time{b.latestTime(), time.Now().Truncate(time.Microsecond)})
	ctx, cancel := a.request()
	defer cancel()
	var accounts []*client.Entity
	for _, table := range bankTables {
		for e, err := range a.anyTable(table).Query(ctx, client.Query{AsOf: at}) {
			if err != nil {
				a.expect("a read of the past of "+table, outcomeOf(err), history.Refused)
				return
			}
			accounts = append(accounts, &e)
		}
	}
	b.expectTotal(fmt.Sprint("a read as of ", at), accounts)
	b.counts.add("audits of the past", 1)
}

type takenBackup struct {
	dir string
	// after is the time of a transfer that was acknowledged before it began.
	after time.Time
}

// backUp has to outlast any fault, once it has reached a node.
func (b *bank) backUp(*actor) {
	dir, after := b.t.TempDir(), b.latestTime()
	b.note("a backup begins")
	if r := b.Shell().Try("backup", dir); r.Err() != nil {
		if !strings.HasPrefix(r.Stderr, "trestle: cannot use node") {
			b.t.Errorf("at %v, a backup failed: %v", time.Since(b.began), r)
		}
		return
	}
	b.note("backup %d has ended", len(b.backups))
	b.backups = append(b.backups, takenBackup{dir, after})
	b.counts.add("backups", 1)
}

// check is for when the workload has stopped.
func (b *bank) check() {
	for _, f := range b.feeds {
		f.catchUp()
	}
	b.checkFeeds()
	for _, n := range b.random.Perm(len(b.backups))[:min(len(b.backups), maxRestores)] {
		b.checkBackup(n)
	}
}

// checkFeeds holds each transfer to its answer: it is there once, whole and at one time, or not at all.
// So the total is right at every moment of the feeds.
func (b *bank) checkFeeds() {
	type leg struct {
		Account client.TableKey
		Amount  int64
	}
	legs, times := make(map[int64]map[leg]int), make(map[int64][]time.Time)
	for _, f := range b.feeds {
		for _, change := range f.changes {
			if change.Kind == client.Inserted {
				continue
			}
			number, _ := change.New.Get("Transfer").(int64)
			if legs[number] == nil {
				legs[number] = make(map[leg]int)
			}
			legs[number][leg{client.TableKey{Table: f.table, PartitionKey: change.PartitionKey, RowKey: change.RowKey}, balanceOf(change.New) - balanceOf(change.Old)}]++
			times[number] = slices.CompactFunc(append(times[number], change.Time), time.Time.Equal)
		}
	}
	for _, t := range b.transfers {
		want, found, at := make(map[leg]int), legs[t.number], times[t.number]
		for account, amount := range t.amounts {
			want[leg{account, amount}] = 1
		}
		whole := maps.Equal(found, want) && len(at) == 1
		allowed := whole && (t.outcome == history.Unknown || t.outcome == history.OK && at[0].Equal(t.at)) || found == nil && t.outcome != history.OK
		if !allowed {
			b.t.Errorf("transfer %d, of %v, was answered %s at %v, and the feeds have %v at %v", t.number, t.amounts, t.outcome, t.at, found, at)
		}
	}
}

// checkBackup restores both tables, which must be as the feeds have them at one moment.
func (b *bank) checkBackup(n int) {
	var accounts []*client.Entity
	last := b.backups[n].after
	for _, table := range bankTables {
		name := fmt.Sprint(table, "restored", n)
		b.Shell().Run("restore", b.backups[n].dir, "--table", table, "--as", name)
		var restored []client.Entity
		must.Eventually(b.t, "a read of "+name, func() (err error) {
			restored, err = driver.All(b.t.Context(), b.drivers[0][1], name, client.Query{})
			return err
		})
		for _, e := range restored {
			if accounts = append(accounts, &e); e.Timestamp.After(last) {
				last = e.Timestamp
			}
		}
	}
	b.expectTotal(fmt.Sprint("backup ", n), accounts)
	want := slices.Concat(b.feeds[0].asOf(last), b.feeds[1].asOf(last))
	if diff := cmp.Diff(want, exactly(accounts...)); diff != "" {
		b.t.Errorf("backup %d is not the bank as of %v (-feeds +backup):\n%s", n, last, diff)
	}
}
