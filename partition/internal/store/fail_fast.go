package store

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
)

func ExitOnError(logger *slog.Logger) func(error) {
	return func(err error) {
		logger.Error("stopping after a storage error", "error", err)
		os.Exit(1)
	}
}

// failFastFS reports a failed write or sync at once. Pebble would keep an error from an unsynced write to itself,
// and panic with it at the next commit, which may come long after the disk has been mended.
// It is used by pointer, since Pebble compares file systems.
type failFastFS struct {
	vfs.FS
	fail failure
}

type failure func(error)

func (fail failure) on(err error) error {
	if err != nil {
		fail(err)
	}
	return err
}

func (f *failFastFS) Unwrap() vfs.FS { return f.FS }

func (f *failFastFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.watch(f.FS.Create(name, category))
}

func (f *failFastFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.watch(f.FS.ReuseForWrite(oldName, newName, category))
}

// Open reports a table file that has gone, which Pebble would do only in words.
func (f *failFastFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := f.FS.Open(name, options...)
	if errors.Is(err, fs.ErrNotExist) && integrity.IsTable(name) {
		f.fail(integrity.Damaged("%s/%s is missing", f.PathBase(f.PathDir(name)), f.PathBase(name)))
	}
	return file, err
}

// OpenDir may fail harmlessly, as Pebble looks for directories that it has yet to make.
func (f *failFastFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return failFastFile{dir, f.fail}, nil
}

func (f *failFastFS) watch(file vfs.File, err error) (vfs.File, error) {
	if f.fail.on(err) != nil {
		return nil, err
	}
	return failFastFile{file, f.fail}, nil
}

type failFastFile struct {
	vfs.File
	fail failure
}

func (f failFastFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.fail.on(err)
}

func (f failFastFile) Sync() error     { return f.fail.on(f.File.Sync()) }
func (f failFastFile) SyncData() error { return f.fail.on(f.File.SyncData()) }

func (f failFastFile) SyncTo(length int64) (bool, error) {
	fullSync, err := f.File.SyncTo(length)
	return fullSync, f.fail.on(err)
}
