package multiplex

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// A goroutine that outlives Close fails the test as a deadlock.
func TestWorkersRunCallsAtOnceAndKeepFewIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit, release := &IdleLimit{Max: 3}, make(chan struct{})
		var sum atomic.Int32
		run := func(call int32) {
			sum.Add(call)
			<-release
		}
		want := func(when string, wantSum, wantIdle int32) {
			t.Helper()
			if synctest.Wait(); sum.Load() != wantSum || limit.idle.Load() != wantIdle {
				t.Errorf("%s: the calls add up to %d and %d workers are idle, want %d and %d", when, sum.Load(), limit.idle.Load(), wantSum, wantIdle)
			}
		}
		a, b := NewWorkers(limit, run), NewWorkers(limit, run)
		for range 5 {
			a.Go(1)
		}
		want("in a burst", 5, 0)
		for range 5 {
			release <- struct{}{}
		}
		want("after it", 5, 3)
		a.Go(10)
		want("with a worker reused", 15, 2)
		b.Go(100)
		close(release)
		want("with two streams", 115, 3)
		a.Close()
		b.Close()
		want("after Close", 115, 0)
	})
}
