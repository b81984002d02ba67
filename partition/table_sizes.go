package partition

import (
	"context"
	"errors"
	"math"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// A table's rows in one slot are counted unless they pass both of these: as keys and values, and on disk.
const (
	countedBytes     = 64 << 10
	countedDiskBytes = 256 << 10
)

// TableSizes shares out the size of each range that this node leads among its tables.
func (n *Node) TableSizes(ctx context.Context) (*clusterpb.TableSizesResponse, error) {
	ctx, leave, err := n.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	resp := new(clusterpb.TableSizesResponse)
	for _, r := range n.replicas() {
		if r.rangeID == keys.CatalogID || !r.group.IsLeader() {
			continue
		}
		tables, err := r.tableSizes(ctx)
		if err != nil {
			return nil, err
		}
		resp.Ranges = append(resp.Ranges, &clusterpb.TableSizesResponse_Range{Id: r.rangeID, Tables: tables})
	}
	return resp, nil
}

// tableSizes counts small tables, and divides the rest of the range's size among the others by their room on disk.
// The store's estimates alone would not do: they are of compressed files, and leave out what is still in memory.
func (r *replica) tableSizes(ctx context.Context) (sizes map[uint64]int64, err error) {
	v, err := r.view()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.Close()) }()
	sizes, weights := make(map[uint64]int64), make(map[uint64]float64)
	uncounted, allWeights := v.state.Size, 0.0
	for v.skipToEntities(); v.valid && ctx.Err() == nil; {
		table, slot := keys.TableInSlot(v.iter.Key())
		// count reports whether it reached the end of the slot.
		count := func(limit int64) bool {
			for ; v.valid && slot.Contains(v.iter.Key()); v.valid = v.iter.Next() {
				if limit <= 0 {
					return false
				}
				value := v.iter.LazyValue()
				size := int64(len(v.iter.Key()) + value.Len())
				sizes[table], uncounted, limit = sizes[table]+size, uncounted-size, limit-size
			}
			return true
		}
		if count(countedBytes) {
			continue
		}
		held := slot.Intersect(v.spans[0])
		switch onDisk, err := r.node.store.state.EstimateDiskUsage(held.Start, held.End); {
		case err != nil:
			return nil, err
		case onDisk < countedDiskBytes:
			count(math.MaxInt64)
		default:
			weights[table], allWeights = weights[table]+float64(onDisk), allWeights+float64(onDisk)
			v.valid = v.iter.SeekGE(slot.End)
		}
	}
	for table, weight := range weights {
		sizes[table] += int64(float64(max(uncounted, 0)) * weight / allWeights)
	}
	return sizes, ctx.Err()
}
