//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/faults/history"
)

const (
	livesOfATable = 3
	rowsInALife   = 4

	noTable history.Outcome = "TableNotFound"
)

// startDeletions makes, fills and deletes tables, each a few times under one name.
func startDeletions(w *workload) {
	names := 0
	w.every(200*time.Millisecond, func(a *actor) {
		names++
		table := &mortalTable{actor: a, name: fmt.Sprint("mortal", names), buried: make(map[string]bool)}
		for life := 0; life < livesOfATable && table.live(life); life++ {
			a.counts.add("table deletions", 1)
		}
	})
}

// mortalTable allows for requests in doubt, which may land in any later life of the table.
type mortalTable struct {
	*actor
	name string
	// buried has the rows that were written, with no try left in doubt, before a deletion that has ended.
	buried map[string]bool
	// haunted is set once the making or deleting of the table has been in doubt.
	haunted bool
}

func (m *mortalTable) live(life int) bool {
	if !m.change(driver.Driver.CreateTable, "TableAlreadyExists") || !m.holds(nil) {
		return false
	}
	var written, certain []string
	for i := range rowsInALife {
		e := client.Entity{PartitionKey: fmt.Sprint("p", i), RowKey: fmt.Sprint("life", life)}
		outcome, doubted := m.insist(func(ctx context.Context, d driver.Driver) error {
			_, err := d.Write(ctx, m.name, driver.Op{Kind: driver.InsertOrReplace, Entity: e})
			return err
		})
		if !m.expectTable("a write to "+m.name, outcome) {
			return false
		}
		if written = append(written, keyOf(e)); !doubted {
			certain = append(certain, keyOf(e))
		}
	}
	if !m.holds(written) || !m.change(driver.Driver.DeleteTable, noTable, history.Missing) {
		return false
	}
	for _, key := range certain {
		m.buried[key] = true
	}
	if m.haunted {
		return true
	}
	outcome, _ := m.insist(func(ctx context.Context, d driver.Driver) error {
		_, err := d.Query(ctx, m.name, client.Query{})
		return err
	})
	return m.expect("a query of the deleted table "+m.name, outcome, noTable)
}

// change makes or deletes the table. It may find that done already only if some earlier try is in doubt.
func (m *mortalTable) change(do func(driver.Driver, context.Context, string) error, alreadyDone ...history.Outcome) bool {
	outcome, doubted := m.insist(func(ctx context.Context, d driver.Driver) error { return do(d, ctx, m.name) })
	if m.haunted = m.haunted || doubted; !m.haunted {
		alreadyDone = nil
	}
	return m.expect("making or deleting "+m.name, outcome, append(alreadyDone, history.OK)...)
}

func (m *mortalTable) expectTable(what string, outcome history.Outcome) bool {
	return (!m.haunted || outcome != noTable) && m.expect(what, outcome, history.OK)
}

// holds checks that the table has the given rows, and none from an earlier life.
func (m *mortalTable) holds(want []string) bool {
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
		if found[keyOf(e)] = true; m.buried[keyOf(e)] {
			m.t.Errorf("at %v, %s shows %s from before it was deleted", time.Since(m.began), m.name, keyOf(e))
		}
	}
	for _, key := range want {
		if !found[key] && !m.haunted {
			m.t.Errorf("at %v, %s lacks %s", time.Since(m.began), m.name, key)
		}
	}
	return true
}
