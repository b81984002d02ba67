package memory

import "testing"

func TestASmallHeapMayGrowMuchAndALargeOneByHalf(t *testing.T) {
	for liveMiB, want := range map[int64]int{0: 1200, 48: 100, 200: 50, 10_000: 50} {
		if got := growthPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", liveMiB, got, want)
		}
	}
}
