// Package integrity notices damage to the files of a node's stores, and reads what is left of damaged ones.
//
// Pebble checks each block that it reads from a table file. But it takes a bad record in a MANIFEST or a write-ahead
// log for that file's end, and overlooks a log that is missing. It then opens, with less than it had, and deletes the
// files that it no longer knows. So the stores are checked from outside before Pebble may write to them.
package integrity

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// DamageError says that a node's data is not what the node stored. Unlike a failed write, it outlasts a restart.
type DamageError struct{ Problem string }

func (e *DamageError) Error() string { return e.Problem }

// Damaged returns a DamageError.
func Damaged(format string, args ...any) error { return &DamageError{fmt.Sprintf(format, args...)} }

// IsDamage reports whether an error from a store is a DamageError, or is Pebble's word for one.
// A read ends early only in a table file that has been cut.
func IsDamage(err error) bool {
	_, ours := errors.AsType[*DamageError](err)
	return ours || pebble.IsCorruptionError(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || isBadSector(err)
}

const unreadablePart = "has a part that the disk cannot read"

// isBadSector reports whether the disk could not read part of a file, or the file system found that it fails a checksum.
// If the whole disk has gone, no mark can be written either, and so the node merely stops.
func isBadSector(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && failure.Op == "read" && (errors.Is(failure.Err, syscall.EIO) || errors.Is(failure.Err, syscall.EBADMSG))
}

// markFile keeps a store out of use once damage has been found in it, since the next run might not meet it as soon.
const markFile = "DAMAGED"

// Mark durably records that the stores in a folder are damaged.
func Mark(disk vfs.FS, folder string, damage error) error {
	file, err := disk.Create(disk.PathJoin(folder, markFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	problem, _, _ := strings.Cut(damage.Error(), "\n")
	_, err = io.WriteString(file, problem+"\n")
	return errors.Join(err, file.Sync(), file.Close(), SyncFolder(disk, folder))
}

// CheckMark returns the damage that Mark recorded, if any.
func CheckMark(disk vfs.FS, folder string) error {
	problem, err := readFile(disk, disk.PathJoin(folder, markFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(problem) == 0:
		return Damaged("an earlier run found damage")
	default:
		return Damaged("%s", strings.TrimSpace(string(problem)))
	}
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(disk vfs.FS, folder string) error {
	dir, err := disk.OpenDir(folder)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func readFile(disk vfs.FS, path string) ([]byte, error) {
	file, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// list takes a folder that is missing for an empty one.
func list(disk vfs.FS, folder string) ([]string, error) {
	names, err := disk.List(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// IsTable reports whether a file is one of Pebble's tables.
func IsTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// IsWAL reports whether a file is one of Pebble's write-ahead logs.
func IsWAL(name string) bool { return strings.HasSuffix(name, ".log") }
