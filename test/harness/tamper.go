package harness

import (
	"errors"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/keys"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// withState opens the state of a stopped node through Pebble itself, so that every file stays sound.
func (n *Node) withState(use func(*pebble.DB) error) {
	n.cluster.t.Helper()
	db, err := pebble.Open(filepath.Join(n.Dir, "store", "state"), &pebble.Options{Logger: quiet{pebble.DefaultLogger}})
	if err == nil {
		err = errors.Join(use(db), db.Close())
	}
	if err != nil {
		n.cluster.t.Fatal(err)
	}
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// RangeStates returns the state records of a stopped node's replicas, but for the catalog's.
func (n *Node) RangeStates() (states []*clusterpb.RangeState) {
	n.cluster.t.Helper()
	n.withState(func(db *pebble.DB) error {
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
func (n *Node) Disputed() bool {
	rangeID, scrubs := n.RangeStates()[0].Range.Id, new(clusterpb.Scrubs)
	n.withState(func(db *pebble.DB) error {
		_, err := records.Get(db, keys.Scrubs(rangeID), scrubs)
		return err
	})
	return len(scrubs.Disputed) > 0
}

// LoseEntity takes one entity from a stopped node, and leaves no sign of that in its files.
func (n *Node) LoseEntity() { n.loseFirst(keys.AllEntities()) }

// LoseIndexEntry does the same to an entry of an index in the node's first range.
func (n *Node) LoseIndexEntry() {
	rangeID := n.RangeStates()[0].Range.Id
	n.loseFirst(keys.Span{Start: keys.IndexPrefix(rangeID, 0, 0), End: keys.IndexPrefix(rangeID, ^uint64(0), 0)})
}

func (n *Node) loseFirst(span keys.Span) {
	n.cluster.t.Helper()
	n.withState(func(db *pebble.DB) error {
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
