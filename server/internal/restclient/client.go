// Package restclient sends signed requests to any service that speaks Azure Table storage's REST protocol.
// It repeats no request and follows no redirect, and its errors never quote a request's URL, which may hold a SAS.
package restclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"trestle/client"
	"trestle/server/internal/auth"
	"trestle/server/internal/rest/batch"
)

// ErrTooLarge is an answer beyond Options.MaxAnswerBytes.
var ErrTooLarge = errors.New("the answer is too large")

// Options configure a Client. Only TLS may be left out.
type Options struct {
	TLS *tls.Config
	// Timeout bounds one request.
	Timeout        time.Duration
	MaxAnswerBytes int64
	// Parallel is the most requests that the caller makes at once. With 1, the client is faster, ignores any proxy
	// in the environment, and reuses the memory of each answer for the next.
	Parallel int
}

// Client reaches one account.
type Client struct {
	account  client.Account
	basePath string
	sas      string
	transport

	// Making the HMAC and the date anew would add a tenth to the CPU of a small request.
	mu     sync.Mutex
	mac    hash.Hash
	second int64
	date   string
	// authorization is for the text that was last signed.
	signed, authorization string
}

// A transport sends a request and reads all of its answer. If only the body fails, it still returns the status.
type transport interface {
	exchange(context.Context, message) (Answer, error)
	// Close closes the connections that are idle.
	Close()
}

// message is a signed request. Its target is the encoded path and query.
type message struct {
	method, target string
	header         []batch.Field
	body           []byte
}

// Answer is a response, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// New returns a client for an account from [client.ParseAccount] that has a TableEndpoint. It connects on first use.
func New(account client.Account, o Options) *Client {
	endpoint, _ := url.Parse(account.TableEndpoint) // The caller has checked both.
	sas, _ := url.ParseQuery(account.SAS)
	c := &Client{account: account, basePath: endpoint.EscapedPath(), sas: encodeQuery(sas), mac: hmac.New(sha256.New, account.Key)}
	if o.Parallel == 1 {
		c.transport = &connection{Options: o, endpoint: endpoint}
		return c
	}
	shared := http.DefaultTransport.(*http.Transport).Clone()
	shared.TLSClientConfig, shared.MaxIdleConns, shared.MaxIdleConnsPerHost = o.TLS.Clone(), 0, o.Parallel
	c.transport = &pool{o, endpoint.Scheme + "://" + endpoint.Host, shared}
	return c
}

// Do sends a request once. With an error, the answer has whatever part of it had arrived.
func (c *Client) Do(ctx context.Context, r Request) (Answer, error) {
	a, err := c.exchange(ctx, c.message(r))
	switch {
	case a.Status >= http.StatusMultipleChoices && (err == nil || errors.Is(err, ErrTooLarge)):
		return a, NewRefusal(a.Status, a.Body)
	case err == nil && r.writes > 0:
		return a, checkBatchAnswer(a.Body, r.writes)
	}
	return a, err
}

func (c *Client) sign(path string, query url.Values) (date, authorization string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.Unix() != c.second {
		c.second, c.date = now.Unix(), now.UTC().Format(http.TimeFormat)
	}
	if text := auth.SharedKeyLiteText(c.date, c.account.Name, path, query); c.sas == "" && text != c.signed {
		c.mac.Reset()
		c.mac.Write([]byte(text))
		c.signed, c.authorization = text, "SharedKeyLite "+c.account.Name+":"+base64.StdEncoding.EncodeToString(c.mac.Sum(nil))
	}
	return c.date, c.authorization
}

func (c *Client) message(r Request) message {
	path := c.basePath + r.Path
	date, authorization := c.sign(path, r.Query)
	m := message{method: r.Method, target: path, header: make([]batch.Field, 0, 8), body: r.Body}
	if query := strings.Trim(encodeQuery(r.Query)+"&"+c.sas, "&"); query != "" {
		m.target += "?" + query
	}
	add := func(name, value string) {
		if value != "" {
			m.header = append(m.header, batch.Field{Name: name, Value: value})
		}
	}
	add("X-Ms-Date", date)
	add("X-Ms-Version", "2019-02-02")
	add("Dataserviceversion", "3.0")
	if r.Query.Has("comp") {
		add("Accept", "application/xml")
	} else {
		add("Accept", acceptJSON)
	}
	if r.Body != nil {
		add("Content-Type", cmp.Or(r.ContentType, "application/json"))
	}
	if r.Method == http.MethodPost && r.ContentType == "" {
		add("Prefer", "return-no-content")
	}
	add("If-Match", r.IfMatch)
	add("Authorization", authorization)
	return m
}

// encodeQuery writes a space as %20, since not every service reads a plus as one.
func encodeQuery(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

// pool is the transport for concurrent use.
type pool struct {
	Options
	origin string
	// Unlike an http.Client, a Transport follows no redirect and keeps the URL out of its errors.
	shared *http.Transport
}

func (p *pool) exchange(ctx context.Context, m message) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, m.method, p.origin+m.target, bytes.NewReader(m.body))
	if err != nil {
		return Answer{}, errors.New("the request has no valid URL")
	}
	for _, field := range m.header {
		request.Header.Set(field.Name, field.Value)
	}
	response, err := p.shared.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	return p.readAnswer(response, new(bytes.Buffer))
}

func (p *pool) Close() { p.shared.CloseIdleConnections() }

func (o *Options) readAnswer(response *http.Response, into *bytes.Buffer) (Answer, error) {
	if response.ContentLength > 0 {
		into.Grow(int(min(response.ContentLength, o.MaxAnswerBytes)) + bytes.MinRead)
	}
	size, err := into.ReadFrom(io.LimitReader(response.Body, o.MaxAnswerBytes+1))
	if err == nil && size > o.MaxAnswerBytes {
		err = ErrTooLarge
	}
	return Answer{response.StatusCode, response.Header, into.Bytes()}, err
}
