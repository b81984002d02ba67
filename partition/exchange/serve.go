package exchange

import (
	"context"
	"time"
)

// Serve answers a stream's calls, all at once, until it fails or ctx ends.
// Each reply may wait up to the linger that comes with it for company.
func Serve[Call, Reply Message](ctx context.Context, stream Stream[Reply, Call], answer func(context.Context, Call) (Reply, time.Duration)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := newOutbox[Reply]()

	// A worker stays for more calls, since growing a new goroutine's stack costs more than many calls do.
	toIdleWorker := make(chan Call)
	work := func(call Call) {
		for more := true; more; call, more = <-toIdleWorker {
			replies.put(answer(ctx, call))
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
