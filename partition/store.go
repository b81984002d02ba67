package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/consensus"
	"trestle/partition/keys"
	"trestle/partition/records"
)

const (
	// Raising the format is a one-way step for a data directory, so it is named rather than "newest".
	pebbleFormat = pebble.FormatTableFormatV6
)

// store is a node's disk. The state of all its replicas is in one Pebble store, written without
// syncing; their logs are in another, and give the durability.
type store struct {
	fs           vfs.FS
	path         string
	state, log   *pebble.DB
	stateOptions *pebble.Options
	reading      atomic.Pointer[storeReading]
}

func openStore(cfg *Config, fail func(error)) (*store, error) {
	fs, path := cfg.FS, cfg.Path
	options := func() *pebble.Options {
		return &pebble.Options{
			FS: &failFastFS{fs, fail}, FormatMajorVersion: pebbleFormat, Logger: pebbleLogger{cfg.Logger, fail},
			EventListener: &pebble.EventListener{
				BackgroundError: fail,
				DataCorruption:  func(info pebble.DataCorruptionInfo) { fail(errors.New(info.String())) },
			},
		}
	}
	s, logOptions := &store{fs: fs, path: path, stateOptions: options()}, options()
	tuneStores(cfg, s.stateOptions, logOptions)
	s.stateOptions.EnsureDefaults()

	// What is here was part of a snapshot that never finished arriving.
	if err := errors.Join(fs.RemoveAll(s.incomingPath()), fs.MkdirAll(s.incomingPath(), 0o700)); err != nil {
		return nil, err
	}
	var err error
	if s.log, err = pebble.Open(fs.PathJoin(path, "log"), logOptions); err != nil {
		return nil, fmt.Errorf("open the Raft log: %w", err)
	}
	if s.state, err = pebble.Open(fs.PathJoin(path, "state"), s.stateOptions); err != nil {
		return nil, errors.Join(fmt.Errorf("open the store: %w", err), s.log.Close())
	}
	return s, nil
}

func (s *store) close() error { return errors.Join(s.state.Close(), s.log.Close()) }

func (s *store) incomingPath() string { return s.fs.PathJoin(s.path, "incoming") }

// makeDurable syncs every write to the state so far.
func (s *store) makeDurable() error { return s.state.LogData(nil, pebble.Sync) }

// write applies the changes that fill adds to an indexed batch, all or none.
func (s *store) write(options *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	return s.writeSized(0, options, fill)
}

// writeSized is write for a batch whose size is about known, which spares it growing.
func (s *store) writeSized(bytes int, options *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	batch := s.state.NewIndexedBatchWithSize(bytes)
	err := fill(batch)
	if err == nil {
		err = batch.Commit(options)
	}
	return errors.Join(err, batch.Close())
}

// The catalog's log has a file of its own, so that a flood of writes doesn't delay it.
// Bolt needs a real disk, so elsewhere the catalog shares the others' log.
func (s *store) usesBolt(rangeID uint64) bool {
	return rangeID == keys.CatalogID && s.fs == vfs.Default
}

func (s *store) boltPath(replica uint64) string {
	return s.fs.PathJoin(s.path, fmt.Sprintf("catalog-%d.db", replica))
}

// openLog is told whether the replica has run before. If so, it must not start afresh with its vote forgotten.
func (s *store) openLog(rangeID, replica uint64, hasRun bool) (consensus.Storage, error) {
	if !s.usesBolt(rangeID) {
		return consensus.SharedLog(s.log, rangeID, replica), nil
	}
	if _, err := s.fs.Stat(s.boltPath(replica)); hasRun && err != nil {
		return nil, fmt.Errorf("the catalog's log is missing; if it is gone for good, empty the data directory to start as a new node: %w", err)
	}
	log, err := consensus.OpenBolt(s.boltPath(replica))
	if err != nil {
		return nil, err
	}
	// Bolt syncs its file but not the file's name.
	dir, err := s.fs.OpenDir(s.path)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// dropLog deletes the log of a removed replica. It need not be durable, since each start does it again.
func (s *store) dropLog(rangeID, replica uint64) error {
	if s.usesBolt(rangeID) {
		return s.fs.RemoveAll(s.boltPath(replica))
	}
	start, end := consensus.SharedLogKeys(rangeID, replica)
	if occupied, err := records.Occupied(s.log, keys.Span{Start: start, End: end}); !occupied || err != nil {
		return err
	}
	return s.log.DeleteRange(start, end, pebble.NoSync)
}

type pebbleLogger struct {
	to   *slog.Logger
	fail func(error)
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.to.Debug("pebble", "event", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.to.Error("pebble", "event", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }
