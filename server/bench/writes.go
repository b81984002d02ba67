package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// sampledWrites is how many of its writes each client reads back after a run.
const sampledWrites = 8

func (w *worker) insert(ctx context.Context) (int, error) {
	return 1, w.add(ctx, added(partitionKey(w.anyPartition.pick(w.random)), w.serial.Add(1)))
}

func (w *worker) appendNow(ctx context.Context) (int, error) {
	serial := w.serial.Add(1)
	r := added(time.Now().UTC().Format("20060102T150405.000"), serial)
	r.Row = padded('x', serial, 16, 16)
	return 1, w.add(ctx, r)
}

func (w *worker) add(ctx context.Context, r record) error {
	if err := w.session.Insert(ctx, w.data.row(r, 0)); err != nil {
		return err
	}
	if w.workload.has(readsRecent) {
		w.recent.add(r)
	}
	w.sample(r)
	return nil
}

// insertBatch writes neighbouring rows, at a random position in a partition.
func (w *worker) insertBatch(ctx context.Context) (int, error) {
	base := added(partitionKey(w.anyPartition.pick(w.random)), w.serial.Add(BatchRows))
	nth := func(i int) record {
		return record{Key{base.Partition, base.Row + padded('-', uint64(i), 10, 2)}, base.seed - uint64(i), base.bucket}
	}
	w.batch = w.batch[:0]
	for i := range BatchRows {
		w.batch = append(w.batch, w.data.row(nth(i), 0))
	}
	if err := w.session.InsertBatch(ctx, w.batch); err != nil {
		return 0, err
	}
	w.sample(nth(w.random.IntN(BatchRows)))
	return BatchRows, nil
}

func (w *worker) overwrite(ctx context.Context) (int, error) {
	r := w.data.preloaded(w.anyEntity.pick(w.random))
	_, err := w.update(ctx, r, AnyETag)
	if errors.Is(err, ErrConflict) {
		err = wrong("an update of %q with no condition was refused for its ETag", r.Key)
	}
	return 1, err
}

// merge sets a property to the value that it has, so that the audit finds whether the others were kept.
func (w *worker) merge(ctx context.Context) (int, error) {
	session, ok := w.session.(merger)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	r := w.data.preloaded(w.anyEntity.pick(w.random))
	etag, err := session.MergeBucket(ctx, r.Key, r.bucket)
	if err == nil && etag == "" {
		err = wrong("a merge gave entity %q no ETag", r.Key)
	}
	w.sample(r)
	return 1, err
}

func (w *worker) readModifyWrite(ctx context.Context) (int, error) {
	r := w.data.preloaded(w.anyEntity.pick(w.random))
	etag, err := w.get(ctx, r)
	if err == nil {
		_, err = w.update(ctx, r, etag)
	}
	return 1, err
}

// ownedEntity is what a client knows of an entity that only it writes.
type ownedEntity struct {
	// etag is empty if the entity has to be read first.
	etag string
	// inDoubt is set once an update has failed, as that one may yet change the ETag.
	inDoubt bool
}

func (w *worker) updateOwn(ctx context.Context) (_ int, err error) {
	n := w.ownEntity.pick(w.random)*w.clients + w.index
	r, known := w.data.preloaded(n), w.owned[n]
	if known.etag == "" {
		if known.etag, err = w.get(ctx, r); err != nil {
			return 0, err
		}
	}
	known.etag, err = w.update(ctx, r, known.etag)
	if errors.Is(err, ErrConflict) && !known.inDoubt {
		err = wrong("an update of %q with its current ETag was refused", r.Key)
	}
	w.owned[n] = ownedEntity{known.etag, known.inDoubt || err != nil}
	return 1, err
}

func (w *worker) update(ctx context.Context, r record, etag string) (string, error) {
	next, err := w.session.Update(ctx, w.data.row(r, 1+w.random.Int32N(1<<30)), etag)
	switch {
	case err != nil:
		return "", err
	case next == "" || next == etag:
		return "", wrong("an update gave entity %q no new ETag", r.Key)
	}
	w.updated.add(r.seed)
	w.sample(r)
	return next, nil
}

func (w *worker) sample(r record) {
	if w.writes++; len(w.written) < sampledWrites {
		w.written = append(w.written, r)
	} else if i := w.random.IntN(w.writes); i < sampledWrites {
		w.written[i] = r
	}
}

// audit reads back the sample of writes. If they were conditional, it also checks that conditions are enforced.
func (w *worker) audit(ctx context.Context) error {
	for _, r := range w.written {
		var etag string
		err := whileBusy(ctx, func() (err error) {
			etag, err = w.get(ctx, r)
			return err
		})
		if err == nil && w.workload.has(ownsEntities) {
			err = w.auditCondition(ctx, r, etag)
		}
		if err != nil {
			return fmt.Errorf("check a write: %w", err)
		}
	}
	return nil
}

// auditCondition uses one ETag twice.
func (w *worker) auditCondition(ctx context.Context, r record, etag string) error {
	for range 2 {
		err := whileBusy(ctx, func() error {
			_, err := w.update(ctx, r, etag)
			return err
		})
		if errors.Is(err, ErrConflict) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return wrong("an update of %q with an old ETag was accepted", r.Key)
}

// bitSet is a set of the numbers below its size, for concurrent use.
type bitSet []atomic.Uint64

func newBitSet(size int) bitSet { return make(bitSet, size/64+1) }

func (s bitSet) add(n uint64) { s[n/64].Or(1 << (n % 64)) }

func (s bitSet) has(n uint64) bool { return n/64 < uint64(len(s)) && s[n/64].Load()&(1<<(n%64)) != 0 }
