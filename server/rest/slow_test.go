package rest

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/server/auth"
)

// pipeListener accepts in-memory connections, on which a simulated clock can run.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

type oneKey struct{ auth.Directory }

func (oneKey) Account(context.Context, string) (*clusterpb.Account, error) {
	return &clusterpb.Account{Keys: [][]byte{[]byte("key")}}, nil
}

type noCluster struct{ router.Cluster }

func (noCluster) Self() string    { return "alone" }
func (noCluster) Nodes() []string { return nil }

func signedHead() string {
	date := time.Now().UTC().Format(http.TimeFormat)
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write([]byte(date + "\n/shop/shop/Tables"))
	return "POST /shop/Tables HTTP/1.1\r\nHost: h\r\nContent-Length: 10000\r\nDate: " + date +
		"\r\nAuthorization: SharedKeyLite shop:" + base64.StdEncoding.EncodeToString(mac.Sum(nil)) + "\r\n\r\n"
}

// trickle sends opening and then a byte now and again, and returns how long the server put up with it.
func trickle(opening string) time.Duration {
	alone := router.New(noCluster{}, slog.Default())
	defer alone.Close()
	server, listener := NewServer(alone, auth.New(oneKey{}), Options{}), make(pipeListener)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	client, served := net.Pipe()
	listener <- served
	go func() { _, _ = io.Copy(io.Discard, client) }()
	start := time.Now()
	for next := opening; time.Since(start) < time.Hour; next = "x" {
		if _, err := io.WriteString(client, next); err != nil {
			break
		}
		time.Sleep(time.Second)
	}
	return time.Since(start)
}

func TestSlowClientsAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(what, opening string, limit time.Duration) {
			if took := trickle(opening); took < limit || took > limit+discardTimeout+2*time.Second {
				t.Errorf("slow %s: cut off after %v, want %v", what, took, limit)
			}
		}
		check("headers", "GET /shop/Tables HTTP/1.1\r\nHost: ", headerTimeout)
		check("body", signedHead(), requestTimeout)
		check("refused body", "POST /shop/Tables HTTP/1.1\r\nHost: h\r\nContent-Length: 10000\r\n\r\n", discardTimeout)
	})
}
