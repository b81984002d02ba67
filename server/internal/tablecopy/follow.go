package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trestle/proto/wait"
	"trestle/server/internal/human"
)

// Follow has a mirror go on. It brings over changes in rounds, by Timestamp. Those are cheap, but see no deletes and may miss a
// write, so nothing relies on them: they only leave less for the next pass, which compares every key.
type Follow struct {
	// Interval is the pause between rounds, and Overlap how far each reaches back before the start of the last.
	Interval, Overlap time.Duration
	// Finishing is called often, and reports whether the source's writers have stopped. HowToFinish tells the user how to say so.
	Finishing   func() bool
	HowToFinish string
}

const (
	// The time between two passes is passSpacing times what the last took. Deletes pile up meanwhile, and lengthen the outage.
	passSpacing = 2
	leastRounds = 10
	// largeCopy is a number of entities whose keys take a noticeable time to list.
	largeCopy      = 50_000
	finishingCheck = 20 * time.Millisecond
)

// ErrSourceMoved is a last pass that is known not to be exact.
var ErrSourceMoved = errors.New("the source was written during the last pass, or left entities out of its listing: stop its writers, and run the same command again")

// mirrorAll returns the tables of its last pass.
func (j *Job) mirrorAll(ctx context.Context, tables []table) (_ []table, err error) {
	f := j.options.Follow
	if f != nil && !f.Finishing() {
		if err = j.follow(ctx, tables); err == nil {
			tables, err = j.chooseTables(ctx)
		}
		if err != nil {
			return nil, j.unfinished(err)
		}
	} else if f != nil && !j.ledger.wasFollowing() {
		// A signal that is left from a finished move must not undo what has been written to the target since.
		return nil, errors.New("nothing was done, since the --finish-file exists already and there is no run to resume: remove it, or make one pass with --mirror")
	}
	if f != nil {
		j.notify("Told to finish: making the last pass.")
	}
	started := time.Now()
	mirrors, err := j.pass(ctx, ctx, tables)
	if err != nil {
		return nil, j.unfinished(err)
	}
	for t := range j.mirrored {
		if !slices.ContainsFunc(tables, func(last table) bool { return strings.EqualFold(last.target, t.target) }) {
			j.notify("%s: warning: the source no longer has this table, and the target keeps it.", t)
		}
	}
	for _, m := range mirrors {
		j.notify("%s: %v.", m.table, m.done.changes())
		latest, _ := parseTime(m.latest) // An empty table has none.
		isNew := latest.After(m.since.Add(time.Second))
		// A Timestamp that is still to come may be from a restore, and would fail every try.
		if f != nil && (m.moved.Load() || isNew && latest.Before(j.source.lastTime().Add(clockSkew))) {
			err = fmt.Errorf("table %s: %w", m.table, ErrSourceMoved)
		} else if m.moved.Load() || isNew {
			j.notify("%s: warning: the source seems to have been written meanwhile, so the target may differ from it.", m.table)
		}
	}
	if f != nil && err == nil {
		j.notify("The last pass took %v.", time.Since(started).Round(time.Millisecond))
	}
	return tables, err
}

func (j *Job) unfinished(err error) error {
	done := j.done.changes()
	if done == (Changes{}) && !j.mayDelete {
		return err
	}
	return fmt.Errorf("%w; the mirror is not finished (%v), and the same command resumes it", err, done)
}

// pass makes the tables equal, if the source is still. It changes nothing until it has compared them all, and asked.
func (j *Job) pass(ctx, writing context.Context, tables []table) ([]*mirror, error) {
	plans, err := j.planAll(ctx, tables)
	if err != nil {
		return nil, err
	}
	j.listed.Store(0)
	mirrors := make([]*mirror, len(tables))
	err = eachTable(ctx, tables, func(ctx context.Context, i int) error {
		p := plans[i]
		mirrors[i] = &mirror{
			survey: survey{job: j, table: p.table, ledger: j.ledger.of(p.table), renew: p.settings.expiry.TimeToLive > 0},
			plan:   p, writing: writing, distinct: p.create,
		}
		return mirrors[i].compare(ctx)
	})
	if err == nil {
		err = j.confirm(mirrors)
	}
	if err == nil {
		j.notifyOnce(newTimestamps)
		for _, t := range tables {
			j.mirrored[t] = true
		}
		err = eachTable(ctx, tables, func(ctx context.Context, i int) error { return mirrors[i].prepare(ctx) })
	}
	if err == nil {
		err = eachTable(ctx, tables, func(ctx context.Context, i int) error { return mirrors[i].apply(ctx) })
	}
	return mirrors, err
}

