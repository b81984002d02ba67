package tablecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"trestle/client"
	"trestle/server/internal/restclient"
)

// trestles has a gRPC client for each side that is Trestle, if the job has a use for it. The source has one only if settings are copied.
type trestles struct {
	mu      sync.Mutex
	known   bool
	clients [2]*client.Client
}

func (t *trestles) close() {
	for i, c := range t.clients {
		if c != nil {
			_ = c.Close() // No call is under way.
			t.clients[i] = nil
		}
	}
}

// grpcTimeout bounds the wait to learn whether a side's gRPC port can be reached.
const grpcTimeout = 10 * time.Second

// connect finds out, once, what each side is.
func (j *Job) connect(ctx context.Context, t table) (err error) {
	j.trestles.mu.Lock()
	defer j.trestles.mu.Unlock()
	if !j.trestles.known {
		err = j.dialBoth(ctx, t)
		j.trestles.known = err == nil
	}
	return err
}

func (j *Job) dialBoth(ctx context.Context, t table) error {
	const noEntity = "PartitionKey eq '' and RowKey eq '' and startswith(RowKey,'x')"
	if err := j.source.identify(ctx, queryRequest(t.source, url.Values{"$filter": {noEntity}})); err != nil {
		return err
	}
	noTable := restclient.Request{Method: http.MethodGet, Path: "/Tables", Query: url.Values{"$filter": {"startswith(TableName,'0')"}}}
	if err := j.target.identify(ctx, noTable); err != nil {
		return err
	}
	wantsSettings := j.source.isTrestle.Load() && !j.options.NoSettings
	var lacking error
	switch {
	case !wantsSettings && j.options.Follow == nil:
	case !j.target.hasKey():
		lacking = errors.New("they need the target's account key")
	case !j.target.isTrestle.Load():
		lacking = errors.New("the target is not Trestle")
	default:
		if j.trestles.clients[targetSide], lacking = j.target.reach(ctx, t.target); lacking == nil && wantsSettings {
			j.trestles.clients[sourceSide], lacking = j.source.reach(ctx, t.source)
		}
	}
	if wantsSettings && lacking != nil && ctx.Err() == nil {
		j.notify("Options, indexes and expiry are left out: %v.", lacking)
	}
	return context.Cause(ctx)
}

// identify sends a query with a function that Azure's protocol lacks. No other service is then called on a port that it wasn't given.
func (s *service) identify(ctx context.Context, probe restclient.Request) error {
	if s.account.GrpcEndpoint != "" {
		s.isTrestle.Store(true)
		return nil
	}
	a, err := s.try(ctx, probe)
	// Such a filter may well make another service fail every time.
	if err != nil && a.Status != http.StatusInternalServerError && s.isTransient(err) {
		_, err = s.do(ctx, probe)
	}
	if errors.As(err, new(*restclient.RefusalError)) {
		return nil
	}
	s.isTrestle.Store(err == nil)
	return err
}

func (s *service) dial(retryTime time.Duration) (*client.Client, error) {
	options := []client.Option{client.WithRetryTime(retryTime)}
	if s.tls != nil && strings.HasPrefix(cmp.Or(s.account.GrpcEndpoint, s.account.TableEndpoint), "https:") {
		options = append(options, client.WithTLS(s.tls))
	}
	connection := s.account.ConnectionString()
	if !s.hasKey() {
		connection += ";AccountName=" + s.account.Name
	}
	return client.New(connection, options...)
}

// reach returns a client, after one try to use it. A load balancer may well pass on only REST.
func (s *service) reach(ctx context.Context, table string) (*client.Client, error) {
	c, err := s.dial(0)
	if err == nil {
		defer c.Close()
		_, err = describe(ctx, c.Table(table))
	}
	if err != nil && !errors.Is(err, client.ErrTableNotFound) {
		return nil, fmt.Errorf("they need gRPC, which a GrpcEndpoint in the %s's connection string can locate (%s)", s.role, restclient.Redact(err.Error()))
	}
	return s.dial(s.retryTime)
}

func describe(ctx context.Context, table *client.Table) (client.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, grpcTimeout)
	defer cancel()
	return table.Describe(ctx)
}

// A counter counts the target's entities. Whatever goes wrong, the caller has a slower way.
type counter interface {
	// countableID returns a table's id, or 0 if it can't be counted or its entities expire.
	countableID(ctx context.Context, table string) uint64
	// countOlder counts those that were last written before a time.
	countOlder(ctx context.Context, table string, before time.Time) (count int, ok bool)
}

func (t *trestles) countableID(ctx context.Context, table string) uint64 {
	if t.clients[targetSide] == nil {
		return 0
	}
	d, err := describe(ctx, t.clients[targetSide].Table(table))
	if err != nil || d.Expiry != (client.Expiry{}) {
		return 0
	}
	return d.ID
}

func (t *trestles) countOlder(ctx context.Context, table string, before time.Time) (count int, ok bool) {
	count, err := t.clients[targetSide].Table(table).Where(client.Lt("Timestamp", before)).Count(ctx)
	return count, err == nil
}
