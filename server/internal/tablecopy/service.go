package tablecopy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/server/internal/restclient"
)

const (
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
	rest      *restclient.Client
	retryTime time.Duration
	tls       *tls.Config
	*notices
	// scanning has a place for each range of keys that is being read.
	scanning *semaphore.Weighted

	// reached is set by the first answer. Until then, a network error more likely means a wrong address than an outage.
	reached atomic.Bool
	retries atomic.Int64
	// isTrestle is set by identify.
	isTrestle atomic.Bool
	// date is the Date header of a recent answer.
	date atomic.Value
}

func newService(role string, account client.Account, o Options, n *notices) (*service, error) {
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
	rest := restclient.New(account, restclient.Options{
		TLS: o.TLS, Timeout: requestTimeout, MaxAnswerBytes: maxAnswerBytes, Parallel: MaxParallel + tablesAtOnce,
	})
	return &service{
		role: role, account: account, sas: sas, rest: rest, retryTime: o.RetryTime, tls: o.TLS, notices: n,
		scanning: semaphore.NewWeighted(rangesAtOnce),
	}, nil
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

// lastTime is the second of a recent answer, by the service's own clock if it gave that.
func (s *service) lastTime() time.Time {
	date, _ := s.date.Load().(string)
	if t, err := http.ParseTime(date); err == nil {
		return t
	}
	return time.Now().UTC()
}

// do repeats a request, with ever longer pauses, while its failure is transient. So every request must be safe to repeat.
func (s *service) do(ctx context.Context, r restclient.Request) (restclient.Answer, error) {
	started, backoff := time.Now(), wait.Backoff{First: firstPause, Longest: longestPause, Jitter: 0.5}
	for {
		a, err := s.try(ctx, r)
		switch {
		case err == nil:
			return a, nil
		case ctx.Err() != nil:
			return a, context.Cause(ctx)
		case !s.isTransient(err):
			return a, fmt.Errorf("the %s %w", s.role, err)
		}
		left := s.retryTime - time.Since(started)
		if left <= 0 {
			return a, fmt.Errorf("after %v of trying, the %s %w", s.retryTime, s.role, err)
		}
		s.retries.Add(1)
		askedSeconds, _ := strconv.Atoi(a.Header.Get("Retry-After")) // Most answers ask for nothing.
		if !wait.Pause(ctx, min(left, max(backoff.Next(), time.Duration(askedSeconds)*time.Second))) {
			return a, context.Cause(ctx)
		}
	}
}

// try returns errors whose text can follow "the source" or "the target".
func (s *service) try(ctx context.Context, r restclient.Request) (restclient.Answer, error) {
	a, err := s.rest.Do(ctx, r)
	if a.Status != 0 {
		s.reached.Store(true)
		s.date.Store(a.Header.Get("Date"))
	}
	switch {
	case err == nil, errors.As(err, new(*restclient.RefusalError)), errors.As(err, new(*restclient.UnconfirmedError)):
		return a, err
	case errors.Is(err, restclient.ErrTooLarge):
		return a, fmt.Errorf("sent too much: %w", errAnswerTooLarge)
	}
	return a, fmt.Errorf("cannot be reached: %s", restclient.Redact(err.Error()))
}

func (s *service) isTransient(err error) bool {
	refused, ok := errors.AsType[*restclient.RefusalError](err)
	if !ok {
		return s.reached.Load() && !errors.Is(err, errAnswerTooLarge)
	}
	switch refused.Status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return refused.Code == "TableBeingDeleted"
}

func hasCode(err error, code string) bool {
	refused, ok := errors.AsType[*restclient.RefusalError](err)
	return ok && refused.Code == code
}
