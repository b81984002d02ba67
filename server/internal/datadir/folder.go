package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
)

const (
	lockFile        = "trestle.lock"
	temporarySuffix = ".tmp"
	maxFileBytes    = 64 << 10
)

// folder has the file operations that survive a power cut. Its errors complete the sentence that explain begins.
type folder struct {
	fs   vfs.FS
	path string
}

func (f folder) explain(err error) error { return fmt.Errorf("data directory %s %w", f.path, err) }

func unusable(err error) error { return fmt.Errorf("cannot be used: %w", err) }

func (f folder) join(name string) string { return f.fs.PathJoin(f.path, name) }

func (f folder) has(name string) bool {
	_, err := f.fs.Stat(f.join(name))
	return err == nil
}

// claim creates the folder if need be, and locks it. Unless it has the marker file, it may hold only what an
// unfinished creation leaves, which includes the names in early. A foreign folder is left untouched.
func (f folder) claim(marker string, early ...string) (io.Closer, error) {
	if err := f.make(); err != nil {
		return nil, unusable(err)
	}
	names, err := f.fs.List(f.path)
	if err != nil {
		return nil, unusable(err)
	}
	if !slices.Contains(names, marker) {
		if name := firstForeign(names, append(early, marker+temporarySuffix)); name != "" {
			return nil, fmt.Errorf("is not empty and is not Trestle's: it holds %q", name)
		}
		// A mounted volume's root may belong to another user. What is made inside it is private all the same.
		_ = f.chmod(f.path, 0o700)
	}
	lock, err := f.fs.Lock(f.join(lockFile))
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		return nil, unusable(err)
	} else if err != nil {
		return nil, fmt.Errorf("is locked: another Trestle process is using it (%w)", err)
	}
	return lock, nil
}

// firstForeign returns the first name that is neither expected nor one that an unused folder may have, or "".
func firstForeign(names, expected []string) string {
	for _, name := range slices.Sorted(slices.Values(names)) {
		if name != "lost+found" && name != lockFile && !slices.Contains(expected, name) {
			return name
		}
	}
	return ""
}

// make creates the folder and any missing parents, durably.
func (f folder) make() error {
	_, err := f.fs.Stat(f.path)
	parent := folder{f.fs, f.fs.PathDir(f.path)}
	if parent.path == f.path {
		return err
	}
	if err == nil {
		// An earlier run may have died before this sync. The parent of a folder made by others can be unreadable.
		_ = parent.sync()
		return nil
	}
	if err := parent.make(); err != nil {
		return err
	}
	if err := f.fs.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	return parent.sync()
}

func (f folder) sync() error { return integrity.SyncFolder(f.fs, f.path) }

// syncFolders makes the folder's entries durable, and returns the names of those that are folders with content.
func (f folder) syncFolders() ([]string, error) {
	names, err := f.fs.List(f.path)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, name := range names {
		if entries, _ := f.fs.List(f.join(name)); len(entries) > 0 {
			folders = append(folders, name)
		}
	}
	slices.Sort(folders)
	return folders, f.sync()
}

// chmod makes up for Pebble's file systems, which take no permissions.
func (f folder) chmod(path string, mode fs.FileMode) error {
	if f.fs != vfs.Default {
		return nil
	}
	return os.Chmod(path, mode)
}

// A file's last field is the CRC-32 of all that comes before it. The release of cluster version 3 wrote none.
var checksumField = regexp.MustCompile(`,\n  "checksum": "([0-9a-f]{8})"\n}\n$`)

var errNewerFormat = errors.New("upgrade Trestle")

func encodeJSON(value any) ([]byte, error) {
	content, err := json.MarshalIndent(value, "", "  ")
	content = bytes.TrimSuffix(content, []byte("\n}"))
	return fmt.Appendf(content, ",\n  \"checksum\": \"%08x\"\n}\n", crc32.ChecksumIEEE(content)), err
}

// writeJSON replaces a private file, so that a crash leaves either all of the old content or all of the new.
func (f folder) writeJSON(name string, value any) error {
	content, err := encodeJSON(value)
	if err == nil {
		err = f.replace(f.join(name), content)
	}
	if err != nil {
		return unusable(err)
	}
	return nil
}

// holds reports whether a file is just as writeJSON would write it.
func (f folder) holds(name string, value any) bool {
	want, encodeErr := encodeJSON(value)
	content, err := f.read(name)
	return encodeErr == nil && err == nil && bytes.Equal(content, want)
}

func (f folder) read(name string) ([]byte, error) {
	file, err := f.fs.Open(f.join(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes))
}

func (f folder) replace(path string, content []byte) error {
	temporary := path + temporarySuffix
	file, err := f.fs.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = f.chmod(temporary, 0o600); err == nil {
		_, err = file.Write(content)
	}
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := f.fs.Rename(temporary, path); err != nil {
		return err
	}
	return f.sync()
}

// readJSON checks a file's format number before the rest, whose shape a newer format may have changed.
func (f folder) readJSON(name string, value any) error {
	content, err := f.read(name)
	if err != nil {
		return unusable(err)
	}
	if at := checksumField.FindSubmatchIndex(content); at != nil && string(content[at[2]:at[3]]) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(content[:at[0]])) {
		return fmt.Errorf("has a damaged %s: it fails its checksum", name)
	}
	var header struct {
		Format int `json:"format"`
	}
	switch err = json.Unmarshal(content, &header); {
	case err != nil:
	case header.Format > encryptedFormat:
		return fmt.Errorf("has format %d, which is newer than this build's %d: %w", header.Format, encryptedFormat, errNewerFormat)
	case header.Format < 1:
		err = errors.New("it names no format")
	default:
		err = json.Unmarshal(content, value)
	}
	if err != nil {
		return fmt.Errorf("has a damaged %s: %w", name, err)
	}
	return nil
}
