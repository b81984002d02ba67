package backup

import (
	"bytes"
	"context"
	"errors"
	"io"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// partsWriter stores one range's entities, or those that differ from the parent's.
type partsWriter struct {
	partBuffer
	// run comes after the buffer's content.
	run    run
	counts map[uint64]int64

	parts []Part
	// entities counts all that the range has, by table id.
	entities map[uint64]int64
}

// copyStream takes the range's stream, and the key at which that ends.
func (w *partsWriter) copyStream(ctx context.Context, stream clusterpb.BackupService_ReadSpanClient, end []byte) error {
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for _, r := range chunk.Runs {
			if err := w.addRun(ctx, r); err != nil {
				return err
			}
		}
	}
	if err := w.deleteUntil(ctx, end); err != nil {
		return err
	}
	return w.flush(ctx)
}

func (w *partsWriter) addRun(ctx context.Context, r *clusterpb.ReadRangeResponse_Run) error {
	w.entities[r.TableId] += int64(r.Entities)
	w.progress.Entities.Add(int64(r.Entities))
	layout := w.layouts[r.TableId]
	return eachPair(r.Rows, func(position, value []byte) error {
		key := layout.Key(position)
		if err := w.deleteUntil(ctx, key); err != nil {
			return err
		}
		if timestamp, _ := w.before.take(key); bytes.Equal(timestamp, value[:timestampBytes]) {
			return nil
		}
		return w.add(ctx, key, value)
	})
}

// deleteUntil records that the parent's entities before a key are gone. It passes over a table that the backup
// doesn't list. A restore ignores that, and if the table is undeleted, the chain and its index still agree about it.
func (w *partsWriter) deleteUntil(ctx context.Context, end []byte) error {
	return w.before.until(end, func(key, timestamp []byte) error {
		switch layout, listed := w.layouts[keys.TableID(key)]; {
		case !listed || len(timestamp) == 0:
			return nil
		case !bytes.Equal(layout.Key(key[keys.PrefixSize:]), key):
			return errors.New("a table has the id that another had in the last backup, as if the cluster's disks had been put back: take a backup with --full")
		default:
			return w.add(ctx, key, nil)
		}
	})
}

func (w *partsWriter) add(ctx context.Context, key, value []byte) error {
	if !w.run.takes(key) {
		w.endRun()
	}
	w.run.add(key, value)
	if w.pairs = appendPair(w.pairs, key, value[:min(len(value), timestampBytes)]); len(w.content)+len(w.run.rows) < w.partBytes() {
		return nil
	}
	return w.flush(ctx)
}

func (w *partsWriter) endRun() {
	if w.run.entities > 0 {
		w.counts[w.run.tableID] += w.run.entities
		w.content, w.run = appendRun(w.content, w.run), run{rows: w.run.rows[:0]}
	}
}

func (w *partsWriter) flush(ctx context.Context) error {
	if w.endRun(); len(w.content) == 0 {
		return nil
	}
	file, err := w.put(ctx)
	if err != nil {
		return err
	}
	w.parts, w.counts = append(w.parts, Part{file, w.counts}), make(map[uint64]int64)
	return nil
}

// discard is for a range that has to be read again.
func (w *partsWriter) discard(ctx context.Context) {
	for _, count := range w.entities {
		w.progress.Entities.Add(-count)
	}
	files := w.index
	for _, part := range w.parts {
		files = append(files, part.File)
	}
	for _, file := range files {
		if err := w.store.Remove(ctx, file.Name); err != nil {
			w.progress.noticef("A file that the backup does not need is left in it: %v", err)
		}
	}
}
