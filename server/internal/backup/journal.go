package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"time"

	"filippo.io/age"

	"trestle/proto/entity"
)

// A journal is a folder with the changes that one pin has kept. It belongs to no one backup: it can be applied to any of
// the cluster's that was taken while it ran. So it goes on while the next backup is taken, and a prune cuts off its start.
// Its files are never changed. Their names have their times and checksums, which spares it a manifest.

const (
	journalHeaderName = "journal.json"
	// clockSlack allows for ranges whose leaders' clocks differ.
	clockSlack = 10 * time.Second
)

type journalHeader struct {
	Format      int       `json:"format"`
	Pin         uint64    `json:"pin,string"`
	Cluster     string    `json:"cluster"`
	EncryptedTo string    `json:"encrypted_to,omitempty"`
	Started     time.Time `json:"started"`
}

// The kinds of file in a journal.
const (
	// A segment has every change after its from and up to its to, so it never has half of a transaction.
	segmentKind = "segment"
	// An overflow has the first changes of a segment that is too large for one file.
	overflowKind = "overflow"
	// A catalog is a catalogVersion, which came about between its from and its to.
	catalogKind = "catalog"
)

var journalFileName = regexp.MustCompile(`^(\d{17,19})-(\d{17,19})-(\d{17,19})-([0-9a-f]{32})\.(segment|overflow|catalog)\.zst(?:\.age)?(\.\d+\.partial)?$`)

type journalFile struct {
	Listed
	kind, sum string
	from, to  entity.Ticks
	// catalog is the to of the oldest catalog that a segment needs.
	catalog entity.Ticks
	partial bool
}

func parseJournalFile(file Listed) (f journalFile, ok bool) {
	fields := journalFileName.FindStringSubmatch(file.Name)
	if fields == nil {
		return f, false
	}
	ticks := func(text string) entity.Ticks {
		number, _ := strconv.ParseInt(text, 10, 64) // Too large a number gives the largest.
		return entity.Ticks(number)
	}
	return journalFile{
		Listed: file, from: ticks(fields[1]), to: ticks(fields[2]), catalog: ticks(fields[3]), sum: fields[4], kind: fields[5], partial: fields[6] != "",
	}, true
}

func shortSum(content []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(content)) }

// segmentHeader is the key of a segment's first pair. In the others, the key is a keys.Change with an entity's key.
type segmentHeader struct {
	Overflows []string `json:"overflows,omitempty"`
	// Catalogs has the one from the segment's start, and all that may have come about by its end.
	Catalogs []string `json:"catalogs"`
}

// catalogVersion is the accounts and tables between two changes to them.
type catalogVersion struct {
	Accounts []Account `json:"accounts"`
	Tables   []Table   `json:"tables"`
	// Keys is as a backup's file of account keys, if they are included.
	Keys []byte `json:"keys,omitempty"`

	file    journalFile
	leftOut []LeftOut
	// strays is the ids of tables that were written to after this version, and that it lacks. They leave out the
	// accounted ones, which it has had, or which are in leftOut.
	strays, accounted map[uint64]bool
}

type journal struct {
	journalHeader
	folder string
	store  Store
	// files are sorted by their times.
	files []journalFile
	// problem is set if the header can't be read.
	problem error
}

func (p *Place) readJournals(ctx context.Context) (journals []*journal, err error) {
	for _, name := range slices.Sorted(slices.Values(p.journalFolders)) {
		j := &journal{folder: name, store: p.store.Folder(name)}
		listed, err := j.store.List(ctx)
		if err != nil {
			return nil, err
		}
		for _, item := range listed {
			if file, ok := parseJournalFile(item); ok {
				j.files = append(j.files, file)
			}
		}
		slices.SortFunc(j.files, func(a, b journalFile) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from)) })
		switch err := readSealed(ctx, j.store, journalHeaderName, &j.journalHeader); {
		case errors.Is(err, fs.ErrNotExist):
			j.problem = damaged("%s has no %s", j.store, journalHeaderName)
		case errors.Is(err, ErrDamaged), errors.Is(err, errTooNew):
			j.problem = fmt.Errorf("%s: %w", j.store, err)
		case err != nil:
			return nil, err
		}
		journals = append(journals, j)
	}
	return journals, nil
}

