package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"trestle/server/internal/conns"
)

// From HTTP/2 (RFC 9113).
const (
	prefaceBytes     = 24
	frameHeaderBytes = 9

	dataFrame, headersFrame = 0, 1
	endStreamFlag           = 0x1
	paddedFlag              = 0x8
)

const readBufferBytes = 32 << 10

// watchingCredentials hands gRPC each connection as a watchedConn.
type watchingCredentials struct {
	credentials.TransportCredentials
}

// watchedInfo is how a call finds its connection.
type watchedInfo struct {
	credentials.AuthInfo
	conn *watchedConn
}

func (c watchingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	conn := newWatchedConn(raw, secured)
	return conn, watchedInfo{info, conn}, nil
}

func connOf(ctx context.Context) *watchedConn {
	from, _ := peer.FromContext(ctx)
	return from.AuthInfo.(watchedInfo).conn
}

// watchedConn follows the frames that gRPC reads, and changes none. gRPC tells a handler how large a message is only
// once all of it is in memory, which is too late to wait for room or to refuse it. The size is in the message's
// first five bytes, so this tells each call of those as they pass.
//
// A Read never goes beyond the end of a frame. So when gRPC's reader calls the tap handle about a new call,
// that call is the one whose headers were read last.
type watchedConn struct {
	net.Conn
	raw     net.Conn
	limited *conns.Conn
	// closed ends when the connection does.
	closed     context.Context
	markClosed context.CancelFunc

	// These are for gRPC's reader alone.
	buffered *bufio.Reader
	frame    frame
	headers  frame

	mu    sync.Mutex
	calls map[uint32]*inbound
}

type frame struct {
	stream uint32
	ends   bool
	// left is the bytes that gRPC has yet to read. Of those, data are a call's, and come after skip.
	left, skip, data int
	call             *inbound
}

func newWatchedConn(raw, secured net.Conn) *watchedConn {
	c := &watchedConn{
		Conn: secured, raw: raw, limited: conns.Of(raw), buffered: bufio.NewReaderSize(secured, readBufferBytes),
		frame: frame{left: prefaceBytes}, calls: make(map[uint32]*inbound),
	}
	c.closed, c.markClosed = context.WithCancel(context.Background())
	return c
}

func (c *watchedConn) Read(p []byte) (int, error) {
	f := &c.frame
	if f.left == 0 {
		if err := c.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := c.buffered.Read(p[:min(len(p), f.left)])
	if f.left -= n; f.call != nil {
		skipped := min(n, f.skip)
		data := min(n-skipped, f.data)
		f.skip, f.data = f.skip-skipped, f.data-data
		f.call.observe(p[skipped:skipped+data], f.ends && f.left == 0)
	}
	return n, err
}

// nextFrame leaves it to gRPC to refuse a frame that is not valid.
func (c *watchedConn) nextFrame() error {
	header, err := c.buffered.Peek(frameHeaderBytes)
	if err != nil {
		return err
	}
	length, kind, flags := int(binary.BigEndian.Uint32(header)>>8), header[3], header[4]
	f := frame{stream: binary.BigEndian.Uint32(header[5:]) &^ (1 << 31), ends: flags&endStreamFlag != 0, left: frameHeaderBytes + length}
	switch kind {
	case headersFrame:
		c.headers = f
	case dataFrame:
		f.skip, f.data = frameHeaderBytes, length
		if flags&paddedFlag != 0 && length > 0 {
			if header, err = c.buffered.Peek(frameHeaderBytes + 1); err != nil {
				return err
			}
			f.skip, f.data = frameHeaderBytes+1, max(0, length-1-int(header[frameHeaderBytes]))
		}
		c.mu.Lock()
		f.call = c.calls[f.stream]
		c.mu.Unlock()
	}
	c.frame = f
	return nil
}

// follow is for the tap handle. From now until forget, the new call observes its data.
func (c *watchedConn) follow(call *inbound) {
	call.conn, call.stream = c, c.headers.stream
	call.observe(nil, c.headers.ends)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[call.stream] = call
}

func (c *watchedConn) forget(call *inbound) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, call.stream)
}

// abort skips TLS's close_notify, which would wait for a client that reads nothing. gRPC then closes the connection.
func (c *watchedConn) abort() { _ = c.raw.Close() }

func (c *watchedConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}
