package multiplex

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/wait"
)

// message asks for its reply after a delay.
type message struct {
	id    uint64
	delay time.Duration
}

func (m message) GetId() uint64 { return m.id } //nolint:revive // It has generated code's name.
func (message) SizeVT() int     { return 1 }

// wire joins a Link to a Serve.
type wire struct {
	t testing.TB
	*Link[message, message]
	refusing bool
	streams  int
	cut      context.CancelFunc
}

var errRefused = errors.New("refused")

func newWire(t testing.TB) *wire {
	w := &wire{t: t}
	w.Link = NewLink(func(ctx context.Context) (Stream[message, message], error) {
		if w.refusing {
			return Stream[message, message]{}, errRefused
		}
		w.streams++
		ctx, w.cut = context.WithCancel(ctx)
		t.Cleanup(w.cut)
		end := func(out, in chan []message) Stream[message, message] {
			return Stream[message, message]{
				Send: func(frame []message) error { out <- frame; return nil },
				Recv: func() ([]message, error) {
					select {
					case frame := <-in:
						return frame, nil
					case <-ctx.Done():
						return nil, ctx.Err()
					}
				},
			}
		}
		calls, replies := make(chan []message, 100), make(chan []message, 100)
		go func() {
			_ = Serve(ctx, end(replies, calls), func(ctx context.Context, call message) message {
				if call.delay > 0 {
					wait.Pause(ctx, call.delay)
				}
				return call
			})
		}()
		return end(calls, replies), nil
	})
	return w
}

func (w *wire) call(delay, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), timeout)
	defer cancel()
	call := message{w.NewID(), delay}
	reply, err := w.Call(ctx, call)
	if err == nil && reply != call {
		w.t.Errorf("%v was answered by %v", call, reply)
	}
	return err
}

func TestCallsAreAnsweredInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWire(t)
		var callers sync.WaitGroup
		for i := range 10 {
			callers.Go(func() {
				if err := w.call(time.Duration(10-i)*time.Second, time.Duration(11-i)*time.Second); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	})
}

func TestOnlyACallThatNeverLeftIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWire(t)
		w.refusing = true
		if err := w.call(0, time.Second); !errors.Is(err, ErrNotSent) || !errors.Is(err, errRefused) {
			t.Errorf("with no stream: %v", err)
		}
		w.refusing = false
		result := make(chan error)
		go func() { result <- w.call(time.Minute, time.Hour) }()
		synctest.Wait()
		w.cut()
		if err := <-result; err == nil || errors.Is(err, ErrNotSent) {
			t.Errorf("with a stream that was cut: %v", err)
		}
		if err := w.call(0, time.Second); err != nil {
			t.Errorf("afterwards: %v", err)
		}
	})
}

func TestASilentStreamIsReplacedButOneSlowCallIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWire(t)
		go func() { _ = w.call(time.Hour, 3*maxSilence) }()
		for range 8 {
			_ = w.call(maxSilence/2, time.Minute)
		}
		if w.streams != 1 {
			t.Errorf("a stream that answered was replaced %d times", w.streams-1)
		}
		_ = w.call(time.Hour, maxSilence)
		synctest.Wait()
		if err := w.call(0, time.Second); err != nil || w.streams != 2 {
			t.Errorf("after silence there have been %d streams: %v", w.streams, err)
		}
	})
}

func BenchmarkCall(b *testing.B) {
	w := newWire(b)
	b.ReportAllocs()
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := w.Call(b.Context(), message{id: w.NewID()}); err != nil {
				b.Error(err)
			}
		}
	})
}
