package wait

import (
	"slices"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLongestPause(t *testing.T) {
	b := Backoff{First: 3, Longest: 20}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{3, 6, 12, 20, 20, 3}) {
		t.Errorf("the pauses are %d", got)
	}
}

func TestJitterOnlyShortensAPause(t *testing.T) {
	b := Backoff{First: time.Second, Longest: time.Second, Jitter: 0.25}
	var pauses []time.Duration
	for range 1000 {
		pauses = append(pauses, b.Next())
	}
	if least, most := slices.Min(pauses), slices.Max(pauses); least < 750*time.Millisecond || most > time.Second || least == most {
		t.Errorf("the pauses are from %v to %v", least, most)
	}
}
