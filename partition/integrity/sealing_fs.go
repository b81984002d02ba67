package integrity

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"path"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// SealingFS is the file system of one Pebble store. It keeps the seals of all the store's files but its tables,
// which have checksums of their own and are listed in the MANIFEST. It is used by pointer, since Pebble compares them.
type SealingFS struct {
	vfs.FS
	seals *Seals
	// store is the name of the store's folder.
	store string
	// written has the files that this run has made. Seals.mu guards it.
	written map[string]*sealedFile
	// adopted is set by Adopt. Until then, written also has nil for each file that is being removed.
	adopted bool
}

// FS returns the file system for the store in a folder of the given name.
func (s *Seals) FS(store string) *SealingFS {
	return &SealingFS{FS: s.disk, seals: s, store: store, written: make(map[string]*sealedFile)}
}

func (f *SealingFS) Unwrap() vfs.FS { return f.FS }

// nameOf returns the name of a file's seal, or "" if it needs none.
func (f *SealingFS) nameOf(file string) string {
	base := f.PathBase(file)
	if f.PathBase(f.PathDir(file)) != f.store || IsTable(base) || base == "LOCK" || strings.HasSuffix(base, ".dbtmp") {
		return ""
	}
	return path.Join(f.store, base)
}

// Adopt follows the store's opening. It seals the files that earlier runs have left, as Pebble has just read them.
// Their write-ahead logs are flushed by now, and no longer matter.
func (f *SealingFS) Adopt() error {
	folder := f.seals.pathOf(f.store)
	names, err := f.List(folder)
	if err := errors.Join(err, SyncFolder(f.FS, folder)); err != nil {
		return err
	}
	for _, base := range names {
		if name := f.nameOf(f.PathJoin(folder, base)); name != "" && !IsWAL(name) {
			// Pebble may be deleting it.
			if err := f.adopt(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	f.seals.mu.Lock()
	f.adopted = true
	f.seals.mu.Unlock()
	return f.seals.Forget(func(name string) bool { return path.Dir(name) == f.store && IsWAL(name) && f.written[name] == nil })
}

func (f *SealingFS) adopt(name string) error {
	file, err := f.Open(f.seals.pathOf(name))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// A killed process may have left an end that can be read, but that a power cut would take.
	sealed, err := sealOf(file, info.Size())
	if err := errors.Join(err, file.Sync()); err != nil {
		return err
	}
	return f.seals.change(func() {
		if _, ours := f.written[name]; !ours {
			f.seals.byName[name] = sealed
		}
	})
}

// forget durably removes a file's seal.
func (f *SealingFS) forget(file string) error {
	name := f.nameOf(file)
	if name == "" {
		return nil
	}
	f.seals.mu.Lock()
	_, sealed := f.seals.byName[name]
	if f.written[name] = nil; f.adopted {
		delete(f.written, name)
	}
	f.seals.mu.Unlock()
	if !sealed {
		return nil
	}
	return f.seals.Forget(func(other string) bool { return other == name })
}

func (f *SealingFS) Remove(name string) error {
	if err := f.forget(name); err != nil {
		return err
	}
	return f.FS.Remove(name)
}

// Rename leaves the file to Adopt: Pebble renames only the OPTIONS file that it writes as it opens.
func (f *SealingFS) Rename(oldName, newName string) error {
	if err := f.forget(oldName); err != nil {
		return err
	}
	return f.FS.Rename(oldName, newName)
}

func (f *SealingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.forget(name); err != nil {
		return nil, err
	}
	file, err := f.FS.Create(name, category)
	return f.follow(name, file), err
}

// ReuseForWrite makes a new file if the old one has been deleted from outside, since it held nothing that matters.
func (f *SealingFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.forget(oldName); err != nil {
		return nil, err
	}
	if _, err := f.Stat(oldName); errors.Is(err, fs.ErrNotExist) {
		return f.Create(newName, category)
	}
	file, err := f.FS.ReuseForWrite(oldName, newName, category)
	return f.follow(newName, file), err
}

func (f *SealingFS) follow(path string, file vfs.File) vfs.File {
	name := f.nameOf(path)
	if name == "" || file == nil {
		return file
	}
	sealed := &sealedFile{File: file, fs: f, name: name}
	f.seals.mu.Lock()
	defer f.seals.mu.Unlock()
	f.written[name] = sealed
	return sealed
}

// sealedFile is a file that Pebble appends to and syncs, from one goroutine at a time.
type sealedFile struct {
	vfs.File
	fs      *SealingFS
	name    string
	written seal

	// Seals.mu guards these. named is set once the file's name is durable, and only then has it a seal.
	synced seal
	named  bool
}

func (f *sealedFile) Write(p []byte) (int, error) {
	// A write may change p.
	sum := crc32.Update(uint32(f.written.second), castagnoli, p)
	f.written = seal{first: f.written.first + uint64(len(p)), second: uint64(sum)}
	return f.File.Write(p)
}

func (f *sealedFile) Sync() error     { return f.sealAfter(f.File.Sync()) }
func (f *sealedFile) SyncData() error { return f.sealAfter(f.File.SyncData()) }

func (f *sealedFile) sealAfter(err error) error {
	if err != nil {
		return err
	}
	return f.fs.seals.change(func() {
		f.synced = f.written
		f.publish()
	})
}

// publish needs Seals.mu.
func (f *sealedFile) publish() {
	if f.named && f.fs.written[f.name] == f {
		f.fs.seals.byName[f.name] = f.synced
	}
}

func (f *SealingFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil || f.PathBase(name) != f.store {
		return dir, err
	}
	return sealedFolder{dir, f}, nil
}

type sealedFolder struct {
	vfs.File
	fs *SealingFS
}

func (d sealedFolder) Sync() error {
	var unnamed []*sealedFile
	d.fs.seals.mu.Lock()
	for _, file := range d.fs.written {
		if file != nil && !file.named {
			unnamed = append(unnamed, file)
		}
	}
	d.fs.seals.mu.Unlock()
	if err := d.File.Sync(); err != nil || len(unnamed) == 0 {
		return err
	}
	return d.fs.seals.change(func() {
		for _, file := range unnamed {
			file.named = true
			file.publish()
		}
	})
}
