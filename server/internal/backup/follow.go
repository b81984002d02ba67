package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	// DefaultEvery bounds the journal that a restore has to read.
	DefaultEvery = 24 * time.Hour
	// After a failure, the follower waits this long to begin again, or to take a backup.
	followRetry = 10 * time.Second
	backupRetry = time.Minute
)

// FollowOptions describe a continuous backup.
type FollowOptions struct {
	TakeOptions
	// Every is the time between two backups. It is DefaultEvery if it is 0.
	Every time.Duration
	// StoreEvery is the time between two segments of the journal. It is 15 seconds if it is 0.
	StoreEvery time.Duration
	// Taken is given each backup. After an error the backup counts as failed.
	Taken func(context.Context, *Backup) error
}

type follower struct {
	FollowOptions
	cluster  *Cluster
	place    Store
	progress *Progress
	// hasWorked is set once there has been something to restore. From then on only the end of its credential ends the command.
	hasWorked bool
	// lost is the last pin that was found gone.
	lost uint64
}

// Follow stores the cluster's changes as they happen, and takes a backup for them to go on from whenever one is due.
// It goes on with the place's journal if the cluster still keeps what follows that. It returns nil once ctx has ended.
func Follow(ctx context.Context, cluster *Cluster, place Store, o FollowOptions, progress *Progress) error {
	if version, err := cluster.checkMayRead(ctx, &o.TakeOptions); err != nil {
		return err
	} else if version < clusterpb.FourthVersion {
		return fmt.Errorf(`--follow needs cluster version %d, and the cluster is at %d: see "trestle cluster upgrade"`, clusterpb.FourthVersion, version)
	}
	if _, err := checkPlace(ctx, place); err != nil {
		return err
	}
	f := &follower{FollowOptions: o, cluster: cluster, place: place, progress: progress}
	for {
		switch err := f.followJournal(ctx); {
		case ctx.Err() != nil && (f.hasWorked || err == nil):
			return nil
		case isNotKept(err) && ctx.Err() == nil:
		case !f.hasWorked || isRefused(err):
			return err
		default:
			progress.noticef("Following has failed, and will be tried again: %v", err)
			wait.Pause(ctx, followRetry)
		}
	}
}

// followJournal runs for as long as one pin lasts.
func (f *follower) followJournal(ctx context.Context) error {
	t, base, err := f.resume(ctx)
	if t == nil && err == nil {
		t, err = f.beginJournal(ctx)
	}
	if err != nil {
		return err
	}
	f.hasWorked = f.hasWorked || base != nil
	t.base.Store(base)
	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return t.run(running) })
	both.Go(func() error { return f.takeBackups(running, t) })
	switch err = both.Wait(); {
	case isNotKept(err):
		f.noticeLost(t.journal, t.stored.Time())
	case t.base.Load() == nil:
		t.release(ctx)
	default:
		f.progress.noticef("The journal is stored up to %s. The same command goes on from there, within %v.", spell(t.stored.Time()), pinLifeInWords)
	}
	return err
}

func (f *follower) noticeLost(j *journal, end time.Time) {
	f.lost = j.Pin
	f.progress.noticef("The cluster no longer keeps the changes after %s, so following starts afresh with a new backup. "+
		"No time between the two can be restored.", spell(end))
}

// resume returns nil if there is no journal to go on with. Otherwise it also returns the latest backup that fits that, if any.
func (f *follower) resume(ctx context.Context) (t *tail, base *Manifest, err error) {
	p, err := ReadPlace(ctx, f.place)
	if err != nil {
		return nil, nil, err
	}
	journals, err := p.readJournals(ctx)
	journals = slices.DeleteFunc(journals, func(j *journal) bool {
		return j.problem != nil || j.Cluster != f.cluster.ID || j.EncryptedTo != fingerprint(f.EncryptTo) || len(j.all(catalogKind)) == 0
	})
	if err != nil || len(journals) == 0 {
		return nil, nil, err
	}
	j := slices.MaxFunc(journals, func(a, b *journal) int { return a.Started.Compare(b.Started) })
	if j.Pin == f.lost {
		return nil, nil, nil
	}
	for _, e := range p.Backups {
		if _, reach, fits := j.after(e); fits && e.Problem == nil && reach >= j.end() {
			base = &e.Manifest
		}
	}
	t = f.newTail(j)
	switch _, err := t.renew(ctx); {
	case isNotKept(err) && j.end() == 0 && base == nil:
		return nil, nil, nil
	case isNotKept(err):
		f.noticeLost(j, t.stored.Time())
		return nil, nil, nil
	case err != nil:
		return nil, nil, err
	}
	f.progress.noticef("Following goes on from %s, in %s.", spell(t.stored.Time()), j.store)
	return t, base, nil
}

func (f *follower) takeBackups(ctx context.Context, t *tail) error {
	o := f.TakeOptions
	o.journalStart = t.Started
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		if pause = pollEvery; !t.needsBackup(cmp.Or(f.Every, DefaultEvery)) {
			continue
		}
		b, err := Take(ctx, f.cluster, f.place, o, f.progress)
		if err == nil {
			err = f.Taken(ctx, b)
		}
		switch {
		case err == nil:
			f.hasWorked, o.Full = true, false
			t.base.Store(new(b.public()))
		case !f.hasWorked:
			return err
		case ctx.Err() == nil:
			pause, o.Full = backupRetry, o.Full || errors.Is(err, ErrDamaged)
			f.progress.noticef("A backup has failed, and will be tried again: %v", err)
		}
	}
	return nil
}
