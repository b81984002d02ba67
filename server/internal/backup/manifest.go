package backup

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// Format 2 adds chains, journals and encryption. A backup that needs none of them keeps to format 1.
	format       = 2
	firstFormat  = 1
	manifestName = "manifest.json"
	// A manifest takes some 300 bytes for each part, and so this allows for several terabytes.
	maxManifestBytes = 256 << 20
)

// ErrDamaged is in the chain of every error about a backup that is not as it was written.
var ErrDamaged = errors.New("the backup is damaged")

var errTooNew = errors.New("the backup is from a newer release of Trestle, and needs one to be read")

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
	Moment time.Time `json:"moment,omitzero"`
	// Parent is nil for a full backup. The parts of any other have only what differs from its parent.
	Parent *Parent `json:"parent,omitempty"`
	// Covers is nil, and there is no index, if there is no Moment or the format is 1.
	Covers *Coverage `json:"covers,omitempty"`
	Index  []File    `json:"index,omitempty"`
	// EncryptedTo is a fingerprint of the recipients. An encrypted backup's manifest.json has Contents, which is the whole
	// manifest, and Files, which is the others that it names, in place of all the fields after them.
	EncryptedTo string `json:"encrypted_to,omitempty"`
	// NoKeys is set for an encrypted backup without the account keys.
	NoKeys   bool   `json:"no_keys,omitempty"`
	Contents *File  `json:"contents,omitempty"`
	Files    []File `json:"files,omitempty"`

	Accounts []Account `json:"accounts"`
	Tables   []Table   `json:"tables"`
	LeftOut  []LeftOut `json:"left_out,omitempty"`
	// Keys is nil if the backup has no account keys.
	Keys *File `json:"keys,omitempty"`
	// Ranges are in order, and cover each key exactly once.
	Ranges []Range `json:"ranges"`
	// Trail is empty for a cluster of version 3.
	Trail Trail `json:"trail,omitzero"`
	// Operators names who had a role in the cluster. A restore gives none, or whoever can edit a backup could get one.
	Operators []string `json:"operators,omitempty"`
}

// Parent names the backup that another goes on from.
type Parent struct {
	ID string `json:"id"`
	// Folder is beside the child's. It is empty for the folder that the child's is in.
	Folder string `json:"folder"`
}

// ParentID is empty for a full backup.
func (m *Manifest) ParentID() string { return cmp.Or(m.Parent, new(Parent)).ID }

// Time is the Moment, or else the start.
func (m *Manifest) Time() time.Time {
	if m.Moment.IsZero() {
		return m.Started
	}
	return m.Moment
}

// Coverage says which tables a journal can bring up to date from a backup: those that the backup has, and those that are newer.
type Coverage struct {
	// Since is before the catalog was read, and so before any change to a newer table. A journal must have begun by then.
	Since time.Time `json:"since"`
	// Tables are sorted ids. NextID and all above it are newer tables'.
	Tables []uint64 `json:"tables"`
	NextID uint64   `json:"next_id"`
}

func (c *Coverage) has(id uint64) bool {
	_, listed := slices.BinarySearch(c.Tables, id)
	return listed || id >= c.NextID
}

// public returns the fields that are no secret, but for the lists of files.
func (m *Manifest) public() Manifest {
	return Manifest{
		Format: m.Format, ID: m.ID, Cluster: m.Cluster, ClusterVersion: m.ClusterVersion, Started: m.Started, Finished: m.Finished,
		Moment: m.Moment, Parent: m.Parent, Covers: m.Covers, EncryptedTo: m.EncryptedTo, NoKeys: m.NoKeys,
	}
}

// Account is an account without its keys, and without its named keys' secrets.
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

func tableOf(record *clusterpb.Table, entities int64) Table {
	return Table{Account: record.Account, Name: record.Name, ID: record.Layout.Id, Entities: entities, Record: Record[clusterpb.Table]{record}}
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
	// Entities counts them, and the deletes, by table id. A table that was deleted during the backup may be among these.
	Entities map[uint64]int64 `json:"entities"`
}

func (p Part) hasAny(wanted func(id uint64) bool) bool {
	for id := range p.Entities {
		if wanted(id) {
			return true
		}
	}
	return false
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

func (m *Manifest) partFiles(wanted func(part Part, number int) bool) (files []File) {
	for number, part := range m.parts() {
		if wanted(part, number) {
			files = append(files, part.File)
		}
	}
	return files
}

// files returns those that a restore needs, which the index is not.
func (m *Manifest) files() (files []File) {
	for _, file := range []*File{m.Contents, m.Keys} {
		if file != nil {
			files = append(files, *file)
		}
	}
	return slices.Concat(files, m.Files, m.Trail.Parts, m.partFiles(func(Part, int) bool { return true }))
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
	for _, file := range append(m.files(), m.Index...) {
		bytes += file.Bytes
	}
	return entities, bytes
}

// Changes returns how many entities an incremental backup stores or deletes.
func (m *Manifest) Changes() (changes int64) {
	if m.Parent != nil {
		for _, count := range m.entitiesByTable() {
			changes += count
		}
	}
	return changes
}

var fileName = regexp.MustCompile(`^[0-9a-z][-.0-9a-z]*$`)

// check runs before a manifest is written, and after it is read.
func (m *Manifest) check() error {
	named := make(map[string]bool)
	for _, file := range append(m.files(), m.Index...) {
		limit := int64(maxFileBytes)
		if m.Contents != nil && file == *m.Contents {
			limit = 2 * maxManifestBytes
		}
		if !fileName.MatchString(file.Name) || named[file.Name] || file.Bytes > limit {
			return damaged("its manifest cannot have the file %.80q", file.Name)
		}
		named[file.Name] = true
	}
	if m.Parent != nil && m.Parent.Folder != "" && !ownFolder.MatchString(m.Parent.Folder) {
		return damaged("its parent cannot be in the folder %.80q", m.Parent.Folder)
	}
	if m.Contents != nil {
		return nil
	}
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
	counts := m.entitiesByTable()
	for _, table := range m.Tables {
		if m.Parent == nil && counts[table.ID] != table.Entities {
			return damaged("table %.80q should have %d entities, but its parts have %d", table.Name, table.Entities, counts[table.ID])
		}
	}
	return checkRecords(m.Accounts, m.Tables)
}

func checkRecords(accounts []Account, tables []Table) error {
	hasAccount, listed := make(map[string]bool), make(map[uint64]bool)
	for _, account := range accounts {
		if hasAccount[account.Name] || account.Record.Value == nil || account.Record.Value.Name != account.Name {
			return damaged("the record of account %.80q is wrong", account.Name)
		}
		hasAccount[account.Name] = true
	}
	for _, table := range tables {
		record := table.Record.Value
		if layout := keys.TableOf(record.GetLayout()); !layout.Valid() || layout.ID != table.ID || listed[table.ID] ||
			record.Account != table.Account || record.Name != table.Name || !hasAccount[table.Account] {
			return damaged("the record of table %.80q is wrong", table.Name)
		}
		listed[table.ID] = true
	}
	return nil
}
