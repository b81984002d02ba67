package store

import (
	"errors"
	"path"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// checkBeforeOpening looks for the damage that Pebble would overlook, and then make worse. It changes nothing.
func (s *Store) checkBeforeOpening() error {
	if err := integrity.CheckMark(s.FS, s.Path); err != nil {
		return err
	}
	if !s.Seals.Found() {
		if err := s.CheckUnsealed(LogFolder); err != nil {
			return err
		}
		return s.CheckUnsealed(StateFolder)
	}
	broken, err := s.Seals.Check(integrity.AtFullSpeed)
	if len(broken) > 0 {
		return broken[0].Err()
	}
	return err
}

// CheckUnsealed is for a store that a release without seals has written, or whose seals are lost.
// If Pebble would delete a table file, the ranges are first counted, to show that they can do without it.
func (s *Store) CheckUnsealed(folder string) error {
	unlisted, err := s.Files(folder).CheckUnsealed()
	if err != nil || !unlisted || folder != StateFolder {
		return err
	}
	db, err := s.Files(folder).OpenToRead()
	if err != nil {
		return err
	}
	return errors.Join(EachState(db, func(state *clusterpb.RangeState) error {
		record := new(clusterpb.ReplicaRecord)
		hasSlot, err := records.Get(db, keys.Replica(state.Range.Id), record)
		if err != nil || record.Merged {
			return err
		}
		if whole, known, err := Recount(db, state); err != nil || hasSlot && (whole || !known) {
			return err
		}
		return integrity.Damaged("range %d has lost data, which may be in table files that the MANIFEST no longer lists", state.Range.Id)
	}), db.Close())
}

// EachState visits every state record in a store, with one seek for each range.
func EachState(db pebble.Reader, visit func(*clusterpb.RangeState) error) error {
	iter, err := db.NewIter(records.Bounds(keys.AllRangeRecords()))
	if err != nil {
		return err
	}
	for valid := iter.First(); valid && err == nil; {
		rangeID, state := keys.RangeOf(iter.Key()), new(clusterpb.RangeState)
		var found bool
		if found, err = records.Get(db, keys.State(rangeID), state); found && err == nil {
			err = visit(state)
		}
		valid = iter.SeekGE(keys.RangeRecords(rangeID).End)
	}
	return errors.Join(err, iter.Close())
}

// Recount reports whether a range's entities add up to what its state record says, if that says anything for sure.
func Recount(db pebble.Reader, state *clusterpb.RangeState) (whole, known bool, err error) {
	bySum := state.Sum != nil && state.Sum.UnknownAt == 0
	if state.Range.Id == keys.CatalogID || !bySum && state.SizeGuessedAt != 0 {
		return false, false, nil
	}
	var size int64
	var sum uint64
	for _, span := range countedSpans(state) {
		err = errors.Join(err, records.Each(db, span, func(key, value []byte) error {
			if size += int64(len(key) + len(value)); !keys.IsVersion(key) {
				sum += table.RowHash(key, value)
			}
			return nil
		}))
	}
	if bySum {
		return sum == state.Sum.Value, true, err
	}
	return size == state.Size, true, err
}

// corruption names the file in which one of Pebble's reads has met damage.
func (s *Store) corruption(info pebble.DataCorruptionInfo) error {
	name := path.Join(s.FS.PathBase(s.FS.PathDir(info.Path)), s.FS.PathBase(info.Path))
	return integrity.Broken{Name: name, Problem: "has a block that cannot be read"}.Err()
}
