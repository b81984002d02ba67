//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

// The checker's work can double with each operation that overlaps others, and one in doubt overlaps all that follow.
// So a few clients share a lane, which moves on to a fresh partition when its history is long or has some doubts.
const (
	contestedTable, rivalTable = "contested", "rival"
	// The last lane's rows are spread over three partitions of two tables, and it has transactions too.
	laneCount, spreadLane = 4, 3
	laneWriters           = 3
	maxOps                = 200
	maxDoubts             = 3
	// One write in so many deletes the partition.
	clearOdds = 25

	writePause   = 100 * time.Millisecond
	readPause    = 200 * time.Millisecond
	checkTimeout = time.Minute
)

var writeKinds = []driver.Kind{
	driver.Insert, driver.Insert, driver.Replace, driver.Replace, driver.Merge, driver.Delete, driver.InsertOrReplace, driver.InsertOrMerge,
}

// contest is the clients that fight over the rows of a few partitions.
type contest struct {
	*workload
	lastWrite atomic.Int64

	mu         sync.Mutex
	lanes      [laneCount]*partition
	partitions []*partition
}

// partition is the rows of one history. If they are spread, the last two are elsewhere.
type partition struct {
	key    string
	layout history.Layout
	number int
	ops    []history.Op
	doubts int
	// seen is the version of each row that some client last heard of, which is often out of date.
	seen [history.RowCount]version
}

func (p *partition) keyOf(row int) client.TableKey {
	key := client.TableKey{Table: contestedTable, PartitionKey: p.key, RowKey: strconv.Itoa(row)}
	switch {
	case row == int(p.layout):
		key.PartitionKey += "b"
	case row > int(p.layout):
		key.Table = rivalTable
	}
	return key
}

func (p *partition) rowsElsewhere() (rows []int) {
	for row := int(p.layout); row < history.RowCount; row++ {
		rows = append(rows, row)
	}
	return rows
}

type version struct {
	write history.WriteID
	etag  client.ETag
}

func startContest(w *workload) *contest {
	w.createTable(contestedTable, client.TableOptions{}, "Parity")
	w.createTable(rivalTable, client.TableOptions{})
	c := &contest{workload: w}
	for lane := range laneCount {
		// Writers keep to different nodes, so that some can go on when one node is cut off.
		for writer := range laneWriters {
			w.writeEvery(writePause, func(a *actor) {
				p := c.current(lane)
				switch node := (p.number + writer) % len(w.drivers); {
				case a.random.IntN(clearOdds) == 0:
					c.clear(p, writer, node)
				case lane == spreadLane && a.random.IntN(3) > 0:
					c.transact(a, p, writer, node)
				default:
					c.write(a, p, writer, pick(a.random, w.drivers[node]))
				}
			})
		}
		// Each node has readers that never wait for a write, so they are there to see any stale answer.
		for node, drivers := range w.drivers {
			w.every(readPause, func(a *actor) {
				if lane == spreadLane && a.random.IntN(3) == 0 {
					c.readTransaction(a, c.current(lane), laneWriters+node, node)
					return
				}
				row := pick(a.random, []int{pick(a.random, []int{wholePage, indexedPage, backwardPage}), a.random.IntN(history.RowCount)})
				_ = c.read(c.current(lane), laneWriters+node, pick(a.random, drivers), row) // A fault may stop any read.
			})
		}
	}
	return c
}

func (c *contest) current(lane int) *partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.lanes[lane]; p == nil || len(p.ops) >= maxOps || p.doubts >= maxDoubts {
		c.lanes[lane] = &partition{key: fmt.Sprintf("p%03d", len(c.partitions)), layout: history.OnePartition, number: len(c.partitions)}
		if lane == spreadLane {
			c.lanes[lane].layout = history.Spread
		}
		c.partitions = append(c.partitions, c.lanes[lane])
	}
	return c.lanes[lane]
}

func (c *contest) write(a *actor, p *partition, clientID int, d driver.Driver) {
	rows := a.random.Perm(int(p.layout))[:min(pick(a.random, []int{1, 1, 1, 2, 2, 3}), int(p.layout))]
	if len(rows) == 1 {
		rows[0] = a.random.IntN(history.RowCount)
	}
	op, request := c.compose(a, p, clientID, rows, writeKinds)
	ctx, cancel := c.request()
	defer cancel()
	etag, err := d.Write(ctx, p.keyOf(rows[0]).Table, request...)
	if op.Outcome, op.Note = outcomeOf(err), noteOf(d, err); err == nil {
		c.counts.add("writes", 1)
		c.counts.add("batches", min(1, len(request)-1))
	}
	c.recordWrite(p, op, etag, err)
}

