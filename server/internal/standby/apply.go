package standby

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// A step takes whole moments up to this size.
	stepBytes = 2 << 20
	// A moment is cut only if it is larger than this, which is more than a request can hold.
	maxMomentBytes = 5 << 20
	// changeOverhead bounds the number of small changes in a step.
	changeOverhead = 64
)

func sizeOf(change *clusterpb.JournalChange) int {
	return len(change.Key) + len(change.Value) + changeOverhead
}

// steps cuts a run into what is written together. A step ends with a moment, and so readers see no half of a batch.
type steps struct {
	take func([]*clusterpb.JournalChange) error

	held []*clusterpb.JournalChange
	// The last moment begins at this index, and may go on.
	open                  int
	wholeBytes, openBytes int
}

func (s *steps) add(change *clusterpb.JournalChange) error {
	if s.open < len(s.held) && (s.held[s.open].Moment != change.Moment || s.openBytes > maxMomentBytes) {
		s.open, s.wholeBytes, s.openBytes = len(s.held), s.wholeBytes+s.openBytes, 0
	}
	s.held, s.openBytes = append(s.held, change), s.openBytes+sizeOf(change)
	if s.open == 0 || s.wholeBytes+s.openBytes <= stepBytes {
		return nil
	}
	whole := s.held[:s.open]
	s.held, s.open, s.wholeBytes = s.held[s.open:], 0, 0
	return s.take(whole)
}

// applyRun finishes the site's run, if it has one. first spares the read of its first page.
//
// Each step is recorded before the next begins. So one that is repeated never takes an entity back to an earlier value.
func (s *session) applyRun(ctx context.Context, first []*clusterpb.JournalChange) (err error) {
	run := s.site.Run
	if run == nil {
		return nil
	}
	cutter := &steps{take: func(step []*clusterpb.JournalChange) error {
		if err := s.write(ctx, step); err != nil {
			return err
		}
		return s.update(ctx, func(site *clusterpb.Site) { site.Run.Applied = keys.JournalOrder(step[len(step)-1]) })
	}}
	for n := range run.Pages {
		page := first
		if n > 0 || first == nil {
			if page, err = s.spool().read(ctx, n); page == nil {
				return cmp.Or(err, fmt.Errorf("page %d of the changes that the standby has stored is missing", n))
			}
		}
		for i := 0; i < len(page) && err == nil; i++ {
			if run.Applied == nil || bytes.Compare(keys.JournalOrder(page[i]), run.Applied) > 0 {
				err = cutter.add(page[i])
			}
		}
		if err != nil {
			return err
		}
	}
	if err := s.write(ctx, cutter.held); err != nil {
		return err
	}
	if err := s.update(ctx, endRun); err != nil || run.Pages <= 1 {
		return err
	}
	return s.spool().trim(ctx, run.Pages)
}

func endRun(site *clusterpb.Site) {
	if site.Run = nil; site.Copy == nil {
		site.Synced = site.Position
	}
}

// write passes over the tables that the primary has since purged.
func (s *session) write(ctx context.Context, changes []*clusterpb.JournalChange) error {
	byTable := make(map[*clusterpb.Table][]*clusterpb.JournalChange)
	for _, change := range changes {
		if table := s.tables[keys.TableID(change.Key)]; table != nil {
			byTable[table] = append(byTable[table], change)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	for table, changes := range byTable {
		group.Go(func() error { return s.Router.Replicate(ctx, s.site.Term, table, changes...) })
	}
	return group.Wait()
}
