package datarange

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestScansHaveTheLastCoreOnlyWhileNothingElseNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := newScanTurns(3, 0)
		expectAtOnce := func(want int) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			got := 0
			for turn := (&scanTurn{scanTurns: turns}); turn.take(ctx); turn = (&scanTurn{scanTurns: turns}) {
				defer turn.end()
				got++
			}
			if got != want {
				t.Errorf("%d scans ran at once, want %d", got, want)
			}
		}
		expectAtOnce(3)
		turns.needLastCore()
		expectAtOnce(2)
		expectAtOnce(2)
		time.Sleep(spareCoreAfter)
		expectAtOnce(3)
	})
}
