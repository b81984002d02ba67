package store

import (
	"bufio"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
)

// Pebble writes a block at a time, of 16 or 32 KiB. The kernel takes about half as long over the same bytes in writes of this size.
const writeBufferBytes = 256 << 10

// bufferedFS holds writes back until its buffer is full, or the file is synced or closed. Pebble counts on nothing before then.
// It is used by pointer, since Pebble compares file systems.
type bufferedFS struct {
	vfs.FS
	// rarelySynced leaves write-ahead logs unbuffered. A node that was killed would otherwise have only one copy of their last writes.
	rarelySynced bool
}

func (b *bufferedFS) Unwrap() vfs.FS { return b.FS }

func (b *bufferedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := b.FS.Create(name, category)
	return b.buffered(name, file, err)
}

func (b *bufferedFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := b.FS.ReuseForWrite(oldName, newName, category)
	return b.buffered(newName, file, err)
}

func (b *bufferedFS) buffered(name string, file vfs.File, err error) (vfs.File, error) {
	if err != nil || b.rarelySynced && integrity.IsWAL(b.PathBase(name)) {
		return file, err
	}
	return &bufferedFile{file, bufio.NewWriterSize(file, writeBufferBytes)}, nil
}

type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

func (f *bufferedFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }
func (f *bufferedFile) Sync() error                 { return errors.Join(f.buffer.Flush(), f.File.Sync()) }
func (f *bufferedFile) SyncData() error             { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }
func (f *bufferedFile) Close() error                { return errors.Join(f.buffer.Flush(), f.File.Close()) }

func (f *bufferedFile) SyncTo(length int64) (bool, error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}