func (j *journal) all(kind string) []journalFile {
	return slices.DeleteFunc(slices.Clone(j.files), func(f journalFile) bool { return f.kind != kind || f.partial })
}

// end is the time of the last change that it has, or 0.
func (j *journal) end() entity.Ticks {
	for _, file := range slices.Backward(j.files) {
		if file.kind == segmentKind && !file.partial {
			return file.to
		}
	}
	return 0
}

// since is the time from which it is applied to a backup. Changes that the backup already has do no harm.
func (j *journal) since(e *Entry) entity.Ticks {
	return max(entity.TicksOf(j.Started), entity.TicksOf(e.Covers.Since.Add(-clockSlack)))
}

// after returns the segments that go on from a backup with no gap, and the time that they reach, which may be the backup's.
// Two followers can leave segments that overlap.
func (j *journal) after(e *Entry) (segments []journalFile, reach entity.Ticks, fits bool) {
	if j.problem != nil || e.Covers == nil || e.Cluster != j.Cluster || e.EncryptedTo != j.EncryptedTo || e.Covers.Since.Before(j.Started) {
		return nil, 0, false
	}
	reach = j.since(e)
	for _, segment := range j.all(segmentKind) {
		if segment.from <= reach && segment.to > reach {
			segments, reach = append(segments, segment), segment.to
		}
	}
	return segments, max(reach, entity.TicksOf(e.Moment)), true
}

// put returns the file with its name.
func (j *journal) put(ctx context.Context, f journalFile, plain []byte, recipients []age.Recipient) (journalFile, error) {
	if len(plain) > maxFileBytes {
		return f, fmt.Errorf("a %s of the journal would take %d bytes; the limit is %d", f.kind, len(plain), maxFileBytes)
	}
	content, suffix, err := encryptIfAsked(nil, compressor().EncodeAll(plain, nil), recipients)
	if err != nil {
		return f, err
	}
	f.Name = fmt.Sprintf("%017d-%017d-%017d-%s.%s%s", f.from, f.to, f.catalog, shortSum(content), f.kind, suffix)
	// A file of that name has the same content.
	if err := j.store.Put(ctx, f.Name, content); !errors.Is(err, fs.ErrExist) {
		return f, err
	}
	return f, nil
}

// get returns a file only if it is just as it was written.
func (j *journal) get(ctx context.Context, name string) (journalFile, []byte, error) {
	file, ok := parseJournalFile(Listed{Name: name})
	if !ok {
		return file, nil, damaged("%s cannot have the file %.80q", j.store, name)
	}
	switch content, err := j.store.Get(ctx, name, 2*maxFileBytes); {
	case errors.Is(err, fs.ErrNotExist):
		return file, nil, damaged("%s/%s is missing", j.store, name)
	case err == nil && shortSum(content) != file.sum:
		return file, nil, damaged("%s/%s does not match its checksum, and so only times up to %s can be restored", j.store, name, spell(file.from.Time()))
	default:
		return file, content, err
	}
}

func (j *journal) read(ctx context.Context, name string, identities []age.Identity) (journalFile, []byte, error) {
	file, content, err := j.get(ctx, name)
	if err == nil {
		content, err = unpack(name, content, identities)
	}
	return file, content, err
}

type segment struct {
	segmentHeader
	changes []byte
}

func (j *journal) readSegment(ctx context.Context, name string, identities []age.Identity) (s segment, err error) {
	_, plain, err := j.read(ctx, name, identities)
	if err != nil {
		return s, err
	}
	var header []byte
	if header, _, s.changes, err = cutPair(plain); err != nil || json.Unmarshal(header, &s.segmentHeader) != nil || len(s.Catalogs) == 0 {
		return s, damaged("%s is not a segment", name)
	}
	return s, nil
}

func (j *journal) readCatalog(ctx context.Context, name string, identities []age.Identity) (*catalogVersion, error) {
	file, plain, err := j.read(ctx, name, identities)
	if err != nil {
		return nil, err
	}
	version := &catalogVersion{file: file, strays: make(map[uint64]bool), accounted: make(map[uint64]bool)}
	if json.Unmarshal(plain, version) != nil {
		return nil, damaged("%s is not a catalog", name)
	}
	return version, checkRecords(version.Accounts, version.Tables)
}
