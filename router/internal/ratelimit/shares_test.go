package ratelimit

import (
	"math"
	"testing"
	"time"
)

func TestRoutersShareARateLimitByDemand(t *testing.T) {
	const limit, seconds = 100, 20
	for name, c := range map[string]struct{ offered, want []int }{
		"under the limit":        {[]int{60, 20, 10}, []int{60, 20, 10}},
		"all through one router": {[]int{1000, 0, 0}, []int{100, 0, 0}},
		"even":                   {[]int{500, 500}, []int{50, 50}},
		"lopsided":               {[]int{800, 200}, []int{80, 20}},
	} {
		routers, allowed := make([]Shares, len(c.offered)), make([]int, len(c.offered))
		start := time.Unix(0, 0)
		for ms := 1; ms <= (seconds+2)*1000; ms++ {
			now := start.Add(time.Duration(ms) * time.Millisecond)
			for i, offered := range c.offered {
				if ms*offered/1000 > (ms-1)*offered/1000 && routers[i].Allow("a", limit, now) && ms > 2000 {
					allowed[i]++
				}
			}
			if now.Sub(start)%shareInterval != 0 {
				continue
			}
			own, all := make([]float64, len(routers)), 0.0
			for i := range routers {
				own[i] = routers[i].demand(shareInterval, now)["a"]
				all += own[i]
			}
			for i := range routers {
				routers[i].reshare("a", limit, own[i], all-own[i], now)
			}
		}
		for i, want := range c.want {
			if got := float64(allowed[i]) / seconds; math.Abs(got-float64(want)) > 0.5 {
				t.Errorf("%s: router %d allowed %.1f a second, want %d", name, i, got, want)
			}
		}
	}
}
