package clock

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

// machine runs a Clock in a synctest bubble, whose time is the true time. Every offset is from that.
type machine struct {
	*Clock
	t    *testing.T
	wall time.Duration
	// slept is time that has passed without Go's monotonic clock seeing it.
	slept  time.Duration
	boot   string
	booted time.Time
	peers  [][2]time.Duration
	// whileAsking, if set, runs before the peers answer.
	whileAsking func()
	asked       int
	saved       *clusterpb.ClockRecord
}

func inBubble(t *testing.T, name string, test func(*machine)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			m := &machine{t: t}
			m.reboot(0)
			test(m)
		})
	})
}

func (m *machine) at(offset time.Duration) time.Time { return time.Now().Add(m.slept + offset) }

func (m *machine) reboot(downtime time.Duration) {
	time.Sleep(downtime)
	m.boot, m.booted = m.boot+"x", m.at(0)
	m.restart()
}

func (m *machine) restart() {
	m.Clock = New(m.t.Context(), Config{
		Wall:   func() time.Time { return m.at(m.wall) },
		Uptime: func() Uptime { return Uptime{m.boot, m.at(0).Sub(m.booted)} },
		Peers: func(context.Context) (peers []Peer) {
			if m.asked++; m.whileAsking != nil {
				m.whileAsking()
			}
			for _, peer := range m.peers {
				peers = append(peers, Peer{entity.TicksOf(m.at(peer[0])), entity.TicksOf(m.at(peer[1]))})
			}
			return peers
		},
		Last: m.saved, Save: func(record *clusterpb.ClockRecord) { m.saved = record }, Logger: slog.New(slog.DiscardHandler),
	})
}

// run lets time pass as it does for a node that is up.
func (m *machine) run(d time.Duration) {
	for range d / time.Minute {
		time.Sleep(time.Minute)
		m.Refresh()
	}
}

func (m *machine) want(earliest, latest time.Duration) {
	m.t.Helper()
	got, err := m.Now(m.t.Context(), len(m.peers) > 0)
	if err != nil || got != (Reading{entity.TicksOf(m.at(earliest)), entity.TicksOf(m.at(latest))}) {
		m.t.Fatalf("the time is off by %v to %v (%v), want %v to %v",
			got.Earliest.Time().Sub(m.at(0)), got.Latest.Time().Sub(m.at(0)), err, earliest, latest)
	}
}

func (m *machine) wantUnknown() {
	m.t.Helper()
	if got, err := m.Now(m.t.Context(), true); !errors.Is(err, ErrUnknown) {
		m.t.Fatalf("got %v, %v", got, err)
	}
}

func TestALoneNode(t *testing.T) {
	alone := func(name string, test func(*machine)) {
		inBubble(t, name, func(m *machine) { m.want(0, 0); test(m) })
	}
	alone("asks nobody while its clock is steady", func(m *machine) {
		m.wall = MaxOffset
		time.Sleep(day)
		if m.want(MaxOffset, MaxOffset); m.asked != 1 {
			m.t.Errorf("it asked %d times", m.asked)
		}
	})
	alone("doubts a jump for an hour", func(m *machine) {
		m.wall = year
		m.want(0, year)
		m.run(Probation - time.Minute)
		if m.want(0, year); m.Believed() != entity.TicksOf(m.at(0)) || m.Offset() != year {
			m.t.Errorf("it believes %v, with an offset of %v", m.Believed(), m.Offset())
		}
		m.run(time.Minute)
		m.want(year, year)
	})
	alone("starts the hour again at a second jump", func(m *machine) {
		m.wall = day
		m.run(50 * time.Minute)
		m.wall = year
		m.run(50 * time.Minute)
		m.want(0, year)
	})
	alone("follows a clock that is put right at once", func(m *machine) {
		for _, m.wall = range []time.Duration{-year, 0, MaxOffset + time.Second, 0} {
			m.want(min(0, m.wall), max(0, m.wall))
		}
	})
	alone("believes a sleep at once", func(m *machine) {
		m.slept = year
		m.want(0, 0)
	})
	alone("notices a jump while it was stopped", func(m *machine) {
		time.Sleep(day)
		m.wall = time.Minute
		m.restart()
		m.want(0, time.Minute)
	})
	alone("keeps counting the hour across restarts and reboots", func(m *machine) {
		m.wall = day
		m.run(21 * time.Minute)
		m.restart()
		m.run(20 * time.Minute)
		m.reboot(19 * time.Minute)
		m.want(0, day)
		m.run(time.Minute)
		m.want(day, day)
	})
	alone("follows a clock that a reboot put right", func(m *machine) {
		m.wall = year
		m.want(0, year)
		m.wall = 0
		m.reboot(10 * time.Minute)
		m.want(0, 0)
	})
	alone("believes that it was off for weeks, but not for a year", func(m *machine) {
		m.reboot(maxDowntime)
		m.want(0, 0)
		m.wall = year
		m.reboot(time.Minute)
		m.want(-time.Minute, year)
	})
}

