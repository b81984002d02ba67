package partition

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

const (
	// keptChecksums bounds both the results that a replica keeps for "trestle cluster verify" and the hashing that it does at once.
	keptChecksums = 4
	// With two, a difference stays in sight while the replicas finish the next scrub one by one.
	keptScrubs = 2
	// scrubKeyBytes is what a key costs a scrub besides its bytes.
	scrubKeyBytes = 64
)

type checksums struct {
	mu     sync.Mutex
	recent []*checksum
	// scrubs is what the latest found. It is stored too, and is replaced rather than changed.
	scrubs  atomic.Pointer[clusterpb.Scrubs]
	running atomic.Int32
	// storing is held while scrubs is stored.
	storing sync.Mutex
}

type checksum struct {
	index uint64
	// hurry frees it from the scrubs' rate, for someone who is waiting.
	cancel, hurry context.CancelFunc
	// done is closed once sum is set, or is left empty by a failure.
	done chan struct{}
	sum  []byte
}

func (a *application) applyChecksum(cmd *clusterpb.Checksum) *clusterpb.Outcome {
	if cmd.KeepSum && a.table != nil {
		table.KeepSum(a.next)
	}
	index := a.next.Index
	a.afterwards = func() { a.startChecksum(index) }
	return &clusterpb.Outcome{Number: index}
}

// startChecksum takes its view now, between two commands, and hashes it while later ones are applied.
func (r *replica) startChecksum(index uint64) {
	ctx, leave, err := r.node.enter(context.Background())
	if err != nil {
		return
	}
	v, err := r.view()
	r.node.must(err)
	c := &checksum{index: index, done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	leisure, hurry := context.WithCancel(ctx)
	c.hurry = hurry
	r.checksums.running.Add(1)

	r.checksums.mu.Lock()
	defer r.checksums.mu.Unlock()
	if r.checksums.recent = append(r.checksums.recent, c); len(r.checksums.recent) > keptChecksums {
		r.checksums.recent[0].cancel()
		r.checksums.recent = slices.Delete(r.checksums.recent, 0, 1)
	}
	go func() {
		defer leave()
		defer close(c.done)
		defer r.checksums.running.Add(-1)
		sum, err := v.hash(ctx, func(bytes int) { _ = r.node.paceScrub(leisure, bytes) })
		if errors.Join(err, v.Close()) == nil {
			c.sum = sum
			r.noteScrub(v, sum)
		}
	}()
}

// hash calls pace after each step.
func (v *view) hash(ctx context.Context, pace func(bytes int)) ([]byte, error) {
	hash, unpaced := sha256.New(), 0
	var lengths []byte
	err := v.each(ctx, func(key, value []byte) bool {
		lengths = binary.AppendUvarint(binary.AppendUvarint(lengths[:0], uint64(len(key))), uint64(len(value)))
		hash.Write(lengths)
		hash.Write(key)
		hash.Write(value)
		if unpaced += len(key) + len(value) + scrubKeyBytes; unpaced >= scrubStepBytes {
			pace(unpaced)
			unpaced = 0
		}
		return true
	})
	pace(unpaced)
	return hash.Sum(nil), err
}

// noteScrub stores what a view that has been hashed to its end has found.
func (r *replica) noteScrub(v *view, checksum []byte) {
	scrub := &clusterpb.Scrub{
		Index: v.state.Index, CommandsAhead: v.state.CommandsAhead, Checksum: binary.BigEndian.Uint64(checksum),
		Entities: v.read, Time: int64(entity.TicksOf(r.node.cfg.Clock())),
	}
	// If the sum was lost in the checksum's own entry, a later command there may lose it again under the same number.
	if sum := v.state.Sum; sum.GetUnknownAt() != 0 && sum.UnknownAt < v.state.Index+uint64(min(1, v.state.CommandsAhead)) {
		scrub.Correction = &clusterpb.CorrectSum{UnknownAt: sum.UnknownAt, Error: sum.Value - v.sum}
	}
	r.node.metrics.rangeScrubs.Inc()
	r.changeScrubs(func(scrubs *clusterpb.Scrubs) {
		scrubs.Latest = append(scrubs.Latest, scrub)
		slices.SortStableFunc(scrubs.Latest, func(a, b *clusterpb.Scrub) int {
			return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.CommandsAhead, b.CommandsAhead))
		})
		scrubs.Latest = scrubs.Latest[max(0, len(scrubs.Latest)-keptScrubs):]
	})
}

func (r *replica) changeScrubs(change func(*clusterpb.Scrubs)) {
	r.checksums.storing.Lock()
	defer r.checksums.storing.Unlock()
	if r.stopped.Load() {
		return
	}
	scrubs := proto.CloneOf(r.checksums.scrubs.Load())
	change(scrubs)
	r.node.must(r.node.store.write(pebble.Sync, func(batch *pebble.Batch) error { return records.Put(batch, keys.Scrubs(r.rangeID), scrubs) }))
	r.checksums.scrubs.Store(scrubs)
}

func (r *replica) loadScrubs() error {
	scrubs := new(clusterpb.Scrubs)
	_, err := records.Get(r.node.store.state, keys.Scrubs(r.rangeID), scrubs)
	r.checksums.scrubs.Store(scrubs)
	return err
}

// checksum waits for the hash that an entry called for. It returns nil if this replica made none.
func (r *replica) checksum(ctx context.Context, req *clusterpb.ChecksumRequest) ([]byte, error) {
	catchingUp, cancel := context.WithTimeout(ctx, time.Duration(req.CatchUpNanos))
	defer cancel()
	if err := r.group.AwaitApplied(catchingUp, req.Index); err != nil {
		return nil, err
	}
	var found *checksum
	r.checksums.mu.Lock()
	if i := slices.IndexFunc(r.checksums.recent, func(c *checksum) bool { return c.index == req.Index }); i >= 0 {
		found = r.checksums.recent[i]
	}
	r.checksums.mu.Unlock()
	if found == nil {
		return nil, nil
	}
	found.hurry()
	select {
	case <-found.done:
		return found.sum, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
