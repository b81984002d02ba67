package tablecopy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"
)

// A survey lists a table on both sides, and records in the ledger which entities differ. It assumes nothing about
// the order of either listing, and finds nothing unless both have ended.
type survey struct {
	job    *Job
	table  table
	ledger tableLedger
	// keysOnly judges by the ledger's matches. Otherwise the survey reads and compares the properties.
	keysOnly bool
	// renew takes an equal entity for changed if the source's is the later, since a time to live would end the target's too soon.
	renew bool
	// knownBefore, unless it is zero, is a time before which the ledger has all of the target's writes. The survey then lists only
	// the target's later entities, and counts the older ones, which Trestle does twenty times as fast. Since no write makes
	// an entity older, they are those in the ledger if they are as many.
	knownBefore time.Time
	// older is that count.
	older int

	// These are the results.
	verdict
	// latest is the source's greatest Timestamp.
	latest string
}

// A verdict is what judging some entities has found.
type verdict struct {
	found    Changes
	inSource int64
	// assumed is how many of the target's entities were taken from the ledger.
	assumed int
	// sharedETag says that some entity has the same ETag on both sides.
	sharedETag bool
}

func (v *verdict) add(other verdict) {
	v.found = Changes{v.found.Added + other.found.Added, v.found.Changed + other.found.Changed, v.found.Deleted + other.found.Deleted}
	v.inSource += other.inSource
	v.assumed += other.assumed
	v.sharedETag = v.sharedETag || other.sharedETag
}

// maxJudges bounds the groups that a survey holds at once.
const maxJudges = 4

// A sighting is an entity in one side's listing. A listing of keys gives only its version.
type sighting struct {
	version         version
	digest, written uint64
}

// A sighting's record is the entity's id, and then these fields and the side.
const sightingBytes = 3*8 + 1

func appendSighting(dst []byte, side int, e entity, keysOnly bool) []byte {
	var written uint64
	if !keysOnly {
		if t, err := parseTime(e.timestamp); err == nil {
			written = uint64(t.UnixMicro())
		}
	}
	dst = e.key.appendID(dst)
	for _, field := range [...]uint64{uint64(e.version()), e.digest, written} {
		dst = binary.LittleEndian.AppendUint64(dst, field)
	}
	return append(dst, byte(side))
}

func decodeSighting(record []byte) (id []byte, side int, s sighting) {
	id, fields := record[:len(record)-sightingBytes], record[len(record)-sightingBytes:]
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(fields[8*i:]) }
	return id, int(fields[sightingBytes-1]), sighting{version(field(0)), field(1), field(2)}
}

// run returns new cuts for the table.
func (s *survey) run(ctx context.Context, cuts []key) ([]key, error) {
	next, err := s.try(ctx, cuts)
	if err != nil || s.assumed == s.older {
		return next, err
	}
	// Someone else has deleted from the target.
	*s = survey{job: s.job, table: s.table, ledger: s.ledger, keysOnly: s.keysOnly, renew: s.renew}
	return s.try(ctx, cuts)
}

func (s *survey) try(ctx context.Context, cuts []key) (_ []key, err error) {
	sightings := &spool{dir: s.ledger.scratch(), groupBytes: spoolGroupBytes}
	defer func() { err = errors.Join(err, sightings.close()) }()
	var keys sample
	if err := errors.Join(s.ledger.clear(pendingSection), s.list(ctx, cuts, sightings, &keys)); err != nil {
		return nil, err
	}
	verdicts := make([]verdict, min(maxJudges, runtime.GOMAXPROCS(0)))
	judges, ctx := errgroup.WithContext(ctx)
	for i := range verdicts {
		judges.Go(func() error {
			group := surveyGroup{places: map[uint64]int{}}
			defer func() { verdicts[i] = group.verdict }()
			return sightings.groups(func(prefix []byte, records iter.Seq[[]byte]) error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				group.load(records)
				return s.judge(prefix, &group)
			})
		})
	}
	err = judges.Wait()
	for _, v := range verdicts {
		s.add(v)
	}
	return keys.cuts(), err
}

