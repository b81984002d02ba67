//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/driver"
	"trestle/test/internal/history"
)

const (
	livesOfATable = 3
	rowsInALife   = 4

	noTable history.Outcome = "TableNotFound"
)

// startDeletions makes, fills and deletes tables, each a few times under one name.
func startDeletions(w *workload) {
	names := 0
	w.writeEvery(200*time.Millisecond, func(a *actor) {
		names++
		table := &recreatedTable{actor: a, name: fmt.Sprint("recreated", names), deleted: make(map[string]bool)}
		for life := 0; life < livesOfATable && table.live(life); life++ {
			a.counts.add("table deletions", 1)
		}
	})
}

// startTruncations fills and truncates a table until a try is in doubt, and then moves on to another.
func startTruncations(w *workload) {
	names := 0
	w.writeEvery(200*time.Millisecond, func(a *actor) {
		names++
		table := &recreatedTable{actor: a, name: fmt.Sprint("truncated", names), deleted: make(map[string]bool)}
		ok := table.change(driver.Driver.CreateTable, "TableAlreadyExists")
		for round := 0; ok; round++ {
			ok = table.fill(fmt.Sprint("round", round)) && table.truncate() && a.pause(500*time.Millisecond)
		}
	})
}

// recreatedTable allows for requests in doubt, which may land in any later life of the table.
type recreatedTable struct {
	*actor
	name string
	// deleted has the rows that were written, with no try left in doubt, before a deletion or truncation that has ended.
	deleted map[string]bool
	// certain has those that the next one will delete.
	certain []string
	// inDoubt is set once the making or deleting of the table has been in doubt.
	inDoubt bool
}

func (m *recreatedTable) live(life int) bool {
	if !m.change(driver.Driver.CreateTable, "TableAlreadyExists") || !m.holds(nil) {
		return false
	}
	if !m.fill(fmt.Sprint("life", life)) || !m.change(driver.Driver.DeleteTable, noTable, history.Missing) {
		return false
	}
	if m.noteDeletion(); m.inDoubt {
		return true
	}
	outcome, _ := m.insist(func(ctx context.Context, d driver.Driver) error {
		_, err := d.Query(ctx, m.name, client.Query{})
		return err
	})
	return m.expect("a query of the deleted table "+m.name, outcome, noTable)
}

func (m *recreatedTable) fill(rowKey string) bool {
	var written []string
	for i := range rowsInALife {
		e := client.Entity{PartitionKey: fmt.Sprint("p", i), RowKey: rowKey}
		outcome, doubted := m.insist(func(ctx context.Context, d driver.Driver) error {
			_, err := d.Write(ctx, m.name, driver.Op{Kind: driver.InsertOrReplace, Entity: e})
			return err
		})
		if !m.expectTable("a write to "+m.name, outcome) {
			return false
		}
		if written = append(written, keyOf(e)); !doubted {
			m.certain = append(m.certain, keyOf(e))
		}
	}
	return m.holds(written)
}

func (m *recreatedTable) noteDeletion() {
	for _, key := range m.certain {
		m.deleted[key] = true
	}
	m.certain = nil
}

// truncate returns false if a try is in doubt, since that could take any later row.
func (m *recreatedTable) truncate() bool {
	outcome, doubted := m.insist(func(context.Context, driver.Driver) error {
		// Each try goes to every range three times.
		ctx, cancel := context.WithTimeout(m.stopping, 4*requestTimeout)
		defer cancel()
		var reading sync.WaitGroup
		defer reading.Wait()
		d, pause := m.anyDriver(), around(m.random, 20*time.Millisecond)
		reading.Go(func() { wait.Pause(ctx, pause); m.expectAllOrNone(d) })
		return m.anyTable(m.name).Truncate(ctx)
	})
	if !m.expectTable("truncating "+m.name, outcome) {
		return false
	}
	m.noteDeletion()
	m.counts.add("truncations", 1)
	return m.holds(nil) && !doubted
}

// expectAllOrNone reads a page of a table that is being truncated.
func (m *recreatedTable) expectAllOrNone(d driver.Driver) {
	ctx, cancel := m.request()
	defer cancel()
	page, err := d.Query(ctx, m.name, client.Query{})
	if !m.expect("a query of "+m.name+" during its truncation", outcomeOf(err), history.OK, history.Refused) || err != nil || page.Next != "" {
		return
	}
	left := slices.DeleteFunc(page.Entities, func(e client.Entity) bool { return !slices.Contains(m.certain, keyOf(e)) })
	if len(left) != 0 && len(left) != len(m.certain) {
		m.t.Errorf("at %v, %s was half truncated: of %v it had %v", time.Since(m.began), m.name, m.certain, spelled(left...))
	}
}

// change makes or deletes the table. It may find that done already only if some earlier try is in doubt.
func (m *recreatedTable) change(do func(driver.Driver, context.Context, string) error, alreadyDone ...history.Outcome) bool {
	outcome, doubted := m.insist(func(ctx context.Context, d driver.Driver) error { return do(d, ctx, m.name) })
	if m.inDoubt = m.inDoubt || doubted; !m.inDoubt {
		alreadyDone = nil
	}
	return m.expect("making or deleting "+m.name, outcome, append(alreadyDone, history.OK)...)
}

func (m *recreatedTable) expectTable(what string, outcome history.Outcome) bool {
	return (!m.inDoubt || outcome != noTable) && m.expect(what, outcome, history.OK)
}

// holds checks that the table has the given rows, and none from an earlier life.
func (m *recreatedTable) holds(want []string) bool {
	var entities []client.Entity
	outcome, _ := m.insist(func(ctx context.Context, d driver.Driver) (err error) {
		entities, err = driver.All(ctx, d, m.name, client.Query{})
		return err
	})
	if !m.expectTable("a query of "+m.name, outcome) {
		return false
	}
	found := make(map[string]bool)
	for _, e := range entities {
		if found[keyOf(e)] = true; m.deleted[keyOf(e)] {
			m.t.Errorf("at %v, %s shows %s from before it was deleted", time.Since(m.began), m.name, keyOf(e))
		}
	}
	for _, key := range want {
		if !found[key] && !m.inDoubt {
			m.t.Errorf("at %v, %s lacks %s", time.Since(m.began), m.name, key)
		}
	}
	return true
}
