package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Survivor is the store of a stopped node, open for reading only.
type Survivor struct {
	// Damage says what is wrong with its files. All that can still be read of them is used.
	Damage []string
	// SetAside is for a store that a node has given up. It may be old, or have been put back, so it yields to any other and counts for no majority.
	SetAside bool

	node    string
	store   store.Store
	scratch Scratch
	closers []io.Closer
	// slots has each range that the node holds or has held, and remains the replicas that have state.
	slots   map[uint64]*clusterpb.ReplicaRecord
	remains []*remains
	// scavenged is set if its state was damaged, and forgetful if it may lack entries that it acknowledged.
	scavenged, forgetful bool
}

// remains is what a survivor holds of one range.
type remains struct {
	*Survivor
	// from has its records.
	from  pebble.Reader
	state *clusterpb.RangeState
	tail  consensus.Tail
	// damaged is set if some of its records may be missing or out of date, and logDamaged if only the latest writes may be.
	damaged, logDamaged bool
	course
}

// OpenSurvivor opens the store that a node had as its Config.Path, and reads all of it to check it. It changes nothing there.
func OpenSurvivor(ctx context.Context, node string, disk vfs.FS, path string, scratch Scratch) (*Survivor, error) {
	s := &Survivor{node: node, store: store.Store{Config: store.Config{FS: disk, Path: path}}, scratch: scratch}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Survivor) open(ctx context.Context) (err error) {
	if s.store.Seals, err = integrity.ReadSeals(s.store.FS, s.store.Path); err != nil {
		return err
	}
	broken, err := s.store.Seals.Check(integrity.AtFullSpeed)
	if err != nil {
		return err
	}
	state, err := s.openPebble(ctx, store.StateFolder, broken)
	if err != nil {
		return err
	}
	log, err := s.openPebble(ctx, store.LogFolder, broken)
	if err != nil {
		return err
	}
	s.scavenged, s.store.Log = state.scavenged, log.db
	// A mark that no file explains is that of a directory that was put back, or whose entities don't match their sum.
	if mark := integrity.CheckMark(s.store.FS, s.store.Path); mark != nil && len(s.Damage)+len(broken) == 0 {
		if err := s.noteDamage(mark); err != nil {
			return err
		}
		s.forgetful = true
	}
	if err := s.findRemains(state, log); err != nil || state.brokenWAL == "" {
		return err
	}
	return s.preferPrefix(ctx, state, log)
}

func (s *Survivor) findRemains(state, log *opened) error {
	s.store.State, s.slots, s.remains = state.db, make(map[uint64]*clusterpb.ReplicaRecord), nil
	err := records.Each(state.db, keys.Replicas(), func(key, value []byte) error {
		record := new(clusterpb.ReplicaRecord)
		s.slots[keys.TrailingID(key)] = record
		return proto.Unmarshal(value, record)
	})
	if err != nil {
		return err
	}
	find := func(from *opened, stored *clusterpb.RangeState) error {
		r := &remains{Survivor: s, from: from.db, state: stored}
		if s.slots[r.rangeID()] == nil {
			s.slots[r.rangeID()] = &clusterpb.ReplicaRecord{Replica: stored.Range.MemberOn(s.node).GetReplica()}
		}
		if s.slots[r.rangeID()].Removed {
			return nil
		}
		s.remains = append(s.remains, r)
		if err := errors.Join(r.checkState(from), r.readTail(log)); err != nil {
			return fmt.Errorf("range %d: %w", r.rangeID(), err)
		}
		return nil
	}
	if err := store.EachState(state.db, func(stored *clusterpb.RangeState) error { return find(state, stored) }); err != nil || !state.scavenged {
		return err
	}
	// The catalog's second copy takes its chances with the first.
	spare := new(clusterpb.RangeState)
	if found, err := records.Get(log.db, keys.State(keys.CatalogID), spare); !found || err != nil {
		return err
	}
	return find(log, spare)
}

