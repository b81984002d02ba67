// Package storetest lets tests look into the data directory of a stopped node, and change it behind the node's back.
package storetest

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/test/must"
)

// Keys are those of the nodes, if they are encrypted. Only TestMain may set them.
var Keys *encryption.Keys

func disk() vfs.FS {
	if Keys == nil {
		return vfs.Default
	}
	return must.Get(encryption.NewFS(vfs.Default, Keys, Keys.IDs(), nil))
}

// withState opens the state through Pebble itself, so that every file stays sound.
func withState(t testing.TB, dir string, use func(*pebble.DB) error) {
	t.Helper()
	db, err := pebble.Open(filepath.Join(dir, "store", "state"), &pebble.Options{FS: disk(), Logger: quiet{pebble.DefaultLogger}})
	if err == nil {
		err = errors.Join(use(db), db.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// RangeStates returns the state records of a stopped node's replicas, but for the catalog's.
func RangeStates(t testing.TB, dir string) (states []*clusterpb.RangeState) {
	t.Helper()
	withState(t, dir, func(db *pebble.DB) error {
		return records.Each(db, keys.Replicas(), func(key, _ []byte) error {
			state := new(clusterpb.RangeState)
			found, err := records.Get(db, keys.State(keys.TrailingID(key)), state)
			if found && keys.TrailingID(key) != keys.CatalogID {
				states = append(states, state)
			}
			return err
		})
	})
	return states
}

// Disputed reports whether a stopped node knows that the replicas of its first range differ.
func Disputed(t testing.TB, dir string) bool {
	rangeID, scrubs := RangeStates(t, dir)[0].Range.Id, new(clusterpb.Scrubs)
	withState(t, dir, func(db *pebble.DB) error {
		_, err := records.Get(db, keys.Scrubs(rangeID), scrubs)
		return err
	})
	return len(scrubs.Disputed) > 0
}

// LoseEntity takes one entity from a stopped node, and leaves no sign of that in its files.
func LoseEntity(t testing.TB, dir string) { loseFirst(t, dir, keys.AllEntities()) }

// LoseIndexEntry does the same to an entry of an index in the node's first range.
func LoseIndexEntry(t testing.TB, dir string) {
	rangeID := RangeStates(t, dir)[0].Range.Id
	loseFirst(t, dir, keys.Span{Start: keys.IndexPrefix(rangeID, 0, 0), End: keys.IndexPrefix(rangeID, ^uint64(0), 0)})
}

func loseFirst(t testing.TB, dir string, span keys.Span) {
	t.Helper()
	withState(t, dir, func(db *pebble.DB) error {
		iter, err := db.NewIter(records.Bounds(span))
		if err != nil {
			return err
		}
		defer iter.Close()
		if !iter.First() {
			return errors.New("there is nothing to lose")
		}
		return db.Delete(iter.Key(), pebble.Sync)
	})
}

// CountEntities returns how many entities are in the state. It changes no file.
func CountEntities(t testing.TB, dir string) (count int) {
	t.Helper()
	db, err := pebble.Open(filepath.Join(dir, "store", "state"), &pebble.Options{FS: disk(), ReadOnly: true, Logger: quiet{pebble.DefaultLogger}})
	must.OK(t, err)
	defer db.Close()
	must.OK(t, records.Each(db, keys.AllEntities(), func(_, _ []byte) error { count++; return nil }))
	return count
}
