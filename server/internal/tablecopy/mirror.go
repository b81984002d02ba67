package tablecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// lookupCost is about how many entities a scan reads in the time that it takes to ask for one.
	lookupCost = 20
	// clockSkew is more than the clocks of a cluster's nodes may differ.
	clockSkew = 10 * time.Second
)

// A mirror makes one table of the target equal to the source's. It lasts for one pass, and the rounds that follow it.
//
// Two rules keep it from destroying anything by mistake. It deletes an entity only after asking the source for that very key,
// so no gap in a listing is taken for a deletion. And it writes nothing until it has seen the two tables differ at one moment.
type mirror struct {
	survey
	plan plan
	// writing outlasts the context of a pass. A write that was abandoned might be applied after the next pass has listed the target.
	writing context.Context
	cuts    []key
	// since is the source's time before the latest whole reading of its changes.
	since time.Time

	distinctMu sync.Mutex
	distinct   bool
	// moved says that the source was seen to differ from its listing.
	moved atomic.Bool
	// restOnly says that a transaction has failed, as all do in a cluster of version 3.
	restOnly atomic.Bool
	done     tally
}

// targetState is the target's time, and which table had the name then.
type targetState struct {
	at time.Time
	id uint64
}

// compare finds what is to be done, and writes nothing to the target.
func (m *mirror) compare(ctx context.Context) (err error) {
	m.since = m.job.source.lastTime()
	started := targetState{at: m.job.target.lastTime()}
	if m.cuts, m.keysOnly, err = m.ledger.cuts(); err != nil {
		return err
	}
	if m.plan.empty {
		// Every match that the table gets from now on is recorded as it is written.
		return errors.Join(m.ledger.clear(matchSection), m.ledger.setCuts(m.cuts))
	}
	// A table that has been renamed or restored into the target's place has old entities that the ledger knows nothing of.
	started.id = m.job.counter.countableID(ctx, m.table.target)
	if last, found := m.job.surveyed.Load(m.table); found && started.id != 0 && last.(targetState).id == started.id {
		m.knownBefore = last.(targetState).at.Add(-clockSkew).Truncate(time.Second)
	}
	if m.cuts, err = m.run(ctx, m.cuts); err != nil {
		return err
	}
	if m.sharedETag {
		return errSameTable
	}
	m.job.surveyed.Store(m.table, started)
	return m.ledger.setCuts(m.cuts)
}

// prepare gives the target its table and settings. The ledger lists a setting from before the target can have it until after it is gone.
func (m *mirror) prepare(ctx context.Context) error {
	p := m.plan
	either := p.inherited.with(p.inherits)
	if err := m.ledger.replaceInherited(p.inherited, either); err != nil {
		return err
	}
	if err := m.job.prepare(ctx, p); err != nil {
		return err
	}
	if err := m.ledger.replaceInherited(either, p.inherits); err != nil || !p.settings.endsExpiry() {
		return err
	}
	// The old rule may have expired entities since they were listed.
	m.job.listed.Add(-m.inSource)
	m.survey = survey{job: m.job, table: m.table, ledger: m.ledger, renew: m.renew}
	return m.compare(ctx)
}

// apply makes the changes that compare found.
func (m *mirror) apply(ctx context.Context) error {
	if m.plan.empty {
		var keys sample
		err := m.bring(ctx, "", func(page []entity) ([]entity, error) {
			keys.add(page)
			m.job.listed.Add(int64(len(page)))
			for i := range page {
				page[i].action = add
			}
			return page, nil
		})
		if err != nil {
			return err
		}
		m.cuts = keys.cuts()
		return m.ledger.setCuts(m.cuts)
	}
	scan := (m.found.Added+m.found.Changed)*lookupCost > max(m.inSource, maxPageSize)
	if scan {
		if err := m.bring(ctx, "", m.unmatched); err != nil {
			return err
		}
	}
	return m.eachPending(ctx, func(ctx context.Context, run []pending) error {
		if scan {
			var err error
			if run, err = m.unsettled(run); err != nil {
				return err
			}
		}
		return m.settle(ctx, run)
	})
}

// round brings over the entities that have been written since the round before, less an overlap.
func (m *mirror) round(ctx context.Context, overlap time.Duration) error {
	started := m.job.source.lastTime()
	if err := m.bring(ctx, writtenSince(m.since.Add(-overlap)), m.unmatched); err != nil {
		return err
	}
	m.since = started
	return nil
}

// unmatched returns the entities of which the ledger doesn't have this version.
func (m *mirror) unmatched(page []entity) (needed []entity, err error) {
	for _, e := range page {
		known, found, err := m.ledger.match(e.key)
		switch {
		case err != nil:
			return nil, err
		case !found:
			e.action = add
		case known[sourceSide] != e.version():
			e.action = change
		default:
			continue
		}
		needed = append(needed, e)
	}
	return needed, nil
}

