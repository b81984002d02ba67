//go:build faults && linux

package faults

import (
	"fmt"
	"sync"
	"time"

	"trestle/client"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	counterTable    = "counters"
	conditionFailed = history.Outcome("ConditionFailed")
)

// counter is an entity that several clients add to. Each also adds to a share of its own, in the same update.
type counter struct {
	key string

	mu sync.Mutex
	// given is the totals that adds have returned.
	given                  map[int64]bool
	acknowledged, doubtful int64
}

// startCounters never repeats an add itself, so any that happens twice is the doing of the SDK or of a router.
func startCounters(w *workload) (check func()) {
	w.createTable(counterTable, client.TableOptions{})
	counters := make([]*counter, 3)
	for i := range counters {
		counters[i] = &counter{key: fmt.Sprint("c", i), given: make(map[int64]bool)}
	}
	for writer := range 3 {
		w.writeEvery(100*time.Millisecond, func(a *actor) { pick(a.random, counters).add(a, fmt.Sprint("Share", writer)) })
	}
	return func() {
		for _, c := range counters {
			var e client.Entity
			must.Eventually(w.t, "a last read of the counter "+c.key, func() (err error) {
				e, err = w.clients[0].Table(counterTable).Get(w.t.Context(), c.key, "")
				return err
			})
			c.expectPossible(w, e, 0)
			if total := e.Get("Total").(int64); total < c.acknowledged {
				w.t.Errorf("the counter %s is at %d after %d acknowledged adds", c.key, total, c.acknowledged)
			}
		}
	}
}

func (c *counter) add(a *actor, share string) {
	ctx, cancel := a.request()
	defer cancel()
	c.mu.Lock()
	least := c.acknowledged
	c.doubtful++
	c.mu.Unlock()

	// The condition fails only if the range has lost an add that was acknowledged.
	add := client.Patch(c.key, "").Add("Total", 1).Add(share, 1).ReturnNew()
	if least > 0 {
		add = add.Where(client.Ge("Total", least))
	}
	vain := a.random.IntN(5) == 0
	if vain {
		add = add.If("Total lt 0")
	}
	result, err := a.anyTable(counterTable).Apply(ctx, add)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch outcome := outcomeOf(err); {
	case outcome == history.Refused, vain && (outcome == conditionFailed || outcome == history.Unknown):
		c.doubtful--
	case outcome == history.Unknown:
	case vain || outcome != history.OK:
		a.t.Errorf("at %v, an add to %s with a condition that is %v gave %v", time.Since(a.began), c.key, !vain, err)
	default:
		c.doubtful, c.acknowledged = c.doubtful-1, c.acknowledged+1
		total := c.expectPossible(a.workload, *result.Entities[0], least+1)
		if c.given[total] {
			a.t.Errorf("at %v, two adds to %s have returned %d", time.Since(a.began), c.key, total)
		}
		c.given[total] = true
		a.counts.add("adds", 1)
	}
}

func (c *counter) expectPossible(w *workload, e client.Entity, least int64) (total int64) {
	var shares int64
	for _, p := range e.Properties {
		if p.Name == "Total" {
			total = p.Value.(int64)
		} else {
			shares += p.Value.(int64)
		}
	}
	if most := c.acknowledged + c.doubtful; total < least || total > most || shares != total {
		w.t.Errorf("at %v, the counter %s has %v, and its total must be from %d to %d", time.Since(w.began), c.key, e.Properties, least, most)
	}
	return total
}
