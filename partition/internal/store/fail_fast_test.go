package store

import (
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"trestle/test/must"
)

func TestAStorageErrorIsReportedWithoutWaitingForAnotherWrite(t *testing.T) {
	for name, kinds := range map[string][]errorfs.OpKind{
		"writing":       {errorfs.OpFileWrite},
		"syncing":       {errorfs.OpFileSync, errorfs.OpFileSyncData},
		"making a file": {errorfs.OpCreate, errorfs.OpReuseForWrite},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var broken atomic.Bool
				disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
					if broken.Load() && slices.Contains(kinds, op.Kind) {
						return syscall.ENOSPC
					}
					return nil
				}))
				var reported error
				s, err := Open(Config{FS: disk, Path: "/", Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { reported = err }})
				must.OK(t, err)
				defer func() { _ = errors.Join(s.State.Close(), s.Log.Close()) }() // It may repeat the error.

				broken.Store(true)
				if name == "writing" {
					// This fills some blocks of the write-ahead log, which Pebble writes in the background.
					must.OK(t, s.State.Set([]byte("key"), make([]byte, 100<<10), pebble.NoSync))
				} else if file, err := s.stateOptions.FS.Create("/file", vfs.WriteCategoryUnspecified); err == nil {
					_ = errors.Join(file.Sync(), file.Close())
				}
				if synctest.Wait(); !errors.Is(reported, syscall.ENOSPC) {
					t.Errorf("the node was told %v, want the disk's error", reported)
				}
				broken.Store(false)
			})
		})
	}
}
