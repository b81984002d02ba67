package partition

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// InstallSnapshot replaces a replica's state. Raft's own way can loop for ever, so this goes around it:
//
//  1. The pairs are written to files while the replica runs on, so that it still votes.
//  2. The replica is stopped, and what it has applied and what it spans are final.
//  3. One ingest, which is atomic and durable, deletes the old state and adds the new.
//  4. The replica is opened, which mends its log and keeps its vote.
//
// A crash after step 3 is no special case, since starting the node is step 4.
func (h host) InstallSnapshot(ctx context.Context, header *clusterpb.SnapshotRequest_Header, next func() ([]*consensus.Pair, error)) (_ uint64, err error) {
	defer func() {
		if err != nil {
			h.metrics.snapshotsRefused.Inc()
		}
	}()
	ctx, leave, err := h.enter(ctx)
	if err != nil {
		return 0, err
	}
	defer leave()
	state := header.State
	if _, err := h.Group(ctx, state.Range.Id, header.To); err != nil {
		return 0, err
	}
	s, span := h.seat(state.Range.Id), keys.SpanOf(state.Range.Span)
	if term, needed, err := h.needsSnapshot(s, header); !needed {
		return term, err
	}

	isVoter := clusterpb.FindReplica(state.Range.Members, header.To.Replica).GetVoter()
	files := &incomingFiles{store: h.store}
	defer files.discard()
	err = files.receive(spansOf(s.rangeID, span), func() ([]*consensus.Pair, error) {
		// A voter may be needed for a majority, so it goes further into the reserve than a new replica does.
		if room := h.disk.room(); room == consensus.RoomScarce || room == consensus.RoomLow && !isVoter {
			return nil, errDiskLow
		}
		return next()
	})
	if err != nil {
		return 0, err
	}
	// The sender has checked too. If it was wrong, that is no damage of this node's.
	if checkSum(state, files.sum) != nil {
		return 0, errors.New("the snapshot's entities do not match their sum")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	term, needed, err := h.needsSnapshot(s, header)
	if !needed {
		return term, err
	}
	old := s.replica.Load()
	h.must(s.stop())
	defer func() { h.must(h.open(s)) }()
	if old.state.Load().GetIndex() >= state.Index {
		return term, nil
	}
	// Spans only shrink, so the old one covers the new, and also any keys that were split off meanwhile.
	if old.state.Load() != nil {
		span = old.span()
	}
	if err := h.claim(s, span); err != nil {
		return 0, err
	}
	if err := old.retireState(ctx); err != nil {
		return 0, err
	}
	h.must(files.ingest(spansOf(s.rangeID, span)))
	h.metrics.snapshotsInstalled.Inc()
	h.cfg.Logger.Info("installed snapshot", "range", s.rangeID, "index", state.Index)
	return term, nil
}

// needsSnapshot returns the replica's term, and whether the snapshot can and should be installed.
func (n *Node) needsSnapshot(s *seat, header *clusterpb.SnapshotRequest_Header) (term uint64, needed bool, err error) {
	r := s.replica.Load()
	if r == nil || r.self.Replica != header.To.Replica {
		return 0, false, fmt.Errorf("replica %d of range %d is not running", header.To.Replica, s.rangeID)
	}
	if term = r.group.Term(); term > header.Term || r.state.Load().GetIndex() >= header.State.Index {
		return term, false, nil
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	err = n.checkFree(s, keys.SpanOf(header.State.Range.Span))
	return term, err == nil, err
}

// incomingFiles is a snapshot on its way into the store, as one table file for each span.
type incomingFiles struct {
	store   *store
	paths   []string
	writers []*sstable.Writer
	// sum is that of the entities so far.
	sum uint64
}

func (f *incomingFiles) receive(spans []keys.Span, next func() ([]*consensus.Pair, error)) error {
	for range spans {
		path := f.store.fs.PathJoin(f.store.incomingPath(), rand.Text()+".sst")
		file, err := f.store.fs.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		options := f.store.stateOptions.MakeWriterOptions(0, f.store.state.TableFormat())
		f.paths = append(f.paths, path)
		f.writers = append(f.writers, sstable.NewWriter(objstorageprovider.NewFileWritable(file), options))
	}
	for current := 0; ; {
		pairs, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, pair := range pairs {
			for !spans[current].Contains(pair.Key) {
				if current++; current == len(spans) {
					return errors.New("the snapshot has a key outside its range")
				}
			}
			if current > 0 {
				f.sum += table.RowHash(pair.Key, pair.Value)
			}
			if err := f.writers[current].Set(pair.Key, pair.Value); err != nil {
				return err
			}
		}
	}
}

// ingest adds the files to the store, each in place of a span. A file's tombstone spares its own keys.
func (f *incomingFiles) ingest(replaced []keys.Span) error {
	var errs []error
	for i, writer := range f.writers {
		errs = append(errs, writer.DeleteRange(replaced[i].Start, replaced[i].End), writer.Close())
	}
	f.writers = nil
	// An ingest is durable at once, and must not outlive earlier writes that a crash would lose.
	if err := errors.Join(append(errs, f.store.makeDurable())...); err != nil {
		return err
	}
	return f.store.state.Ingest(context.Background(), f.paths)
}

// discard ignores errors: an ingest takes the files away, and a start clears any that are left.
func (f *incomingFiles) discard() {
	for _, writer := range f.writers {
		_ = writer.Close()
	}
	for _, path := range f.paths {
		_ = f.store.fs.Remove(path)
	}
}
