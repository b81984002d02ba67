package rpc

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"trestle/test/must"
)

func frameOf(kind, flags byte, stream uint32, payload ...byte) []byte {
	length := binary.BigEndian.AppendUint32(nil, uint32(len(payload)))[1:]
	return slices.Concat(length, []byte{kind, flags}, binary.BigEndian.AppendUint32(nil, stream), payload)
}

type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func TestEachCallLearnsItsOwnSizeHoweverItsBytesAreCut(t *testing.T) {
	const settingsFrame = 4
	opening := [][]byte{
		slices.Concat(make([]byte, prefaceBytes), frameOf(settingsFrame, 1, 0), frameOf(headersFrame, 0, 1, 'a')),
		slices.Concat(frameOf(headersFrame, 0, 3, 'b'), frameOf(dataFrame, 0, 3, 0, 0, 0, 0, 99), frameOf(headersFrame, 0, 5, 'c')),
		frameOf(headersFrame, endStreamFlag, 7, 'd'),
		frameOf(headersFrame, 0, 9, 'e'),
	}
	rest := slices.Concat(
		frameOf(dataFrame, paddedFlag, 1, 3, 0, 0, 0, 9, 9, 9), frameOf(dataFrame, 0, 5, 0, 0, 0, 0, 1, 'x', 0, 0, 0),
		frameOf(dataFrame, 0, 1, 0, 2, 'x'), frameOf(dataFrame, 0, 5, 0, 0), frameOf(dataFrame, paddedFlag|endStreamFlag, 1, 1, 'y', 9),
		frameOf(dataFrame, 0, 9, 0, 0, 0, 1, 0),
	)
	type state struct {
		size          int64
		ended, broken bool
	}
	want := []state{{7, true, false}, {6, false, true}, {0, true, false}, {261, false, true}}
	for name, cut := range map[string]func(io.Reader) io.Reader{"whole": iotest.DataErrReader, "bytes": iotest.OneByteReader, "halves": iotest.HalfReader} {
		raw := readerConn{reader: cut(bytes.NewReader(slices.Concat(slices.Concat(opening...), rest)))}
		conn, buffer := newWatchedConn(raw, raw), make([]byte, 1000)
		var calls []*inbound
		for _, part := range opening {
			// A reader that takes all it can get must still stop at the headers.
			for read := 0; read < len(part); {
				n, err := conn.Read(buffer)
				must.OK(t, err)
				read += n
			}
			calls = append(calls, &inbound{maxBytes: 255, news: make(chan struct{}, 1), broken: make(chan struct{})})
			conn.follow(calls[len(calls)-1])
		}
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, rest) {
			t.Errorf("%s: read %q, %v", name, got, err)
		}
		for i, call := range calls {
			if got := (state{call.size.Load(), call.ended.Load(), call.isBroken()}); got != want[i] {
				t.Errorf("%s: call %d is %+v, want %+v", name, i, got, want[i])
			}
		}
	}
}
