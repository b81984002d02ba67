package integrity

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Seals tell damage from a torn tail. For each file that is only appended to, a seal has the length and the checksum of
// the part that has been synced. A power cut may do anything to the rest, but nothing to that part.
//
// A seal is written after the sync that it tells of, and need not be synced itself: one that is old claims less than
// is true. Only a seal's removal must be durable, before its file goes.
//
//	file = length · crc32c · seal...
//	seal = the name's length · name · kind · two numbers
type Seals struct {
	disk   vfs.FS
	folder string
	// found is false if the folder had no seals that could be trusted.
	found bool

	mu     sync.Mutex
	byName map[string]seal
	// file is nil until Begin.
	file    vfs.File
	encoded []byte
	dirty   bool
}

const (
	sealsFile       = "SEALS"
	sealsHeaderSize = 8
	sealBodySize    = 1 + 8 + 8
)

// seal has a length and a checksum or, for a file that is written in place, two digests of which either is right.
type seal struct {
	inPlace       bool
	first, second uint64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ReadSeals reads the seals of the stores in a folder, and changes nothing.
// Seals that are torn or out of date count as none: they hold no data, and CheckUnsealed stands in for them.
func ReadSeals(disk vfs.FS, folder string) (*Seals, error) {
	s := &Seals{disk: disk, folder: folder}
	content, err := readFile(disk, disk.PathJoin(folder, sealsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !isBadSector(err) {
		return nil, err
	}
	s.byName = decodeSeals(content)
	outdated, err := s.outdated()
	if outdated {
		clear(s.byName)
	}
	s.found = len(s.byName) > 0
	return s, err
}

func decodeSeals(content []byte) map[string]seal {
	seals := make(map[string]seal)
	if len(content) < sealsHeaderSize {
		return seals
	}
	length, sum, body := binary.BigEndian.Uint32(content), binary.BigEndian.Uint32(content[4:]), content[sealsHeaderSize:]
	if uint64(length) > uint64(len(body)) || crc32.Checksum(body[:length], castagnoli) != sum {
		return seals
	}
	for body = body[:length]; len(body) > 0; {
		name, rest := body[1:1+int(body[0])], body[1+int(body[0]):]
		seals[string(name)] = seal{rest[0] == 1, binary.BigEndian.Uint64(rest[1:]), binary.BigEndian.Uint64(rest[9:])}
		body = rest[sealBodySize:]
	}
	return seals
}

// outdated reports whether a release that keeps no seals has opened a store since. Each opening writes a new OPTIONS file.
func (s *Seals) outdated() (bool, error) {
	sealed := make(map[string][]string)
	for name := range s.byName {
		if store, file := path.Split(name); store != "" {
			sealed[store] = append(sealed[store], file)
		}
	}
	for store, files := range sealed {
		present, err := list(s.disk, s.pathOf(store))
		if err != nil || newestOptions(present) > newestOptions(files) {
			return true, err
		}
	}
	return false, nil
}

func newestOptions(names []string) (newest uint64) {
	for _, name := range names {
		if number, ok := strings.CutPrefix(name, "OPTIONS-"); ok {
			newest = max(newest, fileNumber(number))
		}
	}
	return newest
}

// Found reports whether the folder had seals.
func (s *Seals) Found() bool { return s.found }

func (s *Seals) pathOf(name string) string { return s.disk.PathJoin(s.folder, name) }

// Begin opens the seals for writing. From then on they must be closed.
func (s *Seals) Begin() (err error) {
	if s.file, err = s.disk.OpenReadWrite(s.pathOf(sealsFile), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if err = errors.Join(s.Rewrite(), SyncFolder(s.disk, s.folder)); err != nil {
		return errors.Join(err, s.file.Close())
	}
	return nil
}

// change writes the seals as edit leaves them, without syncing.
func (s *Seals) change(edit func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	out := slices.Grow(s.encoded[:0], sealsHeaderSize)[:sealsHeaderSize]
	for name, seal := range s.byName {
		kind := byte(0)
		if seal.inPlace {
			kind = 1
		}
		out = append(append(append(out, byte(len(name))), name...), kind)
		out = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(out, seal.first), seal.second)
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-sealsHeaderSize))
	binary.BigEndian.PutUint32(out[4:], crc32.Checksum(out[sealsHeaderSize:], castagnoli))
	s.encoded, s.dirty = out, true
	_, err := s.file.WriteAt(out, 0)
	return err
}

// Sync makes the seals durable. Until then, damage after a power cut could pass for a torn tail.
func (s *Seals) Sync() error {
	s.mu.Lock()
	s.dirty = false
	s.mu.Unlock()
	return s.file.SyncData()
}

// Rewrite durably writes the seals again as they are.
func (s *Seals) Rewrite() error { return errors.Join(s.change(func() {}), s.Sync()) }

// Dirty reports whether the seals have changed since Sync.
func (s *Seals) Dirty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dirty
}

// Close syncs and closes the seals.
func (s *Seals) Close() error { return errors.Join(s.Sync(), s.file.Close()) }

// Forget durably removes the seals of the chosen files, which are named from the folder on, with slashes.
func (s *Seals) Forget(chosen func(name string) bool) error {
	err := s.change(func() { maps.DeleteFunc(s.byName, func(name string, _ seal) bool { return chosen(name) }) })
	return errors.Join(err, s.Sync())
}

// Broken is a file that is not as it was sealed.
type Broken struct {
	Name, Problem string
}

// Err returns the DamageError.
func (b Broken) Err() error { return Damaged("%s %s", b.Name, b.Problem) }

// Reading wraps a file that is read to be checked, as to slow it down.
type Reading func(vfs.File) vfs.File

// AtFullSpeed is the Reading that changes nothing.
func AtFullSpeed(file vfs.File) vfs.File { return file }

// Check returns the files that are broken, by name. With a nil Reading it looks only at their lengths.
// The stores may be in use.
func (s *Seals) Check(read Reading) (broken []Broken, err error) {
	s.mu.Lock()
	seals := maps.Clone(s.byName)
	s.mu.Unlock()
	for name, sealed := range seals {
		problem, err := s.checkFile(name, sealed, read)
		if err != nil {
			return nil, err
		}
		// A seal is removed before its file is.
		if _, still := s.get(name); still && problem != "" {
			broken = append(broken, Broken{name, problem})
		}
	}
	slices.SortFunc(broken, func(a, b Broken) int { return cmp.Compare(a.Name, b.Name) })
	return broken, nil
}

func (s *Seals) get(name string) (seal, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sealed, ok := s.byName[name]
	return sealed, ok
}

func (s *Seals) checkFile(name string, sealed seal, read Reading) (problem string, err error) {
	file, err := s.disk.Open(s.pathOf(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "is missing", nil
	case isBadSector(err):
		return unreadablePart, nil
	case err != nil:
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil || sealed.inPlace:
		return "", err
	case uint64(info.Size()) < sealed.first:
		return "has been cut short", nil
	case read == nil:
		return "", nil
	}
	found, err := sealOf(read(file), int64(sealed.first))
	if isBadSector(err) {
		return unreadablePart, nil
	}
	if err == nil && found != sealed {
		return "has changed since it was written", nil
	}
	return "", err
}

func sealOf(file io.ReaderAt, length int64) (seal, error) {
	hash := crc32.New(castagnoli)
	read, err := io.Copy(hash, io.NewSectionReader(file, 0, length))
	return seal{first: uint64(read), second: uint64(hash.Sum32())}, err
}

// Digest is the seal of a file that is written in place, and whose owner sums up its content.
type Digest struct {
	seals *Seals
	name  string
}

// Digest returns the seal of a file in the folder itself.
func (s *Seals) Digest(name string) Digest { return Digest{s, name} }

// Exists reports whether the file has been sealed.
func (d Digest) Exists() bool {
	_, ok := d.seals.get(d.name)
	return ok
}

// Allows reports whether the file may have a digest. Any will do if it has no seal.
func (d Digest) Allows(digest uint64) bool {
	sealed, ok := d.seals.get(d.name)
	return !ok || digest == sealed.first || digest == sealed.second
}

// Adopt seals a file whose content is durable, as it is.
func (d Digest) Adopt(digest uint64) error {
	if err := SyncFolder(d.seals.disk, d.seals.folder); err != nil {
		return err
	}
	return d.allow(digest, digest)
}

// Forget comes before the file is removed.
func (d Digest) Forget() error {
	return d.seals.Forget(func(name string) bool { return name == d.name })
}

// Change seals a write that takes the file from one digest to another, and that is atomic and durable.
// A crash may leave either, so both are allowed meanwhile.
func (d Digest) Change(from, to uint64, write func() error) error {
	if err := errors.Join(d.allow(from, to), d.seals.Sync()); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return d.allow(to, to)
}

func (d Digest) allow(first, second uint64) error {
	return d.seals.change(func() { d.seals.byName[d.name] = seal{true, first, second} })
}