// compose makes up a write to some rows, which is about to be sent.
func (c *contest) compose(a *actor, p *partition, clientID int, rows []int, kinds []driver.Kind) (op history.Op, request []driver.Op) {
	op = history.Op{Client: clientID, Write: history.WriteID(c.lastWrite.Add(1))}
	c.mu.Lock()
	seen := p.seen
	c.mu.Unlock()
	for _, row := range rows {
		change := history.Change{Kind: pick(a.random, kinds), Row: row}
		// Most changes are made to suit the row, or few batches would succeed.
		for a.random.IntN(8) > 0 && !suits(change.Kind, seen[row].write != 0) {
			change.Kind = pick(a.random, kinds)
		}
		key := p.keyOf(row)
		part := driver.Op{Kind: change.Kind, Entity: client.Entity{PartitionKey: key.PartitionKey, RowKey: key.RowKey}}
		if change.Kind.Conditional() {
			if part.IfMatch = client.AnyETag; seen[row].write != 0 && a.random.IntN(5) > 0 {
				change.IfMatch, part.IfMatch = seen[row].write, seen[row].etag
			}
		}
		part.Entity.Set("Parity", int32(op.Write%2))
		if part.Entity.Set("Write", int64(op.Write)); change.Replaces() {
			part.Entity.Set("Base", int64(op.Write))
		}
		op.Changes, request = append(op.Changes, change), append(request, part)
	}
	op.Call = time.Since(c.began)
	return op, request
}

func suits(kind driver.Kind, exists bool) bool {
	if exists {
		return kind != driver.Insert && kind != driver.CheckAbsent
	}
	return !kind.Conditional()
}

// recordWrite is for a write that has just returned, and has its Outcome.
func (c *contest) recordWrite(p *partition, op history.Op, etag client.ETag, err error) {
	op.Return, op.Culprit = time.Since(c.began), max(0, driver.Culprit(err))
	learned := make(map[int]version)
	switch op.Outcome {
	case history.OK:
		for _, change := range op.Changes {
			if change.Kind == driver.Delete {
				learned[change.Row] = version{}
			} else if change.Kind.Writes() {
				learned[change.Row], op.Stamp = version{op.Write, etag}, c.stampOf(etag)
			}
		}
	case history.Exists, history.Missing, history.Mismatch:
		c.counts.add("failed conditions", 1)
	case history.Refused, history.Unknown:
		c.counts.add("writes "+string(op.Outcome), 1)
	default:
		c.t.Errorf("no fault excuses this answer to %v in %s: %s", op, p.key, op.Note)
	}
	c.record(p, op, learned)
}

func (c *contest) clear(p *partition, clientID, node int) {
	ctx, cancel := c.request()
	defer cancel()
	op := history.Op{Client: clientID, Write: history.WriteID(c.lastWrite.Add(1)), Clears: true, Call: time.Since(c.began)}
	err := c.clients[node].Table(contestedTable).DeletePartition(ctx, p.key)
	op.Return, op.Outcome, op.Note = time.Since(c.began), outcomeOf(err), noteOf(c.drivers[node][1], err)
	learned := make(map[int]version)
	switch op.Outcome {
	case history.OK:
		for row := range int(p.layout) {
			learned[row] = version{}
		}
		c.counts.add("partition deletions", 1)
	case history.Refused, history.Unknown:
		c.counts.add("writes "+string(op.Outcome), 1)
	default:
		c.t.Errorf("no fault excuses this answer to %v in %s: %s", op, p.key, op.Note)
	}
	c.record(p, op, learned)
}

// A read takes one of these, rather than a row's number, to read all the rows of the partition.
const (
	wholePage = -1 - iota
	indexedPage
	backwardPage
)

// page returns the rows in the order of their keys, however it read them.
func (c *contest) page(ctx context.Context, p *partition, d driver.Driver, way int) (client.Page, error) {
	q := client.Query{Filter: "PartitionKey eq " + client.Quote(p.key), Explain: new(client.Stats)}
	switch way {
	case indexedPage:
		// Only equality takes an index in so small a partition. Half of the writes move their rows' entries.
		q.Filter += " and (Parity eq 0 or Parity eq 1)"
	case backwardPage:
		q.OrderBy = "RowKey desc"
	}
	page, err := d.Query(ctx, contestedTable, q)
	if c.countPlans(q.Explain); way == backwardPage {
		slices.Reverse(page.Entities)
	}
	return page, err
}

