package multiplex

import "context"

const maxIdleWorkers = 64

// Serve answers a stream's calls, all at once, until it fails or ctx ends.
// If a reply has a Done method, that is called once the reply has been sent or dropped.
func Serve[Call, Reply Message](ctx context.Context, stream Stream[Reply, Call], answer func(context.Context, Call) Reply) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := newOutbox[Reply]()
	workers := NewWorkers(&IdleLimit{Max: maxIdleWorkers}, func(call Call) { replies.put(answer(ctx, call)) })
	go func() {
		defer cancel()
		defer workers.Close()
		for {
			calls, err := stream.Recv()
			if err != nil {
				return
			}
			for _, call := range calls {
				workers.Go(call)
			}
		}
	}()
	return replies.drain(ctx, stream.Send)
}
