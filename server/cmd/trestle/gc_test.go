package main

import "testing"

func TestASmallHeapMayGrowMuchAndALargeOneLittle(t *testing.T) {
	for liveMiB, want := range map[int64]int{0: 1200, 48: 100, 200: 50, 400: 28, 600: 20, 10_000: 20} {
		if got := growthPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", liveMiB, got, want)
		}
	}
}
