package bench

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestPacing(t *testing.T) {
	stallsOnce := func(call int) time.Duration {
		if call == 0 {
			return 4 * time.Second
		}
		return 0
	}
	type figures struct{ Operations, Unsent, P90, Max, Stall float64 }
	for name, c := range map[string]struct {
		rate  float64
		takes func(call int) time.Duration
		want  figures
	}{
		// The 400 operations that fell due in the stall waited from 4 s down to 10 ms.
		"a rate counts the wait": {100, stallsOnce, figures{Operations: 1000, P90: 3000, Max: 4000, Stall: 4000}},
		// The nth operation is due at 10n ms, and ends at 20(n+1) ms. The unsent ones have waited from 5 s down.
		"a rate that is too high": {100, func(int) time.Duration { return 20 * time.Millisecond }, figures{500, 500, 4510, 5010, 20}},
		// One second goes well, and the other 900 operations wait from 9 s down.
		"a stall until the end": {100, func(call int) time.Duration { return time.Duration(call/100) * 9 * time.Second }, figures{101, 899, 8000, 9000, 9010}},
		"clients count only their own operations": {0, func(call int) time.Duration { return max(stallsOnce(call), 10*time.Millisecond) },
			figures{Operations: 601, P90: 10, Max: 4000, Stall: 4000}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				s := drive(t.Context(), 1, c.rate, 10*time.Second, newRecorder(), func(int) (int, error) {
					time.Sleep(c.takes(calls))
					calls++
					return 1, nil
				})
				got := figures{float64(s.Operations), float64(s.Unsent), s.Latency.P90, s.Latency.Max, s.LongestStall}
				if diff := cmp.Diff(c.want, got, cmpopts.EquateApprox(0.001, 0)); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		})
	}
}
