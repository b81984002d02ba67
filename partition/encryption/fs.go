package encryption

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FS encrypts the files that it writes, and reads both those and plain ones. Sizes and offsets are those of the content.
type FS struct {
	vfs.FS
	record   func(needed []string) error
	state    atomic.Pointer[State]
	changing sync.Mutex

	// names is shared by whatever opens, makes or removes a name. Rewrite takes it to put a copy in a file's place.
	names sync.RWMutex

	mu   sync.Mutex
	open map[string][]*file
	// rewriting is the name that Rewrite is copying, until that name is removed or given to another file.
	rewriting string
}

// NewFS returns the file system for files that may be under the needed keys, or a KeyError.
// record must store its argument durably, to be given as needed to the next run.
func NewFS(disk vfs.FS, keys *Keys, needed []string, record func(needed []string) error) (*FS, error) {
	f := &FS{FS: disk, record: record, open: make(map[string][]*file)}
	f.state.Store(&State{Needed: needed})
	if err := f.Use(keys); err != nil {
		return nil, err
	}
	return f, nil
}

// Of returns a file system as an FS, or nil if it is none.
func Of(disk vfs.FS) *FS {
	f, _ := disk.(*FS)
	return f
}

// Beneath returns the file system that has the stored bytes, which is disk itself unless that is an FS.
func Beneath(disk vfs.FS) vfs.FS {
	if f := Of(disk); f != nil {
		return f.FS
	}
	return disk
}

func (f *FS) Unwrap() vfs.FS { return f.FS }

func (f *FS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	f.names.RLock()
	defer f.names.RUnlock()
	opened, err := f.openStored(name, options...)
	if err != nil {
		return nil, err
	}
	return f.track(name, opened), nil
}

func (f *FS) openStored(name string, options ...vfs.OpenOption) (*file, error) {
	stored, err := f.FS.Open(name, options...)
	if err != nil {
		return nil, err
	}
	keys := f.State().Keys
	h, err := readHeader(stored)
	if missing := keys.Check(h.keyID()); missing != nil {
		err = fmt.Errorf("%s %w", name, missing)
	}
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return &file{fs: f, stored: stored, stream: keys.stream(h), options: options}, nil
}

func (f *FS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f.names.RLock()
	defer f.names.RUnlock()
	f.moved(name, "")
	return f.beginAs(name)(f.FS.Create(name, category))
}

// ReuseForWrite writes over a file under a new salt, which turns what is left of its old content into noise.
// It doesn't reuse one that is plain or under another key, since that rest would stay so.
func (f *FS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f.names.RLock()
	defer f.names.RUnlock()
	f.moved(oldName, "")
	f.moved(newName, "")
	if _, h, err := f.inspect(oldName); err == nil && h.keyID() == f.State().Keys.First() {
		return f.beginAs(newName)(f.FS.ReuseForWrite(oldName, newName, category))
	}
	if err := f.FS.Remove(oldName); err != nil {
		return nil, err
	}
	return f.beginAs(newName)(f.FS.Create(newName, category))
}

func (f *FS) beginAs(name string) func(vfs.File, error) (vfs.File, error) {
	return func(stored vfs.File, err error) (vfs.File, error) {
		begun, err := f.begin(stored, err)
		if err != nil {
			return nil, err
		}
		return f.track(name, begun), nil
	}
}

// begin writes a new header. That needs no sync of its own, since nothing in the file counts until it is synced too.
func (f *FS) begin(stored vfs.File, err error) (*file, error) {
	if err != nil {
		return nil, err
	}
	stream := f.State().Keys.newStream()
	if _, err := stored.Write(slices.Clone(stream.header)); err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return &file{fs: f, stored: stored, stream: stream, writing: true}, nil
}

// OpenReadWrite is only for a file of which each write replaces all the content. Open reads it.
func (f *FS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	stored, err := f.FS.OpenReadWrite(name, category, options...)
	if err != nil {
		return nil, err
	}
	info, err := stored.Stat()
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return &overwritten{File: stored, fs: f, size: int(info.Size())}, nil
}

func (f *FS) Stat(name string) (vfs.FileInfo, error) {
	f.names.RLock()
	defer f.names.RUnlock()
	info, h, err := f.inspect(name)
	if err != nil {
		return nil, err
	}
	return contentInfo{info, h}, nil
}

// inspect never opens an empty file, since closing a lock file would release its lock.
func (f *FS) inspect(name string) (vfs.FileInfo, header, error) {
	info, err := f.FS.Stat(name)
	if err != nil || info.IsDir() || info.Size() == 0 {
		return info, nil, err
	}
	stored, err := f.FS.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer stored.Close()
	h, err := readHeader(stored)
	return info, h, err
}

func (f *FS) Remove(name string) error {
	f.names.RLock()
	defer f.names.RUnlock()
	f.moved(name, "")
	return f.FS.Remove(name)
}

func (f *FS) Rename(oldName, newName string) error {
	f.names.RLock()
	defer f.names.RUnlock()
	if err := f.FS.Rename(oldName, newName); err != nil {
		return err
	}
	f.moved(newName, "")
	f.moved(oldName, newName)
	return nil
}

func (f *FS) Link(oldName, newName string) error {
	f.names.RLock()
	defer f.names.RUnlock()
	return f.FS.Link(oldName, newName)
}

func (f *FS) track(name string, opened *file) *file {
	f.mu.Lock()
	defer f.mu.Unlock()
	opened.name, f.open[name] = name, append(f.open[name], opened)
	return opened
}

func (f *FS) untrack(closed *file) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open[closed.name] = slices.DeleteFunc(f.open[closed.name], func(other *file) bool { return other == closed }); len(f.open[closed.name]) == 0 {
		delete(f.open, closed.name)
	}
}

// moved notes that a file has a new name, or none.
func (f *FS) moved(oldName, newName string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rewriting == oldName {
		f.rewriting = ""
	}
	for _, opened := range f.open[oldName] {
		if opened.name = newName; newName != "" {
			f.open[newName] = append(f.open[newName], opened)
		}
	}
	delete(f.open, oldName)
}
