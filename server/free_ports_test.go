package server_test

import (
	"errors"
	"io"
	"net"
	"strconv"
	"testing"

	"trestle/client"
	"trestle/server"
	"trestle/server/internal/inject"
	"trestle/server/servertest"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestFreePortsAreReservedAndFollowTheName(t *testing.T) {
	name := t.TempDir()
	pick := func() (port int, release func()) {
		release = must.Get(server.OnFreePorts(3, name, func(p int) error { port = p; return nil }))
		return port, release
	}
	first, releaseFirst := pick()
	second, releaseSecond := pick()
	if second == first || (second-first)%(3*server.PortStep) != 0 {
		t.Errorf("two blocks of three nodes begin at %d and %d", first, second)
	}
	releaseFirst()
	again, release := pick()
	must.Equal(t, again, first)
	release()
	releaseSecond()
}

func TestFreePortsPassOverWhatOthersHold(t *testing.T) {
	var tried []int
	release, err := server.OnFreePorts(1, "", func(port int) error {
		var holder io.Closer
		var err error
		switch tried = append(tried, port); len(tried) {
		case 1:
			holder, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port+server.GRPCPortOffset))
		case 2:
			holder, err = net.ListenPacket("udp", "127.0.0.1:"+strconv.Itoa(port+server.GossipPortOffset))
		default:
			return nil
		}
		if err == nil {
			defer holder.Close()
		}
		return must.ErrorOf(server.Start(servertest.Local(server.Config{Port: port})))
	})
	must.OK(t, err)
	release()
	must.Equal(t, len(tried), 3)

	other, tries := errors.New("no matter of ports"), 0
	if _, err = server.OnFreePorts(1, "", func(int) error { tries++; return other }); !errors.Is(err, other) || tries != 1 {
		t.Errorf("after %d tries, the error is %v", tries, err)
	}
}

func TestOnlyADevelopmentNodeInjectsFaults(t *testing.T) {
	s := servertest.Start(t, 1)
	s.Node.SetFaults(inject.Faults{Busy: 1})
	must.OK(t, harness.Connect(t, s.ConnectionString, client.WithRetryTime(0)).CreateTable(t.Context(), "orders"))
}
