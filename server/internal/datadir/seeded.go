package datadir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"strings"
)

const seededFolder = "seeded"

// seedMark names a table's mark by a hash, since the directory may be meant to be encrypted.
func (d *Development) seedMark(account, table string) (marks folder, name string) {
	sum := sha256.Sum256([]byte(account + "/" + strings.ToLower(table)))
	return folder{d.fs, d.join(seededFolder)}, hex.EncodeToString(sum[:16])
}

// SeedMark returns what SetSeedMark last stored for a table, or "". A nil directory is in memory, and keeps none.
func (d *Development) SeedMark(account, table string) (string, error) {
	if d == nil {
		return "", nil
	}
	marks, name := d.seedMark(account, table)
	content, err := marks.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

// SetSeedMark durably notes how far the seeding of a table has come.
func (d *Development) SetSeedMark(account, table, mark string) error {
	if d == nil {
		return nil
	}
	marks, name := d.seedMark(account, table)
	if err := marks.make(); err != nil {
		return err
	}
	return marks.replace(marks.join(name), []byte(mark))
}
