package integrity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Store names the folder of one Pebble store.
type Store struct {
	Disk vfs.FS
	// Folder holds the node's stores, of which this one is Name.
	Folder, Name string
}

// Path returns the store's own folder.
func (s Store) Path() string { return s.Disk.PathJoin(s.Folder, s.Name) }

func (s Store) pathOf(file string) string { return s.Disk.PathJoin(s.Path(), file) }

func (s Store) damaged(file, problem string) error {
	return Broken{path.Join(s.Name, file), problem}.Err()
}

// fileNumber returns the number in a name such as 000012.sst, or 0.
func fileNumber(name string) uint64 {
	digits, _, _ := strings.Cut(name, ".")
	number, _ := strconv.ParseUint(digits, 10, 64)
	return number
}

func tableName(number uint64) string { return fmt.Sprintf("%06d.sst", number) }

// tables is what a MANIFEST lists, by the name of the file. Several tables may be parts of one file.
type tables map[string][]pebble.SSTableInfo

func tablesOf(db *pebble.DB) (tables, error) {
	levels, err := db.SSTables()
	listed := make(tables)
	for _, table := range slices.Concat(levels...) {
		name := tableName(uint64(table.BackingSSTNum))
		listed[name] = append(listed[name], table)
	}
	return listed, err
}

// listedTables reads only the MANIFEST of a store that is not in use.
func (s Store) listedTables() (tables, error) {
	db, err := s.openToRead(&manifestOnly{s.Disk}, true)
	if err != nil {
		return nil, err
	}
	listed, err := tablesOf(db)
	return listed, errors.Join(err, db.Close())
}

// A store that is only read holds its write-ahead logs in memtables of this size.
const readMemTableBytes = 64 << 20

// OpenToRead opens a store that is not in use, and changes nothing. A read that meets damage fails.
func (s Store) OpenToRead() (*pebble.DB, error) {
	db, err := s.openToRead(s.Disk, false)
	return db, s.Diagnose(err)
}

func (s Store) openToRead(disk vfs.FS, unchecked bool) (*pebble.DB, error) {
	return pebble.Open(s.Path(), &pebble.Options{
		FS: &withoutLock{disk}, ReadOnly: true, DisableConsistencyCheck: unchecked, MemTableSize: readMemTableBytes, Logger: silent{},
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	})
}

// Diagnose turns an error from opening the store into a DamageError, if damage is its cause.
func (s Store) Diagnose(openErr error) error {
	if openErr == nil {
		return nil
	}
	listed, _ := s.listedTables() // Without a list, there is only Pebble's word.
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if err := s.checkTable(name, listed[name], nil); IsDamage(err) {
			return err
		}
	}
	if IsDamage(openErr) || errors.Is(openErr, fs.ErrNotExist) {
		problem, _, _ := strings.Cut(openErr.Error(), "\n")
		return Damaged("%s cannot be opened: %s", s.Name, problem)
	}
	return openErr
}

// CheckTables reads each block of each table file of an open store, past Pebble's cache. The files come in random
// order, so that a node that is often restarted still gets to all of them.
func (s Store) CheckTables(db *pebble.DB, read Reading) error {
	listed, err := tablesOf(db)
	if err != nil {
		return err
	}
	names := slices.Collect(maps.Keys(listed))
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		if err := s.checkTable(name, listed[name], read); err != nil {
			// A compaction may have replaced the file.
			if now, listErr := tablesOf(db); listErr != nil || now[name] != nil || !IsDamage(err) {
				return errors.Join(err, listErr)
			}
		}
	}
	return nil
}

// checkTable looks only at the length if read is nil.
func (s Store) checkTable(name string, parts []pebble.SSTableInfo, read Reading) error {
	info, err := s.Disk.Stat(s.pathOf(name))
	if err == nil && !parts[0].Virtual && uint64(info.Size()) != parts[0].Size {
		return s.damaged(name, fmt.Sprintf("has %d bytes, not %d", info.Size(), parts[0].Size))
	}
	if err == nil && read != nil {
		err = s.withTable(name, read, (*sstable.Reader).ValidateBlockChecksums)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s.damaged(name, "is missing")
	case isBadSector(err):
		return s.damaged(name, unreadablePart)
	case IsDamage(err):
		return s.damaged(name, "has a block that fails its checksum")
	default:
		return err
	}
}

func (s Store) withTable(name string, read Reading, use func(*sstable.Reader) error) error {
	file, err := s.Disk.Open(s.pathOf(name))
	if err != nil {
		return err
	}
	defer file.Close()
	readable, err := sstable.NewSimpleReadable(leftOpen{read(file)})
	if err != nil {
		return err
	}
	options := new(pebble.Options)
	options.EnsureDefaults()
	reader, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return err
	}
	return errors.Join(use(reader), reader.Close())
}

// leftOpen is closed by whoever opened it. Pebble's reader would close it only if it gets that far.
type leftOpen struct{ vfs.File }

func (leftOpen) Close() error { return nil }
