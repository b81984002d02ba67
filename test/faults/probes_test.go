//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/wait"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const probePause = 10 * time.Millisecond

// probes are clients that no error is allowed to reach. They write and read through some nodes, by both protocols.
type probes struct {
	*lab
	cancel  context.CancelFunc
	running sync.WaitGroup
	// writes counts each probe's writes, and longest is the slowest of its requests.
	writes  []atomic.Int64
	longest []time.Duration
}

// startProbes has each probe keep to one table, whose partitions it goes round in turn.
func (l *lab) startProbes(tables []*ledger.Ledger, drivers []driver.Driver) *probes {
	ctx, cancel := context.WithCancel(l.t.Context())
	p := &probes{lab: l, cancel: cancel, writes: make([]atomic.Int64, len(drivers)), longest: make([]time.Duration, len(drivers))}
	l.t.Cleanup(func() { p.stop() })
	for i, d := range drivers {
		timed := func(request func(context.Context) error) {
			began := time.Now()
			// The end of the test cuts a request short, but stopping the probes does not.
			if err := request(l.t.Context()); err != nil && l.t.Context().Err() == nil {
				l.t.Errorf("a request by %v failed after %v: %v", d, time.Since(began), err)
			}
			p.longest[i] = max(p.longest[i], time.Since(began))
		}
		p.running.Go(func() {
			for wait.Pause(ctx, probePause) && !l.t.Failed() {
				timed(func(ctx context.Context) error { return must.ErrorOf(tables[i].Write(ctx, d)) })
				timed(func(ctx context.Context) error {
					err := must.ErrorOf(d.Get(ctx, probeTable(i), fmt.Sprint(p.writes[i].Load()), "absent"))
					if driver.Code(err) == "ResourceNotFound" {
						return nil
					}
					return err
				})
				p.writes[i].Add(1)
			}
		})
	}
	return p
}

func probeTable(index int) string { return fmt.Sprint("probe", index) }

func (l *lab) probeTables(count int) (tables []*ledger.Ledger) {
	d := driver.GRPC(l.t, l.Nodes[0].Endpoint)
	for i := range count {
		tables = append(tables, ledger.New(l.t, d, probeTable(i)))
	}
	return tables
}

func (l *lab) driversOf(nodes []*harness.Node) (drivers []driver.Driver) {
	for _, n := range nodes {
		drivers = append(drivers, driver.Both(l.t, n.Endpoint)...)
	}
	return drivers
}

// awaitRound waits until each probe has written to every range again.
func (p *probes) awaitRound() {
	p.t.Helper()
	goals := make([]int64, len(p.writes))
	for i := range goals {
		goals[i] = p.writes[i].Load() + ledger.Partitions + 1
	}
	must.Eventually(p.t, "a round of requests", func() error {
		if p.t.Failed() {
			p.t.FailNow()
		}
		for i, goal := range goals {
			if left := goal - p.writes[i].Load(); left > 0 {
				return fmt.Errorf("a client has %d to go", left)
			}
		}
		return nil
	})
}

// stop returns the longest that any request took.
func (p *probes) stop() time.Duration {
	p.cancel()
	p.running.Wait()
	return slices.Max(p.longest)
}
