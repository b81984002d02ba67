package integrity

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Scavenge says how to rebuild a damaged store from whatever can still be read of its tables and write-ahead logs.
// Each change in them has a sequence number, so the latest of each key can be found without the MANIFEST.
// Where the latest is lost, an earlier value shows instead.
type Scavenge struct {
	Store
	// ManifestIsWhole has table files left out that the MANIFEST doesn't list.
	ManifestIsWhole bool
	// LastWAL, if set, names a write-ahead log at whose first fault to stop, so that no later change is taken.
	LastWAL string
}

const scavengeBatchBytes = 4 << 20

// Into writes the result to a new store, which it returns open. It reports whether all that it tried could be read.
func (s Scavenge) Into(ctx context.Context, disk vfs.FS, path string) (_ *pebble.DB, allRead bool, err error) {
	db, err := pebble.Open(path, &pebble.Options{FS: disk, DisableWAL: true, Merger: latestWins, MemTableSize: readMemTableBytes, Logger: silent{}})
	if err != nil {
		return nil, false, err
	}
	found := &changes{ctx: ctx, batch: db.NewBatch()}
	allRead, err = s.readFiles(found)
	if err == nil {
		err = found.resolve(db)
	}
	if err = errors.Join(err, found.batch.Close()); err != nil {
		return nil, false, errors.Join(err, db.Close())
	}
	return db, allRead, nil
}

func (s Scavenge) readFiles(into *changes) (allRead bool, err error) {
	names, err := list(s.Disk, s.Path())
	listed, listErr := s.listedTables()
	onlyListed := s.ManifestIsWhole && listErr == nil
	allRead = onlyListed || !s.ManifestIsWhole
	for name := range listed {
		allRead = allRead && (!onlyListed || slices.Contains(names, name))
	}
	for _, name := range names {
		var readErr error
		switch {
		case IsTable(name) && (listed[name] != nil || !onlyListed):
			readErr = s.readTable(name, listed[name], into)
		case IsWAL(name) && (s.LastWAL == "" || fileNumber(name) <= fileNumber(s.LastWAL)):
			readErr = s.readWAL(name, name == s.LastWAL, into)
		}
		allRead = allRead && readErr == nil
	}
	return allRead, errors.Join(err, into.commit())
}

// changes gathers them in a store, in which each key's value is for now:
//
//	sequence number · 1 if it is set, 0 if deleted · value
type changes struct {
	ctx   context.Context
	batch *pebble.Batch
	// err is the first failure to write.
	err     error
	cleared []clearing
}

const changeHeaderSize = 8 + 1

// clearing is a range tombstone.
type clearing struct {
	start, end []byte
	sequence   uint64
}

func (c *changes) add(kind pebble.InternalKeyKind, sequence uint64, key, value []byte) {
	change := binary.BigEndian.AppendUint64(make([]byte, 0, changeHeaderSize+len(value)), sequence)
	switch kind {
	case pebble.InternalKeyKindSet, pebble.InternalKeyKindSetWithDelete:
		c.write(c.batch.Merge(key, append(append(change, 1), value...), nil))
	case pebble.InternalKeyKindDelete, pebble.InternalKeyKindDeleteSized, pebble.InternalKeyKindSingleDelete:
		c.write(c.batch.Merge(key, append(change, 0), nil))
	case pebble.InternalKeyKindRangeDelete:
		c.cleared = append(c.cleared, clearing{bytes.Clone(key), bytes.Clone(value), sequence})
	}
}

// write follows each addition to the batch.
func (c *changes) write(err error) {
	if c.err == nil {
		c.err = err
	}
	if c.batch.Len() >= scavengeBatchBytes {
		_ = c.commit() // It keeps the error.
	}
}

func (c *changes) commit() error {
	if c.err == nil {
		c.err = errors.Join(c.batch.Commit(pebble.NoSync), c.ctx.Err())
	}
	c.batch.Reset()
	return c.err
}

// resolve puts each key's value in place of its latest change.
func (c *changes) resolve(db *pebble.DB) error {
	iter, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	slices.SortFunc(c.cleared, func(a, b clearing) int { return bytes.Compare(a.start, b.start) })
	var over []clearing
	for valid := iter.First(); valid && c.err == nil; valid = iter.Next() {
		key, change := iter.Key(), iter.Value()
		for len(c.cleared) > 0 && bytes.Compare(c.cleared[0].start, key) <= 0 {
			over, c.cleared = append(over, c.cleared[0]), c.cleared[1:]
		}
		over = slices.DeleteFunc(over, func(t clearing) bool { return bytes.Compare(t.end, key) <= 0 })
		sequence := binary.BigEndian.Uint64(change)
		if change[8] == 0 || slices.ContainsFunc(over, func(t clearing) bool { return t.sequence > sequence }) {
			c.write(c.batch.Delete(key, nil))
		} else {
			c.write(c.batch.Set(key, change[changeHeaderSize:], nil))
		}
	}
	return errors.Join(iter.Close(), c.commit())
}

var latestWins = &pebble.Merger{
	Name:  "trestle.latest",
	Merge: func(_, change []byte) (pebble.ValueMerger, error) { return &latest{bytes.Clone(change)}, nil },
}

type latest struct{ change []byte }

func (l *latest) MergeNewer(change []byte) error {
	if binary.BigEndian.Uint64(change) > binary.BigEndian.Uint64(l.change) {
		l.change = append(l.change[:0], change...)
	}
	return nil
}

func (l *latest) MergeOlder(change []byte) error { return l.MergeNewer(change) }

func (l *latest) Finish(bool) ([]byte, io.Closer, error) { return l.change, nil, nil }
