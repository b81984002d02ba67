package multiplex

import (
	"context"
	"sync/atomic"
	"time"
)

// maxIdleWorkers bounds the stacks that a burst of calls leaves behind.
const maxIdleWorkers = 64

// Serve answers a stream's calls, all at once, until it fails or ctx ends.
// Each reply may wait up to the linger that comes with it for company. If it has a Done method, that is called
// once it has been sent or dropped.
func Serve[Call, Reply Message](ctx context.Context, stream Stream[Reply, Call], answer func(context.Context, Call) (Reply, time.Duration)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := newOutbox[Reply]()

	// A worker stays for more calls, since growing a new goroutine's stack costs more than many calls do.
	toIdleWorker := make(chan Call)
	var idle atomic.Int32
	work := func(call Call) {
		for more := true; more; idle.Add(-1) {
			replies.put(answer(ctx, call))
			if more = idle.Add(1) <= maxIdleWorkers; more {
				call, more = <-toIdleWorker
			}
		}
	}
	go func() {
		defer cancel()
		defer close(toIdleWorker)
		for {
			calls, err := stream.Recv()
			if err != nil {
				return
			}
			for _, call := range calls {
				select {
				case toIdleWorker <- call:
				default:
					go work(call)
				}
			}
		}
	}()
	return replies.drain(ctx, stream.Send)
}
