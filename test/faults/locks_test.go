//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/harness"
	"trestle/test/must"
)

const maxLockLife = 3 * time.Second

var abandonedMetric = regexp.MustCompile(`(?m)^trestle_locks_abandoned_total (\d+)$`)

// abandonedLocks counts the attempts whose locks some nodes have had to resolve as leaders, since each last started.
func abandonedLocks(nodes ...*harness.Node) (count int) {
	for _, n := range nodes {
		page, _ := n.Probe("/metrics") // A node that is down has nothing to add.
		if match := abandonedMetric.FindStringSubmatch(page); match != nil {
			count += must.Get(strconv.Atoi(match[1]))
		}
	}
	return count
}

func TestNoLockOutlivesItsRouterByThreeSeconds(t *testing.T) {
	const table, rivals = "locked", 8
	l := startLab(t, realDisks, harness.Options{InitFlags: []string{"--ranges", "4"}})
	l.addRouter()
	survivor, n := harness.Client(t, l.Nodes[0].Endpoint), &nemesis{lab: l}
	must.OK(t, survivor.CreateTable(t.Context(), table))
	var ops []client.Operation
	for i := range 16 {
		ops = append(ops, client.Patch(fmt.Sprint(i), "").In(table).Add("N", 1))
	}

	// lose returns how long the entities stayed locked after a node was lost while it made transactions.
	lose := func(victim *harness.Node, inject func([]*harness.Node) func()) time.Duration {
		l.await("the ranges to be whole", whole)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		var commits atomic.Int64
		via := harness.Client(t, victim.Endpoint)
		for range rivals {
			running.Go(func() {
				for wait.Pause(ctx, time.Millisecond) {
					if _, err := via.Transact(ctx, ops...); err == nil {
						commits.Add(1)
					}
				}
			})
		}
		defer running.Wait()
		defer cancel()
		must.Await(t, "transactions commit", func() bool { return commits.Load() > rivals })
		heal, lost := inject([]*harness.Node{victim}), time.Now()
		must.OK(t, must.ErrorOf(survivor.Transact(t.Context(), ops...)))
		locked := time.Since(lost)
		cancel()
		heal()
		victim.WaitReady()
		return locked
	}

	for who, victim := range map[string]*harness.Node{"a router-only node": l.Nodes[3], "a node with replicas": l.Nodes[2]} {
		for how, inject := range map[string]func([]*harness.Node) func(){"killed": n.kill, "frozen": n.freeze} {
			// It may be lost between two transactions.
			others := l.others(victim)
			before := abandonedLocks(others...)
			must.Await(t, "a lock is left behind", func() bool {
				locked := lose(victim, inject)
				if t.Logf("%s was %s, and its entities were written after %v", who, how, locked.Round(time.Millisecond)); locked > maxLockLife {
					t.Fatalf("that is over %v", maxLockLife)
				}
				return abandonedLocks(others...) > before
			})
		}
	}
}
