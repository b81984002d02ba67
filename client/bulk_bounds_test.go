package client

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
)

func TestBulkWriterSendsAsManyAtOnceAsItMayAndNoMore(t *testing.T) {
	const parallel = 4
	var running, arrived atomic.Int32
	allThere := make(chan struct{})
	s := answering(t, func(ctx context.Context) error {
		defer running.Add(-1)
		if now := running.Add(1); now > parallel {
			t.Errorf("%d batches are on their way at once", now)
		}
		if arrived.Add(1) == parallel {
			close(allThere)
		}
		select {
		case <-allThere:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	w := NewBulkWriter(t.Context(), connect(t, []string{s.address}).Table("things"), BulkOptions[int]{Parallel: parallel})
	for i := range 20 * MaxBatchOperations {
		expectError(t, w.Add(Insert(Entity{RowKey: fmt.Sprint(i)}), i), nil)
		if len(w.sending) > parallel {
			t.Fatalf("%d batches have been started at once", len(w.sending))
		}
	}
	expectError(t, w.Flush(), nil)
	s.expectCalls(t, 20)
}

func TestBulkWriterHoldsNoMoreThanItsBuffer(t *testing.T) {
	liveBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties gRPC's pools.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const buffer = 1 << 20
	table := connect(t, []string{healthy(t).address}).Table("things")
	w, before := NewBulkWriter(t.Context(), table, BulkOptions[int]{BufferBytes: buffer}), liveBytes()
	// No batch ever fills, and each key is cut from a long line.
	for i := range 2000 {
		line := fmt.Sprintf("%08d%s", i, strings.Repeat("x", 64<<10))
		expectError(t, w.Add(Insert(Entity{PartitionKey: line[:8], RowKey: line[:8], Properties: []Property{{"Text", line[:6000]}}}), i), nil)
	}
	if grown := liveBytes() - before; grown > 6*buffer {
		t.Errorf("the heap grew by %d bytes, with a buffer of %d", grown, buffer)
	}
	expectError(t, w.Flush(), nil)
}

func TestBulkWriterNeitherRepeatsNorOvertakesAWriteInDoubt(t *testing.T) {
	s := refusing(t, codes.DeadlineExceeded, codeTimedOut)
	w := NewBulkWriter(t.Context(), connect(t, []string{s.address}).Table("things"), BulkOptions[int]{
		OnFailure: func(_ int, err error) error { t.Errorf("OnFailure was given %v", err); return nil },
	})
	for i := range 2 {
		expectError(t, w.Add(InsertOrReplace(Entity{}), i), nil)
	}
	expectError(t, w.Flush(), ErrOutcomeUnknown)
	s.expectCalls(t, 1)
}
