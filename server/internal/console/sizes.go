package console

import (
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	sizesLifetime = 2 * time.Second
	sizesTimeout  = 2 * time.Second
	// Sizes are cached for at least this many times as long as they took to gather, so that an open page costs the nodes little.
	sizesRest = 10
)

// tableSizes is the bytes of each table's keys and values, by its id. It is nil if some range was not heard from.
type tableSizes map[uint64]int64

func (s tableSizes) of(tables ...*clusterpb.Table) *int64 {
	if s == nil {
		return nil
	}
	var total int64
	for _, table := range tables {
		total += s[table.Layout.Id]
	}
	return &total
}

func (c *console) tableSizes(ctx context.Context) tableSizes {
	return c.sizes.Get(ctx, func(ctx context.Context) (tableSizes, time.Duration) {
		began := time.Now()
		sizes, heard := tableSizes{}, map[uint64]bool{keys.CatalogID: true}
		for _, answer := range askAll(ctx, c.Cluster.Nodes(), sizesTimeout, c.Cluster.TableSizes) {
			for _, r := range answer.Ranges {
				// A deposed leader may answer too.
				if !heard[r.Id] {
					for table, size := range r.Tables {
						sizes[table] += size
					}
				}
				heard[r.Id] = true
			}
		}
		if slices.ContainsFunc(c.Router.Catalog().Ranges(), func(r *clusterpb.RangeDescriptor) bool { return !heard[r.Id] }) {
			sizes = nil
		}
		return sizes, max(sizesLifetime, sizesRest*time.Since(began))
	})
}