// read returns an error if it learned nothing.
func (c *contest) read(p *partition, clientID int, d driver.Driver, row int) (err error) {
	ctx, cancel := c.request()
	defer cancel()
	op := history.Op{Client: clientID, Call: time.Since(c.began), Outcome: history.OK}
	var page client.Page
	kind := "pages"
	if row < 0 {
		page, err = c.page(ctx, p, d, row)
		for row := range int(p.layout) {
			op.Saw = append(op.Saw, history.Sighting{Row: row})
		}
	} else {
		var e client.Entity
		key := p.keyOf(row)
		if e, err = d.Get(ctx, key.Table, key.PartitionKey, key.RowKey); err == nil {
			page.Entities = []client.Entity{e}
		} else if outcomeOf(err) == history.Missing {
			err = nil
		}
		op.Saw, kind = []history.Sighting{{Row: row}}, "point reads"
	}
	return c.recordRead(p, op, kind, d, page, err)
}

// recordRead is for a read that has just returned. Its page has those of the rows in op.Saw that were found, in that order.
func (c *contest) recordRead(p *partition, op history.Op, kind string, d driver.Driver, page client.Page, err error) error {
	op.Return, op.Note = time.Since(c.began), noteOf(d, err)
	if outcome := outcomeOf(err); err != nil {
		if outcome != history.Refused && outcome != history.Unknown {
			c.t.Errorf("no fault excuses this answer to a read of %s: %s", p.key, op.Note)
		}
		return err
	}

	learned := make(map[int]version)
	for i := range op.Saw {
		s := &op.Saw[i]
		learned[s.Row] = version{}
		if key := p.keyOf(s.Row); len(page.Entities) > 0 && page.Entities[0].PartitionKey == key.PartitionKey && page.Entities[0].RowKey == key.RowKey {
			e := page.Entities[0]
			s.Found, s.Stamp, page.Entities = history.Row{Write: writeIn(e, "Write"), Base: writeIn(e, "Base")}, c.stampOf(e.ETag), page.Entities[1:]
			learned[s.Row] = version{s.Found.Write, e.ETag}
		}
	}
	if len(page.Entities) > 0 || page.Next != "" {
		c.t.Errorf("a read of %s by %v has rows out of order, or is unfinished: %+v", p.key, d, page)
	}
	c.counts.add(kind, 1)
	c.record(p, op, learned)
	return nil
}

func writeIn(e client.Entity, property string) history.WriteID {
	number, _ := e.Get(property).(int64)
	return history.WriteID(number)
}

func noteOf(d driver.Driver, err error) string {
	if err == nil {
		return d.String()
	}
	return fmt.Sprintf("%v: %.200v", d, err)
}

func (w *workload) stampOf(etag client.ETag) time.Time {
	ticks, err := entity.ParseIfMatch(string(etag))
	if ticks == nil {
		w.t.Errorf("the ETag %q holds no time: %v", etag, err)
		return time.Time{}
	}
	return ticks.Time()
}

func (c *contest) record(p *partition, op history.Op, learned map[int]version) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.ops = append(p.ops, op); op.Outcome == history.Unknown {
		p.doubts++
	}
	for row, v := range learned {
		p.seen[row] = v
	}
}

// check judges every partition's history. The clients must have stopped.
func (c *contest) check() {
	for _, p := range c.partitions {
		if err := history.Check(p.layout, p.ops, checkTimeout); err != nil {
			picture := c.evidencePath(p.key + ".html")
			c.t.Errorf("partition %s: %v; see %s", p.key, err, picture)
			must.OK(c.t, history.Visualize(p.layout, p.ops, checkTimeout, picture))
		}
	}
}

// keep writes each partition's history, with one operation on each line, if the test has failed.
func (c *contest) keep() {
	if !c.t.Failed() {
		return
	}
	for _, p := range c.partitions {
		var lines []byte
		for _, op := range slices.SortedFunc(slices.Values(p.ops), func(a, b history.Op) int { return int(a.Call - b.Call) }) {
			line, err := json.Marshal(op)
			must.OK(c.t, err)
			lines = append(append(lines, line...), '\n')
		}
		must.OK(c.t, os.WriteFile(c.evidencePath(p.key+".jsonl"), lines, 0o644))
	}
}
