package encryption

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
)

const (
	// copyFile is where a file's copy is made. Pebble and the seals both overlook this name.
	copyFile      = "rewrite.dbtmp"
	copyStepBytes = 256 << 10
)

// Stale is a file that is not under the first key.
type Stale struct {
	Path string
	Size int64
}

// ListStale returns those in a folder, and removes any copy that a crash has left there. It must not overlap Rewrite.
func (f *FS) ListStale(folder string) (stale []Stale, err error) {
	names, err := f.List(folder)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	for _, name := range names {
		path := f.PathJoin(folder, name)
		if name == copyFile {
			if err := f.Remove(path); err != nil {
				return nil, err
			}
			continue
		}
		// A plain file that is empty may yet be written to.
		writer := f.writerOf(path)
		info, h, err := f.inspect(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case !info.IsDir() && (info.Size() > 0 || writer != nil) && h.keyID() != f.State().Keys.First():
			stale = append(stale, Stale{path, info.Size()})
		}
	}
	return stale, nil
}

func (f *FS) writerOf(path string) *file {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.open[path], func(opened *file) bool { return opened.writing }); i >= 0 {
		return f.open[path][i]
	}
	return nil
}

// Rewrite puts a copy under the first key in a file's place, and moves those who have it open to the copy. They see
// the same content, so Pebble and the seals need not know, and a crash may leave either. A file that is removed or
// renamed meanwhile is left alone. pace is called before each step of the copy. Only one Rewrite may run at a time.
//
// After an error other than pace's, the file's users may have lost it.
func (f *FS) Rewrite(path string, pace func(bytes int) error) error {
	r := &rewrite{fs: f, path: path, copyPath: f.PathJoin(f.PathDir(path), copyFile), buffer: make([]byte, copyStepBytes)}
	defer r.discard()
	err := r.begin()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = r.catchUp(pace)
	}
	// replace holds up the whole file system, so it must not be left all that was written during a slow copy.
	if err == nil && r.writer != nil {
		err = r.catchUp(atOnce)
	}
	if err == nil {
		err = r.replace()
	}
	// The file has been cut from outside. That is for the seals to deal with.
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func atOnce(int) error { return nil }

type rewrite struct {
	fs             *FS
	path, copyPath string
	from, to       *file
	// writer is set if the file is being appended to. Only what that has written is copied, and no rest of a reused file.
	writer *file
	size   int64
	buffer []byte
}

func (r *rewrite) begin() (err error) {
	f := r.fs
	f.names.Lock()
	f.mu.Lock()
	f.rewriting = r.path
	f.mu.Unlock()
	r.writer = f.writerOf(r.path)
	r.from, err = f.openStored(r.path)
	f.names.Unlock()
	if err != nil {
		return err
	}
	info, err := r.from.Stat()
	if err != nil {
		return err
	}
	r.size = info.Size()
	r.to, err = f.begin(f.FS.Create(r.copyPath, vfs.WriteCategoryUnspecified))
	return err
}

// catchUp durably copies what the file has by now.
func (r *rewrite) catchUp(pace func(bytes int) error) error {
	if r.writer != nil {
		r.size = r.writer.offset.Load()
	}
	// A large copy that was synced only at its end would hold up the syncs of the logs.
	out := vfs.NewSyncingFile(r.to, vfs.SyncingFileOptions{BytesPerSync: 2 * copyStepBytes})
	for at := r.to.offset.Load(); at < r.size; at = r.to.offset.Load() {
		step := r.buffer[:min(copyStepBytes, r.size-at)]
		if err := pace(len(step)); err != nil {
			return err
		}
		if _, err := r.from.ReadAt(step, at); err != nil {
			return err
		}
		if _, err := out.Write(step); err != nil {
			return err
		}
	}
	return r.to.Sync()
}

func (r *rewrite) replace() error {
	f := r.fs
	f.names.Lock()
	defer f.names.Unlock()
	f.mu.Lock()
	users, same := slices.Clone(f.open[r.path]), f.rewriting == r.path
	f.mu.Unlock()
	if !same {
		return nil
	}
	for _, user := range users {
		user.mu.Lock()
		defer user.mu.Unlock()
	}
	if r.writer != nil {
		if err := r.catchUp(atOnce); err != nil {
			return err
		}
	}

	// Windows renames no file that is open.
	users = slices.DeleteFunc(users, func(user *file) bool { return user.closed })
	err := errors.Join(r.from.Close(), r.to.Close())
	for _, user := range users {
		err = errors.Join(err, user.stored.Close())
	}
	if err == nil {
		err = f.FS.Rename(r.copyPath, r.path)
	}
	// A power cut must not bring back the old file once it lacks writes, whether those are synced by now or are to come.
	if err == nil && r.writer != nil {
		err = integrity.SyncFolder(f.FS, f.PathDir(r.path))
	}
	for _, user := range users {
		if err == nil {
			err = r.reopen(user)
		}
	}
	return err
}

func (r *rewrite) reopen(user *file) (err error) {
	var stored vfs.File
	if user.writing {
		stored, err = r.fs.FS.OpenReadWrite(r.path, vfs.WriteCategoryUnspecified)
		stored = &appending{stored, r.to.stream.size() + r.size}
	} else {
		stored, err = r.fs.FS.Open(r.path, user.options...)
	}
	if err == nil {
		user.stored, user.stream = stored, r.to.stream
	}
	return err
}

// discard ignores errors: nothing was written to the original, and ListStale removes a copy that is left.
func (r *rewrite) discard() {
	for _, opened := range []*file{r.from, r.to} {
		if opened != nil {
			_ = opened.Close()
		}
	}
	_ = r.fs.FS.Remove(r.copyPath)
}

// appending stands in for the seek that vfs.File lacks.
type appending struct {
	vfs.File
	end int64
}

func (f *appending) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.end)
	f.end += int64(n)
	return n, err
}
