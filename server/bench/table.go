package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/server/internal/parallel"
)

// Table is a store's table, with what the generator knows of its contents. It does one thing at a time.
type Table struct {
	store    Store
	data     Dataset
	progress Progress
	// entities is how many have been preloaded, and updated says which of those have had an update acknowledged.
	entities int
	updated  bitSet
	// serial numbers the entities that workloads add.
	serial atomic.Uint64
}

// Result is a measurement, with the settings that it was made with.
type Result struct {
	Config
	Stats
}

// Run makes a table, preloads it, measures it and removes it. If ctx ends during the measurement,
// the result is what there is so far. progress may be nil.
func Run(ctx context.Context, store Store, c Config, progress Progress) (result Result, err error) {
	if err := c.Complete(); err != nil {
		return result, err
	}
	err = WithTable(ctx, store, c.Dataset, progress, func(t *Table) (err error) {
		if _, err = t.Preload(ctx, c.Preload, c.Clients); err == nil {
			result, err = t.Measure(ctx, c.Plan)
		}
		return err
	})
	return result, err
}

// WithTable makes the store's table, calls use, and removes the table even if ctx has ended.
func WithTable(ctx context.Context, store Store, data Dataset, progress Progress, use func(*Table) error) error {
	if err := cmp.Or(data.validate(), ctx.Err()); err != nil {
		return err
	}
	// A creation that was cut short could take effect after the removal.
	lasting := context.WithoutCancel(ctx)
	if err := store.Create(lasting); err != nil {
		return fmt.Errorf("create the table: %w", err)
	}
	err := use(&Table{store: store, data: data, progress: progress})
	if left := whileBusy(lasting, func() error { return store.Remove(lasting) }); left != nil {
		err = errors.Join(err, fmt.Errorf("the table is left behind: %w", left))
	}
	return err
}

// Preload grows the table to the given number of entities, in batches. It retries those that a busy server refuses.
func (t *Table) Preload(ctx context.Context, entities, clients int) (Stats, error) {
	if err := cmp.Or(checkRange("the number of entities", entities, t.entities, MaxEntities), checkRange("the number of clients", clients, 1, maxClients)); err != nil {
		return Stats{}, err
	}
	noise()
	r := newRecorder()
	defer r.watch("preloading", t.progress)()
	// Each stripe of consecutive entities gives every partition one batch.
	partitions := t.data.Partitions
	stripe := partitions * min(BatchRows, batchBytes/t.data.EntitySize)
	var claimed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for client := range clients {
		group.Go(func() error {
			session := t.store.Session(client)
			defer session.Close()
			for rows := []Row(nil); ctx.Err() == nil; rows = rows[:0] {
				turn := int(claimed.Add(1) - 1)
				first := t.entities + turn/partitions*stripe + turn%partitions
				for n := first; n < min(first+stripe, entities); n += partitions {
					rows = append(rows, t.data.Row(n))
				}
				if len(rows) == 0 {
					return nil
				}
				began := time.Now()
				if err := whileBusy(ctx, func() error { return session.InsertBatch(ctx, rows) }); err != nil {
					return fmt.Errorf("preload: %w", err)
				}
				r.record(began, len(rows), nil)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return r.stats(), err
	}
	t.entities, t.updated = entities, newBitSet(entities)
	return r.stats(), nil
}

// Measure runs a workload, and then reads back a sample of its writes. Failed operations and wrong answers are
// counted in the result: see [Counts.Err].
func (t *Table) Measure(ctx context.Context, plan Plan) (Result, error) {
	c := Config{plan, t.data, t.entities}
	if err := c.Complete(); err != nil {
		return Result{}, err
	}
	workers, err := t.newWorkers(c)
	if err != nil {
		return Result{}, err
	}
	for _, w := range workers {
		defer w.session.Close()
	}
	if workers[0].workload.has(indexed) {
		store, ok := t.store.(indexer)
		if !ok {
			return Result{}, errors.ErrUnsupported
		}
		if err := store.IndexBuckets(ctx); err != nil {
			return Result{}, fmt.Errorf("make the index: %w", err)
		}
	}
	phase := func(name string, duration time.Duration) Stats {
		r := newRecorder()
		defer r.watch(name, t.progress)()
		return drive(ctx, c.Clients, c.Rate, duration, r, func(client int) (int, error) { return workers[client].step(ctx) })
	}
	warmUp := phase("warming up", c.WarmUp)
	result := Result{c, phase(c.Workload, c.Duration)}
	result.Wrong, result.FirstWrong = result.Wrong+warmUp.Wrong, cmp.Or(warmUp.FirstWrong, result.FirstWrong)

	if !c.SkipAudit && ctx.Err() == nil {
		for _, err := range parallel.Map(workers, func(w *worker) error { return w.audit(ctx) }) {
			if err != nil && ctx.Err() == nil {
				result.fail(err)
			}
		}
	}
	return result, ctx.Err()
}

func (t *Table) newWorkers(c Config) ([]*worker, error) {
	workload, err := findWorkload(c.Workload)
	if err != nil {
		return nil, err
	}
	shared := &run{
		Table: t, workload: workload, clients: c.Clients,
		anyEntity:    newChooser(c.Keys, t.entities),
		ownEntity:    newChooser(c.Keys, t.entities/c.Clients),
		anyPartition: newChooser(c.Keys, t.data.Partitions),
	}
	noise()
	workers := make([]*worker, c.Clients)
	for i := range workers {
		workers[i] = &worker{
			run: shared, index: i, session: t.store.Session(i), owned: map[int]ownedEntity{},
			random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		}
	}
	return workers, nil
}
