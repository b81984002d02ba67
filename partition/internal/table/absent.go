package table

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// An insert has to know that its key is free. The leader looks before it proposes, and says after which entry it looked.
// A replica that has stored nothing under the key since that entry knows the answer without a lookup of its own.

// putBuckets is well above the keys that a range has in flight. Keys that share a bucket only cost each other a lookup.
const putBuckets = 1024

// recentPuts knows the last entry that may have stored each key. It is not replicated, and no result depends on it.
type recentPuts struct {
	// Nothing is known of the entries up to since. byBucket is nil until an insert has use for it.
	since    uint64
	byBucket *[putBuckets]uint64
}

// note takes the state's index. The steps of a staged write see that of the entry before theirs, so it allows for one more.
func (p *recentPuts) note(key []byte, index uint64) {
	if p.byBucket != nil {
		p.byBucket[xxhash.Sum64(key)%putBuckets] = index + 1
	}
}

// stillAbsent reports whether a write that is being applied at an index is certain to find a key absent.
func (p *recentPuts) stillAbsent(key []byte, absentAt, index uint64) bool {
	if absentAt == 0 {
		return false
	}
	if p.byBucket == nil {
		p.since, p.byBucket = index, new([putBuckets]uint64)
	}
	return absentAt >= p.since && p.byBucket[xxhash.Sum64(key)%putBuckets] <= absentAt
}

// AllAbsent reports whether a write is a few inserts, of keys that the store lacks. For more, apply has a cheaper way.
func AllAbsent(store pebble.Reader, write *clusterpb.Write) (absent bool, err error) {
	if len(write.Ops) >= lookupsPerSeek || slices.ContainsFunc(write.Ops, func(op *clusterpb.Write_Op) bool { return entity.OpKind(op.Kind) != entity.Insert }) {
		return false, nil
	}
	absent = true
	for i := 0; i < len(write.Ops) && absent && err == nil; i++ {
		err = records.Peek(store, write.Ops[i].Key, func(_ []byte, exists bool) error {
			absent = !exists
			return nil
		})
	}
	return absent, err
}
