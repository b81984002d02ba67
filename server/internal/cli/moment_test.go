package cli

import (
	"testing"
	"time"
)

func TestAMomentIsATimeOrADurationAgo(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{"now": 0, "0": 0, "90m": 90 * time.Minute, "7d": 7 * day, "1d12h30m": day + 750*time.Minute} {
		var m moment
		if err := m.Set(text); err != nil || m.ago != want || !m.at.IsZero() {
			t.Errorf("%s is %+v, %v", text, m, err)
		}
	}
	for _, text := range []string{"2026-01-02T14:03:00Z", "2026-01-02t14:03:00z", "2026-01-02 15:03:00+01:00"} {
		var m moment
		if err := m.Set(text); err != nil || !m.at.Equal(time.Date(2026, 1, 2, 14, 3, 0, 0, time.UTC)) {
			t.Errorf("%s is %+v, %v", text, m, err)
		}
	}
	for _, text := range []string{"", "7", "-2h", "14:03", "2026-01-02T14:03:00", "0001-01-01T00:00:00Z"} {
		if new(moment).Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
