package gossip

import (
	"fmt"
	"log/slog"
	"testing"
	"time"
)

func TestNodesThatHaveGoneDoNotDelayTheCallToASilentOne(t *testing.T) {
	r := newRoster("self", metadata{}, &logBridge{logger: slog.New(slog.DiscardHandler)}, func(*peer) {})
	for i := range 100 {
		gone := boot{Member: Member{Node: fmt.Sprint("router", i)}, name: fmt.Sprint("boot", i)}
		r.observe(gone, true)
		r.observe(gone, false)
	}
	r.observe(boot{Member: Member{Node: "silent"}, name: "quiet", gossipAddr: "127.0.0.1:1"}, true)
	silent := r.peers["silent"]
	silent.heardAt = time.Now().Add(-3 * probeInterval)
	if addrs := r.addressesToCall(silent); len(addrs) != 1 {
		t.Errorf("it would call %v, want the silent node", addrs)
	}
}

func TestANodeIsForgottenOnceItIsNoLongerCalled(t *testing.T) {
	for _, c := range []struct {
		dead         time.Duration
		alive, taken bool
		want         bool
	}{
		{dead: forgetAfter / 2, taken: true},
		{dead: forgetAfter, taken: true, want: true},
		{dead: giveUpAfter / 2},
		{dead: giveUpAfter, want: true},
		{dead: giveUpAfter, alive: true},
	} {
		r := newRoster("self", metadata{}, &logBridge{logger: slog.New(slog.DiscardHandler)}, func(*peer) {})
		old := boot{Member: Member{Node: "old"}, name: "old-1", gossipAddr: "127.0.0.1:1"}
		r.observe(old, true)
		r.observe(old, c.alive)
		if c.taken {
			r.observe(boot{Member: Member{Node: "new"}, name: "new-1", gossipAddr: old.gossipAddr}, true)
		}
		r.peers["old"].lostAt = time.Now().Add(-c.dead)
		forgotten := r.forget(r.peers["old"])
		if _, known := r.resolve("old"); forgotten != c.want || known == c.want {
			t.Errorf("%+v: forgotten %v, known %v", c, forgotten, known)
		}
	}
}
