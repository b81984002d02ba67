// Package tablecopy copies and compares tables between any two services that speak Azure Table storage's protocol.
// It is the work behind "trestle copy", whose flags its errors name.
package tablecopy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"trestle/client"
)

const (
	// MaxParallel bounds Options.Parallel.
	MaxParallel  = 256
	tablesAtOnce = 4
)

// Options describe a Job.
type Options struct {
	From, To client.Account
	// TLS is for both ends, and may be nil.
	TLS *tls.Config
	// Tables is empty for all of the source's.
	Tables []string
	// Renames has the target's name for some of them.
	Renames map[string]string
	// NoSettings leaves out options, indexes and expiry, which are otherwise copied between two Trestles.
	NoSettings bool

	// Copy and Verify are the steps to take, in this order.
	Copy, Verify bool
	// Overwrite allows a target table to have entities, and replaces those that have the keys of the source's.
	Overwrite bool
	// Mirror is Overwrite that also deletes what the source lacks, once Confirm has returned nil.
	Mirror  bool
	Confirm func(question string) error
	// Follow, if set, makes it a mirror that goes on.
	Follow *Follow
	// Report, if set, gets every difference that a mirror or a comparison finds, as JSON Lines.
	Report io.Writer
	// CheckpointDir is where a copy records its progress. Restart ignores what is recorded there.
	CheckpointDir string
	Restart       bool

	// Parallel is the most writes to have under way.
	Parallel int
	// RetryTime is how long a request is repeated while a service is busy or out of reach.
	RetryTime time.Duration
}

// A Job is one run of a copy, a comparison or both.
type Job struct {
	options        Options
	source, target *service
	writing        *semaphore.Weighted

	*notices
	// The report is nil unless it was asked for, and the ledger unless a mirror or the report needs it.
	report   *report
	ledger   *ledger
	trestles trestles
	// counter is trestles, but for tests.
	counter counter
	// surveyed has, for each table, the targetState before this run's last whole survey of it.
	surveyed sync.Map
	// mirrored is the tables of all of this run's passes.
	mirrored map[table]bool
	// mayDelete is set once the user has agreed.
	mayDelete bool

	tables, tablesCopied, copied, compared, differences, listed atomic.Int64
	done                                                        tally
	// caughtUp is when the latest whole round of following began.
	caughtUp atomic.Pointer[time.Time]
}

// New checks the options, and sends nothing.
func New(options Options) (j *Job, err error) {
	if options.Parallel < 1 || options.Parallel > MaxParallel {
		return nil, fmt.Errorf("--parallel must be from 1 to %d, not %d", MaxParallel, options.Parallel)
	}
	if f := options.Follow; f != nil && (f.Interval <= 0 || f.Overlap < 0) {
		return nil, errors.New("--interval must be more than 0, and --overlap cannot be less")
	}
	for _, name := range options.Renames {
		if err := checkName(name); err != nil {
			return nil, fmt.Errorf("--rename: %w", err)
		}
	}
	options.Mirror = options.Mirror || options.Follow != nil
	options.Overwrite = options.Overwrite || options.Mirror
	j = &Job{options: options, writing: semaphore.NewWeighted(writingBytes), notices: new(notices), mirrored: make(map[table]bool)}
	j.counter = &j.trestles
	if options.Report != nil {
		j.report = &report{out: options.Report}
	}
	if j.source, err = newService("source", options.From, options, j.notices); err != nil {
		return nil, err
	}
	if j.target, err = newService("target", options.To, options, j.notices); err != nil {
		return nil, err
	}
	if j.source.identity() == j.target.identity() && len(options.Renames) == 0 {
		return nil, errors.New("the source and the target are the same account, so each table would be its own copy")
	}
	if hidden := j.source.keyRange(); options.Mirror && hidden != [4]string{} && hidden != j.target.keyRange() {
		return nil, errors.New("the source's SAS reaches only a range of keys, so a mirror would delete the entities outside it: give the target a SAS with the same range")
	}
	return j, nil
}

// Run does the job, and returns the differences that verifying finds. It calls notice with each message for the user, one at a time.
func (j *Job) Run(ctx context.Context, notice func(string)) (differences []Difference, err error) {
	defer j.source.rest.Close()
	defer j.target.rest.Close()
	defer j.trestles.close()
	j.notice = notice
	tables, err := j.chooseTables(ctx)
	if err != nil {
		return nil, err
	}
	j.explainLimits()
	if j.options.Mirror || j.report != nil {
		if j.ledger, err = j.openLedger(); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, j.ledger.close(err != nil && j.options.Mirror)) }()
	}
	if j.options.Mirror {
		tables, err = j.mirrorAll(ctx, tables)
	} else if j.options.Copy {
		err = j.copyAll(ctx, tables)
	}
	if err != nil {
		return nil, err
	}
	if j.options.Verify {
		if differences, err = j.verifyAll(ctx, tables); err != nil {
			return differences, err
		}
	}
	if j.options.Copy {
		// The checkpoints were kept until now, so that a repeated run could skip the finished tables.
		err = eachTable(ctx, tables, func(_ context.Context, i int) error { return j.removeCheckpoint(tables[i]) })
	}
	return differences, err
}

func (j *Job) sides() [2]*service { return [2]*service{j.source, j.target} }

func (j *Job) reachesPolicies() bool { return j.source.hasKey() && j.target.hasKey() }

func (j *Job) explainLimits() {
	if !j.reachesPolicies() {
		j.notify("Access policies are left out: no SAS can read or set them, so they need an account key on both sides.")
	}
	for _, s := range j.sides() {
		if s.keyRange() != [4]string{} {
			j.notify("The %s's SAS reaches only a range of keys, and hides the entities outside it.", s.role)
		}
	}
}

// notices are the messages for the user.
type notices struct {
	mu     sync.Mutex
	notice func(string)
	given  sync.Map
}

func (n *notices) notify(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.notice(fmt.Sprintf(format, args...))
}

// notifyOnce is for what each table, or each pass of a mirror, would say again.
func (n *notices) notifyOnce(format string, args ...any) {
	if _, given := n.given.LoadOrStore(fmt.Sprintf(format, args...), true); !given {
		n.notify(format, args...)
	}
}

// Progress is what a Job has done so far.
type Progress struct {
	Tables, TablesCopied int64
	// Copied and Compared count the source's entities, without those of an earlier run.
	Copied, Compared int64
	// Differences counts what verifying has found.
	Differences int64
	// Listed counts the source's entities that a mirror's current pass has read, and Changes what all of its passes have done.
	Listed  int64
	Changes Changes
	// CaughtUp is zero unless the job is following. The target then has the writes from before that time, but for deletes.
	CaughtUp time.Time
	// Retries counts the requests that were sent again.
	Retries int64
}

// Progress may be called while the job runs.
func (j *Job) Progress() Progress {
	return Progress{
		Differences: j.differences.Load(), Listed: j.listed.Load(), Changes: j.done.changes(), CaughtUp: *cmp.Or(j.caughtUp.Load(), new(time.Time)),
		Tables: j.tables.Load(), TablesCopied: j.tablesCopied.Load(), Copied: j.copied.Load(), Compared: j.compared.Load(),
		Retries: j.source.retries.Load() + j.target.retries.Load(),
	}
}

// eachTable works on a few tables at a time, until one fails.
func eachTable(ctx context.Context, tables []table, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	for i, t := range tables {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := work(ctx, i); err != nil {
				return fmt.Errorf("table %s: %w", t, err)
			}
			return nil
		})
	}
	return group.Wait()
}
