package datadir

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
)

const (
	// It is outside the stores, where any damage stops the node.
	activityFile         = "activity"
	maxActivityReadBytes = 64 << 20
)

// ActivityFile is a log of records that the node can do without. Only AddKeys is safe for concurrent use.
type ActivityFile struct {
	dir    *Dir
	file   vfs.File
	writer *record.Writer
	// keys has the ids of the encryption keys that the file may be under.
	keys atomic.Pointer[[]string]
}

// ActivityFile changes nothing on disk. It comes after Decrypt, and before the stores are opened.
func (d *Dir) ActivityFile() *ActivityFile {
	f := &ActivityFile{dir: d}
	f.keys.Store(&d.encrypted.State().Needed)
	return f
}

// Read returns the records that come before any damage.
func (f *ActivityFile) Read() (records [][]byte) {
	file, err := f.dir.FS().Open(f.dir.join(activityFile))
	if err != nil {
		return nil
	}
	defer file.Close()
	for reader := record.NewReader(io.LimitReader(file, maxActivityReadBytes), 0); ; {
		next, err := reader.Next()
		if err != nil {
			return records
		}
		content, err := io.ReadAll(next)
		if err != nil {
			return records
		}
		records = append(records, content)
	}
}

// Replace puts a new file in the old one's place. If it fails the old one stays, unless it is under an old key.
func (f *ActivityFile) Replace(records [][]byte) error {
	key, path := f.firstKey(), f.dir.join(activityFile)
	err := f.replace(path, records)
	if err != nil {
		f.Close()
		_ = f.dir.FS().Remove(path + temporarySuffix) // It may never have been made.
		if !f.UnderOldKey() {
			return err
		}
		if removal := f.dir.FS().Remove(path); removal != nil && !errors.Is(removal, fs.ErrNotExist) {
			return errors.Join(err, removal)
		}
	}
	f.keys.Store(&[]string{key})
	return err
}

func (f *ActivityFile) replace(path string, records [][]byte) error {
	f.Close()
	disk, temporary := f.dir.FS(), path+temporarySuffix
	file, err := disk.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	f.file, f.writer = file, record.NewWriter(file)
	if err = f.dir.chmod(temporary, 0o600); err == nil {
		err = f.Append(records)
	}
	if err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = disk.Rename(temporary, path)
	}
	if err == nil {
		err = f.dir.sync()
	}
	return err
}

// Append needs a Replace to have succeeded, and no Append to have failed since. It doesn't sync, which would hold up the stores' syncs.
func (f *ActivityFile) Append(records [][]byte) error {
	for _, content := range records {
		if _, err := f.writer.WriteRecord(content); err != nil {
			return err
		}
	}
	return f.writer.Flush()
}

func (f *ActivityFile) firstKey() string {
	if keys := f.dir.encrypted.State().Keys; keys != nil {
		return keys.First()
	}
	return encryption.Plain
}

// UnderOldKey reports whether the file may be under another encryption key than the first, and so must be replaced.
func (f *ActivityFile) UnderOldKey() bool {
	return !slices.Equal(*f.keys.Load(), []string{f.firstKey()})
}

// AddKeys returns the ids of some encryption keys, with those that the file may be under.
func (f *ActivityFile) AddKeys(needed []string) []string { return union(needed, *f.keys.Load()) }

// Close loses nothing that Append has taken.
func (f *ActivityFile) Close() {
	if f.file != nil {
		_ = f.file.Close() // Nothing could be done about it.
		f.file, f.writer = nil, nil
	}
}
