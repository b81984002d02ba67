// Package tablecopy copies and compares tables between any two services that speak Azure Table storage's protocol.
// It is the work behind "trestle copy", whose flags its errors name.
package tablecopy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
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

	// Copy and Verify are the steps to take, in this order.
	Copy, Verify bool
	// Overwrite allows a target table to have entities, and replaces those that have the keys of the source's.
	Overwrite bool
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

	noticeMu sync.Mutex
	notice   func(string)

	tables, tablesCopied, copied, compared atomic.Int64
}

// New checks the options, and sends nothing.
func New(options Options) (j *Job, err error) {
	if options.Parallel < 1 || options.Parallel > MaxParallel {
		return nil, fmt.Errorf("--parallel must be from 1 to %d, not %d", MaxParallel, options.Parallel)
	}
	j = &Job{options: options, writing: semaphore.NewWeighted(writingBytes)}
	if j.source, err = newService("source", options.From, options.TLS, options.RetryTime); err != nil {
		return nil, err
	}
	if j.target, err = newService("target", options.To, options.TLS, options.RetryTime); err != nil {
		return nil, err
	}
	if j.source.identity() == j.target.identity() {
		return nil, errors.New("the source and the target are the same account, so each table would be its own copy")
	}
	return j, nil
}

// Run does the job, and returns the differences that verifying finds. It calls notice with each message for the user, one at a time.
func (j *Job) Run(ctx context.Context, notice func(string)) (differences []Difference, err error) {
	defer j.source.rest.Close()
	defer j.target.rest.Close()
	j.notice = notice
	tables, err := j.chooseTables(ctx)
	if err != nil {
		return nil, err
	}
	j.tables.Store(int64(len(tables)))
	j.explainLimits()
	if j.options.Copy {
		if err := j.copyAll(ctx, tables); err != nil {
			return nil, err
		}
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

func (j *Job) reachesPolicies() bool { return j.source.hasKey() && j.target.hasKey() }

func (j *Job) explainLimits() {
	if !j.reachesPolicies() {
		j.notify("Access policies are left out: no SAS can read or set them, so they need an account key on both sides.")
	}
	for _, s := range []*service{j.source, j.target} {
		if s.keyRange() != [4]string{} {
			j.notify("The %s's SAS reaches only a range of keys, and hides the entities outside it.", s.role)
		}
	}
}

func (j *Job) notify(format string, args ...any) {
	j.noticeMu.Lock()
	defer j.noticeMu.Unlock()
	j.notice(fmt.Sprintf(format, args...))
}

// Progress is what a Job has done so far.
type Progress struct {
	Tables, TablesCopied int64
	// Copied and Compared count the source's entities, without those of an earlier run.
	Copied, Compared int64
	// Retries counts the requests that were sent again.
	Retries int64
}

// Progress may be called while the job runs.
func (j *Job) Progress() Progress {
	return Progress{
		Tables: j.tables.Load(), TablesCopied: j.tablesCopied.Load(), Copied: j.copied.Load(), Compared: j.compared.Load(),
		Retries: j.source.retries.Load() + j.target.retries.Load(),
	}
}

// eachTable works on a few tables at a time, until one fails.
func eachTable(ctx context.Context, tables []string, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	for i, table := range tables {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := work(ctx, i); err != nil {
				return fmt.Errorf("table %s: %w", table, err)
			}
			return nil
		})
	}
	return group.Wait()
}
