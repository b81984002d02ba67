//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	leaseRenewals = 3
	// The readers go on for this long after the lease's end.
	leaseRace = 15 * time.Millisecond
	// All the nodes have this machine's clock, which may be slewed.
	leaseSlack = 20 * time.Millisecond
)

// leases are rows that expire while clients read and renew them, each in a partition of its own.
type leases struct {
	*workload
	table string
	// A lease lasts this long: as the table's time to live, or else by the time in its property.
	length time.Duration
	ttl    bool
	// early is how long before the end a renewal starts. It adapts, so that about half are in time.
	early time.Duration
	all   []*lease
}

type lease struct {
	key string
	mu  sync.Mutex
	ops []history.LeaseOp
}

// startLeases returns the check of their histories, for when the clients have stopped.
func startLeases(w *workload) (check func()) {
	kinds := []*leases{{workload: w, table: "leases", length: 400 * time.Millisecond}, {workload: w, table: "sessions", length: time.Second, ttl: true}}
	for _, l := range kinds {
		l.early = leaseRace
		rule := client.Expiry{Property: "Until"}
		if l.ttl {
			rule = client.Expiry{TimeToLive: l.length}
		}
		must.OK(w.t, w.createTable(l.table, client.TableOptions{}, "Write").SetExpiry(w.t.Context(), rule))
		w.writeEvery(100*time.Millisecond, l.race)
	}
	return func() {
		for _, l := range kinds {
			l.check()
		}
	}
}

// race takes a new lease, and renews it at the last moment for as long as that works.
func (l *leases) race(a *actor) {
	p := &lease{key: fmt.Sprintf("l%04d", len(l.all))}
	l.all = append(l.all, p)
	held, etag := l.write(p, a.anyDriver(), 1, 0, "")
	for write := history.WriteID(2); held.Outcome == history.OK && write <= 1+leaseRenewals; write++ {
		ends := held.Until
		if l.ttl {
			ends = held.Call + l.length
		}
		time.Sleep(ends - around(a.random, l.early) - time.Since(l.began))
		var reading sync.WaitGroup
		for range 2 {
			node, protocol, way := a.random.IntN(len(l.drivers)), a.random.IntN(2), a.random.IntN(len(leaseReads))
			reading.Go(func() {
				for time.Since(l.began) < ends+leaseRace {
					l.read(p, node, protocol, way)
					time.Sleep(time.Millisecond)
				}
			})
		}
		held, etag = l.write(p, a.anyDriver(), write, held.Write, etag)
		reading.Wait()
		if held.Outcome == history.OK {
			l.early = l.early * 2 / 3
		} else {
			l.early = min(l.early*3/2+time.Millisecond, l.length/4)
		}
		l.counts.add(renewals(held.Outcome, l.table), 1)
	}
	if a.random.IntN(2) == 0 {
		l.write(p, a.anyDriver(), 2+leaseRenewals, 0, "")
	}
	// Another node may lead these by now.
	for _, earlier := range l.all[max(0, len(l.all)-3):] {
		l.read(earlier, a.random.IntN(len(l.drivers)), a.random.IntN(2), a.random.IntN(len(leaseReads)))
	}
}

func renewals(outcome history.Outcome, table string) string {
	return fmt.Sprintf("renewals in %s (%s)", table, outcome)
}

func (l *leases) write(p *lease, d driver.Driver, write, ifMatch history.WriteID, etag client.ETag) (history.LeaseOp, client.ETag) {
	ctx, cancel := l.request()
	defer cancel()
	op := history.LeaseOp{Write: write, IfMatch: ifMatch, Call: time.Since(l.began)}
	change := driver.Op{Kind: driver.Insert, Entity: client.Entity{PartitionKey: p.key, RowKey: "r"}}
	if ifMatch != 0 {
		change.Kind, change.IfMatch = driver.Merge, etag
	}
	if change.Entity.Set("Write", int64(write)); l.ttl {
		op.Lifetime = l.length
	} else {
		op.Until = op.Call + l.length
		change.Entity.Set("Until", l.began.Add(op.Until))
	}
	etag, err := d.Write(ctx, l.table, change)
	op.Return, op.Outcome, op.Note = time.Since(l.began), outcomeOf(err), noteOf(d, err)
	p.record(op)
	return op, etag
}

var leaseReads = []string{"get", "page", "page by index", "backward page", "count"}

func (l *leases) read(p *lease, node, protocol, way int) {
	ctx, cancel := l.request()
	defer cancel()
	op, d := history.LeaseOp{Call: time.Since(l.began)}, l.drivers[node][protocol]
	found, err := l.find(ctx, p, node, d, leaseReads[way])
	op.Return, op.Outcome, op.Note = time.Since(l.began), outcomeOf(err), leaseReads[way]+" by "+noteOf(d, err)
	if len(found) > 0 {
		op.Saw = writeIn(found[0], "Write")
	} else if err == nil {
		op.Outcome = history.Missing
	}
	p.record(op)
}

func (l *leases) find(ctx context.Context, p *lease, node int, d driver.Driver, way string) ([]client.Entity, error) {
	q := client.Query{Filter: "PartitionKey eq " + client.Quote(p.key)}
	switch way {
	case "get":
		e, err := d.Get(ctx, l.table, p.key, "r")
		return []client.Entity{e}, err
	case "count":
		count, err := l.clients[node].Table(l.table).Count(ctx, q)
		return make([]client.Entity, count), err
	case "page by index":
		q.Filter += " and (Write eq 1L or Write eq 2L or Write eq 3L or Write eq 4L or Write eq 5L)"
	case "backward page":
		q.OrderBy = "RowKey desc"
	}
	return driver.All(ctx, d, l.table, q)
}

func (p *lease) record(op history.LeaseOp) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ops = append(p.ops, op)
}

func (l *leases) check() {
	for _, p := range l.all {
		slices.SortFunc(p.ops, func(a, b history.LeaseOp) int { return int(a.Call - b.Call) })
		slack, kind := leaseSlack, "leases on time"
		if l.clocksWrongBetween(p.ops[0].Call, p.ops[len(p.ops)-1].Call+requestTimeout) {
			slack, kind = history.AnyTime, "leases under wrong clocks"
		}
		if err := history.CheckLease(p.ops, slack, checkTimeout); err != nil {
			l.t.Errorf("%s of %s, with a slack of %v: %v\n%v", p.key, l.table, slack, err, p.ops)
		}
		l.counts.add(kind, 1)
	}
}
