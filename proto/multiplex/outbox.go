package multiplex

import (
	"context"
	"slices"
	"sync"
)

// maxFrameBytes is when a frame takes no more messages. One message may be larger.
const maxFrameBytes = 1 << 20

// outbox gathers the messages for one stream, so that they share frames.
type outbox[M Message] struct {
	frames Gatherer

	mu      sync.Mutex
	waiting []M
	closed  bool
}

// done tells those of the messages that have a Done method that they have been sent, or never will be.
func done[M Message](messages ...M) {
	for _, message := range messages {
		if holder, ok := any(message).(interface{ Done() }); ok {
			holder.Done()
		}
	}
}

func newOutbox[M Message]() *outbox[M] { return &outbox[M]{frames: NewGatherer()} }

// put queues a message.
func (o *outbox[M]) put(message M) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		done(message)
		return
	}
	o.waiting = append(o.waiting, message)
	o.frames.Flush()
}

// drain sends frames until ctx ends or send fails.
func (o *outbox[M]) drain(ctx context.Context, send func([]M) error) error {
	var messages []M
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		done(append(messages, o.waiting...)...)
		o.waiting, o.closed = nil, true
	}()
	for o.frames.Wait(ctx.Done()) {
		o.mu.Lock()
		messages = o.waiting
		o.waiting = nil
		o.mu.Unlock()

		for len(messages) > 0 {
			count := 0
			for bytes := 0; count < len(messages) && bytes < maxFrameBytes; count++ {
				bytes += messages[count].SizeVT()
			}
			if err := send(messages[:count]); err != nil {
				return err
			}
			done(messages[:count]...)
			messages = slices.Clone(messages[count:]) // This lets go of those that were sent.
		}
	}
	return ctx.Err()
}
