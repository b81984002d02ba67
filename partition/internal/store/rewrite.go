package store

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/proto/wait"
)

const (
	keyCheckInterval = 100 * time.Millisecond
	// rewriteRetry is the pause after a pass that had to leave a file as it was.
	rewriteRetry = time.Second
)

// StaleBytes returns the size of the files that are known not to be under the first key yet.
func (s *Store) StaleBytes() int64 { return s.staleBytes.Load() }

// followKeys brings every file under the first key, whenever that changes.
func (s *Store) followKeys(ctx context.Context) {
	disk := encryption.Of(s.FS)
	warning := rate.Sometimes{Interval: time.Hour}
	for pause := time.Duration(0); disk != nil && wait.Pause(ctx, pause); {
		state := disk.State()
		if pause = keyCheckInterval; state.Settled() {
			continue
		}
		err := s.RewriteFiles(ctx)
		if ctx.Err() != nil {
			return
		}
		if s.Must(err); disk.State() == state {
			pause = rewriteRetry
		}
		if left := s.StaleBytes(); disk.State() == state && left > 0 && !s.hasRoomFor(left) {
			warning.Do(func() {
				s.Logger.Warn("the disk has no room to rewrite some files under the first encryption key", "bytes", left)
			})
		}
	}
}

// RewriteFiles rewrites what is under another key than the first, as far as there is room. If a second look then finds
// nothing left, it has the other keys forgotten.
func (s *Store) RewriteFiles(ctx context.Context) error {
	disk := encryption.Of(s.FS)
	state, limiter := disk.State(), rate.NewLimiter(rate.Inf, 0)
	if s.RewriteRate > 0 {
		limiter = rate.NewLimiter(rate.Limit(s.RewriteRate), scrubStepBytes)
	}
	stale, err := s.listStale(disk)
	if err != nil {
		return err
	}
	logsDone, err := s.rewriteBolts()
	if err != nil {
		return err
	}
	for _, file := range stale {
		// After another change of key, the list may be of the very files that are right.
		if disk.State() != state {
			return nil
		}
		if !s.hasRoomFor(file.Size) {
			continue
		}
		if err := disk.Rewrite(file.Path, func(bytes int) error { return waitFor(ctx, limiter, bytes) }); err != nil {
			return err
		}
		s.staleBytes.Add(-file.Size)
	}
	if stale, err = s.listStale(disk); err != nil || len(stale) > 0 || !logsDone {
		return err
	}

	// Until the folders are synced, a power cut could bring back a file that was replaced or deleted.
	err = s.Seals.Rewrite()
	for _, folder := range append(s.folders(), s.Path) {
		err = errors.Join(err, integrity.SyncFolder(s.FS, folder))
	}
	if err != nil {
		return err
	}
	settled, err := disk.Settle(state)
	if settled {
		s.Logger.Info("every file of the store is under the first encryption key", "key", state.Keys.First())
	}
	return err
}

// folders has the one for snapshots first, since its files move to the state's.
func (s *Store) folders() []string {
	return []string{s.incomingPath(), s.Files(StateFolder).Path(), s.Files(LogFolder).Path()}
}

func (s *Store) listStale(disk *encryption.FS) (stale []encryption.Stale, err error) {
	var bytes int64
	for _, folder := range s.folders() {
		found, err := disk.ListStale(folder)
		if err != nil {
			return nil, err
		}
		for _, file := range found {
			stale, bytes = append(stale, file), bytes+file.Size
		}
	}
	s.staleBytes.Store(bytes)
	return stale, nil
}

// hasRoomFor lets a copy use half of the reserve, as a compaction might. It gives as much back.
func (s *Store) hasRoomFor(bytes int64) bool {
	usage := s.Usage()
	return usage.TotalBytes == 0 || usage.AvailBytes >= uint64(bytes)+ReserveOf(usage)/2
}

// rewriteBolts reports whether every log of the catalog is under the first key. One that is closed must first be opened or dropped.
func (s *Store) rewriteBolts() (done bool, err error) {
	s.boltsMu.Lock()
	defer s.boltsMu.Unlock()
	names, err := s.FS.List(s.Path)
	done = true
	for _, name := range names {
		if !strings.HasPrefix(name, boltPrefix) || err != nil {
			continue
		}
		path, rewritten := s.FS.PathJoin(s.Path, name), false
		info, statErr := s.FS.Stat(path)
		switch log := s.bolts[path]; {
		case errors.Is(statErr, fs.ErrNotExist):
			rewritten = true
		case statErr != nil:
			err = statErr
		case log == nil && !s.Seals.Digest(name).Exists():
			// No replica has it, so it is what a crash has left of a copy, or of a log that was dropped.
			rewritten, err = true, s.FS.Remove(path)
		case log != nil && s.hasRoomFor(info.Size()):
			rewritten, err = log.Rewrite()
		}
		done = done && rewritten
	}
	return done, err
}
