package integrity

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// CheckUnsealed checks a store that has no seals, as far as its own files tell: it can't know a file that has been cut
// from one that was torn. So it also reports whether there are table files that the MANIFEST doesn't list. Those are
// either what a crash left of a compaction, or all that is left of some data.
func (s Store) CheckUnsealed() (unlisted bool, err error) {
	names, err := list(s.Disk, s.Path())
	// Pebble writes its OPTIONS last, so a store without that or a table has never been used.
	if err != nil || !slices.ContainsFunc(names, func(name string) bool { return IsTable(name) || strings.HasPrefix(name, "OPTIONS-") }) {
		return false, err
	}
	if err := s.checkManifest(); err != nil {
		return false, err
	}
	if !slices.ContainsFunc(names, IsWAL) {
		return false, Damaged("%s has lost its write-ahead log", s.Name)
	}
	listed, err := s.listedTables()
	return slices.ContainsFunc(names, func(name string) bool { return IsTable(name) && listed[name] == nil }), s.Diagnose(err)
}

func (s Store) checkManifest() error {
	name, err := atomicfs.ReadMarker(s.Disk, s.Path(), "manifest")
	if err == nil && name == "" {
		return Damaged("%s has lost the marker that names its MANIFEST", s.Name)
	}
	var content, stored []byte
	if err == nil {
		content, err = readFile(s.Disk, s.pathOf(name))
	}
	if err == nil {
		stored, err = readFile(vfs.Root(s.Disk), s.pathOf(name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return s.damaged(name, "is missing")
	} else if err != nil {
		return err
	}
	// A power cut may leave zeros at the end, which don't read as zeros through encryption.
	written := int64(len(content) - len(stored) + len(bytes.TrimRight(stored, "\x00")))
	for records := record.NewReader(bytes.NewReader(content), 0); ; {
		start := records.Offset()
		edit, err := records.Next()
		if err == nil {
			_, err = io.Copy(io.Discard, edit)
		}
		switch {
		case err == nil:
		case start > 0 && (errors.Is(err, io.EOF) || isTorn(content[start:max(start, written)])):
			return nil
		default:
			return s.damaged(name, "has a record that cannot be read")
		}
	}
}

// isTorn reports whether the end of a file is part of one record, whose header is a checksum, a length and a kind.
func isTorn(end []byte) bool {
	const headerSize = 4 + 2 + 1
	return len(end) < headerSize || len(end) < headerSize+int(binary.LittleEndian.Uint16(end[4:]))
}
