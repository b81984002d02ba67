package store

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestWritesSlowByStepsAsLevelZeroDeepens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for depth, want := range map[int]time.Duration{slowDepth - 1: 0, slowDepth: time.Second, slowDepth + 2*levelsPerHalf: 4 * time.Second, stopDepth: 64 * time.Second} {
			p, started := newPacer(nil), time.Now()
			p.follow(depth)
			for range (fullSpeedBytes + pacingBurst) >> 20 {
				if err := p.Wait(t.Context(), 1<<20); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(started).Round(time.Millisecond); took != want {
				t.Errorf("at depth %d, 64 MiB took %v, want %v", depth, took, want)
			}
			if counted := testutil.ToFloat64(p.waited); math.Abs(counted-want.Seconds()) > 0.001 {
				t.Errorf("at depth %d, %v s of waiting were counted, want %v", depth, counted, want)
			}
		}
	})
}

func TestAVeryLargeWriteIsPaidForByThoseThatFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, started := newPacer(nil), time.Now()
		p.follow(slowDepth)
		for _, bytes := range []int{2 * fullSpeedBytes, pacingBurst} {
			if err := p.Wait(t.Context(), bytes); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(started).Round(time.Millisecond); took != 2*time.Second {
			t.Errorf("the second waited %v", took)
		}
	})
}

func TestASmallWriteDoesNotWaitBehindLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, started := newPacer(nil), time.Now()
		p.follow(stopDepth)
		for range 64 {
			go func() { _ = p.Wait(t.Context(), 1<<20) }()
		}
		synctest.Wait()
		if err := p.Wait(t.Context(), 100); err != nil || time.Since(started) > 0 {
			t.Errorf("it waited %v, and got %v", time.Since(started), err)
		}
	})
}
