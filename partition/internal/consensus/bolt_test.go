package consensus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/test/must"
)

type boltFile struct {
	t    *testing.T
	path string
	seal integrity.Digest
}

func newBoltFile(t *testing.T) boltFile {
	dir := t.TempDir()
	seals, err := integrity.ReadSeals(vfs.Default, dir)
	must.OK(t, err)
	must.OK(t, seals.Begin())
	t.Cleanup(func() { must.OK(t, seals.Close()) })
	return boltFile{t, filepath.Join(dir, "log.db"), seals.Digest("log.db")}
}

func (f boltFile) open() Storage {
	storage, err := OpenBolt(f.path, f.seal, nil, func() {})
	must.OK(f.t, err)
	return storage
}

// fill leaves entries 7 to 14, and a vote that was the last write.
func fill(t *testing.T, storage Storage) {
	must.OK(t, errors.Join(
		storage.StoreLogs(entries(5, 1, 1, 1, 1, 1, 1, 1, 1)), storage.DeleteRange(5, 6), storage.DeleteRange(11, 12),
		storage.StoreLogs(entries(11, 2, 2, 2, 2)), storage.SetVote([]byte("first")), storage.SetVote([]byte("second"))))
}

func hashesIn(storage Storage) (hashes []uint64, vote string, err error) {
	for index := uint64(7); index <= 14 && err == nil; index++ {
		var entry raft.Log
		err = storage.GetLog(index, &entry)
		hashes = append(hashes, hashOf(&entry))
	}
	voted, _ := storage.Vote()
	return hashes, string(voted), err
}

func TestADamagedBoltFileIsWholeOrRefused(t *testing.T) {
	file := newBoltFile(t)
	storage := file.open()
	fill(t, storage)
	want, _, err := hashesIn(storage)
	must.OK(t, errors.Join(err, storage.Close()))
	whole, err := os.ReadFile(file.path)
	must.OK(t, err)

	damaged := [][]byte{{}, whole[:100], whole[:8192], whole[:16384]}
	for page := 0; page < len(whole); page += 4096 {
		for _, at := range []int{0, 8, 10, 12, 16, 18, 20, 24, 29, 33, 64, 75, 90, 130, 1500} {
			flipped := slices.Clone(whole)
			flipped[page+at] ^= 0x10
			damaged = append(damaged, flipped)
		}
	}
	refused := 0
	for i, content := range damaged {
		// Bolt may keep its lock on a file that it has panicked over.
		must.OK(t, errors.Join(os.Remove(file.path), os.WriteFile(file.path, content, 0o600)))
		storage, err := ReadBolt(file.path, file.seal, nil)
		if integrity.IsDamage(err) {
			refused++
			continue
		}
		must.OK(t, err)
		if got, vote, err := hashesIn(storage); err != nil || vote != "second" || !slices.Equal(got, want) {
			t.Errorf("damage %d: the file opened with the vote %q, and other entries or %v", i, vote, err)
		}
		must.OK(t, storage.Close())

		// What passes must also be safe to write to.
		log, err := raftboltdb.NewBoltStore(file.path)
		must.OK(t, err)
		must.OK(t, errors.Join(log.StoreLogs(entries(15, 2, 2, 2, 2, 2, 2, 2, 2)), log.Close(), checkBoltPages(file.path)))
		if info, err := os.Stat(file.path); err != nil || info.Size() > int64(2*len(whole)) {
			t.Fatalf("damage %d: a write has left the file as %v, %v", i, info, err)
		}
	}
	// Some of the damage is to free pages.
	if refused < 20 || refused == len(damaged) {
		t.Errorf("%d of %d damaged files were refused", refused, len(damaged))
	}
}