// confirm asks once. A job that follows asks at its start, so that no question is waiting while the writers are stopped.
func (j *Job) confirm(mirrors []*mirror) error {
	var deleted int64
	for _, m := range mirrors {
		deleted += m.found.Deleted
	}
	if j.mayDelete || deleted == 0 && j.options.Follow == nil {
		return nil
	}
	for _, m := range mirrors {
		if m.found != (Changes{}) {
			j.notify("%s: %d to add, %d to change, %d to delete. The source has %s.",
				m.table, m.found.Added, m.found.Changed, m.found.Deleted, human.Entities(m.inSource))
		}
	}
	var what []string
	if deleted > 0 {
		what = append(what, human.Entities(deleted))
	}
	if j.options.Follow != nil {
		what = append(what, "whatever the source lacks from now on")
	}
	err := j.options.Confirm(fmt.Sprintf("Delete %s, in %v?", strings.Join(what, ", and "), j.target.account))
	if j.mayDelete = err == nil; j.mayDelete && j.options.Follow != nil {
		return j.ledger.markFollowing()
	}
	return err
}

// follow returns nil once it is told to finish, and no write is under way.
func (j *Job) follow(ctx context.Context, tables []table) error {
	mirrors, err := j.pass(ctx, ctx, tables)
	if err != nil {
		return err
	}
	for _, m := range mirrors {
		j.notify("%s: %v.", m.table, m.done.changes())
	}
	live, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for live.Err() == nil && !j.options.Follow.Finishing() {
			wait.Pause(live, finishingCheck)
		}
		stop()
	}()
	defer j.caughtUp.Store(nil)
	if done := j.done.changes(); done.Added+done.Changed > largeCopy && j.trestles.clients[targetSide] != nil {
		// Until a pass has begun this long after the copy, every later one would have to list the copy's end again.
		err = j.rounds(live, mirrors, time.Now().Add(clockSkew+2*time.Second))
	}
	for err == nil {
		err = j.keepUp(live, ctx)
	}
	if live.Err() != nil {
		// The last pass meets again whatever else may have failed.
		return context.Cause(ctx)
	}
	return err
}

// keepUp makes a pass, which also finds deletes and new tables, and then rounds until the next is due.
func (j *Job) keepUp(ctx, writing context.Context) error {
	f, started := j.options.Follow, time.Now()
	tables, err := j.chooseTables(ctx)
	if err != nil {
		return err
	}
	mirrors, err := j.pass(ctx, writing, tables)
	if err != nil {
		return err
	}
	j.caughtUp.Store(&started)
	j.notifyOnce("Caught up, and following. To finish, stop the source's writers and %s.", f.HowToFinish)
	return j.rounds(ctx, mirrors, time.Now().Add(max(passSpacing*time.Since(started), leastRounds*f.Interval)))
}

// rounds returns nil once a pass is due.
func (j *Job) rounds(ctx context.Context, mirrors []*mirror, due time.Time) error {
	f, tables := j.options.Follow, make([]table, len(mirrors))
	for i, m := range mirrors {
		tables[i] = m.table
	}
	for wait.Pause(ctx, f.Interval) {
		started := time.Now()
		if started.After(due) {
			return nil
		}
		err := eachTable(ctx, tables, func(ctx context.Context, i int) error { return mirrors[i].round(ctx, f.Overlap) })
		if isMissingTable(err) {
			j.notify("Listing the tables again, after %v.", err)
			return nil
		} else if err != nil {
			return err
		}
		if j.caughtUp.Load() != nil {
			j.caughtUp.Store(&started)
		}
	}
	return context.Cause(ctx)
}
