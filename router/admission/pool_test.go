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

	"trestle/proto/errcode"
)

var limits = Limits{Capacity: 120, Queue: 20, MaxWait: time.Second}

// takeAll returns what an owner can get without waiting.
func takeAll(p *Pool, claim Claim) (tickets []Ticket) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		ticket, err := p.Admit(ctx, claim)
		if err != nil {
			return tickets
		}
		tickets = append(tickets, ticket)
	}
}

func TestGreedyOwnersAlwaysLeaveRoomForAnother(t *testing.T) {
	p := NewPool(limits)
	for i, want := range []int{60, 30, 15, 7} {
		if got := len(takeAll(p, Claim{Owner: fmt.Sprint(i), Amount: 1})); got != want {
			t.Errorf("owner %d got %d, want %d", i, got, want)
		}
	}
}

func TestTheQueueIsBoundedInWhatItHoldsAndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(limits)
		held := takeAll(p, Claim{Owner: "a", Amount: 1})
		results := make(chan string, 10)
		for i, holding := range []int64{4, 7, 3, 3, 0} {
			go func() {
				started := time.Now()
				_, err := p.Admit(t.Context(), Claim{Owner: "a", Amount: 1, Holding: holding})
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
		p := NewPool(Limits{Capacity: 120, Small: 5, Modest: 8, Queue: 20, MaxWait: time.Second})
		var inUse, admitted atomic.Int64
		var workers sync.WaitGroup
		for worker := range uint64(30) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(1, worker))
				for range 200 {
					amount := 1 + random.Int64N(30)
					if ticket, err := p.Admit(t.Context(), Claim{Owner: fmt.Sprint(worker % 4), Group: fmt.Sprint(worker % 3), Amount: amount}); err == nil {
						switch more := amount + random.Int64N(10); {
						case more%3 == 0 && ticket.Hope(more), more%3 == 1 && ticket.Need(more):
							amount = more
						case more%3 == 2:
							if amount = more; ticket.Await(t.Context(), more, 1) != nil {
								continue
							}
						}
						if admitted.Add(1); inUse.Add(amount) > limits.Capacity {
							t.Error("the pool is overspent")
						}
						ticket.Set(amount + random.Int64N(3))
						time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
						inUse.Add(-amount)
						ticket.Release()
					}
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
		workers.Wait()
		if p.free != limits.Capacity || p.queue.Used() != 0 || len(p.queued) > 0 || admitted.Load() < 500 {
			t.Errorf("after %d loans, %d is free, with owners %v and queue %v", admitted.Load(), p.free, p.owners, p.queued)
		}
	})
}

var tables = Limits{Capacity: 1200, Small: 10, Modest: 40, Queue: 1000, MaxWait: time.Minute}

// inBackground makes a claim, and returns a function that says whether it has been admitted.
func inBackground(t *testing.T, p *Pool, claim Claim) (admitted func() bool) {
	var done atomic.Bool
	go func() {
		_, err := p.Admit(t.Context(), claim)
		done.Store(err == nil)
	}()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		return done.Load()
	}
}

func TestBusyTablesLeaveRoomForAQuietOneOfTheSameOwner(t *testing.T) {
	for amount, busyTables := range map[int64]int{5: 4, 20: 100} {
		synctest.Test(t, func(t *testing.T) {
			p := NewPool(tables)
			for i := range busyTables {
				busy := Claim{Group: fmt.Sprint(i), Amount: amount}
				if takeAll(p, busy); inBackground(t, p, busy)() {
					t.Fatal("a busy table was given more")
				}
			}
			if got := len(takeAll(p, Claim{Group: "quiet", Amount: 5})); got != 8 {
				t.Errorf("behind other tables' claims of %d, %d small ones were admitted, want 8", amount, got)
			}
			if used := p.Used(); used > 0.75 {
				t.Errorf("one owner has %v of the capacity", used)
			}
		})
	}
}

func TestSmallClaimsPassLargeOnesButLargeOnesKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(tables)
		held := takeAll(p, Claim{Group: "a", Amount: 100})
		largest := inBackground(t, p, Claim{Group: "b", Amount: 300})
		later := inBackground(t, p, Claim{Group: "a", Amount: 100})
		if !inBackground(t, p, Claim{Group: "a", Amount: 5})() {
			t.Error("a small claim waits behind a large one")
		}
		for i := range 3 {
			held[i].Release()
			if largest() || later() || held[5].Hope(150) {
				t.Fatalf("after %d releases, something went before the largest claim", i+1)
			}
		}
		if !held[5].Need(150) {
			t.Error("work that is done already must wait")
		}
		held[3].Release()
		if !largest() || later() {
			t.Error("the largest claim was not the first to be served")
		}
	})
}

func TestAClaimThatCouldNeverFitRunsAlone(t *testing.T) {
	if got := len(takeAll(NewPool(tables), Claim{Amount: 5000})); got != 1 {
		t.Errorf("%d were admitted, want 1", got)
	}
}

func TestAStalledClientIsCutOffOnlyIfOthersNeedItsRoom(t *testing.T) {
	for name, c := range map[string]struct {
		moves         int
		waits, refuse bool
		want          time.Duration
	}{
		"alone":            {want: 10 * time.Second},
		"another waits":    {waits: true, want: time.Second},
		"another refused":  {refuse: true, want: time.Second},
		"moving":           {moves: StallBytes, waits: true, want: 10 * time.Second},
		"all but stalling": {moves: 10, waits: true, want: time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, start, cut := NewPool(tables), time.Now(), make(chan time.Duration, 2)
			takeAll(p, Claim{Amount: 100})
			if c.waits {
				inBackground(t, p, Claim{Amount: 100})
			}
			watch := p.Watch(time.Second, 10*time.Second, func(bool) { cut <- time.Since(start) })
			p.Watch(time.Second, time.Second, func(bool) { t.Error("cut after Stop") }).Stop()
			if c.refuse {
				takeAll(p, Claim{Amount: 100})
			}
			for range 40 {
				time.Sleep(300 * time.Millisecond)
				watch.Moved(c.moves)
			}
			if len(cut) != 1 || <-cut != c.want {
				t.Errorf("%s: not cut once, after %v", name, c.want)
			}
		})
	}
}

func TestOwnersThatHaveGoneAreForgotten(t *testing.T) {
	p := NewPool(Limits{Capacity: limits.Capacity})
	held := takeAll(p, Claim{Owner: "stays", Amount: 1})
	for i := range 10_000 {
		ticket, _ := p.Admit(t.Context(), Claim{Owner: fmt.Sprint(i), Amount: 1 + int64(i%2)*limits.Capacity})
		ticket.Release()
	}
	if len(p.owners) > 2*idleGroups || len(p.groups) > 2*idleGroups || p.owners["stays"].held != int64(len(held)) {
		t.Errorf("%d owners and %d groups are kept", len(p.owners), len(p.groups))
	}
}
