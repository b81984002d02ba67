package partition

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWritesSlowByStepsAsLevelZeroDeepens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for depth, want := range map[int]time.Duration{slowDepth - 1: 0, slowDepth: time.Second, slowDepth + 2*levelsPerHalf: 4 * time.Second, stopDepth: 64 * time.Second} {
			p, started := newPacer(), time.Now()
			p.follow(depth)
			for range (fullSpeedBytes + pacingBurst) >> 20 {
				if err := p.wait(t.Context(), 1<<20); err != nil {
					t.Fatal(err)
				}
			}
			if took := time.Since(started).Round(time.Millisecond); took != want {
				t.Errorf("at depth %d, 64 MiB took %v, want %v", depth, took, want)
			}
		}
	})
}
