package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"trestle/proto/tablepb"
	"trestle/proto/wait"
)

// Index is a secondary index, and how far it has got. Queries give the same results whether or not it is ready.
type Index struct {
	// Property has commas between the properties of a compound index.
	Property string
	// Each of the table's Ranges builds its own part, and does so again after a split.
	Ranges, RangesReady int
	// EntitiesBuilt is how many the ranges that are not ready have been through.
	EntitiesBuilt int
}

// Ready reports whether every range can use the index.
func (i Index) Ready() bool { return i.RangesReady == i.Ranges }

// CreateIndex makes an index, or fails with [ErrIndexExists], and then does as [Table.WaitForIndex].
// The table is in full use meanwhile, and the build goes on even if ctx ends. It needs the role owner.
//
// The property may be up to four, with commas between them. An index on "Status,Placed" serves a query for one Status
// that is ordered by Placed, or has bounds on it. The same text names the index to the other methods.
func (t *Table) CreateIndex(ctx context.Context, property string, progress func(Index)) error {
	if err := t.checkNames([]string{property}); err != nil {
		return err
	}
	request := &tablepb.CreateIndexRequest{Table: t.name, Property: property}
	if err := t.client.write(ctx, tablepb.TableService_CreateIndex_FullMethodName, request, &tablepb.CreateIndexResponse{}); err != nil {
		return err
	}
	if err := t.WaitForIndex(ctx, property, progress); err != nil {
		return fmt.Errorf("the index was made, but is not known to be ready: %w", err)
	}
	return nil
}

// WaitForIndex returns once an index is ready, or fails with [ErrIndexNotFound].
// Unless progress is nil, it is given the index now and then, and last when it is ready.
func (t *Table) WaitForIndex(ctx context.Context, property string, progress func(Index)) error {
	backoff := wait.Backoff{First: 10 * time.Millisecond, Longest: 500 * time.Millisecond}
	// The server drops the spaces round commas.
	name := strings.Join(strings.Fields(property), "")
	for {
		d, err := t.Describe(ctx)
		if err != nil {
			return err
		}
		names := Entity{IgnoreCase: d.IgnorePropertyCase}
		i := slices.IndexFunc(d.Indexes, func(index Index) bool { return names.sameName(index.Property, name) })
		if i < 0 {
			return fmt.Errorf("%w: the table has none on %.255q", ErrIndexNotFound, property)
		}
		if progress != nil {
			progress(d.Indexes[i])
		}
		if d.Indexes[i].Ready() {
			return nil
		}
		if !backoff.Pause(ctx) {
			return ctx.Err()
		}
	}
}

// Indexes lists the table's indexes, in the order in which they were made.
func (t *Table) Indexes(ctx context.Context) ([]Index, error) {
	d, err := t.Describe(ctx)
	return d.Indexes, err
}

// DropIndex deletes an index, or fails with [ErrIndexNotFound]. It needs the role owner.
func (t *Table) DropIndex(ctx context.Context, property string) error {
	if err := t.checkNames([]string{property}); err != nil {
		return err
	}
	request := &tablepb.DropIndexRequest{Table: t.name, Property: property}
	return t.client.write(ctx, tablepb.TableService_DropIndex_FullMethodName, request, &tablepb.DropIndexResponse{})
}
