package recovery

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
)

// Scratch makes an empty folder, on a survivor's file system, that lasts until the survivor is closed.
type Scratch func() (path string, err error)

// opened is one of a survivor's two stores.
type opened struct {
	db *pebble.DB
	// scavenged is set if the store was damaged, and db is what could be read of it.
	scavenged bool
	// lossless is unset if some of it could not be read.
	lossless bool
	// plan is how it was scavenged.
	plan integrity.Scavenge
	// brokenWAL is the first write-ahead log that is damaged, if any is.
	brokenWAL string
}

// noteDamage keeps an error that is damage for the operator, and returns any other.
func (s *Survivor) noteDamage(err error) error {
	if !integrity.IsDamage(err) {
		return err
	}
	if problem, _, _ := strings.Cut(err.Error(), "\n"); !slices.Contains(s.Damage, problem) {
		s.Damage = append(s.Damage, problem)
	}
	return nil
}

// openPebble reads all of a store's files, and scavenges it if any is damaged.
func (s *Survivor) openPebble(ctx context.Context, folder string, broken []integrity.Broken) (*opened, error) {
	files := s.store.Files(folder)
	o := &opened{lossless: true, plan: integrity.Scavenge{Store: files, ManifestIsWhole: true}}
	var damage error
	if !s.store.Seals.Found() {
		damage = s.store.CheckUnsealed(folder)
		o.plan.ManifestIsWhole = damage == nil
	}
	for _, file := range slices.Backward(broken) {
		if path.Dir(file.Name) != folder {
			continue
		}
		if damage = file.Err(); integrity.IsWAL(file.Name) {
			o.brokenWAL = path.Base(file.Name)
		} else {
			o.plan.ManifestIsWhole = false
		}
	}
	if damage == nil {
		if o.db, damage = files.OpenToRead(); damage == nil {
			s.closers = append(s.closers, o.db)
			damage = files.CheckTables(o.db, integrity.AtFullSpeed)
		}
	}
	if err := errors.Join(s.noteDamage(damage), ctx.Err()); damage == nil || err != nil {
		return o, err
	}
	err := s.scavenge(ctx, o)
	o.lossless = o.lossless && o.brokenWAL == "" && (s.store.Seals.Found() || o.plan.ManifestIsWhole)
	return o, err
}

func (s *Survivor) scavenge(ctx context.Context, o *opened) error {
	folder, err := s.scratch()
	if err != nil {
		return err
	}
	if o.db, o.lossless, err = o.plan.Into(ctx, s.store.FS, folder); err == nil {
		o.scavenged, s.closers = true, append(s.closers, o.db)
	}
	return err
}

// preferPrefix is for a state whose write-ahead log has a hole. The state as it was before the hole is sound, as after
// a power cut. If the Raft logs lead on from there to all that the rest of the state has, nothing at all is lost.
func (s *Survivor) preferPrefix(ctx context.Context, state, log *opened) error {
	prefix := &opened{plan: state.plan}
	prefix.plan.LastWAL = state.brokenWAL
	if err := s.scavenge(ctx, prefix); err != nil {
		return err
	}
	// The hole is where this one ends.
	prefix.lossless = true
	all := s.remains
	if err := s.findRemains(prefix, log); err != nil {
		return err
	}
	for _, further := range all {
		if !slices.ContainsFunc(s.remains, func(r *remains) bool {
			return r.rangeID() == further.rangeID() && !r.damaged && r.tail.Last() >= further.state.Index
		}) {
			return s.findRemains(state, log)
		}
	}
	return nil
}
