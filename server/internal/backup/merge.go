package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"trestle/proto/keys"
)

// A chain is restored by merging it, not by replaying it. Every write then carries an entity's final value, so a write
// that was given up on can arrive late without harm, and a restore can be resumed or run twice at once.

// merged is the entities of some of a backup's tables: the full backup's, under all the later changes.
type merged struct {
	full    *Backup
	layouts map[uint64]keys.Table
	// changes is nil if the full backup is all.
	changes *sorter
	expiry  expiryRules
}

// piece is some of those entities. A full backup's parts have the first numbers. The changes follow, numbered by
// their slots, so that a number means the same whichever tables are being restored.
type piece struct {
	name   string
	number int
	// done is how many numbers are over, once this piece is.
	done int
	span keys.Span
	runs []run
}

// merge reads and sorts the changes to some tables. The caller must close the result.
func (b *Backup) merge(ctx context.Context, tables []Table) (m *merged, err error) {
	chain := b.chain()
	m = &merged{full: chain[0], layouts: make(map[uint64]keys.Table)}
	for _, table := range tables {
		m.layouts[table.ID] = keys.TableOf(table.Record.Value.Layout)
	}
	if len(chain) == 1 && b.replay == nil {
		return m, nil
	}
	m.changes = newSorter(sortBytes)
	for _, later := range chain[1:] {
		if err == nil {
			err = m.addChanges(ctx, later)
		}
	}
	if err == nil && b.replay != nil {
		m.expiry, err = b.replay.apply(ctx, b.identities, func(key, value []byte) error {
			if _, wanted := m.layouts[keys.TableID(key)]; !wanted {
				return nil
			}
			return m.changes.add(key, value)
		})
	}
	if err != nil {
		m.close()
		return nil, err
	}
	m.changes.finish()
	return m, nil
}

func (m *merged) close() {
	if m.changes != nil {
		m.changes.close()
	}
}

func (m *merged) addChanges(ctx context.Context, b *Backup) error {
	return b.eachPart(ctx, func(id uint64, _ int) bool { return m.has(id) }, func(p piece) error {
		for _, r := range p.runs {
			if err := m.eachRow(p, r, m.changes.add); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *merged) has(id uint64) bool {
	_, has := m.layouts[id]
	return has
}

func (m *merged) eachRow(p piece, r run, visit func(key, value []byte) error) error {
	layout := m.layouts[r.tableID]
	err := eachPair(r.rows, func(position, value []byte) error { return visit(layout.Key(position), value) })
	if errors.Is(err, errHalfPair) {
		return damaged("%s: %v", p.name, err)
	}
	return err
}

// eachPiece visits, in order, the entities of each table and number that are needed.
func (m *merged) eachPiece(ctx context.Context, needed func(id uint64, number int) bool, visit func(piece) error) error {
	needs := func(id uint64, number int) bool { return m.has(id) && needed(id, number) }
	if m.changes == nil {
		return m.full.eachPart(ctx, needs, visit)
	}
	changed := m.changes.from(nil)
	err := m.full.eachPart(ctx, needs, func(p piece) error {
		for i, r := range p.runs {
			// The rows that stay move up in place.
			p.runs[i] = run{tableID: r.tableID, rows: r.rows[:0]}
			err := m.eachRow(p, r, func(key, value []byte) error {
				err := changed.until(key, func(_, _ []byte) error { return nil })
				if _, replaced := changed.take(key); !replaced && !m.expiry.hasExpired(key, value) {
					p.runs[i].add(key, value)
				}
				return err
			})
			if err = cmp.Or(err, changed.err); err != nil {
				return err
			}
		}
		p.runs = slices.DeleteFunc(p.runs, func(r run) bool { return r.entities == 0 })
		return visit(p)
	})
	if err != nil {
		return err
	}
	return m.eachChangedPiece(ctx, needs, visit)
}

func (m *merged) eachChangedPiece(ctx context.Context, needs func(id uint64, number int) bool, visit func(piece) error) error {
	first, size := len(m.full.parts()), 0
	next := piece{name: "the changes since backup " + m.full.ID, span: keys.AllEntities()}
	flush := func(done int) error {
		full := next
		if full.done, next.runs, size = done, nil, 0; len(full.runs) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		return visit(full)
	}
	err := m.changes.each(func(key, value []byte) (err error) {
		number := first + int(key[1])
		if len(value) == 0 || !needs(keys.TableID(key), number) || m.expiry.hasExpired(key, value) {
			return nil
		}
		if number != next.number || size >= defaultPartBytes {
			err = flush(number)
		}
		if len(next.runs) == 0 || !next.runs[len(next.runs)-1].takes(key) {
			next.runs = append(next.runs, run{})
		}
		next.number, size = number, size+len(key)+len(value)
		next.runs[len(next.runs)-1].add(key, value)
		return err
	})
	if err != nil {
		return err
	}
	return flush(next.number + 1)
}
