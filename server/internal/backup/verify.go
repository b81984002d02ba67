package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

const filesAtOnce = 4

// Verify reads every file of the backup's chain, and decodes every entity. If the backup was opened with identities, it
// also decrypts the account keys. Of a locked backup it can only compare the files with their checksums.
func (b *Backup) Verify(ctx context.Context, progress *Progress) error {
	for _, link := range b.chain() {
		files := slices.Clone(link.Index)
		if link.IsLocked() {
			files = append(files, link.files()...)
		} else if link.Keys != nil {
			files = append(files, *link.Keys)
		}
		if err := link.checkFiles(ctx, files); err != nil {
			return err
		}
	}
	if b.IsLocked() {
		return b.replay.checkFiles(ctx)
	}
	if len(b.identities) > 0 {
		if _, err := b.decryptKeys(ctx); err != nil {
			return err
		}
	}
	if err := b.checkTrail(ctx); err != nil {
		return err
	}
	// Parts that have only tables which are gone are not read below.
	listed := make(map[uint64]bool)
	for _, table := range b.Tables {
		listed[table.ID] = true
		progress.Total.Add(table.Entities)
	}
	for _, link := range b.chain() {
		if err := link.checkFiles(ctx, link.partFiles(func(p Part, _ int) bool { return !p.hasAny(func(id uint64) bool { return listed[id] }) })); err != nil {
			return err
		}
	}
	m, err := b.merge(ctx, b.Tables)
	if err != nil {
		return err
	}
	defer m.close()
	return b.checkEntities(ctx, m, progress)
}

// checkEntities holds each table to the number of entities that the cluster had, which a chain with a wrong link
// would miss. A journal has no such numbers, so for that it fills them in.
func (b *Backup) checkEntities(ctx context.Context, m *merged, progress *Progress) error {
	counts, firstChange := make(map[uint64]int64), len(m.full.parts())
	var last []byte
	err := m.eachPiece(ctx, func(uint64, int) bool { return true }, func(p piece) (err error) {
		if p.number >= firstChange {
			last = nil
		}
		for _, r := range p.runs {
			if last, err = r.check(m.layouts[r.tableID], p.span, last); err != nil {
				return damaged("%s: %v", p.name, err)
			}
			counts[r.tableID] += r.entities
			progress.Entities.Add(r.entities)
		}
		return nil
	})
	for i, table := range b.Tables {
		switch {
		case err != nil || !m.has(table.ID):
		case b.replay != nil:
			b.Tables[i].Entities = counts[table.ID]
		case counts[table.ID] != table.Entities:
			err = damaged("table %.80q should have %d entities, but its chain has %d", table.Name, table.Entities, counts[table.ID])
		}
	}
	return err
}

// check fails unless the keys rise from the last one and stay in a span, so that no entity is in a backup twice.
func (r run) check(layout keys.Table, span keys.Span, last []byte) ([]byte, error) {
	var found int64
	err := entity.EachRow(r.rows, func(row entity.Row) error {
		key := layout.Key(row.Position)
		if bytes.Compare(key, last) <= 0 || !span.Contains(key) {
			return errors.New("an entity is out of its place")
		}
		last, found = key, found+1
		return nil
	})
	if err == nil && found != r.entities {
		err = fmt.Errorf("a run has %d entities, not %d", found, r.entities)
	}
	return last, err
}

// checkFiles compares files with their checksums.
func (b *Backup) checkFiles(ctx context.Context, files []File) error {
	return inParallel(ctx, filesAtOnce, files, func(ctx context.Context, file File) error {
		_, err := b.read(ctx, file)
		return err
	})
}
