package bench

import (
	"context"
	"math/rand/v2"
)

// worker is one client.
type worker struct {
	*run
	index   int
	session Session
	random  *rand.Rand

	batch []Row
	owned map[int]ownedEntity
	// written is a random sample of the acknowledged writes, of which there have been writes.
	written []record
	writes  int
}

// run is what the workers of one measurement share.
type run struct {
	*Table
	workload Workload
	clients  int
	// These choose among all entities, one client's share of them, and the partitions.
	anyEntity, ownEntity, anyPartition chooser
	recent                             recent
}

func (w *worker) step(ctx context.Context) (int, error) {
	if w.random.Float64() < w.workload.otherShare {
		return w.workload.other(w, ctx)
	}
	return w.workload.main(w, ctx)
}

func (w *worker) read(ctx context.Context) (int, error) {
	_, err := w.get(ctx, w.data.preloaded(w.anyEntity.pick(w.random)))
	return 1, err
}

func (w *worker) readRecent(ctx context.Context) (int, error) {
	age := w.anyEntity.rank(w.random)
	r, held := w.recent.at(age)
	if !held {
		r = w.data.preloaded(w.entities - 1 - age)
	}
	_, err := w.get(ctx, r)
	return 1, err
}

func (w *worker) get(ctx context.Context, r record) (etag string, err error) {
	wasUpdated := w.updated.has(r.seed)
	row, etag, err := w.session.Get(ctx, r.Key)
	if err != nil {
		return "", err
	}
	if wasUpdated && row.Version == 0 {
		return "", wrong("entity %q lacks an update that was acknowledged", r.Key)
	}
	return etag, w.data.check(&row, r)
}

func (w *worker) page(ctx context.Context) (int, error) {
	partition := w.anyPartition.pick(w.random) % w.entities
	rows := w.data.rowsIn(partition, w.entities)
	count := min(rows, PageRows)
	return w.scanPartition(ctx, partition+w.random.IntN(rows-count+1)*w.data.Partitions, count)
}

func (w *worker) shortScan(ctx context.Context) (int, error) {
	first := w.anyEntity.pick(w.random)
	return w.scanPartition(ctx, first, min(1+w.random.IntN(shortScanRows), w.data.rowsIn(first, w.entities)))
}

func (w *worker) scanPartition(ctx context.Context, first, count int) (int, error) {
	query := Query{From: w.data.preloaded(first).Key, Limit: count}
	if first < w.data.Partitions {
		query.From.Row = ""
	}
	return w.scan(ctx, query, count, func(i int) int { return first + i*w.data.Partitions })
}

func (w *worker) filteredScan(ctx context.Context) (int, error) {
	first := w.anyPartition.pick(w.random) % w.entities
	query := Query{From: Key{Partition: partitionKey(first)}, Limit: shortScanRows, Filtered: true, Bucket: w.random.Int32N(buckets)}
	var matches []int
	for partition := first; partition < w.data.Partitions && len(matches) < query.Limit; partition++ {
		for n := partition; n < w.entities && len(matches) < query.Limit; n += w.data.Partitions {
			if bucketOf(n) == query.Bucket {
				matches = append(matches, n)
			}
		}
	}
	return w.scan(ctx, query, len(matches), func(i int) int { return matches[i] })
}

// scan expects exactly count rows, of which the ith is the preloaded entity nth(i).
func (w *worker) scan(ctx context.Context, query Query, count int, nth func(int) int) (int, error) {
	seen := 0
	err := w.session.Scan(ctx, query, func(row *Row) error {
		if seen++; seen > count {
			return wrong("the query %q gave more than %d entities", query.filter(), count)
		}
		return w.data.check(row, w.data.preloaded(nth(seen-1)))
	})
	if err == nil && seen < count {
		err = wrong("the query %q gave %d entities, want %d", query.filter(), seen, count)
	}
	return count, err
}
