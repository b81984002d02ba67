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
	if addrs := r.doubts(silent); len(addrs) != 1 {
		t.Errorf("it would call %v, want the silent node", addrs)
	}
}
