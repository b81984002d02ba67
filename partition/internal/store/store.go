// Package store is a node's disk: two Pebble stores, the catalog's log, and all that keeps them sound, fast and small.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
)

const (
	// Raising the format is a one-way step for a data directory, so it is named rather than "newest".
	pebbleFormat = pebble.FormatTableFormatV6

	StateFolder = "state"
	LogFolder   = "log"
)

// Config describes a store. One that no node runs needs only FS, Path and Logger.
type Config struct {
	// FS may be an encryption.FS.
	FS     vfs.FS
	Path   string
	Logger *slog.Logger
	// Fail is told of a storage error, and must not return. With nil the process exits.
	Fail    func(error)
	Metrics prometheus.Registerer
	// Memory is the node's budget, of which the caches take their part.
	Memory int64
	// ScrubRate is the bytes a second at which data is read to check it, and ScrubEvery how often all files are.
	ScrubRate  int64
	ScrubEvery time.Duration
	// RewriteRate is the bytes a second at which files are brought under a new encryption key, or 0 for no limit.
	RewriteRate int64
}

// Store has the state of all a node's replicas in one Pebble store, which is written without syncing.
// Their Raft logs are in another, and give the durability.
type Store struct {
	Config
	State, Log *pebble.DB
	Seals      *integrity.Seals
	Pacer      *Pacer

	stateOptions *pebble.Options
	metrics      metrics
	scrubRate    *rate.Limiter
	filesChecked atomic.Pointer[time.Time]
	reading      atomic.Pointer[storeReading]
	usage        atomic.Pointer[vfs.DiskUsage]
	// deleted is the bytes, and wasted the steps of reads, that a flush would give back.
	deleted, wasted atomic.Uint64
	staleBytes      atomic.Int64

	// bolts has the catalog's logs that this run has opened and not dropped, by their paths.
	boltsMu sync.Mutex
	bolts   map[string]consensus.Bolt
}

// Open fails with a DamageError, and without having changed a file, if the store is not as it was left.
func Open(cfg Config) (_ *Store, err error) {
	if cfg.Fail == nil {
		cfg.Fail = ExitOnError(cfg.Logger)
	}
	s := &Store{Config: cfg, scrubRate: rate.NewLimiter(rate.Limit(cfg.ScrubRate), scrubStepBytes), bolts: make(map[string]consensus.Bolt)}
	fail, disk := cfg.Fail, &failFastFS{cfg.FS, cfg.Fail}
	if s.Seals, err = integrity.ReadSeals(disk, s.Path); err != nil {
		return nil, err
	}
	if err := s.checkBeforeOpening(); err != nil {
		return nil, err
	}
	// What is here was part of a snapshot that never finished arriving.
	if err := errors.Join(s.FS.RemoveAll(s.incomingPath()), s.FS.MkdirAll(s.incomingPath(), 0o700)); err != nil {
		return nil, err
	}
	if err := s.Seals.Begin(); err != nil {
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
	if s.Log, err = s.openPebble(LogFolder, logOptions); err != nil {
		return nil, errors.Join(err, s.Seals.Close())
	}
	if s.State, err = s.openPebble(StateFolder, s.stateOptions); err != nil {
		return nil, errors.Join(err, s.Log.Close(), s.Seals.Close())
	}
	s.Pacer, s.metrics = newPacer(cfg.Metrics), newMetrics(cfg.Metrics)
	s.measure()
	s.CheckDisk()
	s.registerGauges()
	return s, nil
}

// Run looks after the store until ctx ends. Each scrub of the files also calls checkCatalogLog.
func (s *Store) Run(ctx context.Context, checkCatalogLog func() error) {
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){s.watchDisk, s.watchFiles, s.keepCatalogCopy, s.paceWrites, s.reclaimSpace, s.followKeys} {
		loops.Go(func() { loop(ctx) })
	}
	s.scrubFiles(ctx, checkCatalogLog)
	loops.Wait()
}

// Must fails the store if there is an error.
func (s *Store) Must(err error) {
	if err != nil {
		s.Fail(err)
	}
}

// Files returns the files of the Pebble store in a folder.
func (s *Store) Files(folder string) integrity.Store {
	return integrity.Store{Disk: s.FS, Folder: s.Path, Name: folder}
}

func (s *Store) openPebble(folder string, options *pebble.Options) (*pebble.DB, error) {
	sealing := s.Seals.FS(folder)
	options.FS = &bufferedFS{FS: sealing, rarelySynced: folder == StateFolder}
	options.EnsureDefaults()
	db, err := pebble.Open(s.Files(folder).Path(), options)
	if err != nil {
		return nil, s.Files(folder).Diagnose(fmt.Errorf("open the %s store: %w", folder, err))
	}
	if err := sealing.Adopt(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// flush writes all that is in memory to table files, after which the write-ahead logs so far hold nothing that matters.
func (s *Store) flush() error { return errors.Join(s.State.Flush(), s.Log.Flush()) }

// Close leaves nothing in the write-ahead logs, which look to people and their scripts like files that can go.
func (s *Store) Close() error {
	err := errors.Join(s.copyCatalog(), s.flush(), s.State.Close(), s.Log.Close())
	if err == nil {
		err = s.Seals.Forget(integrity.IsWAL)
	}
	return errors.Join(err, s.Seals.Close())
}

func (s *Store) incomingPath() string { return s.FS.PathJoin(s.Path, "incoming") }

// MakeDurable syncs every write to the state so far.
func (s *Store) MakeDurable() error { return s.State.LogData(nil, pebble.Sync) }

// Write applies the changes that fill adds to an indexed batch, all or none.
func (s *Store) Write(options *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	return s.WriteSized(0, options, fill)
}

// WriteSized is write for a batch whose size is about known, which spares it growing.
func (s *Store) WriteSized(bytes int, options *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	batch := s.State.NewIndexedBatchWithSize(bytes)
	err := fill(batch)
	if err == nil {
		err = batch.Commit(options)
	}
	return errors.Join(err, batch.Close())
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
