package conns

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"trestle/test/must"
)

const capacity = 8

// client is the far end of a connection that the node reads from until it is closed.
type client struct {
	*Conn
	closed chan struct{}
}

func (c client) isOpen() bool {
	synctest.Wait()
	select {
	case <-c.closed:
		return false
	default:
		return true
	}
}

func connect(t *testing.T, l *Limiter, weight int) client {
	t.Helper()
	far, near := net.Pipe()
	t.Cleanup(func() { _ = far.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := l.Admit(ctx, near, weight)
	if err != nil {
		t.Fatalf("not admitted after a minute: %v", err)
	}
	c := client{conn, make(chan struct{})}
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(c.closed)
	}()
	time.Sleep(time.Microsecond)
	return c
}

func TestStrangersPushOutOnlyEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(capacity)
		idle, busy := connect(t, l, 1), connect(t, l, 1)
		idle.Begin()
		idle.End()
		busy.Begin()
		time.Sleep(time.Hour)
		var strangers []client
		start := time.Now()
		for range 1000 {
			strangers = append(strangers, connect(t, l, GRPCWeight))
		}
		if took := time.Since(start); !idle.isOpen() || !busy.isOpen() || took > 3*time.Second {
			t.Errorf("after %v, the idle client is open: %v, and the busy one: %v", took, idle.isOpen(), busy.isOpen())
		}
		for i, stranger := range strangers {
			if want := i >= len(strangers)-3; stranger.isOpen() != want {
				t.Fatalf("stranger %d is open: %v", i, !want)
			}
		}
	})
}

func TestANewcomerHasTimeToShowWhoItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := NewLimiter(capacity), time.Now()
		connect(t, l, capacity)
		if connect(t, l, 1); time.Since(start) < l.grace {
			t.Errorf("it was closed after %v", time.Since(start))
		}
		// Nothing reads from this one, as if the node had yet to get to it.
		l, start = NewLimiter(capacity), time.Now()
		_, near := net.Pipe()
		must.Get(l.Admit(t.Context(), near, capacity))
		if connect(t, l, 1); time.Since(start) < authenticationTimeout {
			t.Errorf("one that was waiting for the node was closed after %v", time.Since(start))
		}
	})
}

func TestAFullPortWaitsForAConnectionToFallIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(capacity)
		var clients []client
		for i := range capacity {
			clients = append(clients, connect(t, l, 1))
			clients[i].Begin()
		}
		start := time.Now()
		time.AfterFunc(10*time.Second+time.Microsecond, func() {
			if !clients[0].Crowded() {
				t.Error("the others are not told of the newcomer")
			}
			clients[5].End()
			time.Sleep(time.Microsecond)
			clients[2].End()
		})
		if connect(t, l, 1); time.Since(start) < 10*time.Second || clients[0].Crowded() {
			t.Errorf("the newcomer waited for %v", time.Since(start))
		}
		for i, c := range clients {
			if c.isOpen() != (i != 5) {
				t.Errorf("client %d is open: %v", i, c.isOpen())
			}
		}
		_, _ = clients[5].Close(), clients[0].Close()
		if l.used != capacity-1 {
			t.Errorf("a weight of %d is in use, want %d", l.used, capacity-1)
		}
	})
}

func TestTheStoreKeepsItsDescriptors(t *testing.T) {
	for _, files := range []int{64, 256, 1024, 20_000, 1 << 20} {
		l := limitsWithin(48<<20, files)
		if all := l.Clients + l.Cluster + l.Admin + l.Gossip; all > files*3/5 || l.Clients > 1536 {
			t.Errorf("with %d files the limits are %+v", files, l)
		}
	}
}

func TestASlowClientAmongBusyOnesIsNotTakenForAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := NewLimiter(capacity), time.Now()
		slow := connect(t, l, 1)
		connect(t, l, capacity-1).Begin()
		if connect(t, l, 1); slow.isOpen() || time.Since(start) < authenticationTimeout {
			t.Errorf("after %v it is open: %v", time.Since(start), slow.isOpen())
		}
	})
}
