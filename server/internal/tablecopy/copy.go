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
)

func (j *Job) copyAll(ctx context.Context, tables []string) error {
	plans, err := j.planAll(ctx, tables)
	if err == nil {
		err = os.MkdirAll(j.options.CheckpointDir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("nothing was copied: %w", err)
	}
	j.notify("The target gives each entity a new Timestamp and ETag.")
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
	if p.create {
		if err := j.target.createTable(ctx, p.table); err != nil {
			return err
		}
	}
	if p.policies == nil {
		return nil
	}
	return j.target.setPolicies(ctx, p.table, p.policies)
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
		if err := j.copyPages(ctx, c); err != nil {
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
func (j *Job) begin(ctx context.Context, table string) (*checkpoint, error) {
	started := time.Now().UTC()
	first, err := j.source.first(ctx, table, "", 1)
	if err != nil || len(first) == 0 {
		return &checkpoint{Done: true}, err
	}
	c := &checkpoint{Table: table, Overwrite: j.options.Overwrite, Started: started, Witness: first[0].key, SourceETag: first[0].etag}
	if err := j.saveCheckpoint(c); err != nil {
		return nil, err
	}
	if err := j.store(ctx, table, first); err != nil {
		return nil, err
	}
	written, err := j.target.find(ctx, table, c.Witness)
	if err != nil {
		return nil, err
	}
	if !written.exists() {
		return nil, fmt.Errorf("%v: the target took the entity, but doesn't have it", c.Witness)
	}
	c.TargetETag = written.etag
	return c, j.saveCheckpoint(c)
}

// pageWrites are the writes of one page's batches.
type pageWrites struct {
	sync.WaitGroup
	count int
	next  restclient.Token
}

// copyPages reads in order and writes in any order. The checkpoint passes a page
// only when that page and all before it are written.
func (j *Job) copyPages(ctx context.Context, c *checkpoint) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	started := make(chan *pageWrites, pagesAhead)
	go j.startWrites(ctx, fail, *c, started)

	var saved time.Time
	for writes := range started {
		// A write that fails cancels ctx before it ends.
		if writes.Wait(); ctx.Err() != nil {
			continue
		}
		c.Next, c.Copied, c.Done = writes.next, c.Copied+int64(writes.count), writes.next == nil
		if !c.Done && time.Since(saved) >= checkpointInterval {
			if err := j.saveCheckpoint(c); err != nil {
				fail(err)
			}
			saved = time.Now()
		}
	}
	return errors.Join(context.Cause(ctx), j.saveCheckpoint(c))
}

func (j *Job) startWrites(ctx context.Context, fail func(error), from checkpoint, started chan<- *pageWrites) {
	defer close(started)
	for p, err := range j.source.pages(ctx, query{table: from.Table, from: from.Next, pageSize: firstPageSize}) {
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
			// With a minimum weight, one semaphore bounds requests as well as bytes.
			weight := int64(max(size, writingBytes/j.options.Parallel))
			if j.writing.Acquire(ctx, weight) != nil {
				break
			}
			// A slow write then holds on to its own entities, and not to the whole page.
			batch = slices.Clone(batch)
			writes.Go(func() {
				defer j.writing.Release(weight)
				if err := j.store(ctx, from.Table, batch); err != nil {
					fail(err)
					return
				}
				j.copied.Add(int64(len(batch)))
			})
		}
		started <- writes
	}
}
