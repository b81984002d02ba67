package rest

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/auth"
	"trestle/test/must"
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

func signedHead(query string, length int) string {
	date := time.Now().UTC().Format(http.TimeFormat)
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write([]byte(date + "\n/shop/shop/Tables"))
	return "POST /shop/Tables" + query + " HTTP/1.1\r\nHost: h\r\nContent-Length: " + strconv.Itoa(length) + "\r\nDate: " + date +
		"\r\nAuthorization: SharedKeyLite shop:" + base64.StdEncoding.EncodeToString(mac.Sum(nil)) + "\r\n\r\n"
}

// trickle sends opening and then a byte now and again, and returns how long the server put up with it.
func trickle(opening string) time.Duration {
	alone := router.New(router.Config{Cluster: noCluster{}})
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
		check("body", signedHead("", 10000), requestTimeout)
		check("large body", signedHead("", maxBodyBytes)+strings.Repeat(" ", pieceBytes*3/2), pieceTimeout)
		check("refused body", "POST /shop/Tables HTTP/1.1\r\nHost: h\r\nContent-Length: 10000\r\n\r\n", discardTimeout)
	})
}

func TestStalledUploadsLeaveTheAccountItsShare(t *testing.T) {
	for _, sent := range []int{0, 2 * pieceBytes} {
		synctest.Test(t, func(t *testing.T) {
			alone := router.New(router.Config{Cluster: noCluster{}})
			defer alone.Close()
			server, listener := NewServer(alone, auth.New(oneKey{}), Options{}), make(pipeListener)
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			for range 8 {
				client, served := net.Pipe()
				defer func() { _ = client.Close() }()
				listener <- served
				go func() { _, _ = io.Copy(io.Discard, client) }()
				go func() { _, _ = io.WriteString(client, signedHead("", maxBodyBytes)+strings.Repeat(" ", sent)) }()
			}
			synctest.Wait()
			if _, err := alone.Uploads().Admit(t.Context(), admission.Claim{Owner: "shop", Amount: maxBodyBytes}); err != nil {
				t.Errorf("behind uploads that stalled after %d bytes: %v", sent, err)
			}
			time.Sleep(2 * requestTimeout)
		})
	}
}

// slowKeys takes a while to find an account.
type slowKeys struct{ oneKey }

const lookupTime = 400 * time.Millisecond

func (k slowKeys) Account(ctx context.Context, name string) (*clusterpb.Account, error) {
	time.Sleep(lookupTime)
	return k.oneKey.Account(ctx, name)
}

func TestOneTimeLimitCoversAllButTheUpload(t *testing.T) {
	for query, limit := range map[string]time.Duration{"": router.MaxTimeout, "?timeout=1": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			alone := router.New(router.Config{Cluster: noCluster{}})
			defer alone.Close()
			r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(signedHead(query, 1))))
			must.OK(t, err)
			body, sender := io.Pipe()
			r.Body = body
			time.AfterFunc(lookupTime+time.Minute, func() { _ = sender.Close() })
			c := &call{handler: &handler{router: alone, authenticator: auth.New(slowKeys{})}, http: r, began: time.Now()}
			_, err = c.serve()
			if deadline, _ := c.ctx.Deadline(); time.Until(deadline) != limit-lookupTime {
				t.Errorf("%q: %v was left after the upload, want %v (%v)", query, time.Until(deadline), limit-lookupTime, err)
			}
		})
	}
}

func TestLargeHeadersWaitForRoomAndSmallOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alone := router.New(router.Config{Cluster: noCluster{}})
		defer alone.Close()
		server, listener := NewServer(alone, auth.New(oneKey{}), Options{}), make(pipeListener)
		go func() { _ = server.Serve(ChargeHeaders(listener, alone.Uploads())) }()
		defer server.Close()
		var taken, answered, busy atomic.Int32
		send := func(padding int, ending string) {
			client, served := net.Pipe()
			listener <- served
			go func() {
				if _, err := io.WriteString(client, "GET / HTTP/1.1\r\nHost: h\r\nX: "+strings.Repeat("x", padding)+ending); err == nil {
					taken.Add(1)
				}
			}()
			go func() {
				defer func() { _ = client.Close() }()
				answer, err := http.ReadResponse(bufio.NewReader(client), nil)
				if err != nil || answer.Body.Close() != nil {
					return
				}
				if answer.StatusCode == http.StatusServiceUnavailable {
					busy.Add(1)
				} else if ending != "" {
					answered.Add(1)
				}
			}()
			synctest.Wait()
		}
		for range 20 {
			send(200<<10, "")
		}
		if send(20<<10, "\r\n\r\n"); taken.Load() != 14+1 || answered.Load() != 1 {
			t.Errorf("%d requests were read and %d answered, want 15 and 1", taken.Load(), answered.Load())
		}
		send(200<<10, "\r\n\r\n")
		if time.Sleep(2*headerStallTimeout + time.Millisecond); answered.Load() != 2 {
			t.Error("a whole request still waits behind those that stalled")
		}
		if time.Sleep(2 * headerTimeout); alone.Uploads().Used() != 0 {
			t.Errorf("%v of the room was not given back", alone.Uploads().Used())
		}
		hog, _ := alone.Uploads().Admit(t.Context(), admission.Claim{Amount: 1})
		hog.Set(alone.Uploads().Capacity())
		send(200<<10, "\r\n\r\n")
		if time.Sleep(headerTimeout); busy.Load() != 1 {
			t.Error("with no room, the client is not told that the server is busy")
		}
	})
}

func TestABatchWaitsInTheQueueOfItsTable(t *testing.T) {
	c := &call{address: address{account: "shop"}}
	for line, want := range map[string]string{
		"POST http://h/shop/Orders?$filter=x HTTP/1.1":       "Orders",
		"PUT /Items(PartitionKey='a b',RowKey='c') HTTP/1.1": "Items",
		"POST /shop/Orders": "",
	} {
		if got := c.firstTable([]byte("--batch\r\nContent-Type: application/http\r\n\r\n" + line + "\r\n\r\n{}")); got != want {
			t.Errorf("%s waits for %q, want %q", line, got, want)
		}
	}
}

func TestAHostThatCouldBeNoNameIsRefused(t *testing.T) {
	for length, refused := range map[int]bool{maxHostBytes: false, maxHostBytes + 1: true} {
		if _, err := new(handler).addressOf(strings.Repeat("h", length), "/shop", nil, false); (err != nil) != refused {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
}
