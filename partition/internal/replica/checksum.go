package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// keptChecksums bounds both the results that a replica keeps for "trestle cluster verify" and the hashing that it does at once.
	keptChecksums = 4
	// With two, a difference stays in sight while the replicas finish the next scrub one by one.
	keptScrubs = 2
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
	if cmd.KeepSum && a.RangeID != keys.CatalogID {
		table.KeepSum(a.next)
	}
	index := a.next.Index
	a.afterwards = func() { a.startChecksum(index) }
	return &clusterpb.Outcome{Number: index}
}

// startChecksum takes its view now, between two commands, and hashes it while later ones are applied.
func (r *Replica) startChecksum(index uint64) {
	ctx, leave, err := r.Enter(context.Background())
	if err != nil {
		return
	}
	v, err := r.Store.View(r.RangeID)
	r.Store.Must(err)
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
		found, err := v.Scrub(ctx, leisure)
		if errors.Join(err, v.Close()) == nil {
			c.sum = found.Hash
			r.noteScrub(v.State(), found)
		}
	}()
}

// noteScrub stores what a view that has been hashed to its end has found.
func (r *Replica) noteScrub(state *clusterpb.RangeState, found store.Scrubbed) {
	scrub := &clusterpb.Scrub{
		Index: state.Index, CommandsAhead: state.CommandsAhead, Checksum: binary.BigEndian.Uint64(found.Hash),
		Entities: found.Entities, Time: int64(r.WallTime()),
	}
	// If the sum was lost in the checksum's own entry, a later command there may lose it again under the same number.
	if sum := state.Sum; sum.GetUnknownAt() != 0 && sum.UnknownAt < state.Index+uint64(min(1, state.CommandsAhead)) {
		scrub.Correction = &clusterpb.CorrectSum{UnknownAt: sum.UnknownAt, Error: sum.Value - found.Sum}
	}
	r.changeScrubs(func(scrubs *clusterpb.Scrubs) {
		scrubs.Latest = append(scrubs.Latest, scrub)
		slices.SortStableFunc(scrubs.Latest, func(a, b *clusterpb.Scrub) int {
			return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.CommandsAhead, b.CommandsAhead))
		})
		scrubs.Latest = scrubs.Latest[max(0, len(scrubs.Latest)-keptScrubs):]
	})
}

func (r *Replica) changeScrubs(change func(*clusterpb.Scrubs)) {
	r.checksums.storing.Lock()
	defer r.checksums.storing.Unlock()
	if r.stopped.Load() {
		return
	}
	scrubs := proto.CloneOf(r.checksums.scrubs.Load())
	change(scrubs)
	r.storeScrubs(scrubs)
}

// storeScrubs needs r.checksums.storing.
func (r *Replica) storeScrubs(scrubs *clusterpb.Scrubs) {
	r.Store.Must(r.Store.Write(pebble.Sync, func(batch *pebble.Batch) error { return records.Put(batch, keys.Scrubs(r.RangeID), scrubs) }))
	r.checksums.scrubs.Store(scrubs)
}

func (r *Replica) readScrubs() error {
	scrubs := new(clusterpb.Scrubs)
	_, err := records.Get(r.Store.State, keys.Scrubs(r.RangeID), scrubs)
	r.checksums.scrubs.Store(scrubs)
	return err
}

// checksum waits for the hash that an entry called for. It returns nil if this replica made none.
func (r *Replica) checksum(ctx context.Context, req *clusterpb.ChecksumRequest) ([]byte, error) {
	catchingUp, cancel := context.WithTimeout(ctx, time.Duration(req.CatchUpNanos))
	defer cancel()
	if err := r.Group.AwaitApplied(catchingUp, req.Index); err != nil {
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

// Scrubs returns the latest results, and whether a scrub is running. The caller must not change them.
func (r *Replica) Scrubs() (latest *clusterpb.Scrubs, running bool) {
	return r.checksums.scrubs.Load(), r.checksums.running.Load() > 0
}

// dispute stores what the balancer has found. With no copies, the replicas agree again.
func (r *Replica) dispute(copies []*clusterpb.Copy) {
	r.changeScrubs(func(scrubs *clusterpb.Scrubs) { scrubs.Disputed = copies })
}

// InheritDispute takes over that of a range that is being absorbed, if it has one. The results so far go:
// they say nothing of its keys, and their agreement would end the dispute.
func (r *Replica) InheritDispute(copies []*clusterpb.Copy) {
	if len(copies) > 0 {
		// Unlike changeScrubs, this holds for a replica that is stopping, since that still commits the merge.
		r.checksums.storing.Lock()
		defer r.checksums.storing.Unlock()
		r.storeScrubs(&clusterpb.Scrubs{Disputed: copies})
	}
}

// Disputed reports whether a stopped replica is known to differ from the others. The answer is final.
func (r *Replica) Disputed() bool {
	// A change that began before the stop is stored first.
	r.checksums.storing.Lock()
	defer r.checksums.storing.Unlock()
	return len(r.checksums.scrubs.Load().Disputed) > 0
}
