package tablecopy

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"trestle/client"
)

const (
	// rangesAtOnce bounds the ranges of keys that are read from one service, for all tables together.
	rangesAtOnce = 8
	// A range is worth a reader of its own if it has pagesPerRange.
	pagesPerRange = 4
	sampleSize    = 256
)

// scan reads the ranges between some cuts in parallel, and calls visit with each page, from several goroutines.
func (s *service) scan(ctx context.Context, q query, cuts []key, visit func([]entity) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, bounds := range rangeFilters(cuts) {
		part := q
		// The bounds come last, since every entity that is looked at meets them.
		part.filter, part.pageSize = and(q.filter, bounds), firstPageSize
		group.Go(func() error {
			if err := s.scanning.Acquire(ctx, 1); err != nil {
				return err
			}
			defer s.scanning.Release(1)
			for p, err := range s.pages(ctx, part) {
				if err == nil && len(p.entities) > 0 {
					err = visit(p.entities)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func and(conditions ...string) string {
	return strings.Join(slices.DeleteFunc(conditions, func(c string) bool { return c == "" }), " and ")
}

// rangeFilters returns filters that together match every entity. Each starts where the one before ends, so
// if a service orders the cuts in another way than we do, the ranges overlap but still leave nothing out.
// A partition with several cuts is divided by RowKey. No filter has an "or", for which Azure would scan the table.
func rangeFilters(cuts []key) (filters []string) {
	from := ""
	for len(cuts) > 0 {
		count := 1
		for count < len(cuts) && cuts[count].Partition == cuts[0].Partition {
			count++
		}
		partition := client.Quote(cuts[0].Partition)
		filters = append(filters, and(from, "PartitionKey lt "+partition))
		from = "PartitionKey ge " + partition
		if count > 1 {
			within, fromRow := "PartitionKey eq "+partition, ""
			for _, cut := range cuts[:count] {
				filters = append(filters, and(within, fromRow, "RowKey lt "+client.Quote(cut.Row)))
				fromRow = "RowKey ge " + client.Quote(cut.Row)
			}
			filters = append(filters, and(within, fromRow))
			from = "PartitionKey gt " + partition
		}
		cuts = cuts[count:]
	}
	return append(filters, from)
}

// A sample is a reservoir of one key from each page of a table.
type sample struct {
	mu    sync.Mutex
	keys  []key
	pages int
}

func (s *sample) add(page []entity) {
	k := page[len(page)/2].key
	k = key{strings.Clone(k.Partition), strings.Clone(k.Row)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pages++; len(s.keys) < sampleSize {
		s.keys = append(s.keys, k)
	} else if i := rand.N(s.pages); i < sampleSize {
		s.keys[i] = k
	}
}

// cuts returns keys, in order, that divide the table about evenly.
func (s *sample) cuts() (cuts []key) {
	slices.SortFunc(s.keys, key.compare)
	ranges := min(rangesAtOnce, s.pages/pagesPerRange)
	for i := 1; i < ranges; i++ {
		cuts = append(cuts, s.keys[i*len(s.keys)/ranges])
	}
	return cuts
}
