package partition

import (
	"bytes"
	"context"
	"errors"
	"time"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	sizeCheckInterval = 250 * time.Millisecond
	// After counting a range, the node rests this many times as long as that took.
	countingRest = 4
)

// correctSizes counts the ranges that this node leads whose size is a guess, one at a time.
func (n *Node) correctSizes() {
	for wait.Pause(n.ctx, sizeCheckInterval) {
		for _, r := range n.replicas() {
			if r.state.Load().GetSizeGuessedAt() == 0 || !r.group.IsLeader() {
				continue
			}
			started := time.Now()
			correction, err := r.countSize(n.ctx)
			took := time.Since(started)
			if err == nil {
				r.proposeUpkeep(&clusterpb.Command{Kind: &clusterpb.Command_CorrectSize{CorrectSize: correction}})
			}
			wait.Pause(n.ctx, countingRest*took)
		}
	}
}

// countSize returns how far off the size was in one view. Later writes keep that error as it is.
func (r *replica) countSize(ctx context.Context) (*clusterpb.CorrectSize, error) {
	v, err := r.view()
	if err != nil {
		return nil, err
	}
	correction := &clusterpb.CorrectSize{GuessedAt: v.state.SizeGuessedAt, Error: v.state.Size}
	v.skipToEntities()
	err = v.each(ctx, func(key, value []byte) bool {
		correction.Error -= int64(len(key) + len(value))
		return true
	})
	return correction, errors.Join(err, v.Close())
}

// middle returns a key between partitions that cuts the range about in half, or nil if it has only one partition.
// The key is at an end of the middle partition, so one that outgrows its range soon has a range to itself.
func (r *replica) middle(ctx context.Context) ([]byte, error) {
	v, err := r.view()
	if err != nil {
		return nil, err
	}
	var partition keys.Span
	var before, through int64
	followed := false
	v.skipToEntities()
	err = v.each(ctx, func(key, value []byte) bool {
		if !partition.Contains(key) {
			if followed = through > 0 && through >= v.state.Size/2; followed {
				return false
			}
			partition, before = keys.PartitionKeys(key), through
		}
		through += int64(len(key) + len(value))
		return true
	})
	switch err = errors.Join(err, v.Close()); {
	case followed && v.state.Size-through >= before:
		return partition.End, err
	case before > 0:
		return partition.Start, err
	case followed:
		return partition.End, err
	default:
		return nil, err
	}
}

// solePartition returns the start of the range's partition, if it has exactly one.
func (r *replica) solePartition() []byte {
	iter, err := r.node.store.state.NewIter(records.Bounds(r.span()))
	r.node.must(err)
	defer func() { r.node.must(iter.Close()) }()
	if !iter.First() {
		return nil
	}
	first := keys.PartitionKeys(iter.Key())
	if iter.Last() && bytes.Compare(iter.Key(), first.End) < 0 {
		return first.Start
	}
	return nil
}
