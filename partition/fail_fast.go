package partition

import "github.com/cockroachdb/pebble/v2/vfs"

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

func (fs *failFastFS) Unwrap() vfs.FS { return fs.FS }

func (fs *failFastFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.watch(fs.FS.Create(name, category))
}

func (fs *failFastFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.watch(fs.FS.ReuseForWrite(oldName, newName, category))
}

// OpenDir may fail harmlessly, as Pebble looks for directories that it has yet to make.
func (fs *failFastFS) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return failFastFile{dir, fs.fail}, nil
}

func (fs *failFastFS) watch(file vfs.File, err error) (vfs.File, error) {
	if fs.fail.on(err) != nil {
		return nil, err
	}
	return failFastFile{file, fs.fail}, nil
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
