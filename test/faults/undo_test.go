//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
)

// movedTable goes from name to name, by renames, and by deletions that are undone. No name is used twice, so a try in
// doubt that lands late finds nothing to do.
type movedTable struct {
	*actor
	names int
	// rows is what it had when it was last read, with the ETags.
	rows []client.Entity
}

func startMoves(w *workload) {
	m := new(movedTable)
	w.writeEvery(300*time.Millisecond, func(a *actor) {
		m.actor, m.names, m.rows = a, m.names+1, nil
		outcome, doubted := a.insist(func(ctx context.Context, d driver.Driver) error { return d.CreateTable(ctx, m.name(0)) })
		// A try in doubt could make the table again after it has moved.
		for ok := !doubted && a.expect("making "+m.name(0), outcome, history.OK); ok && m.move(); {
			ok = a.pause(500 * time.Millisecond)
		}
	})
}

func (m *movedTable) name(ahead int) string { return fmt.Sprint("moved", m.names+ahead) }

// do insists on a request, which may find the table gone only if a try was in doubt.
func (m *movedTable) do(what string, request func(context.Context, *client.Client) error) bool {
	outcome, doubted := m.insist(func(ctx context.Context, _ driver.Driver) error { return request(ctx, pick(m.random, m.clients)) })
	return doubted && outcome == noTable || m.expect(what+" "+m.name(0), outcome, history.OK)
}

func (m *movedTable) move() bool {
	from, to := m.name(0), m.name(1)
	ok, doubted := m.write(from, driver.Op{Kind: driver.InsertOrReplace, Entity: client.Entity{PartitionKey: fmt.Sprint("p", m.random.IntN(8))}})
	if ok {
		m.rows, ok = m.all(from, client.Query{})
	}
	if !ok {
		return false
	}
	kind := []string{"renames", "undeletions"}[m.names%2]
	if kind == "renames" {
		ok = m.do("renaming", func(ctx context.Context, c *client.Client) error { return c.RenameTable(ctx, from, to) })
	} else {
		ok = m.deleteAndUndelete(from, to)
	}
	// Even a move that is given up has used the name.
	if m.names++; !ok {
		return false
	}
	var found []client.Entity
	query := func(table string) history.Outcome {
		outcome, _ := m.insist(func(ctx context.Context, d driver.Driver) (err error) {
			found, err = driver.All(ctx, d, table, client.Query{})
			return err
		})
		return outcome
	}
	if !m.expect("a query of the old name "+from, query(from), noTable) {
		return false
	}
	if outcome := query(to); outcome == noTable && kind == "undeletions" && m.diskWasLow.Load() || !m.expect("a query of the new name "+to, outcome, history.OK) {
		return false
	}
	if diff := cmp.Diff(m.rows, found); !doubted && diff != "" {
		m.t.Errorf("at %v, %s is not as %s was (-want +got):\n%s", time.Since(m.began), to, from, diff)
	}
	m.counts.add(kind, 1)
	// A write in doubt could change an ETag during any later move.
	return m.expectRows(to, m.rows, found) && !doubted
}

func (m *movedTable) deleteAndUndelete(from, to string) bool {
	return m.do("deleting", func(ctx context.Context, c *client.Client) error { return c.DeleteTable(ctx, from) }) &&
		m.do("undeleting", func(ctx context.Context, c *client.Client) error {
			_, err := c.UndeleteTable(ctx, from, client.UndeleteOptions{As: to})
			if outcomeOf(err) == noTable && m.diskWasLow.Load() {
				return nil
			}
			return err
		})
}
