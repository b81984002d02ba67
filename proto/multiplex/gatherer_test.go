package multiplex

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestFlushesMakeOneFrameDueUnlessTheQueueWasTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGatherer()
		due := func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return g.Wait(ctx.Done())
		}
		g.Flush()
		g.Flush()
		if first, second := due(), due(); !first || second {
			t.Errorf("after two flushes, a frame was due: %v, and then another: %v", first, second)
		}
		g.Flush()
		if g.Taken(); due() {
			t.Error("a frame was due for a queue that had been taken")
		}
	})
}
