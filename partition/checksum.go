package partition

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

// keptChecksums bounds both the results that a replica keeps and the hashing that it does at once.
const keptChecksums = 4

type checksums struct {
	mu     sync.Mutex
	recent []*checksum
}

type checksum struct {
	index  uint64
	cancel context.CancelFunc
	// done is closed once sum is set, or is left empty by a failure.
	done chan struct{}
	sum  []byte
}

func (a *application) applyChecksum(cmd *clusterpb.Checksum) *clusterpb.Outcome {
	if cmd.KeepSum && a.table != nil {
		table.KeepSum(a.next)
	}
	index := a.next.Index
	a.afterwards = func() { a.startChecksum(index) }
	return &clusterpb.Outcome{Number: index}
}

// startChecksum takes its view now, between two commands, and hashes it while later ones are applied.
func (r *replica) startChecksum(index uint64) {
	ctx, leave, err := r.node.enter(context.Background())
	if err != nil {
		return
	}
	v, err := r.view()
	r.node.must(err)
	c := &checksum{index: index, done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)

	r.checksums.mu.Lock()
	defer r.checksums.mu.Unlock()
	if r.checksums.recent = append(r.checksums.recent, c); len(r.checksums.recent) > keptChecksums {
		r.checksums.recent[0].cancel()
		r.checksums.recent = slices.Delete(r.checksums.recent, 0, 1)
	}
	go func() {
		defer leave()
		defer close(c.done)
		if sum, err := v.hash(ctx); errors.Join(err, v.Close()) == nil {
			c.sum = sum
		}
	}()
}

func (v *view) hash(ctx context.Context) ([]byte, error) {
	hash := sha256.New()
	var lengths []byte
	err := v.each(ctx, func(key, value []byte) bool {
		lengths = binary.AppendUvarint(binary.AppendUvarint(lengths[:0], uint64(len(key))), uint64(len(value)))
		hash.Write(lengths)
		hash.Write(key)
		hash.Write(value)
		return true
	})
	return hash.Sum(nil), err
}

// checksum waits for the hash that an entry called for. It returns nil if this replica made none.
func (r *replica) checksum(ctx context.Context, req *clusterpb.ChecksumRequest) ([]byte, error) {
	catchingUp, cancel := context.WithTimeout(ctx, time.Duration(req.CatchUpNanos))
	defer cancel()
	if err := r.group.AwaitApplied(catchingUp, req.Index); err != nil {
		return nil, err
	}
	var found *checksum
	r.checksums.mu.Lock()
	if i := slices.IndexFunc(r.checksums.recent, func(c *checksum) bool { return c.index == req.Index }); i >= 0 {
		found = r.checksums.recent[i]
	}
	r.checksums.mu.Unlock()
	if found == nil {
		return nil, nil
	}
	select {
	case <-found.done:
		return found.sum, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
