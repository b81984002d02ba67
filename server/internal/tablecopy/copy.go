package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"trestle/server/internal/human"
	"trestle/server/internal/restclient"
)

const (
	// writingBytes bounds the batches that are being written, for all tables together.
	writingBytes = 16 << 20
	// pagesAhead bounds how far a table's reader gets beyond the oldest page that is not wholly written.
	pagesAhead         = 32
	checkpointInterval = time.Second

	newTimestamps = "The target gives each entity a new Timestamp and ETag."
)

func (j *Job) copyAll(ctx context.Context, tables []table) error {
	plans, err := j.planAll(ctx, tables)
	if err == nil {
		err = os.MkdirAll(j.options.CheckpointDir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("nothing was copied: %w", err)
	}
	j.notify(newTimestamps)
	// A credential that cannot create tables should fail now, and not hours later.
	err = eachTable(ctx, tables, func(ctx context.Context, i int) error { return j.prepare(ctx, plans[i]) })
	if err != nil {
		return err
	}
	err = eachTable(ctx, tables, func(ctx context.Context, i int) error { return j.copyTable(ctx, plans[i]) })
	if err != nil {
		return fmt.Errorf("%w; the same command resumes the copy", err)
	}
	return nil
}

func (j *Job) prepare(ctx context.Context, p plan) error {
	if p.resumed == nil {
		if err := j.removeCheckpoint(p.table); err != nil {
			return err
		}
	}
	if err := j.makeTable(ctx, p); err != nil || p.policies == nil {
		return err
	}
	err := j.target.setPolicies(ctx, p.table.target, p.policies)
	if errors.Is(err, errNoPolicies) {
		return nil
	} else if err != nil {
		return err
	}
	for _, id := range p.revoked {
		j.notify("%s: removed the access policy %q, which the source no longer has.", p.table, id)
	}
	return nil
}

func (j *Job) copyTable(ctx context.Context, p plan) (err error) {
	c := p.resumed
	if c != nil {
		j.notify("%s: resuming, with %s copied by %s.", p.table, human.Entities(c.Copied), c.Saved.Format(time.RFC3339))
	}
	fresh := c == nil || c.TargetETag == ""
	if fresh {
		if c, err = j.begin(ctx, p.table); err != nil {
			return err
		}
	}
	if !c.Done {
		if err := j.copyPages(ctx, p.table, c); err != nil {
			return err
		}
	}
	j.tablesCopied.Add(1)
	j.notify("%s: copied %s.", p.table, human.Entities(c.Copied))
	if !fresh {
		j.notify("%s: changes since %s to the part that an earlier run read were not copied: --verify finds them, and --restart with --overwrite copies them.",
			p.table, c.Started.Format(time.RFC3339))
	}
	return nil
}

// begin copies the witness alone, between two checkpoints. Whenever the process dies, the target
// then holds nothing, or only the entity that the checkpoint names, or the ETag that it names.
func (j *Job) begin(ctx context.Context, t table) (*checkpoint, error) {
	started := time.Now().UTC()
	first, err := j.source.first(ctx, t.source, "", 1)
	if err != nil || len(first) == 0 {
		return &checkpoint{Done: true}, err
	}
	c := &checkpoint{Overwrite: j.options.Overwrite, Started: started, Witness: first[0].key, SourceETag: first[0].etag}
	if err := j.saveCheckpoint(t, c); err != nil {
		return nil, err
	}
	if err := j.store(ctx, t.target, first); err != nil {
		return nil, err
	}
	written, err := j.target.find(ctx, t.target, c.Witness)
	if err != nil {
		return nil, err
	}
	if !written.exists() {
		return nil, fmt.Errorf("%v: the target took the entity, but doesn't have it", c.Witness)
	}
	c.TargetETag = written.etag
	return c, j.saveCheckpoint(t, c)
}

// pageWrites are the writes of one page's batches.
type pageWrites struct {
	sync.WaitGroup
	count int
	next  restclient.Token
}

// copyPages reads in order and writes in any order. The checkpoint passes a page
// only when that page and all before it are written.
func (j *Job) copyPages(ctx context.Context, t table, c *checkpoint) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	started := make(chan *pageWrites, pagesAhead)
	go j.startWrites(ctx, fail, t, *c, started)

	var saved time.Time
	for writes := range started {
		// A write that fails cancels ctx before it ends.
		if writes.Wait(); ctx.Err() != nil {
			continue
		}
		c.Next, c.Copied, c.Done = writes.next, c.Copied+int64(writes.count), writes.next == nil
		if !c.Done && time.Since(saved) >= checkpointInterval {
			if err := j.saveCheckpoint(t, c); err != nil {
				fail(err)
			}
			saved = time.Now()
		}
	}
	return errors.Join(context.Cause(ctx), j.saveCheckpoint(t, c))
}

func (j *Job) startWrites(ctx context.Context, fail func(error), t table, from checkpoint, started chan<- *pageWrites) {
	defer close(started)
	for p, err := range j.source.pages(ctx, query{table: t.source, from: from.Next, pageSize: firstPageSize}) {
		if err != nil {
			fail(err)
			return
		}
		writes := &pageWrites{count: len(p.entities), next: p.next}
		if len(p.entities) > 0 && p.entities[0].key == from.Witness && p.entities[0].etag == from.SourceETag {
			p.entities = p.entities[1:]
			j.copied.Add(1)
		}
		for batch, size := range batches(p.entities) {
			release, err := j.admit(ctx, size)
			if err != nil {
				break
			}
			// A slow write then holds on to its own entities, and not to the whole page.
			batch = slices.Clone(batch)
			writes.Go(func() {
				defer release()
				if err := j.store(ctx, t.target, batch); err != nil {
					fail(err)
					return
				}
				j.copied.Add(int64(len(batch)))
			})
		}
		started <- writes
	}
}

// admit waits until there is room to write a batch of the given size.
func (j *Job) admit(ctx context.Context, size int) (release func(), err error) {
	// With a minimum weight, one semaphore bounds requests as well as bytes.
	weight := int64(min(writingBytes, max(size, writingBytes/j.options.Parallel)))
	return func() { j.writing.Release(weight) }, j.writing.Acquire(ctx, weight)
}
