// Package backup takes, checks and restores backups. It runs in the operator's command, not in a node.
// docs/backup.md describes the files.
package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	format       = 1
	manifestName = "manifest.json"
	// A manifest takes some 300 bytes for each part, and so this allows for several terabytes.
	maxManifestBytes = 256 << 20
)

// ErrDamaged is in the chain of every error about a backup that is not as it was written.
var ErrDamaged = errors.New("the backup is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Manifest describes a backup. It is written last, so a backup that has one is finished.
type Manifest struct {
	Format         int       `json:"format"`
	ID             string    `json:"id"`
	Cluster        string    `json:"cluster"`
	ClusterVersion uint32    `json:"cluster_version"`
	Started        time.Time `json:"started"`
	Finished       time.Time `json:"finished"`
	// Moment is the time at which the backup has every table. A cluster of version 3 gives none.
	Moment   time.Time `json:"moment,omitzero"`
	Accounts []Account `json:"accounts"`
	Tables   []Table   `json:"tables"`
	LeftOut  []LeftOut `json:"left_out,omitempty"`
	// Keys is nil if the backup has no account keys.
	Keys *File `json:"keys,omitempty"`
	// Ranges are in order, and cover each key exactly once.
	Ranges []Range `json:"ranges"`
}

// Account is an account without its keys.
type Account struct {
	Name   string                    `json:"name"`
	Record Record[clusterpb.Account] `json:"record"`
}

// Table repeats some of its record, for whoever reads the manifest.
type Table struct {
	Account  string                  `json:"account"`
	Name     string                  `json:"name"`
	ID       uint64                  `json:"id"`
	Entities int64                   `json:"entities"`
	Record   Record[clusterpb.Table] `json:"record"`
}

// LeftOut is a table that the cluster had at some time during the backup, and that the backup lacks.
type LeftOut struct {
	Account string `json:"account"`
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	// OnlyEntities is set if the backup has the table, but empty.
	OnlyEntities bool `json:"only_entities,omitempty"`
}

func (l LeftOut) String() string {
	if l.OnlyEntities {
		return fmt.Sprintf("The entities of table %s of account %s are left out: %s.", l.Name, l.Account, l.Reason)
	}
	return fmt.Sprintf("Table %s of account %s is left out: %s.", l.Name, l.Account, l.Reason)
}

// Record is one of the catalog's. It is stored as protobuf, which unlike JSON keeps fields that this release doesn't know.
type Record[T any] struct{ Value *T }

func (r Record[T]) MarshalJSON() ([]byte, error) {
	encoded, err := proto.Marshal(any(r.Value).(proto.Message))
	if err != nil {
		return nil, err
	}
	return json.Marshal(encoded)
}

func (r *Record[T]) UnmarshalJSON(text []byte) error {
	var encoded []byte
	if err := json.Unmarshal(text, &encoded); err != nil {
		return err
	}
	r.Value = new(T)
	return proto.Unmarshal(encoded, any(r.Value).(proto.Message))
}

// Range is a span of keys that was read from one view.
type Range struct {
	Start []byte `json:"start"`
	End   []byte `json:"end"`
	Parts []Part `json:"parts"`
}

// Part is a file of entities.
type Part struct {
	File
	// Entities counts them by table id. A table that was deleted during the backup may be among these.
	Entities map[uint64]int64 `json:"entities"`
}

// File is what a file must be.
type File struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

func describe(name string, content []byte) File {
	return File{Name: name, Bytes: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
}

// parts numbers the parts, as a restore's progress does.
func (m *Manifest) parts() (parts []Part) {
	for _, r := range m.Ranges {
		parts = append(parts, r.Parts...)
	}
	return parts
}

func (m *Manifest) files() (files []File) {
	if m.Keys != nil {
		files = append(files, *m.Keys)
	}
	for _, part := range m.parts() {
		files = append(files, part.File)
	}
	return files
}

func (m *Manifest) entitiesByTable() map[uint64]int64 {
	counts := make(map[uint64]int64)
	for _, part := range m.parts() {
		for id, count := range part.Entities {
			counts[id] += count
		}
	}
	return counts
}

// Totals returns the number of entities, and the size of the files that the manifest names.
func (m *Manifest) Totals() (entities, bytes int64) {
	for _, table := range m.Tables {
		entities += table.Entities
	}
	for _, file := range m.files() {
		bytes += file.Bytes
	}
	return entities, bytes
}

var fileName = regexp.MustCompile(`^[0-9a-z][-.0-9a-z]*$`)

// check runs before a manifest is written, and after it is read.
func (m *Manifest) check() error {
	next := keys.AllEntities().Start
	for _, r := range m.Ranges {
		if !bytes.Equal(r.Start, next) || bytes.Compare(r.Start, r.End) >= 0 {
			return damaged("its ranges have a gap or an overlap at key %x", next)
		}
		next = r.End
	}
	if !bytes.Equal(next, keys.AllEntities().End) {
		return damaged("its ranges end early, at key %x", next)
	}
	named := make(map[string]bool)
	for _, file := range m.files() {
		if !fileName.MatchString(file.Name) || named[file.Name] || file.Bytes > maxFileBytes {
			return damaged("its manifest cannot have the file %.80q", file.Name)
		}
		named[file.Name] = true
	}
	accounts := make(map[string]bool)
	for _, account := range m.Accounts {
		if accounts[account.Name] || account.Record.Value == nil || account.Record.Value.Name != account.Name {
			return damaged("the record of account %.80q is wrong", account.Name)
		}
		accounts[account.Name] = true
	}
	counts, listed := m.entitiesByTable(), make(map[uint64]bool)
	for _, table := range m.Tables {
		record := table.Record.Value
		if layout := keys.TableOf(record.GetLayout()); !layout.Valid() || layout.ID != table.ID || listed[table.ID] ||
			record.Account != table.Account || record.Name != table.Name || !accounts[table.Account] {
			return damaged("the record of table %.80q is wrong", table.Name)
		}
		if listed[table.ID] = true; counts[table.ID] != table.Entities {
			return damaged("table %.80q should have %d entities, but its parts have %d", table.Name, table.Entities, counts[table.ID])
		}
	}
	return nil
}

const sealEnd = "}\n"

// seal wraps lines of JSON in two more, the first with their checksum. One file, unlike two, is replaced as a whole.
func seal(body []byte) []byte {
	return fmt.Appendf(nil, "{\"sha256\": \"%x\", \"backup\":\n%s%s", sha256.Sum256(body), body, sealEnd)
}

func (m *Manifest) write(ctx context.Context, store Store) error {
	body, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	sealed := seal(append(body, '\n'))
	if len(sealed) > maxManifestBytes {
		return fmt.Errorf("the manifest would take %d bytes; the limit is %d", len(sealed), maxManifestBytes)
	}
	return store.Put(ctx, manifestName, sealed)
}

// Backup is a finished backup, whose manifest has been checked but whose other files have not.
type Backup struct {
	Manifest
	store Store
}

// Open reads a backup's manifest.
func Open(ctx context.Context, store Store) (*Backup, error) {
	sealed, err := store.Get(ctx, manifestName, maxManifestBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it is not a backup, or is one that did not finish", store, manifestName)
	} else if err != nil {
		return nil, err
	}
	_, body, _ := bytes.Cut(sealed, []byte("\n"))
	if body = bytes.TrimSuffix(body, []byte(sealEnd)); !bytes.Equal(seal(body), sealed) {
		return nil, damaged("%s does not match its checksum", manifestName)
	}
	b := &Backup{store: store}
	switch err := json.Unmarshal(body, &b.Manifest); {
	case b.Format > format || b.ClusterVersion > clusterpb.LatestVersion:
		return nil, errors.New("the backup is from a newer release of Trestle, and needs one to be read")
	case err != nil || b.Format != format:
		return nil, damaged("%s is not a manifest", manifestName)
	}
	return b, b.check()
}

// read returns a file only if it is just as it was written.
func (b *Backup) read(ctx context.Context, file File) ([]byte, error) {
	content, err := b.store.Get(ctx, file.Name, file.Bytes+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damaged("%s is missing", file.Name)
	case err != nil:
		return nil, err
	case describe(file.Name, content) != file:
		return nil, damaged("%s does not match its checksum", file.Name)
	default:
		return content, nil
	}
}