// unsettled returns the differences that a scan of the source has not met.
func (m *mirror) unsettled(run []pending) (left []pending, err error) {
	for _, p := range run {
		known, _, err := m.ledger.match(p.key)
		if err != nil {
			return nil, err
		}
		if known[sourceSide] == 0 {
			left = append(left, p)
		} else if known[sourceSide] != p.listed {
			m.moved.Store(true)
		}
	}
	return left, nil
}

// bring scans the source, and writes what choose takes from each page.
func (m *mirror) bring(ctx context.Context, filter string, choose func([]entity) ([]entity, error)) error {
	writes, ctx := errgroup.WithContext(ctx)
	err := m.job.source.scan(ctx, query{table: m.table.source, filter: filter}, m.cuts, func(page []entity) error {
		chosen, err := choose(page)
		if err != nil {
			return err
		}
		for batch, size := range m.batches(chosen) {
			release, err := m.job.admit(ctx, size)
			if err != nil {
				return err
			}
			// A slow write then holds on to its own entities, and not to the whole page.
			batch = slices.Clone(batch)
			writes.Go(func() error {
				defer release()
				return m.write(ctx, batch)
			})
		}
		return nil
	})
	return cmp.Or(writes.Wait(), err)
}

// settle asks the source for each key of a run, and goes by what it has now.
func (m *mirror) settle(ctx context.Context, run []pending) error {
	unseen := make(map[key]pending, len(run))
	for _, p := range run {
		unseen[p.key] = p
	}
	var puts, drops []entity
	held := 0
	for e, err := range m.job.source.findAll(ctx, m.table.source, keysOf(run)) {
		if err != nil {
			return err
		}
		p := unseen[e.key]
		if delete(unseen, e.key); e.version() != p.listed {
			m.moved.Store(true)
		}
		if e.action = change; p.action == add {
			e.action = add
		}
		puts, held = append(puts, e), held+len(e.body)
		if held > maxBatchBytes/2 {
			if err := m.writeInTurn(ctx, puts); err != nil {
				return err
			}
			puts, held = nil, 0
		}
	}
	for _, p := range unseen {
		if p.action != add && m.job.mayDelete {
			drops = append(drops, entity{key: p.key, action: drop})
		}
	}
	if err := m.writeInTurn(ctx, puts); err != nil {
		return err
	}
	return m.writeInTurn(ctx, drops)
}

func (m *mirror) writeInTurn(ctx context.Context, entities []entity) error {
	for batch, size := range m.batches(entities) {
		release, err := m.job.admit(ctx, size)
		if err != nil {
			return err
		}
		err = m.write(ctx, batch)
		if release(); err != nil {
			return err
		}
	}
	return nil
}

// write takes a batch that is all deletes, or has none.
func (m *mirror) write(ctx context.Context, batch []entity) error {
	if distinct, err := m.proveDistinct(ctx, batch); !distinct {
		if batch[0].action != drop {
			m.moved.Store(true)
		}
		return err
	}
	if err := m.job.reportChanges(ctx, m.table, batch); err != nil {
		return err
	}
	if etags, done := m.transact(batch); done {
		return m.record(batch, etags)
	}
	for partition := range batches(batch) {
		for part := range addressable(partition) {
			etags, err := m.send(part)
			if err == nil {
				err = m.record(part, etags)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// send makes one request, and returns its ETags unless it deletes.
func (m *mirror) send(batch []entity) (etags []string, err error) {
	if batch[0].action == drop {
		return nil, m.job.target.removeAll(m.writing, m.table.target, batch)
	}
	answer, err := m.job.target.write(m.writing, m.table.target, upsert, batch)
	return answer.ETags(len(batch)), err
}

func (m *mirror) record(batch []entity, etags []string) error {
	m.done.count(batch)
	m.job.done.count(batch)
	if err := m.ledger.record(batch, etags); err != nil {
		return fmt.Errorf("record the progress: %w", err)
	}
	return nil
}

// proveDistinct reports whether the source and the target are known to be two tables. They are if an entity stays
// the same on one side while the other shows something else. Comparing two ETags would not do, with a writer at work.
func (m *mirror) proveDistinct(ctx context.Context, batch []entity) (bool, error) {
	m.distinctMu.Lock()
	defer m.distinctMu.Unlock()
	for i := 0; i < len(batch) && !m.distinct; i++ {
		var etags [4]string
		for turn := range etags {
			e, err := m.job.sides()[turn%2].find(ctx, m.table.on(turn%2), batch[i].key)
			if err != nil {
				return false, err
			}
			if etags[turn] = e.etag; turn > 0 && e.exists() && e.etag == etags[turn-1] {
				return false, errSameTable
			}
		}
		m.distinct = etags[0] != "" && etags[0] == etags[2] || etags[1] != "" && etags[1] == etags[3]
	}
	return m.distinct, nil
}
