// Package ledger writes to a table while faults happen, keeps every answer, and then checks the table against them.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
)

// Outcome is what a client was told about a write.
type Outcome string

// The outcomes.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused"
	Unknown      Outcome = "in doubt"
)

// Partitions is how many partitions the writes go round. A run of so many reaches every range of a small cluster.
const Partitions = 64

// Ledger is the record of the writes to one table. It is safe for concurrent use.
type Ledger struct {
	// Padding is how many bytes of text each entity carries.
	Padding int
	// Pause is how long a Writer rests after each write.
	Pause time.Duration

	t      testing.TB
	table  string
	serial atomic.Int64

	mu      sync.Mutex
	entries []entry
}

type entry struct {
	entities []client.Entity
	outcome  Outcome
	err      error
}

// New makes a table and its ledger.
func New(t testing.TB, d driver.Driver, table string) *Ledger {
	t.Helper()
	if err := d.CreateTable(t.Context(), table); err != nil {
		t.Fatalf("create the table %s by %v: %v", table, d, err)
	}
	return &Ledger{t: t, table: table, Padding: 100}
}

// Write inserts new entities, alone or as a batch, and records the answer.
func (l *Ledger) Write(ctx context.Context, d driver.Driver) (Outcome, error) {
	written := l.write(ctx, d)
	return written.outcome, written.err
}

func (l *Ledger) write(ctx context.Context, d driver.Driver) entry {
	serial := l.serial.Add(1)
	ops := make([]driver.Op, 1+serial%3*2)
	for i := range ops {
		ops[i] = driver.Op{Kind: driver.Insert, Entity: client.Entity{
			PartitionKey: fmt.Sprintf("p%02d", serial%Partitions),
			RowKey:       fmt.Sprintf("%08d-%d", serial, i),
			Properties:   []client.Property{{Name: "Serial", Value: serial}, {Name: "Padding", Value: strings.Repeat("x", l.Padding)}},
		}}
	}
	etag, err := d.Write(ctx, l.table, ops...)
	written := entry{outcome: l.outcomeOf(err), err: err}
	for _, op := range ops {
		op.Entity.ETag = etag
		written.entities = append(written.entities, op.Entity)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, written)
	return written
}

func (l *Ledger) outcomeOf(err error) Outcome {
	refusal, answered := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		return Acknowledged
	case errors.Is(err, client.ErrUnavailable) || answered && refusal.Code == "ServerBusy":
		return Refused
	case answered && refusal.Code != "OperationTimedOut":
		// Every key is new, so a conflict could only be with the write's own first try.
		l.t.Errorf("no fault excuses this answer to an insert: %v", err)
	}
	return Unknown
}

// MustWrite makes so many writes, one after another, and fails the test unless all are acknowledged.
func (l *Ledger) MustWrite(d driver.Driver, count int) {
	l.t.Helper()
	for range count {
		if _, err := l.Write(l.t.Context(), d); err != nil {
			l.t.Fatalf("write by %v: %v", d, err)
		}
	}
}

// Verify reads the whole table. Acknowledged writes must be there, with the ETags that they were given;
// refused ones must not; those in doubt must be whole or absent. No write may be in progress.
func (l *Ledger) Verify(d driver.Driver) {
	l.t.Helper()
	entities, err := driver.All(l.t.Context(), d, l.table, client.Query{})
	if err != nil {
		l.t.Fatalf("read the table by %v: %v", d, err)
	}
	stored := map[string][]client.Entity{}
	for _, e := range entities {
		stored[writeOf(e)] = append(stored[writeOf(e)], e)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, written := range l.entries {
		id := writeOf(written.entities[0])
		if diff := driver.Diff(written.expected(stored[id]), stored[id]); diff != "" {
			l.t.Fatalf("write %s was %s (error: %v), but by %v (-want +got):\n%s", id, written.outcome, written.err, d, diff)
		}
		delete(stored, id)
	}
	for id := range stored {
		l.t.Fatalf("%v shows the write %s, which was never made", d, id)
	}
}

func writeOf(e client.Entity) string {
	serial, _, _ := strings.Cut(e.RowKey, "-")
	return serial
}

func (e entry) expected(found []client.Entity) []client.Entity {
	if e.outcome == Refused || e.outcome == Unknown && len(found) == 0 {
		return nil
	}
	want := slices.Clone(e.entities)
	if e.outcome == Unknown {
		for i := range want {
			want[i].ETag = found[0].ETag
		}
	}
	return want
}