func TestANodeAmongOthers(t *testing.T) {
	type peers = [][2]time.Duration
	right, jumped, wrong := [2]time.Duration{}, [2]time.Duration{year, 0}, [2]time.Duration{year, year}
	for name, c := range map[string]struct {
		fresh          bool
		wall           time.Duration
		peers          peers
		now, afterHour [2]time.Duration
	}{
		"is outvoted":                       {wall: year, peers: peers{right, right}},
		"is outvoted when it is behind":     {wall: -year, peers: peers{right, right}},
		"is outvoted at its first start":    {fresh: true, wall: year, peers: peers{right, right}},
		"is confirmed in its count by one":  {wall: year, peers: peers{right}},
		"ignores one wrong peer":            {peers: peers{right, wrong}},
		"ignores its only peer's jump":      {peers: peers{jumped}},
		"can't tell which of two is wrong":  {fresh: true, wall: year, peers: peers{right}, now: jumped, afterHour: jumped},
		"doubts a jump of most for an hour": {wall: year, peers: peers{right, jumped}, now: jumped, afterHour: wrong},
		"joins those who doubt":             {fresh: true, wall: year, peers: peers{jumped, jumped}, now: jumped, afterHour: wrong},
		"believes a pause that others saw":  {wall: year, peers: peers{wrong, wrong}, now: wrong, afterHour: wrong},
	} {
		inBubble(t, name, func(m *machine) {
			if !c.fresh {
				m.want(0, 0)
			}
			m.wall, m.peers = c.wall, c.peers
			m.want(c.now[1], c.now[0])
			m.run(Probation)
			m.want(c.afterHour[1], c.afterHour[0])
		})
	}

	inBubble(t, "waits for a witness at the start, and again after being alone with a wrong clock", func(m *machine) {
		m.wantUnknown()
		m.peers = peers{right, right}
		m.want(0, 0)
		m.wall, m.peers = year, nil
		m.run(2 * Probation)
		m.wantUnknown()
		m.peers = peers{right, right}
		m.want(0, 0)
	})
	inBubble(t, "needs no new witness while its clock is steady", func(m *machine) {
		m.peers = peers{right}
		m.want(0, 0)
		m.peers = nil
		m.run(Probation)
		if _, err := m.Now(m.t.Context(), true); err != nil {
			m.t.Error(err)
		}
	})
	inBubble(t, "drops answers that a freeze or a jump has spoiled", func(m *machine) {
		m.peers = peers{right, right}
		for _, m.whileAsking = range []func(){func() { time.Sleep(time.Minute) }, func() { m.slept += day }} {
			m.wantUnknown()
			if m.saved != nil {
				m.t.Errorf("it saved %v", m.saved)
			}
		}
	})
}

func TestTheSystemsUptimeRises(t *testing.T) {
	if first, second := SystemUptime(), SystemUptime(); first.Boot == "" || second.Boot != first.Boot || first.Elapsed <= 0 || second.Elapsed < first.Elapsed {
		t.Errorf("got %v and then %v", first, second)
	}
}

func BenchmarkNow(b *testing.B) {
	c := New(b.Context(), Config{
		Wall: time.Now, Uptime: SystemUptime, Peers: func(context.Context) []Peer { return nil }, Save: func(*clusterpb.ClockRecord) {},
	})
	for b.Loop() {
		if _, err := c.Now(b.Context(), false); err != nil {
			b.Fatal(err)
		}
	}
}
