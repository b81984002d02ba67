package partition

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

const (
	// Raising the format is a one-way step for a data directory, so it is named rather than "newest".
	pebbleFormat = pebble.FormatTableFormatV6

	stateFolder = "state"
	logFolder   = "log"
)

// store is a node's disk. The state of all its replicas is in one Pebble store, written without
// syncing; their logs are in another, and give the durability.
type store struct {
	fs           vfs.FS
	path         string
	state, log   *pebble.DB
	stateOptions *pebble.Options
	seals        *integrity.Seals
	reading      atomic.Pointer[storeReading]
}

// openStore fails with a DamageError, and without having changed a file, if the store is not as it was left.
func openStore(cfg *Config, fail func(error)) (_ *store, err error) {
	s := &store{fs: cfg.FS, path: cfg.Path}
	disk := &failFastFS{cfg.FS, fail}
	if s.seals, err = integrity.ReadSeals(disk, s.path); err != nil {
		return nil, err
	}
	if err := s.checkBeforeOpening(); err != nil {
		return nil, err
	}
	// What is here was part of a snapshot that never finished arriving.
	if err := errors.Join(s.fs.RemoveAll(s.incomingPath()), s.fs.MkdirAll(s.incomingPath(), 0o700)); err != nil {
		return nil, err
	}
	if err := s.seals.Begin(); err != nil {
		return nil, err
	}

	options := func() *pebble.Options {
		return &pebble.Options{
			FormatMajorVersion: pebbleFormat, Logger: pebbleLogger{cfg.Logger, fail},
			EventListener: &pebble.EventListener{
				BackgroundError: fail,
				DataCorruption:  func(info pebble.DataCorruptionInfo) { fail(s.corruption(info)) },
			},
		}
	}
	logOptions := options()
	s.stateOptions = options()
	tuneStores(cfg, s.stateOptions, logOptions)
	if s.log, err = s.openPebble(logFolder, logOptions); err != nil {
		return nil, errors.Join(err, s.seals.Close())
	}
	if s.state, err = s.openPebble(stateFolder, s.stateOptions); err != nil {
		return nil, errors.Join(err, s.log.Close(), s.seals.Close())
	}
	return s, nil
}

func (s *store) files(folder string) integrity.Store {
	return integrity.Store{Disk: s.fs, Folder: s.path, Name: folder}
}

func (s *store) openPebble(folder string, options *pebble.Options) (*pebble.DB, error) {
	sealing := s.seals.FS(folder)
	options.FS = sealing
	options.EnsureDefaults()
	db, err := pebble.Open(s.files(folder).Path(), options)
	if err != nil {
		return nil, s.files(folder).Diagnose(fmt.Errorf("open the %s store: %w", folder, err))
	}
	if err := sealing.Adopt(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// flush writes all that is in memory to table files, after which the write-ahead logs so far hold nothing that matters.
func (s *store) flush() error { return errors.Join(s.state.Flush(), s.log.Flush()) }

// close leaves nothing in the write-ahead logs, which look to people and their scripts like files that can go.
func (s *store) close() error {
	err := errors.Join(s.copyCatalog(), s.flush(), s.state.Close(), s.log.Close())
	if err == nil {
		err = s.seals.Forget(integrity.IsWAL)
	}
	return errors.Join(err, s.seals.Close())
}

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

// bolt returns the path and the seal of the catalog's log.
func (s *store) bolt(replica uint64) (string, integrity.Digest) {
	name := fmt.Sprintf("catalog-%d.db", replica)
	return s.fs.PathJoin(s.path, name), s.seals.Digest(name)
}

// openLog is told whether the replica has run before. If so, it must not start afresh with its vote forgotten.
func (s *store) openLog(lineage *consensus.Lineage, rangeID, replica uint64, hasRun bool) (consensus.Storage, error) {
	if !s.usesBolt(rangeID) {
		return lineage.SharedLog(rangeID, replica), nil
	}
	path, seal := s.bolt(replica)
	if hasRun || seal.Exists() {
		log, err := consensus.ReadBolt(path, seal)
		if err == nil {
			err = log.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	return consensus.OpenBolt(path, seal, lineage.WroteElsewhere)
}

// dropLog deletes the log of a removed replica. It need not be durable, since each start does it again.
func (s *store) dropLog(rangeID, replica uint64) error {
	if s.usesBolt(rangeID) {
		path, seal := s.bolt(replica)
		if err := seal.Forget(); err != nil {
			return err
		}
		return s.fs.RemoveAll(path)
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
