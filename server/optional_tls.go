package server

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

const (
	// A TLS client begins with a handshake record, and no HTTP method begins with this byte.
	tlsHandshakeRecord = 0x16
	firstByteTimeout   = 10 * time.Second
)

// optionalTLS serves TLS and plain text on one port: probes and Prometheus use the one, and the console needs the other.
type optionalTLS struct {
	net.Listener
	config   *tls.Config
	accepted chan acceptance
	closed   chan struct{}
}

type acceptance struct {
	conn net.Conn
	err  error
}

// withOptionalTLS returns the listener itself if config is nil.
func withOptionalTLS(listener net.Listener, config *tls.Config) net.Listener {
	if config == nil {
		return listener
	}
	l := &optionalTLS{Listener: listener, config: config, accepted: make(chan acceptance), closed: make(chan struct{})}
	go l.run()
	return l
}

func (l *optionalTLS) run() {
	defer close(l.closed)
	for {
		switch conn, err := l.Listener.Accept(); {
		case err == nil:
			go l.sniff(conn) // A silent client must not hold up the others.
		case errors.Is(err, net.ErrClosed):
			return
		default:
			select {
			case l.accepted <- acceptance{err: err}:
			case <-time.After(time.Second): // The server may have stopped.
			}
		}
	}
}

func (l *optionalTLS) sniff(conn net.Conn) {
	reader := bufio.NewReaderSize(conn, 1)
	_ = conn.SetReadDeadline(time.Now().Add(firstByteTimeout)) // If it fails, so does the read.
	first, err := reader.Peek(1)
	if err != nil || conn.SetReadDeadline(time.Time{}) != nil {
		_ = conn.Close()
		return
	}
	if conn = (peekedConn{conn, reader}); first[0] == tlsHandshakeRecord {
		conn = tls.Server(conn, l.config)
	}
	select {
	case l.accepted <- acceptance{conn: conn}:
	case <-l.closed:
		_ = conn.Close()
	}
}

func (l *optionalTLS) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c peekedConn) NetConn() net.Conn { return c.Conn }
