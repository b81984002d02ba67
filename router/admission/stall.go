package admission

import (
	"sync"
	"sync/atomic"
	"time"
)

// StallBytes is the least that a client must move within a Watch's timeout.
const StallBytes = 64 << 10

// Watch looks on while a loan waits for a client to send or to take something.
type Watch struct {
	moved atomic.Int64

	mu    sync.Mutex
	timer *time.Timer // Nil once stopped.
}

// Watch calls cut if the client stalls while others are short of room, or has not finished within limit.
// So a client may pause for as long as that harms nobody. cut is called at most once, and never after Stop.
func (p *Pool) Watch(timeout, limit time.Duration, cut func(stalled bool)) *Watch {
	w, shortages := new(Watch), p.shortages.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(timeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.timer == nil {
			return
		}
		before := shortages
		shortages, limit = p.shortages.Load(), limit-timeout
		stalled := w.moved.Swap(0) < StallBytes && (shortages != before || p.hasWaiting())
		if !stalled && limit > 0 {
			w.timer.Reset(timeout)
			return
		}
		p.cuts.Add(1)
		cut(stalled)
	})
	return w
}

func (p *Pool) hasWaiting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.queued) > 0
}

// Moved notes that the client has sent or taken some bytes.
func (w *Watch) Moved(bytes int) { w.moved.Add(int64(bytes)) }

// Stop ends the Watch.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}
