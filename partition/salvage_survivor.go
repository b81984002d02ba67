package partition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/catalog"
	"trestle/partition/consensus"
	"trestle/partition/keys"
	"trestle/partition/outcomes"
	"trestle/partition/records"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

const (
	// copyBatchBytes bounds the memory that copying a replica takes.
	copyBatchBytes = 4 << 20
	// A store that is only read holds its write-ahead logs in memtables.
	survivorMemTableBytes = 64 << 20
)

// Survivor is the store of a stopped node, open for reading only.
type Survivor struct {
	node    string
	store   store
	closers []io.Closer
	// seats has each range that the node holds or has held, and remains the replicas that have state.
	seats   map[uint64]*clusterpb.ReplicaRecord
	remains []*remains
}

// remains is what a survivor holds of one range.
type remains struct {
	*Survivor
	state *clusterpb.RangeState
	tail  consensus.Tail
}

// exitOnError is Node.fail for a store that no node runs.
func exitOnError(logger *slog.Logger) func(error) { return (&Node{cfg: Config{Logger: logger}}).fail }

// offlineConfig describes a store that no node runs.
func offlineConfig(disk vfs.FS, path string, logger *slog.Logger) *Config {
	cfg := &Config{FS: disk, Path: path, Logger: logger}
	cfg.setDefaults()
	return cfg
}

// OpenSurvivor opens the store that a node had as its Config.Path. It creates nothing and changes nothing.
func OpenSurvivor(node string, disk vfs.FS, path string, logger *slog.Logger) (*Survivor, error) {
	s := &Survivor{node: node, store: store{fs: disk, path: path}, seats: make(map[uint64]*clusterpb.ReplicaRecord)}
	if err := s.open(logger); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Survivor) open(logger *slog.Logger) (err error) {
	for name, db := range map[string]**pebble.DB{"state": &s.store.state, "log": &s.store.log} {
		*db, err = pebble.Open(s.store.fs.PathJoin(s.store.path, name), &pebble.Options{
			FS: s.store.fs, ReadOnly: true, MemTableSize: survivorMemTableBytes, Logger: pebbleLogger{logger, exitOnError(logger)},
			// The read that meets the damage fails too, and its caller can name the survivor.
			EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
		})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, *db)
	}
	return records.Each(s.store.state, keys.Replicas(), func(key, value []byte) error {
		rangeID, record := keys.TrailingID(key), new(clusterpb.ReplicaRecord)
		err := proto.Unmarshal(value, record)
		if s.seats[rangeID] = record; err == nil && !record.Removed {
			err = s.findRemains(rangeID, record.Replica)
		}
		if err != nil {
			return fmt.Errorf("range %d: %w", rangeID, err)
		}
		return nil
	})
}

func (s *Survivor) findRemains(rangeID, replica uint64) error {
	r := &remains{Survivor: s, state: new(clusterpb.RangeState)}
	found, err := records.Get(s.store.state, keys.State(rangeID), r.state)
	if !found || err != nil {
		return err
	}
	log := consensus.SharedLog(s.store.log, rangeID, replica)
	if s.store.usesBolt(rangeID) {
		// Only a replica that has never run may have no log.
		if log, err = consensus.ReadBolt(s.store.boltPath(replica)); err == nil {
			s.closers = append(s.closers, log)
		} else if !errors.Is(err, fs.ErrNotExist) || r.state.Index > table.SeedIndex {
			return err
		}
	}
	r.tail, err = consensus.ReadTail(log, r.state.Index, r.state.Term)
	s.remains = append(s.remains, r)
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
	seat := s.seats[rangeID]
	return s.node == member.Node && (seat.GetReplica() < member.Replica || seat.GetReplica() == member.Replica && !seat.GetRemoved())
}

func (r *remains) rangeID() uint64 { return r.state.Range.Id }

func (r *remains) span() keys.Span { return keys.SpanOf(r.state.Range.Span) }

func (r *remains) explain(err error) error {
	if err != nil {
		return fmt.Errorf("recover range %d from %s: %w", r.rangeID(), r.store.path, err)
	}
	return nil
}

// restore puts the replica in place of whatever db has of its keys, applies its tail, and returns its state after that.
// It writes no state record. A split only shrinks the span, and leaves the child's entities where they are.
func (r *remains) restore(ctx context.Context, db *store) (*clusterpb.RangeState, error) {
	state := proto.CloneOf(r.state)
	for _, span := range spansOf(r.rangeID(), r.span()) {
		if err := copySpan(ctx, r.store.state, db, span); err != nil {
			return nil, r.explain(err)
		}
	}
	var machine interface {
		Apply(*pebble.Batch, *clusterpb.RangeState, *clusterpb.Command) (*clusterpb.Outcome, error)
	}
	var err error
	if r.rangeID() == keys.CatalogID {
		machine, err = catalog.Load(db.state, state)
	} else {
		machine, err = table.Load(db.state, r.rangeID())
	}
	if err != nil {
		return nil, r.explain(err)
	}
	apply := func(batch *pebble.Batch, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
		switch {
		case cmd.GetSweep() != nil:
			return &clusterpb.Outcome{}, outcomes.Sweep(batch, state)
		case cmd.GetSplit() != nil:
			table.Split(state, cmd.GetSplit())
		case cmd.GetChecksum() == nil:
			return machine.Apply(batch, state, cmd)
		}
		return &clusterpb.Outcome{}, nil
	}
	keeper := outcomes.NewKeeper(state)
	return state, r.explain(r.tail.Each(func(entry *consensus.Entry) error {
		return errors.Join(ctx.Err(), advanceThrough(state, entry, func(_ int, cmd *clusterpb.Command) error {
			return db.write(pebble.NoSync, func(batch *pebble.Batch) error {
				_, err := keeper.Once(batch, state, cmd, func() (*clusterpb.Outcome, error) { return apply(batch, cmd) })
				return err
			})
		}))
	}))
}

// advanceThrough applies all that is left of an entry.
func advanceThrough(state *clusterpb.RangeState, entry *consensus.Entry, apply func(i int, cmd *clusterpb.Command) error) (err error) {
	for finished := false; !finished && err == nil; {
		finished, err = advance(state, entry, apply)
	}
	return err
}

func copySpan(ctx context.Context, from pebble.Reader, to *store, span keys.Span) error {
	if err := to.write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Clear(batch, span) }); err != nil {
		return err
	}
	batch := to.state.NewBatch()
	err := records.Each(from, span, func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < copyBatchBytes {
			return err
		}
		defer batch.Reset()
		return errors.Join(batch.Commit(pebble.NoSync), ctx.Err())
	})
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	return errors.Join(err, batch.Close())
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