func (s *survey) list(ctx context.Context, cuts []key, into *spool, keys *sample) error {
	var mu sync.Mutex
	var record []byte
	group, ctx := errgroup.WithContext(ctx)
	for side, service := range s.job.sides() {
		group.Go(func() error {
			q := query{table: s.table.on(side), keysOnly: s.keysOnly}
			if side == targetSide {
				q.filter = s.countOlder(ctx)
			}
			return service.scan(ctx, q, cuts, func(page []entity) error {
				if side == sourceSide {
					keys.add(page)
					s.job.listed.Add(int64(len(page)))
				}
				mu.Lock()
				defer mu.Unlock()
				for _, e := range page {
					if side == sourceSide {
						s.latest = max(s.latest, e.timestamp)
					}
					record = appendSighting(record[:0], side, e, s.keysOnly)
					if err := into.add(record); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return group.Wait()
}

// countOlder returns the filter for the target's entities that remain to be listed.
func (s *survey) countOlder(ctx context.Context) string {
	if !s.knownBefore.IsZero() {
		if count, ok := s.job.counter.countOlder(ctx, s.table.target, s.knownBefore); ok {
			s.older = count
			return writtenSince(s.knownBefore)
		}
	}
	s.knownBefore = time.Time{}
	return ""
}

func writtenSince(t time.Time) string {
	return "Timestamp ge datetime'" + t.UTC().Format(time.RFC3339) + "'"
}

// A surveyGroup is all that is known of the entities whose ids have one prefix.
type surveyGroup struct {
	rows []surveyRow
	// places has each row's index under the hash that starts its id, or under the next free number.
	places map[uint64]int
	// verdict is on all the groups that have been loaded here.
	verdict
}

type surveyRow struct {
	id       []byte
	sides    [2]sighting
	match    match
	recorded bool
}

func (g *surveyGroup) find(id []byte) (hash uint64, i int, found bool) {
	for hash = binary.BigEndian.Uint64(id); ; hash++ {
		if i, found = g.places[hash]; !found || bytes.Equal(g.rows[i].id, id) {
			return hash, i, found
		}
	}
}

func (g *surveyGroup) load(records iter.Seq[[]byte]) {
	g.rows = g.rows[:0]
	clear(g.places)
	for record := range records {
		id, side, seen := decodeSighting(record)
		hash, i, known := g.find(id)
		if !known {
			i, g.rows = len(g.rows), append(g.rows, surveyRow{id: id})
			g.places[hash] = i
		}
		g.rows[i].sides[side] = seen
	}
}

// judge records a group's differences, and brings its matches up to date.
func (s *survey) judge(prefix []byte, g *surveyGroup) error {
	changes := s.ledger.db.NewBatch()
	defer changes.Close()
	err := s.ledger.each(matchSection, prefix, func(id, value []byte) error {
		_, i, listed := g.find(id)
		known := decodeMatch(value)
		assume := !s.knownBefore.IsZero() && known[targetSide] != 0
		if !listed && !assume {
			return changes.Delete(s.ledger.key(matchSection, id), nil)
		} else if !listed {
			i, g.rows = len(g.rows), append(g.rows, surveyRow{id: slices.Clone(id)})
		}
		row := &g.rows[i]
		row.match, row.recorded = known, true
		if assume && row.sides[targetSide].version == 0 {
			row.sides[targetSide].version = known[targetSide]
			g.assumed++
		}
		return nil
	})
	for i := 0; i < len(g.rows) && err == nil; i++ {
		err = s.judgeRow(&g.rows[i], &g.verdict, changes)
	}
	if err != nil {
		return err
	}
	return changes.Commit(pebble.NoSync)
}

func (s *survey) judgeRow(row *surveyRow, v *verdict, changes *pebble.Batch) (err error) {
	source, target := row.sides[sourceSide], row.sides[targetSide]
	now := match{source.version, target.version}
	if source.version != 0 {
		v.inSource++
	}
	v.sharedETag = v.sharedETag || source.version == target.version
	var needed action
	switch {
	case target.version == 0:
		needed = add
	case source.version == 0:
		needed = drop
	case s.keysOnly && row.match != now, source.digest != target.digest, s.renew && source.written > target.written:
		needed = change
	}
	if needed != 0 {
		v.found.count(needed)
		value := binary.LittleEndian.AppendUint64([]byte{byte(needed)}, uint64(source.version))
		if err := changes.Set(s.ledger.key(pendingSection, row.id[hashBytes:]), value, nil); err != nil {
			return err
		}
		now[sourceSide] = 0
	}
	switch {
	case needed == add && row.recorded:
		return changes.Delete(s.ledger.key(matchSection, row.id), nil)
	case needed != add && row.match != now:
		return changes.Set(s.ledger.key(matchSection, row.id), now.encode(), nil)
	}
	return nil
}

// pending is a difference that a survey found.
type pending struct {
	key    key
	action action
	// listed is the source's version.
	listed version
}

func keysOf(run []pending) []key {
	keys := make([]key, len(run))
	for i, p := range run {
		keys[i] = p.key
	}
	return keys
}

// pendingRun bounds the differences that one goroutine looks up, and then writes.
const pendingRun = 32

// eachPending passes the survey's differences to work, in parallel. Its runs are shorter if that keeps more goroutines busy.
func (s *survey) eachPending(ctx context.Context, work func(context.Context, []pending) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.job.options.Parallel)
	length := int(min(pendingRun, 1+s.found.total()/int64(s.job.options.Parallel)))
	var run []pending
	start := func() {
		if taken := run; len(taken) > 0 {
			group.Go(func() error { return work(ctx, taken) })
		}
		run = nil
	}
	err := s.ledger.each(pendingSection, nil, func(rest, value []byte) error {
		p := pending{decodeKey(rest), action(value[0]), version(binary.LittleEndian.Uint64(value[1:]))}
		if len(run) == length {
			start()
		}
		run = append(run, p)
		return context.Cause(ctx)
	})
	if err == nil {
		start()
	}
	return cmp.Or(group.Wait(), err)
}
