package gossip

import (
	"context"
	"io"
	"net"
	"strings"

	"github.com/hashicorp/memberlist"
)

const (
	// maxStreamBytes is the state of thousands of nodes. memberlist takes in 20 MiB before it checks who sent it.
	maxStreamBytes = 1 << 20
	// A port that the system finds free for TCP may be taken for UDP.
	bindTries = 10
)

// limitedTransport has each connection admitted before memberlist takes the next.
type limitedTransport struct {
	*memberlist.NetTransport
	streams chan net.Conn
	stopped context.Context
	stop    context.CancelFunc
}

// listen opens the ports that c names, and fills in the number if that is 0.
func listen(c *memberlist.Config, admit func(context.Context, net.Conn) (net.Conn, error)) (*limitedTransport, error) {
	config := &memberlist.NetTransportConfig{BindAddrs: []string{c.BindAddr}, BindPort: c.BindPort, Logger: c.Logger}
	inner, err := memberlist.NewNetTransport(config)
	for try := 1; err != nil && c.BindPort == 0 && try < bindTries && strings.Contains(err.Error(), "UDP"); try++ {
		inner, err = memberlist.NewNetTransport(config)
	}
	if err != nil {
		return nil, err
	}
	c.BindPort, c.AdvertisePort = inner.GetAutoBindPort(), inner.GetAutoBindPort()
	t := &limitedTransport{NetTransport: inner, streams: make(chan net.Conn)}
	t.stopped, t.stop = context.WithCancel(context.Background())
	go t.relay(admit)
	return t, nil
}

func (t *limitedTransport) relay(admit func(context.Context, net.Conn) (net.Conn, error)) {
	for {
		select {
		case conn := <-t.NetTransport.StreamCh():
			if admit != nil {
				var err error
				if conn, err = admit(t.stopped, conn); err != nil {
					continue
				}
			}
			select {
			case t.streams <- cappedConn{conn, io.LimitReader(conn, maxStreamBytes)}:
			case <-t.stopped.Done():
				_ = conn.Close() // Nothing was read from it.
			}
		case <-t.stopped.Done():
			return
		}
	}
}

func (t *limitedTransport) StreamCh() <-chan net.Conn { return t.streams }

// Shutdown stops relaying last, since the inner transport waits until its last connection has been taken.
func (t *limitedTransport) Shutdown() error {
	defer t.stop()
	return t.NetTransport.Shutdown()
}

type cappedConn struct {
	net.Conn
	capped io.Reader
}

func (c cappedConn) Read(p []byte) (int, error) { return c.capped.Read(p) }
