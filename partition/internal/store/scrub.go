package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"

	"trestle/partition/integrity"
	"trestle/proto/wait"
)

const (
	fileWatchInterval = time.Second
	// scrubStepBytes is how much a scrub reads between waits.
	scrubStepBytes = 256 << 10
)

// watchFiles soon notices a file that is deleted or cut while the node runs, and keeps the seals on disk recent.
func (s *Store) watchFiles(ctx context.Context) {
	for wait.Pause(ctx, fileWatchInterval) {
		s.Must(s.checkSealed(nil))
		if s.Seals.Dirty() {
			s.Must(s.Seals.Sync())
		}
	}
}

// checkSealed first saves what the node has in memory if a file is broken. After that, no write-ahead log is needed.
func (s *Store) checkSealed(read integrity.Reading) error {
	broken, err := s.Seals.Check(read)
	if len(broken) == 0 {
		return err
	}
	if err := s.flush(); err != nil {
		return err
	}
	for _, file := range broken {
		if !integrity.IsWAL(file.Name) {
			return file.Err()
		}
		s.Logger.Warn("a write-ahead log was damaged; all that it held has been saved from memory", "error", file.Err())
	}
	s.metrics.mendedFiles.Add(float64(len(broken)))
	return s.Seals.Forget(func(name string) bool {
		return slices.ContainsFunc(broken, func(file integrity.Broken) bool { return file.Name == name })
	})
}

// scrubFiles reads all of the node's files at the start, and then once in each period. Damage to data that nobody
// reads is then found while the other replicas are still whole.
func (s *Store) scrubFiles(ctx context.Context, checkCatalogLog func() error) {
	read := func(file vfs.File) vfs.File { return pacedFile{file, s, ctx} }
	for {
		began := time.Now()
		err := errors.Join(s.Files(StateFolder).CheckTables(s.State, read), s.Files(LogFolder).CheckTables(s.Log, read), checkCatalogLog())
		if integrity.IsDamage(err) {
			// A recovery can then use what is in memory too.
			s.Must(errors.Join(err, s.flush()))
		} else if err == nil {
			err = s.checkSealed(read)
		}
		if ctx.Err() != nil {
			return
		}
		s.Must(err)
		s.filesChecked.Store(new(time.Now()))
		s.metrics.fileScrubs.Inc()
		if !wait.Pause(ctx, s.ScrubEvery-time.Since(began)) {
			return
		}
	}
}

// FilesChecked returns when the last scrub of the files ended, or nil if none has.
func (s *Store) FilesChecked() *time.Time { return s.filesChecked.Load() }

// paceScrub waits until the node's rate allows for bytes that a scrub has read, or until ctx ends.
func (s *Store) paceScrub(ctx context.Context, bytes int) error {
	s.metrics.scrubbedBytes.Add(float64(bytes))
	return waitFor(ctx, s.scrubRate, bytes)
}

func waitFor(ctx context.Context, limiter *rate.Limiter, bytes int) error {
	for ; bytes > 0; bytes -= scrubStepBytes {
		if err := limiter.WaitN(ctx, min(bytes, scrubStepBytes)); err != nil {
			return err
		}
	}
	return nil
}

type pacedFile struct {
	vfs.File
	store *Store
	ctx   context.Context
}

func (f pacedFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.store.paceScrub(f.ctx, len(p)); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}