// checkState counts the replica's entities if there is any doubt of them.
func (r *remains) checkState(state *opened) error {
	if !state.scavenged && !r.forgetful {
		return nil
	}
	whole, known, err := store.Recount(state.db, r.state)
	if !known {
		// Only the MANIFEST says how a snapshot that a replica was sent is ordered among its other files.
		whole = state.lossless && (state.plan.ManifestIsWhole || len(r.state.Range.Members) == 1)
	}
	r.damaged = !whole
	return err
}

func (r *remains) readTail(from *opened) (err error) {
	replica := r.slots[r.rangeID()].Replica
	log := consensus.SharedLog(from.db, r.rangeID(), replica)
	if r.logDamaged = !from.lossless; r.store.UsesBolt(r.rangeID()) {
		path, seal := r.store.Bolt(replica)
		if log, err = consensus.ReadBolt(path, seal, encryption.Of(r.store.FS)); err != nil {
			r.tail, _ = consensus.ReadTail(nil, r.state.Index, r.state.Term)
			// Only a replica that has never run may have no log.
			if r.logDamaged = seal.Exists() || r.state.Index > table.SeedIndex; !r.logDamaged && integrity.IsDamage(err) {
				return nil
			}
			return r.noteDamage(err)
		}
		r.closers, r.logDamaged = append(r.closers, log), false
	}
	if r.tail, err = consensus.ReadTail(log, r.state.Index, r.state.Term); !r.logDamaged && !integrity.IsDamage(err) {
		return err
	}
	if len(r.Damage) == 0 {
		_ = r.noteDamage(err) // It is damage, since nothing else has been found.
	}
	var gapless bool
	if r.tail, gapless, err = consensus.ReadPatchyTail(log, r.state.Index, r.state.Term); !gapless {
		r.damaged, r.state.CommandsAhead = true, 0
	}
	return err
}

// Close closes the store.
func (s *Survivor) Close() error {
	var errs []error
	for _, closer := range s.closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// speaksFor reports whether the survivor holds all that a member ever acknowledged: it has that replica,
// or has never had it. One that has deleted it shows only that the list of members is out of date.
func (s *Survivor) speaksFor(rangeID uint64, member *clusterpb.Member) bool {
	slot := s.slots[rangeID]
	whole := slices.ContainsFunc(s.remains, func(r *remains) bool { return r.rangeID() == rangeID && !r.damaged && !r.logDamaged })
	if s.SetAside || s.forgetful || len(s.Damage) > 0 && !whole {
		return false
	}
	return s.node == member.Node && (slot.GetReplica() < member.Replica || slot.GetReplica() == member.Replica && !slot.GetRemoved())
}

func (r *remains) rangeID() uint64 { return r.state.Range.Id }

func (r *remains) span() keys.Span { return keys.SpanOf(r.state.Range.Span) }

// soundness sorts the replicas that were set aside first, and then the damaged ones.
func (r *remains) soundness() (rank int) {
	if !r.SetAside {
		rank += 2
	}
	if !r.damaged {
		rank++
	}
	return rank
}

func (r *remains) explain(err error) error {
	if err != nil {
		return fmt.Errorf("recover range %d from %s: %w", r.rangeID(), r.store.Path, err)
	}
	return nil
}

// eachTable visits each table's keys in each slot of a span that has any, with one seek for each.
func eachTable(in pebble.Reader, span keys.Span, visit func(tableID uint64, slot keys.Span) error) error {
	iter, err := in.NewIter(records.Bounds(span))
	if err != nil {
		return err
	}
	for valid := iter.First(); valid && err == nil; {
		prefix := slices.Clone(iter.Key()[:keys.PrefixSize])
		slot := keys.Span{Start: prefix, End: slices.Concat(prefix, keys.AllPositions().End)}
		var tableID uint64
		if tableID, _, err = keys.NamePartition(iter.Key()); err == nil {
			err = visit(tableID, slot)
		}
		valid = iter.SeekGE(slot.End)
	}
	return errors.Join(err, iter.Close())
}
