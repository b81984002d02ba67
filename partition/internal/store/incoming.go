package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/keys"
)

// Incoming is a snapshot on its way into the store, as one table file for each span.
type Incoming struct {
	Store   *Store
	paths   []string
	writers []*sstable.Writer
	// Sum is that of the entities so far.
	Sum uint64
}

// Receive writes the pairs that next gives, until io.EOF. They must lie in the spans.
func (f *Incoming) Receive(spans []keys.Span, next func() ([]*consensus.Pair, error)) error {
	for range spans {
		if _, err := f.addFile(); err != nil {
			return err
		}
	}
	for current := 0; ; {
		pairs, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, pair := range pairs {
			for !spans[current].Contains(pair.Key) {
				if current++; current == len(spans) {
					return errors.New("the snapshot has a key outside its range")
				}
			}
			if keys.IsEntity(pair.Key) {
				f.Sum += table.RowHash(pair.Key, pair.Value)
			}
			if err := f.writers[current].Set(pair.Key, pair.Value); err != nil {
				return err
			}
		}
	}
}

func (f *Incoming) addFile() (*sstable.Writer, error) {
	path := f.Store.FS.PathJoin(f.Store.incomingPath(), rand.Text()+".sst")
	file, err := f.Store.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	writer := sstable.NewWriter(objstorageprovider.NewFileWritable(file), f.Store.stateOptions.MakeWriterOptions(0, f.Store.State.TableFormat()))
	f.paths, f.writers = append(f.paths, path), append(f.writers, writer)
	return writer, nil
}

// Put has the ingest also store a record outside the spans. It must come after Receive.
func (f *Incoming) Put(key []byte, record proto.Message) error {
	value, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	writer, err := f.addFile()
	if err != nil {
		return err
	}
	return writer.Set(key, value)
}

// Ingest adds the files to the store, those of Receive each in place of a span. A file's tombstone spares its own keys.
func (f *Incoming) Ingest(replaced []keys.Span) error {
	var errs []error
	for i, span := range replaced {
		errs = append(errs, f.writers[i].DeleteRange(span.Start, span.End))
	}
	for _, writer := range f.writers {
		errs = append(errs, writer.Close())
	}
	f.writers = nil
	// An ingest is durable at once, and must not outlive earlier writes that a crash would lose.
	if err := errors.Join(append(errs, f.Store.MakeDurable())...); err != nil {
		return err
	}
	return f.Store.State.Ingest(context.Background(), f.paths)
}

// Discard ignores errors: an ingest takes the files away, and a start clears any that are left.
func (f *Incoming) Discard() {
	for _, writer := range f.writers {
		_ = writer.Close()
	}
	for _, path := range f.paths {
		_ = f.Store.FS.Remove(path)
	}
}
