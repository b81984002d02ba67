package ledger

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"trestle/test/driver"
	"trestle/test/must"
)

// maxWrites bounds a Writer that is never stopped.
const maxWrites = 50_000

// Writer writes in the background, and reads each write back, until it is stopped or meets an error.
type Writer struct {
	ledger       *Ledger
	driver       driver.Driver
	acknowledged atomic.Int64
	stopping     atomic.Bool
	done         chan struct{}
	err          error
}

// StartWriter starts a writer, which stops with the test at the latest.
func (l *Ledger) StartWriter(d driver.Driver) *Writer {
	w := &Writer{ledger: l, driver: d, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for i := 0; i < maxWrites && w.err == nil && !w.stopping.Load(); i++ {
			w.err = w.step(l.t.Context())
			time.Sleep(l.Pause)
		}
	}()
	l.t.Cleanup(func() { _ = w.Stop() })
	return w
}

func (w *Writer) step(ctx context.Context) error {
	written := w.ledger.write(ctx, w.driver)
	if written.err != nil {
		return fmt.Errorf("write by %v: %w", w.driver, written.err)
	}
	want := written.entities[0]
	got, err := w.driver.Get(ctx, w.ledger.table, want.PartitionKey, want.RowKey)
	if driver.Code(err) == "ResourceNotFound" || err == nil && got.ETag != want.ETag {
		w.ledger.t.Errorf("a read by %v missed the write %s, which had been acknowledged", w.driver, writeOf(want))
	}
	if err != nil {
		return fmt.Errorf("read by %v: %w", w.driver, err)
	}
	w.acknowledged.Add(1)
	return nil
}

// Await waits until the writer has made so many more writes, and fails the test if it meets an error first.
func (w *Writer) Await(count int64) {
	t, goal := w.ledger.t, w.acknowledged.Load()+count
	t.Helper()
	must.Eventually(t, "writes by "+w.driver.String(), func() error {
		select {
		case <-w.done:
			t.Fatalf("a writer ended early: %v", w.err)
		default:
		}
		if left := goal - w.acknowledged.Load(); left > 0 {
			return fmt.Errorf("%d are yet to be made", left)
		}
		return nil
	})
}

// Stop lets the request in flight finish, and returns the error that the writer met, if any.
func (w *Writer) Stop() error {
	w.stopping.Store(true)
	<-w.done
	return w.err
}
