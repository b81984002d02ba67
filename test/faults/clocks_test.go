//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"trestle/partition/clock"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/harness"
	"trestle/test/must"
)

// For up to this long after a jump, a range's clock may still be ahead, and the clock of an outvoted node may be wrong.
const jumpAftermath = 2 * clock.MaxOffset

// period is a part of a run.
type period struct{ from, to time.Duration }

func (l *lab) clockFile(index int) string { return filepath.Join(l.clocks, fmt.Sprint(index)) }

// setClocks makes some nodes' clocks wrong until heal is called.
func (l *lab) setClocks(nodes []*harness.Node, offset time.Duration) (heal func()) {
	set := func(offset time.Duration) {
		for _, node := range nodes {
			must.OK(l.t, os.WriteFile(l.clockFile(node.Index), []byte(offset.String()), 0o644))
		}
	}
	from := time.Since(l.began)
	set(offset)
	return func() {
		set(0)
		l.jumps = append(l.jumps, period{from, time.Since(l.began) + jumpAftermath})
	}
}

// clocksWrongBetween is for when the faults are over.
func (l *lab) clocksWrongBetween(from, to time.Duration) bool {
	return slices.ContainsFunc(l.jumps, func(jump period) bool { return jump.from <= to && from <= jump.to })
}

// expectNoClockAhead fails if a jump has reached a range's log.
func (l *lab) expectNoClockAhead() {
	for i, node := range l.reporters {
		resp, err := node.Report(l.t.Context(), &clusterpb.ReportRequest{})
		must.OK(l.t, err)
		for _, replica := range resp.Report.Replicas {
			if last := entity.Ticks(replica.State.GetClock()).Time(); time.Until(last) > clock.MaxOffset {
				l.t.Errorf("node %d has the clock of range %d at %v", i, replica.RangeId, last)
			}
		}
	}
}
