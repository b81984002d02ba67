package encryption

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// file is either read, or appended to by one goroutine at a time.
type file struct {
	fs      *FS
	writing bool
	options []vfs.OpenOption
	// FS.mu guards name.
	name string
	// offset is that of the next Read or Write.
	offset atomic.Int64

	// mu is shared by every use, so that Rewrite can change what is behind the file.
	mu     sync.RWMutex
	stored vfs.File
	stream Stream
	closed bool
}

var errOverwrite = errors.New("an encrypted file can only be appended to, or replaced whole")

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	n, err := f.stored.ReadAt(p, offset+f.stream.size())
	f.stream.XOR(p[:n], offset)
	return n, err
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset.Load())
	if f.offset.Add(int64(n)); n > 0 && errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// Write encrypts in place, as vfs.File allows.
func (f *file) Write(p []byte) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	f.stream.XOR(p, f.offset.Load())
	n, err := f.stored.Write(p)
	f.offset.Add(int64(n))
	return n, err
}

func (f *file) WriteAt([]byte, int64) (int, error) { return 0, errOverwrite }

func (f *file) Stat() (vfs.FileInfo, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	info, err := f.stored.Stat()
	if err != nil {
		return nil, err
	}
	return contentInfo{info, f.stream.header}, nil
}

func (f *file) Sync() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.Sync()
}

func (f *file) SyncData() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.SyncData()
}

func (f *file) SyncTo(length int64) (bool, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.SyncTo(length + f.stream.size())
}

func (f *file) Preallocate(offset, length int64) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.Preallocate(offset+f.stream.size(), length)
}

func (f *file) Prefetch(offset, length int64) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.Prefetch(offset+f.stream.size(), length)
}

func (f *file) Fd() uintptr {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.stored.Fd()
}

func (f *file) Close() error {
	defer f.fs.untrack(f)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	return f.stored.Close()
}

type contentInfo struct {
	vfs.FileInfo
	header header
}

func (i contentInfo) Size() int64 { return max(0, i.FileInfo.Size()-i.header.size()) }

// overwritten is a small file that each write replaces, under a new salt.
type overwritten struct {
	vfs.File
	fs *FS
	// size is the most that the file has had. Each write is padded to that, so that nothing of an earlier one is left.
	size int
}

func (f *overwritten) WriteAt(p []byte, offset int64) (int, error) {
	if offset != 0 {
		return 0, errOverwrite
	}
	stream := f.fs.State().Keys.newStream()
	f.size = max(f.size, len(stream.header)+len(p))
	out := slices.Concat(stream.header, p, make([]byte, f.size-len(stream.header)-len(p)))
	stream.XOR(out[len(stream.header):], 0)
	if _, err := f.File.WriteAt(out, 0); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *overwritten) Write([]byte) (int, error)         { return 0, errOverwrite }
func (f *overwritten) Read([]byte) (int, error)          { return 0, errors.ErrUnsupported }
func (f *overwritten) ReadAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
