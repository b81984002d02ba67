package inprocess

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/test/must"
)

func (c *cluster) keepHistory(length time.Duration) {
	c.t.Helper()
	must.OK(c.t, c.router.SetHistory(c.t.Context(), account, tableName, length))
}

func (c *cluster) history() router.History {
	c.t.Helper()
	h, err := c.router.History(c.t.Context(), account, tableName)
	must.OK(c.t, err)
	return h
}

// stamp makes a write that has to succeed, and returns its time.
func (c *cluster) stamp(ops ...entity.Op) entity.Ticks {
	c.t.Helper()
	at, err := c.router.Write(c.t.Context(), account, tableName, ops)
	must.OK(c.t, err)
	return at
}

func (c *cluster) changes(q router.FeedQuery) (router.FeedPage, error) {
	return c.router.Changes(c.t.Context(), account, tableName, q)
}

// spell tells apart the values that these tests write, whose first property is a number.
func spell(e *entity.Entity) string {
	if e == nil {
		return "nothing"
	}
	return fmt.Sprintf("%s@%d=%d+%d", nameOf(*e), e.Timestamp, e.Properties[0].Value.Int(), len(e.Properties))
}

func spellAll(entities []entity.Entity) (texts []string) {
	for _, e := range entities {
		texts = append(texts, spell(&e))
	}
	slices.Sort(texts)
	return texts
}

func keyOf(change router.Change) string { return change.PartitionKey + "/" + change.RowKey }

// outline gives each change's kind, key and new number.
func outline(changes []router.Change) (texts []string) {
	for _, change := range changes {
		text := fmt.Sprint(change.Kind, " ", keyOf(change))
		if change.New != nil {
			text += fmt.Sprint("=", change.New.Properties[0].Value.Int())
		}
		texts = append(texts, text)
	}
	return texts
}

func spellChanges(changes []router.Change) (texts []string) {
	for _, change := range changes {
		texts = append(texts, fmt.Sprint(change.Time, change.Kind, spell(change.Old), spell(change.New)))
	}
	return texts
}

// mirror rebuilds a table from its feed, and checks each change against those before it.
type mirror struct {
	c       *cluster
	table   string
	q       router.FeedQuery
	changes []router.Change
	rows    map[string]*entity.Entity
	through entity.Ticks
}

func (c *cluster) mirror(q router.FeedQuery) *mirror {
	return &mirror{c: c, table: tableName, q: q, rows: map[string]*entity.Entity{}}
}

func (m *mirror) step(ctx context.Context) (router.FeedPage, error) {
	page, err := m.c.router.Changes(ctx, account, m.table, m.q)
	if err != nil {
		return page, err
	}
	for _, change := range page.Changes {
		key, n := keyOf(change), len(m.changes)
		switch {
		case change.Time <= m.through || n > 0 && change.Time < m.changes[n-1].Time:
			m.c.t.Errorf("the change to %s at %v is out of order", key, change.Time)
		case spell(change.Old) != spell(m.rows[key]):
			m.c.t.Errorf("the %v at %v is from %s, but the feed had left %s", change.Kind, change.Time, spell(change.Old), spell(m.rows[key]))
		case (change.Old == nil) != (change.Kind == entity.Inserted), (change.New == nil) != (change.Kind == entity.Deleted || change.Kind == entity.Expired):
			m.c.t.Errorf("a %v is from %s to %s", change.Kind, spell(change.Old), spell(change.New))
		}
		m.changes, m.rows[key] = append(m.changes, change), change.New
	}
	m.q.Cursor, m.through = page.Cursor, page.Through
	return page, nil
}

// catchUp reads all that has been acknowledged, and returns what of it is new.
func (m *mirror) catchUp() []router.Change {
	m.c.t.Helper()
	had := len(m.changes)
	ctx, cancel := context.WithTimeout(m.c.t.Context(), must.Timeout)
	defer cancel()
	page, err := m.step(ctx)
	for head := page.Head; err == nil && m.through < head; {
		_, err = m.step(ctx)
	}
	must.OK(m.c.t, err)
	return m.changes[had:]
}

// follow reads on in the background until stop is called.
func (m *mirror) follow() (stop func()) {
	ctx, cancel := context.WithCancel(m.c.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		m.q.Wait = router.MaxFeedWait
		defer func() { m.q.Wait = 0 }()
		for ctx.Err() == nil {
			if _, err := m.step(ctx); err != nil && ctx.Err() == nil && !errcode.Is(err, errcode.ServerBusy) {
				m.c.t.Errorf("a following reader got %v", err)
				return
			}
		}
	})
	m.c.t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// asOf returns the table as the changes up to a time leave it.
