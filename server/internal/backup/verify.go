package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"

	"trestle/proto/entity"
	"trestle/proto/keys"
)

const filesAtOnce = 4

// Verify reads every file and decodes every entity. Given identities, it also decrypts the account keys.
func (b *Backup) Verify(ctx context.Context, identities []age.Identity, progress *Progress) (err error) {
	if len(identities) > 0 {
		_, err = b.decryptKeys(ctx, identities)
	} else if b.Keys != nil {
		_, err = b.read(ctx, *b.Keys)
	}
	if err != nil {
		return err
	}
	layouts := make(map[uint64]keys.Table)
	for _, table := range b.Tables {
		layouts[table.ID] = keys.TableOf(table.Record.Value.Layout)
		progress.Total.Add(table.Entities)
	}
	var spans []keys.Span // One for each part.
	for _, r := range b.Ranges {
		for range r.Parts {
			spans = append(spans, keys.Span{Start: r.Start, End: r.End})
		}
	}
	parts := b.parts()
	var last []byte
	return b.eachPart(ctx, parts, func(i int, runs []run) error {
		for _, r := range runs {
			if layout, listed := layouts[r.tableID]; listed {
				if last, err = r.check(layout, spans[i], last); err != nil {
					return damaged("%s: %v", parts[i].Name, err)
				}
				progress.Entities.Add(r.entities)
			}
		}
		return nil
	})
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

// inParallel stops at the first error.
func inParallel[T any](ctx context.Context, atOnce int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}
