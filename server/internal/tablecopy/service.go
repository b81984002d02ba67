package tablecopy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"trestle/client"
	"trestle/proto/tablepb"
)

const (
	acceptJSON = "application/json;odata=minimalmetadata"

	// maxAnswerBytes is more than the JSON of any one entity.
	maxAnswerBytes = 4 << 20
	// requestTimeout leaves a slow link time for the largest batch, besides the 30 seconds that a service may take.
	requestTimeout = 2 * time.Minute
	firstPause     = 50 * time.Millisecond
	longestPause   = 10 * time.Second
)

var errAnswerTooLarge = fmt.Errorf("the answer is over %d MiB", maxAnswerBytes>>20)

// service is one end of a copy: an account, over REST.
type service struct {
	// role is "source" or "target".
	role      string
	account   client.Account
	sas       url.Values
	transport *http.Transport
	retryTime time.Duration

	// reached is set by the first answer. Until then, a network error more likely means a wrong address than an outage.
	reached atomic.Bool
	retries atomic.Int64
}

func newService(role string, account client.Account, tlsConfig *tls.Config, retryTime time.Duration) (*service, error) {
	endpoint, err := url.Parse(account.TableEndpoint)
	if err != nil || endpoint.Host == "" {
		return nil, fmt.Errorf("the %s needs a TableEndpoint, since a copy uses REST", role)
	}
	if endpoint.User != nil || strings.ContainsAny(account.TableEndpoint, "?#") {
		return nil, fmt.Errorf("the %s's TableEndpoint cannot have a query or a password: a SAS goes in SharedAccessSignature", role)
	}
	sas, err := url.ParseQuery(account.SAS)
	if err != nil {
		return nil, fmt.Errorf("the %s's SAS is not the query of a URL", role)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig.Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, MaxParallel+tablesAtOnce
	return &service{role: role, account: account, sas: sas, transport: transport, retryTime: retryTime}, nil
}

func (s *service) hasKey() bool { return s.account.SAS == "" }

// onlyTable names the table of a table SAS, and is otherwise empty.
func (s *service) onlyTable() string { return s.sas.Get("tn") }

// keyRange is all empty unless a SAS hides part of the table.
func (s *service) keyRange() [4]string {
	return [4]string{s.sas.Get("spk"), s.sas.Get("srk"), s.sas.Get("epk"), s.sas.Get("erk")}
}

// identity is the same whichever credentials are used.
func (s *service) identity() string {
	return strings.ToLower(s.account.Name + " " + s.account.TableEndpoint)
}

type request struct {
	method string
	// path is escaped, and follows the endpoint.
	path        string
	query       url.Values
	contentType string
	body        []byte
	// check finds a failure inside an answer that has a good status.
	check func(body []byte) error
}

type answer struct {
	header http.Header
	body   []byte
}

// do repeats a request, with ever longer pauses, while its failure may pass. So every request must be safe to repeat.
func (s *service) do(ctx context.Context, r request) (answer, error) {
	started := time.Now()
	for limit := firstPause; ; limit = min(2*limit, longestPause) {
		a, err := s.try(ctx, r)
		switch {
		case err == nil:
			return a, nil
		case ctx.Err() != nil:
			return a, context.Cause(ctx)
		case !s.mayPass(err):
			return a, fmt.Errorf("the %s %w", s.role, err)
		}
		left := s.retryTime - time.Since(started)
		if left <= 0 {
			return a, fmt.Errorf("after %v of trying, the %s %w", s.retryTime, s.role, err)
		}
		s.retries.Add(1)
		askedSeconds, _ := strconv.Atoi(a.header.Get("Retry-After")) // Most answers ask for nothing.
		select {
		case <-time.After(min(left, max(limit/2+rand.N(limit/2), time.Duration(askedSeconds)*time.Second))):
		case <-ctx.Done():
			return a, context.Cause(ctx)
		}
	}
}

func (s *service) mayPass(err error) bool {
	if refused, ok := errors.AsType[*refusalError](err); ok {
		return refused.mayPass()
	}
	return s.reached.Load() && !errors.Is(err, errAnswerTooLarge)
}

// try returns errors that read on from "the source" or "the target".
func (s *service) try(ctx context.Context, r request) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	signed, err := s.sign(ctx, r)
	if err != nil {
		return a, unreachable(err)
	}
	// Unlike a Client, a Transport follows no redirect, and keeps the URL with its SAS out of errors.
	response, err := s.transport.RoundTrip(signed)
	if err != nil {
		return a, unreachable(err)
	}
	defer response.Body.Close()
	s.reached.Store(true)
	a.header = response.Header
	a.body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return a, unreachable(err)
	case response.StatusCode >= http.StatusMultipleChoices:
		return a, newRefusal(response.StatusCode, a.body)
	case len(a.body) > maxAnswerBytes:
		return a, fmt.Errorf("sent too much: %w", errAnswerTooLarge)
	case r.check != nil:
		return a, r.check(a.body)
	}
	return a, nil
}

func unreachable(cause error) error {
	return fmt.Errorf("cannot be reached: %s", Redact(cause.Error()))
}

func (s *service) sign(ctx context.Context, r request) (*http.Request, error) {
	signed, err := http.NewRequestWithContext(ctx, r.method, s.account.TableEndpoint+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	signed.URL.RawQuery = strings.ReplaceAll(strings.Trim(r.query.Encode()+"&"+s.sas.Encode(), "&"), "+", "%20")
	date, resource := time.Now().UTC().Format(http.TimeFormat), "/"+s.account.Name+signed.URL.EscapedPath()
	accept := acceptJSON
	if component := r.query.Get("comp"); component != "" {
		resource, accept = resource+"?comp="+component, "application/xml"
	}
	signed.Header = http.Header{
		"X-Ms-Date": {date}, "X-Ms-Version": {"2019-02-02"}, "Dataserviceversion": {"3.0"}, "Accept": {accept},
	}
	if r.body != nil {
		signed.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	}
	if r.method == http.MethodPost && r.contentType == "" {
		signed.Header.Set("Prefer", "return-no-content")
	}
	if s.hasKey() {
		signed.Header.Set("Authorization", "SharedKeyLite "+s.account.Name+":"+tablepb.Sign(s.account.Key, date+"\n"+resource))
	}
	return signed, nil
}
