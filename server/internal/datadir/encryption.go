package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"trestle/partition/encryption"
)

// ReadKeys reads the key file for some data directories. It returns nil if the file's name is "".
func ReadKeys(file string, dirs ...string) (*encryption.Keys, error) {
	if file == "" {
		return nil, nil
	}
	keys, err := encryption.ReadKeys(file)
	if err != nil {
		return nil, fmt.Errorf("encryption key file %s cannot be used: %w", file, err)
	}
	for _, dir := range dirs {
		if IsWithin(file, dir) {
			return nil, fmt.Errorf("encryption key file %s must not be inside the data directory %s", file, dir)
		}
	}
	return keys, nil
}

// IsSame reports whether two paths name one file.
func IsSame(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// IsWithin reports whether path, which need not exist, is dir or below it.
func IsWithin(path, dir string) bool {
	path, err := filepath.Abs(path)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if IsSame(path, dir) {
			return true
		}
	}
	return false
}

func (id identity) neededKeys() []string {
	if len(id.Keys) == 0 {
		return []string{encryption.Plain}
	}
	return id.Keys
}

// needing also sets the format, so that a release without encryption refuses the files rather than take them for damage.
func (id identity) needing(keys []string) identity {
	if id.Format, id.Keys = encryptedFormat, keys; slices.Equal(keys, []string{encryption.Plain}) {
		id.Format, id.Keys = Format, nil
	}
	return id
}

// Decrypt comes before any use of FS. It fails, and changes nothing, unless it is given every key that a file may be
// under. From then on FS encrypts with the first. With nil, files are plain.
func (d *Dir) Decrypt(keys *encryption.Keys) error {
	d.mu.Lock()
	needed := d.identity.neededKeys()
	d.mu.Unlock()
	if err := keys.Check(needed...); err != nil {
		return d.explain(err)
	} else if keys == nil {
		return nil
	}
	disk, err := encryption.NewFS(d.fs, keys, needed, d.recordKeys)
	d.encrypted = disk
	return err
}

func (d *Dir) recordKeys(needed []string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.readOnly {
		return nil
	}
	return d.replaceIdentity(d.identity.needing(needed))
}

// SetAsideKeys returns the ids of the keys that the files which have been set aside may be under. Nothing rewrites those.
func (d *Dir) SetAsideKeys() (needed []string) {
	for _, name := range d.setAsideNames() {
		needed = union(needed, folder{d.fs, d.join(name)}.neededKeys())
	}
	return needed
}

// neededKeys takes a folder whose identity can't be read for plain.
func (f folder) neededKeys() []string {
	d := &Dir{folder: f}
	_ = d.readIdentity()
	return d.identity.neededKeys()
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
