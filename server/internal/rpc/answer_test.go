package rpc

import (
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/mem"

	"trestle/router"
	"trestle/test/must"
)

type noCluster struct{ router.Cluster }

func (noCluster) Self() string    { return "alone" }
func (noCluster) Nodes() []string { return nil }

// queued is an answer that has been handed to gRPC.
type queued struct {
	buffers mem.BufferSlice
	conn    *watchedConn
	client  net.Conn
	// held reports whether the answer still has its room.
	held func() bool
}

func queue(t *testing.T, size int) queued {
	registry := prometheus.NewRegistry()
	alone := router.New(router.Config{Cluster: noCluster{}, Metrics: registry})
	t.Cleanup(alone.Close)
	room := must.Get(alone.Admit(t.Context(), "shop", "things", 0))
	client, served := net.Pipe()
	conn := newWatchedConn(served, served)
	t.Cleanup(func() { _ = conn.Close() })
	a := &answer{body: make([]byte, size), holds: []hold{newHold(room, conn)}}
	return queued{a.buffers(), conn, client, func() bool {
		families, _ := registry.Gather()
		for _, family := range families {
			for _, metric := range family.Metric {
				if metric.Gauge.GetValue() > 0 {
					return true
				}
			}
		}
		return false
	}}
}

func TestAnAnswerKeepsItsRoomUntilItsLastByteHasLeft(t *testing.T) {
	for _, size := range []int{1, 5000, 1<<20 + 1} {
		q := queue(t, size)
		if q.buffers.Len() != size {
			t.Errorf("%d bytes became %d", size, q.buffers.Len())
		}
		for i, buffer := range q.buffers {
			if !q.held() {
				t.Errorf("%d bytes gave up their room after %d buffers", size, i)
			}
			buffer.Free()
		}
		if q.held() {
			t.Errorf("%d bytes kept their room", size)
		}
	}
}

func TestAnAnswerThatIsNeverTakenEndsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := queue(t, 1<<20), time.Now()
		if _, err := q.client.Read(make([]byte, 1)); err == nil || time.Since(start) != 5*time.Minute {
			t.Errorf("after %v the client got %v", time.Since(start), err)
		}
		_ = q.conn.Close()
		if synctest.Wait(); q.held() {
			t.Error("the answer outlasted its connection")
		}
		runtime.KeepAlive(q.buffers)
	})
}

func TestAnAnswerThatGRPCLosesGivesUpItsRoom(t *testing.T) {
	held := queue(t, 1<<20).held
	for deadline := time.Now().Add(time.Minute); held(); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("it still has its room")
		}
	}
}
