package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"trestle/client"
	"trestle/server/internal/odata"
	"trestle/server/internal/restclient"
)

// maxAnswerBytes is above a page of the largest entities.
const maxAnswerBytes = 2 * PageRows * MaxEntitySize

type restStore struct {
	connectionString string
	account          client.Account
	table            string
	tlsConfig        *tls.Config
}

// OpenREST returns a table of any server that speaks Azure Table storage's protocol.
// Each session has a connection of its own. tlsConfig may be nil.
func OpenREST(connectionString, table string, tlsConfig *tls.Config) (Store, error) {
	account, err := client.ParseAccount(connectionString)
	if err != nil {
		return nil, err
	}
	switch endpoint, err := url.Parse(account.TableEndpoint); {
	// Load goes to Azure, which charges for it, only if the string names Azure's domain.
	case account.DefaultsToAzure || err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https":
		return nil, errors.New("connection string: it needs a TableEndpoint, an EndpointSuffix or UseDevelopmentStorage=true")
	case tlsConfig != nil && endpoint.Scheme != "https":
		return nil, errors.New("a TLS configuration was given, but the endpoint is http; use https")
	}
	return &restStore{connectionString, account, table, tlsConfig}, nil
}

func (s *restStore) Create(ctx context.Context) error {
	return s.once(ctx, restclient.CreateTable(s.table), http.StatusCreated)
}

func (s *restStore) Remove(ctx context.Context) error {
	return s.once(ctx, restclient.Request{Method: http.MethodDelete, Path: "/" + odata.TablePath(s.table)}, http.StatusNotFound)
}

// IndexBuckets uses gRPC, since Azure's protocol has no indexes.
func (s *restStore) IndexBuckets(ctx context.Context) error {
	c, err := client.New(s.connectionString, client.WithTLS(s.tlsConfig))
	if err != nil {
		return err
	}
	return errors.Join(grpcStore{c, s.table}.IndexBuckets(ctx), c.Close())
}

// once makes a request that should be answered with no content, or else with the other status.
func (s *restStore) once(ctx context.Context, r restclient.Request, other int) error {
	session := s.connect()
	defer session.Close()
	if a, err := session.expect(ctx, http.StatusNoContent, r); a.Status != other {
		return err
	}
	return nil
}

func (s *restStore) Session(int) Session { return s.connect() }

func (s *restStore) connect() *restSession {
	options := restclient.Options{TLS: s.tlsConfig, Timeout: RequestTimeout, MaxAnswerBytes: maxAnswerBytes, Parallel: 1}
	return &restSession{Client: restclient.New(s.account, options), tablePath: "/" + s.table}
}

func (s *restStore) Close() error { return nil }

type restSession struct {
	*restclient.Client
	tablePath string
	body      []byte
	row       Row
}

func (s *restSession) expect(ctx context.Context, status int, r restclient.Request) (restclient.Answer, error) {
	a, err := s.Do(ctx, r)
	short, isShort := errors.AsType[*restclient.UnconfirmedError](err)
	if (err == nil || isShort) && a.Status != status {
		err = restclient.NewRefusal(a.Status, a.Body)
	} else if isShort {
		err = wrong("a batch of %d inserts had %d answers", short.Writes, short.Confirmed)
	}
	if refused, ok := errors.AsType[*restclient.RefusalError](err); ok {
		err = classifyRefusal(refused.Status, refused.Code)
	}
	return a, err
}

func (s *restSession) Insert(ctx context.Context, row Row) error {
	s.body = appendRow(s.body[:0], row)
	_, err := s.expect(ctx, http.StatusNoContent, restclient.Request{Method: http.MethodPost, Path: s.tablePath, Body: s.body})
	return err
}

func (s *restSession) InsertBatch(ctx context.Context, rows []Row) error {
	r := s.Batch(s.body[:0], http.MethodPost, len(rows),
		func(int) string { return s.tablePath },
		func(dst []byte, i int) []byte { return appendRow(dst, rows[i]) })
	s.body = r.Body
	_, err := s.expect(ctx, http.StatusAccepted, r)
	return err
}

func (s *restSession) Update(ctx context.Context, row Row, etag string) (string, error) {
	s.body = appendRow(s.body[:0], row)
	path := odata.EntityPath(s.tablePath, row.Partition, row.Row)
	a, err := s.expect(ctx, http.StatusNoContent, restclient.Request{Method: http.MethodPut, Path: path, IfMatch: etag, Body: s.body})
	return a.Header.Get("Etag"), err
}

func (s *restSession) MergeBucket(ctx context.Context, key Key, bucket int32) (string, error) {
	s.body = fmt.Appendf(s.body[:0], `{"Bucket":%d}`, bucket)
	path := odata.EntityPath(s.tablePath, key.Partition, key.Row)
	a, err := s.expect(ctx, http.StatusNoContent, restclient.Request{Method: http.MethodPatch, Path: path, IfMatch: AnyETag, Body: s.body})
	return a.Header.Get("Etag"), err
}

func (s *restSession) Get(ctx context.Context, key Key) (Row, string, error) {
	a, err := s.expect(ctx, http.StatusOK, restclient.Request{Method: http.MethodGet, Path: odata.EntityPath(s.tablePath, key.Partition, key.Row)})
	if err == nil {
		err = readRow(a.Body, &s.row)
	}
	return s.row, a.Header.Get("Etag"), err
}

func (s *restSession) Scan(ctx context.Context, query Query, visit func(*Row) error) error {
	left, from := query.Limit, restclient.Token(nil)
	for giveUp := time.Now().Add(RequestTimeout); time.Now().Before(giveUp); {
		parameters := from.Query()
		parameters.Set("$filter", query.filter())
		parameters.Set("$top", strconv.Itoa(left))
		a, err := s.expect(ctx, http.StatusOK, restclient.Request{Method: http.MethodGet, Path: s.tablePath + "()", Query: parameters})
		if err != nil {
			return err
		}
		count, err := readRows(a.Body, &s.row, visit)
		if left, from = left-count, a.Next("NextPartitionKey", "NextRowKey"); err != nil || left <= 0 || from == nil {
			return err
		}
	}
	return fmt.Errorf("a query still had more pages after %v", RequestTimeout)
}

func classifyRefusal(status int, code string) error {
	switch {
	case status == http.StatusPreconditionFailed:
		return ErrConflict
	case status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %d %s", ErrBusy, status, code)
	case code == "ResourceNotFound" || code == "EntityNotFound" || code == "EntityAlreadyExists":
		return wrong("%d %s", status, code)
	default:
		return fmt.Errorf("the server answered %d %s", status, code)
	}
}