func (m *mirror) asOf(at entity.Ticks) []string {
	rows := map[string]entity.Entity{}
	for _, change := range m.changes {
		if change.Time > at {
			break
		}
		if delete(rows, keyOf(change)); change.New != nil {
			rows[keyOf(change)] = *change.New
		}
	}
	return spellAll(slices.Collect(maps.Values(rows)))
}

// checkPast compares the feed with reads as of some of its changes, and of the moments just before them.
func (m *mirror) checkPast(samples int) {
	m.c.t.Helper()
	for i := 0; i < len(m.changes); i += 1 + len(m.changes)/samples {
		for _, at := range []entity.Ticks{m.changes[i].Time - 1, m.changes[i].Time} {
			want := m.asOf(at)
			must.Equal(m.c.t, spellAll(m.c.all(router.Query{AsOf: &at, PageSize: 40})), want)
			tally, err := m.c.router.Count(m.c.t.Context(), account, tableName, router.Query{AsOf: &at}, "")
			must.OK(m.c.t, err)
			must.Equal(m.c.t, int(tally.Count), len(want))
		}
	}
}

// churn changes a few entities over and over, in every way, and remembers the writes that were acknowledged.
type churn struct {
	c      *cluster
	stop   func()
	writes atomic.Int64
	// acked has a key and a time for each operation.
	acked sync.Map
}

func (c *cluster) startChurn() *churn {
	must.OK(c.t, c.router.SetExpiry(c.t.Context(), account, tableName, 0, "Until"))
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	w := &churn{c: c, stop: func() { cancel(); running.Wait() }}
	for writer := range uint64(3) {
		random := rand.New(rand.NewPCG(writer, 0))
		running.Go(func() {
			for wait.Pause(ctx, 5*time.Millisecond) {
				w.write(random)
			}
		})
	}
	c.t.Cleanup(running.Wait)
	return w
}

func (w *churn) write(random *rand.Rand) {
	ctx, partitionKey := w.c.t.Context(), fmt.Sprint("p", random.IntN(16))
	if random.IntN(20) == 0 {
		_ = w.c.router.DeletePartition(ctx, account, tableName, partitionKey) // The feed is compared with the table.
		return
	}
	var ops []entity.Op
	for _, row := range random.Perm(5)[:1+random.IntN(3)] {
		next := op(oneOf(random, entity.InsertOrReplace, entity.InsertOrReplace, entity.InsertOrMerge, entity.Delete), partitionKey, fmt.Sprint(row), random.IntN(1e9))
		if random.IntN(4) == 0 {
			until := time.Now().Add(time.Duration(random.IntN(100)-20) * time.Millisecond)
			next.Entity.Properties = append(next.Entity.Properties, entity.Property{Name: "Until", Value: entity.DateTime(entity.TicksOf(until))})
		}
		ops = append(ops, next)
	}
	if at, err := w.c.router.Write(ctx, account, tableName, ops); err == nil {
		for _, done := range ops {
			w.acked.Store(fmt.Sprint(nameOf(done.Entity), " at ", at), true)
		}
		w.writes.Add(1)
	}
}

func (w *churn) await(writes int64) {
	w.c.t.Helper()
	target := w.writes.Load() + writes
	must.Await(w.c.t, "writes succeed", func() bool { return w.writes.Load() >= target })
}

// check ends the churn, and compares a mirror with what was acknowledged, with the table, and with a new mirror.
func (w *churn) check(m *mirror) {
	t := w.c.t
	t.Helper()
	w.stop()
	// Nothing expires after this, so the table and its feed stand still.
	must.OK(t, w.c.router.SetExpiry(t.Context(), account, tableName, 0, ""))
	m.catchUp()
	kinds := map[entity.ChangeKind]bool{}
	for _, change := range m.changes {
		kinds[change.Kind] = true
		w.acked.Delete(fmt.Sprint(keyOf(change), " at ", change.Time))
	}
	for missing := range w.acked.Range {
		t.Errorf("the feed lacks the write of %s", missing)
	}
	must.Equal(t, kinds, map[entity.ChangeKind]bool{entity.Inserted: true, entity.Updated: true, entity.Deleted: true, entity.Expired: true})
	must.Equal(t, m.asOf(m.through), spellAll(w.c.all(router.Query{})))
	must.Equal(t, spellChanges(w.c.mirror(router.FeedQuery{}).catchUp()), spellChanges(m.changes))
	m.checkPast(15)
	w.c.verify()
}
