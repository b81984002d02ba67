package consensus

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
)

const (
	// keyEncryption holds the header of a file whose entries' data is encrypted. Their terms and the vote are not.
	keyEncryption = "encryption"

	copySuffix     = ".tmp"
	copyBatchBytes = 1 << 20
)

func (l *boltLog) loadRecords() error {
	header, err := l.store.Get([]byte(keyEncryption))
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	l.records, err = l.disk.OpenRecords(header, l.name)
	return err
}

func (l *boltLog) readEntry(index uint64, entry *raft.Log) (err error) {
	if err = l.store.GetLog(index, entry); err == nil {
		entry.Data, err = l.records.Decrypt(index, entry.Data)
	}
	return err
}

func encrypted(entries []*raft.Log, records encryption.Records) []*raft.Log {
	stored := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		stored[i] = new(*entry)
		stored[i].Data = records.Encrypt(entry.Index, entry.Data)
	}
	return stored
}

// Rewrite copies the log to a new file, unless it is under the first key already. A change in place would leave the old
// entries in Bolt's free pages. The seal is of the plain entries, so a crash may leave either file.
func (l *boltLog) Rewrite() (done bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	records := l.disk.NewRecords()
	if done = records.KeyID() == l.records.KeyID(); done || l.closed {
		return done, nil
	}
	if err := l.copyTo(l.path+copySuffix, records); err != nil {
		return false, err
	}
	// Windows renames no file that is open.
	if err := errors.Join(l.store.Close(), adoptCopy(l.path)); err != nil {
		return false, err
	}
	store, err := raftboltdb.NewBoltStore(l.path)
	if err != nil {
		return false, err
	}
	l.store, l.records = store, records
	return true, nil
}

func adoptCopy(path string) error {
	return errors.Join(os.Rename(path+copySuffix, path), integrity.SyncFolder(vfs.Default, filepath.Dir(path)))
}

func (l *boltLog) copyTo(path string, records encryption.Records) (err error) {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	to, err := raftboltdb.New(raftboltdb.Options{Path: path, NoSync: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Sync(), to.Close()) }()
	for key, value := range map[string][]byte{keyEncryption: records.Header(), keyVote: l.vote} {
		if len(value) > 0 {
			err = errors.Join(err, to.Set([]byte(key), value))
		}
	}
	for index := l.first; index < l.end() && err == nil; {
		var batch []*raft.Log
		for bytes := 0; index < l.end() && bytes < copyBatchBytes; index++ {
			entry := new(raft.Log)
			if err := l.getChecked(index, entry); err != nil {
				return err
			}
			batch, bytes = append(batch, entry), bytes+len(entry.Data)+entryOverhead
		}
		err = to.StoreLogs(encrypted(batch, records))
	}
	return err
}
