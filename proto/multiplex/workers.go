package multiplex

import "sync/atomic"

// IdleLimit bounds the idle goroutines of all the Workers that share it, and so the stacks that a burst of calls leaves behind.
type IdleLimit struct {
	Max  int32
	idle atomic.Int32
}

// Workers runs a stream's calls, all at once. A goroutine stays for more calls, since growing a new one's stack
// costs more than many calls do.
type Workers[Call any] struct {
	run    func(Call)
	limit  *IdleLimit
	toIdle chan Call
}

// NewWorkers returns Workers that pass each call to run.
func NewWorkers[Call any](limit *IdleLimit, run func(Call)) *Workers[Call] {
	return &Workers[Call]{run: run, limit: limit, toIdle: make(chan Call)}
}

// Go starts a call, and never waits.
func (w *Workers[Call]) Go(call Call) {
	select {
	case w.toIdle <- call:
	default:
		go w.work(call)
	}
}

// Close comes after the last Go. It ends each goroutine once that is idle, and does not wait for them.
func (w *Workers[Call]) Close() { close(w.toIdle) }

func (w *Workers[Call]) work(call Call) {
	for more := true; more; w.limit.idle.Add(-1) {
		w.run(call)
		if more = w.limit.idle.Add(1) <= w.limit.Max; more {
			call, more = <-w.toIdle
		}
	}
}