func TestAnEntryThatChangesInAnOpenBoltFileIsNotServed(t *testing.T) {
	file := newBoltFile(t)
	storage := file.open()
	defer storage.Close()
	must.OK(t, storage.StoreLogs([]*raft.Log{{Index: 5, Term: 1, Data: []byte("the entry")}}))
	must.OK(t, storage.(*boltLog).check())
	content, err := os.ReadFile(file.path)
	must.OK(t, err)
	raw, err := os.OpenFile(file.path, os.O_WRONLY, 0)
	must.OK(t, err)
	_, err = raw.WriteAt([]byte("T"), int64(bytes.Index(content, []byte("the entry"))))
	must.OK(t, errors.Join(err, raw.Close()))
	if err := storage.GetLog(5, new(raft.Log)); !integrity.IsDamage(err) {
		t.Errorf("reading the entry gave %v", err)
	}
	if err := storage.(*boltLog).check(); !integrity.IsDamage(err) {
		t.Errorf("checking the file gave %v", err)
	}
}

func TestABoltFileIsRewrittenUnderEachKey(t *testing.T) {
	keyA, keyB := strings.Repeat("a1", 32), strings.Repeat("b2", 32)
	diskWith := func(text string) *encryption.FS {
		return must.Get(encryption.NewFS(vfs.Default, must.Get(encryption.ParseKeys(text)), nil, func([]string) error { return nil }))
	}
	file, disk := newBoltFile(t), diskWith(keyA)
	log := must.Get(OpenBolt(file.path, file.seal, disk, func() {}))
	// The first ends up in a free page.
	must.OK(t, errors.Join(log.StoreLogs([]*raft.Log{{Index: 4, Term: 1, Data: []byte("a secret")}}), log.DeleteRange(4, 4)))
	fill(t, log)
	want, _, _ := hashesIn(log)
	for i, first := range []string{keyA, encryption.Plain, keyA, keyB} {
		must.OK(t, disk.Use(must.Get(encryption.ParseKeys(first+"\n"+keyA))))
		must.Equal(t, must.Get(log.Rewrite()), true)
		must.OK(t, errors.Join(log.StoreLogs([]*raft.Log{{Index: uint64(15 + i), Term: 2, Data: []byte("a secret")}}), log.(*boltLog).check()))
		must.Equal(t, strings.Contains(must.ReadFile(t, file.path), "a secret"), first == encryption.Plain)
	}
	must.OK(t, log.Close())

	for _, wrong := range []*encryption.FS{nil, diskWith(keyA)} {
		_, err := ReadBolt(file.path, file.seal, wrong)
		if _, ok := errors.AsType[*encryption.KeyError](err); !ok || integrity.IsDamage(err) {
			t.Errorf("a wrong key gave %v", err)
		}
	}
	again := must.Get(ReadBolt(file.path, file.seal, diskWith(keyB)))
	got, vote, err := hashesIn(again)
	if must.OK(t, errors.Join(err, again.Close())); vote != "second" || !slices.Equal(got, want) {
		t.Errorf("the log has the vote %q, and the entries %x", vote, got)
	}
	must.WriteFile(t, file.path, strings.ReplaceAll(must.ReadFile(t, file.path), "enc\x01", "enc\x00"))
	if _, err := ReadBolt(file.path, file.seal, diskWith(keyB)); !integrity.IsDamage(err) {
		t.Errorf("a damaged header gave %v", err)
	}
}

func TestANewBoltFileIsEncryptedFromItsFirstEntry(t *testing.T) {
	keys := must.Get(encryption.ParseKeys(strings.Repeat("a1", 32)))
	file, disk := newBoltFile(t), must.Get(encryption.NewFS(vfs.Default, keys, keys.IDs(), nil))
	log := must.Get(OpenBolt(file.path, file.seal, disk, func() {}))
	must.OK(t, errors.Join(log.StoreLogs([]*raft.Log{{Index: 4, Term: 1, Data: []byte("a secret")}}), log.Close()))
	must.Equal(t, strings.Contains(must.ReadFile(t, file.path), "a secret"), false)
}
