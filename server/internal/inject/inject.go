// Package inject has a development node treat its clients as Azure may on a bad day, so that they can test their
// retries and paging. The REST and gRPC front ends call it, and the console doesn't.
package inject

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/errcode"
	"trestle/router"
)

// Faults says what to inject. Each share is from 0 to 1, and the zero value injects nothing.
type Faults struct {
	// Busy is the share of requests that are refused with ServerBusy, and so have no effect.
	Busy float64
	// Delay is how long requests wait before they are served or refused.
	Delay time.Duration
	// DelayShare is the share of requests that wait. With 0, all do.
	DelayShare float64
	// ShortPages is the share of the pages of entities or tables that are cut short, or are empty.
	ShortPages float64
	// Seed makes the choices.
	Seed uint64
}

// Check refuses faults that are out of range.
func (f Faults) Check() error {
	for _, share := range []float64{f.Busy, f.DelayShare, f.ShortPages} {
		if !(share >= 0 && share <= 1) {
			return fmt.Errorf("a share must be from 0 to 1, not %v", share)
		}
	}
	if f.Delay < 0 || f.Delay > router.MaxTimeout {
		return fmt.Errorf("a delay must be from 0 to %v, which is the most that a request may take, not %v", router.MaxTimeout, f.Delay)
	}
	return nil
}

// Any reports whether there is anything to inject.
func (f Faults) Any() bool { return f.Busy > 0 || f.Delay > 0 || f.ShortPages > 0 }

// Injector is safe for concurrent use. A nil one injects nothing, and can't be made to.
type Injector struct{ current atomic.Pointer[plan] }

// plan has dice for each kind of fault, so that adding one kind doesn't move the others.
type plan struct {
	Faults
	busy, delays, pages dice
	replaced            chan struct{}
}

// Set replaces the faults, and ends the delays that are under way.
func (in *Injector) Set(f Faults) {
	if in == nil {
		return
	}
	var next *plan
	if f.Any() {
		next = &plan{Faults: f, replaced: make(chan struct{})}
		for stream, d := range []*dice{&next.busy, &next.delays, &next.pages} {
			d.random = rand.New(rand.NewPCG(f.Seed, uint64(stream)))
		}
	}
	if old := in.current.Swap(next); old != nil {
		close(old.replaced)
	}
}

func (in *Injector) plan() *plan {
	if in == nil {
		return nil
	}
	return in.current.Load()
}

// Admit comes before the router's. It may wait, and may refuse the request.
func (in *Injector) Admit(ctx context.Context) error {
	if p := in.plan(); p != nil {
		return p.admit(ctx)
	}
	return nil
}

func (p *plan) admit(ctx context.Context) error {
	busy := p.busy.chance(p.Busy)
	if p.Delay > 0 && p.delays.chance(cmp.Or(p.DelayShare, 1)) {
		select {
		case <-time.After(p.Delay):
		case <-p.replaced:
		case <-ctx.Done():
			return errcode.New(errcode.ServerBusy, "The request ran out of time in a delay that was injected for testing.")
		}
	}
	if busy {
		return errcode.New(errcode.ServerBusy, "The server is busy. Try again later. This fault was injected for testing.")
	}
	return nil
}

type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func (d *dice) chance(share float64) bool { return share > 0 && d.roll() < share }

// roll returns a number from 0 up to, but short of, 1.
func (d *dice) roll() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.Float64()
}
