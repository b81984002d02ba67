package admission

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"trestle/partition/errcode"
)

var limits = Limits{Capacity: 120, MaxWaiting: 3, MaxWaitingAmount: 60, MaxWait: time.Second}

// takeAll returns what an owner can get without waiting.
func takeAll(p *Pool, name string) (tickets []Ticket) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		ticket, err := p.Admit(ctx, name, 1)
		if err != nil {
			return tickets
		}
		tickets = append(tickets, ticket)
	}
}

func TestGreedyOwnersAlwaysLeaveRoomForAnother(t *testing.T) {
	p := NewPool(limits)
	for i, want := range []int{60, 30, 15, 7} {
		if got := len(takeAll(p, fmt.Sprint(i))); got != want {
			t.Errorf("owner %d got %d, want %d", i, got, want)
		}
	}
}

func TestTheQueueIsBoundedInLengthAmountAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(limits)
		held := takeAll(p, "a")
		results := make(chan string, 10)
		for i, amount := range []int64{1, 60, 1, 1, 1} {
			go func() {
				started := time.Now()
				_, err := p.Admit(t.Context(), "a", amount)
				results <- fmt.Sprintf("%d refused=%v after %v", i, errcode.Is(err, errcode.ServerBusy), time.Since(started))
			}()
			time.Sleep(time.Millisecond)
		}
		held[0].Release()
		for _, want := range []string{
			"1 refused=true after 0s", "4 refused=true after 0s", "0 refused=false after 5ms", "2 refused=true after 1s", "3 refused=true after 1s",
		} {
			if got := <-results; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestNothingIsLostOrOverspentUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(limits)
		var inUse, admitted atomic.Int64
		var workers sync.WaitGroup
		for worker := range uint64(30) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(1, worker))
				for range 200 {
					amount := 1 + random.Int64N(30)
					if ticket, err := p.Admit(t.Context(), fmt.Sprint(worker%4), amount); err == nil {
						if admitted.Add(1); inUse.Add(amount) > limits.Capacity {
							t.Error("the pool is overspent")
						}
						ticket.Grow(random.Int64N(3))
						time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
						inUse.Add(-amount)
						ticket.Release()
					}
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
		workers.Wait()
		if p.free != limits.Capacity || len(p.owners)+len(p.queued) > 0 || admitted.Load() < 500 {
			t.Errorf("after %d loans, %d is free, with owners %v and queue %v", admitted.Load(), p.free, p.owners, p.queued)
		}
	})
}
