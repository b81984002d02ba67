package client

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// ScanSegments is how many segments [Table.Scan] reads. With more segments than a table has slots, some are empty.
const ScanSegments = 16

// Scan calls visit for each entity that q chooses, from up to parallel goroutines at once. Each reads
// other partitions, so the entities of one partition come in order, one at a time; partitions come in no order.
// The first error, from visit or a server, ends the scan. It returns once no visit is running.
func (t *Table) Scan(ctx context.Context, q Query, parallel int, visit func(Entity) error) error {
	if parallel < 1 {
		return invalid("InvalidInput", "A scan needs at least 1 goroutine, not %d.", parallel)
	}
	if q.Token != "" || q.Segment != 0 || q.Segments != 0 {
		return invalid("InvalidInput", "A scan chooses its own segments and tokens. To resume, query each segment.")
	}
	if q.OrderBy != "" || q.Explain != nil {
		return invalid("InvalidInput", "A scan reads in parallel, so it can be neither ordered nor explained.")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for segment := range ScanSegments {
		part := q
		part.Segment, part.Segments = segment, ScanSegments
		group.Go(func() error {
			for e, err := range t.Query(ctx, part) {
				if err == nil {
					err = ctx.Err()
				}
				if err == nil {
					err = visit(e)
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

func checkSegment(segment, segments int) *Error {
	// The server checks too, but a number beyond 32 bits would wrap on its way there.
	if int(int32(segment)) != segment || int(int32(segments)) != segments {
		return invalid("InvalidInput", "There is no segment %d of %d.", segment, segments)
	}
	return nil
}
