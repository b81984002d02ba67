package bench

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// acceptJSON asks for the level of metadata that Azure's SDKs ask for.
	acceptJSON   = "Accept: application/json;odata=minimalmetadata\r\n"
	sendJSON     = "Content-Type: application/json\r\n"
	insertHeader = sendJSON + "Prefer: return-no-content\r\n"

	batchBoundary     = "batch_6f0c5b1e-3a52-4d0e-9c47-1b8e2d7a90f3"
	changeSetBoundary = "changeset_b27d94c0-58e1-4f6a-8d33-c5a1e07f624b"
)

type restStore struct {
	account   account
	table     string
	tlsConfig *tls.Config
}

// OpenREST returns a table of any server that speaks Azure Table storage's protocol.
// Each session has a connection of its own. tlsConfig may be nil.
func OpenREST(connectionString, table string, tlsConfig *tls.Config) (Store, error) {
	a, err := parseAccount(connectionString)
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil && a.endpoint.Scheme != "https" {
		return nil, errors.New("a TLS configuration was given, but the endpoint is http; use https")
	}
	return &restStore{a, table, tlsConfig}, nil
}

func (s *restStore) Create(ctx context.Context) error {
	body := fmt.Appendf(nil, `{"TableName":%q}`, s.table)
	return s.once(ctx, request{method: http.MethodPost, path: "/Tables", header: insertHeader, body: body}, http.StatusCreated)
}

func (s *restStore) Remove(ctx context.Context) error {
	return s.once(ctx, request{method: http.MethodDelete, path: "/Tables('" + s.table + "')"}, http.StatusNotFound)
}

// once makes a request that should be answered with no content, or else with the other status.
func (s *restStore) once(ctx context.Context, r request, other int) error {
	c := newConnection(s.account, s.tlsConfig)
	defer c.Close()
	a, err := c.do(ctx, r)
	if err == nil && a.status != http.StatusNoContent && a.status != other {
		return refusal(a.status, a.body)
	}
	return err
}

func (s *restStore) Session(int) Session {
	return &restSession{
		connection: newConnection(s.account, s.tlsConfig),
		tablePath:  "/" + s.table,
		batchPart: "--" + changeSetBoundary + "\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n" +
			"POST " + s.account.endpoint.JoinPath(s.table).String() + " HTTP/1.1\r\n" + acceptJSON + insertHeader + "\r\n",
	}
}

func (s *restStore) Close() error { return nil }

type restSession struct {
	*connection
	tablePath string
	// batchPart comes before each entity of a batch.
	batchPart string
	body      []byte
	row       Row
}

func (s *restSession) expect(ctx context.Context, status int, r request) (answer, error) {
	a, err := s.do(ctx, r)
	if err == nil && a.status != status {
		err = refusal(a.status, a.body)
	}
	return a, err
}

func (s *restSession) entityPath(key Key) string {
	return s.tablePath + "(PartitionKey='" + key.Partition + "',RowKey='" + key.Row + "')"
}

func (s *restSession) Insert(ctx context.Context, row Row) error {
	s.body = appendRow(s.body[:0], row)
	_, err := s.expect(ctx, http.StatusNoContent, request{method: http.MethodPost, path: s.tablePath, header: insertHeader, body: s.body})
	return err
}

func (s *restSession) InsertBatch(ctx context.Context, rows []Row) error {
	s.body = append(s.body[:0], "--"+batchBoundary+"\r\nContent-Type: multipart/mixed; boundary="+changeSetBoundary+"\r\n\r\n"...)
	for _, row := range rows {
		s.body = append(appendRow(append(s.body, s.batchPart...), row), "\r\n"...)
	}
	s.body = append(s.body, "--"+changeSetBoundary+"--\r\n--"+batchBoundary+"--\r\n"...)
	const header = "Content-Type: multipart/mixed; boundary=" + batchBoundary + "\r\n"
	a, err := s.expect(ctx, http.StatusAccepted, request{method: http.MethodPost, path: "/$batch", header: header, body: s.body})
	if err != nil {
		return err
	}
	done := bytes.Count(a.body, []byte("HTTP/1.1 204 "))
	if done == len(rows) {
		return nil
	}
	if failed := failedPart.FindSubmatch(a.body); failed != nil {
		status, _ := strconv.Atoi(string(failed[1])) // It is three digits.
		return refusal(status, a.body)
	}
	return wrong("a batch of %d inserts had %d answers", len(rows), done)
}

func (s *restSession) Update(ctx context.Context, row Row, etag string) (string, error) {
	s.body = appendRow(s.body[:0], row)
	header := sendJSON + "If-Match: " + etag + "\r\n"
	a, err := s.expect(ctx, http.StatusNoContent, request{method: http.MethodPut, path: s.entityPath(row.Key), header: header, body: s.body})
	return a.header.Get("Etag"), err
}

func (s *restSession) Get(ctx context.Context, key Key) (Row, string, error) {
	a, err := s.expect(ctx, http.StatusOK, request{method: http.MethodGet, path: s.entityPath(key)})
	if err == nil {
		err = readRow(a.body, &s.row)
	}
	return s.row, a.header.Get("Etag"), err
}

func (s *restSession) Scan(ctx context.Context, query Query, visit func(*Row) error) error {
	filter := "$filter=" + strings.ReplaceAll(url.QueryEscape(query.filter()), "+", "%20")
	left, continuation := query.Limit, ""
	for giveUp := time.Now().Add(RequestTimeout); time.Now().Before(giveUp); {
		r := request{method: http.MethodGet, path: s.tablePath + "()", query: filter + "&$top=" + strconv.Itoa(left) + continuation}
		a, err := s.expect(ctx, http.StatusOK, r)
		if err != nil {
			return err
		}
		count, err := readRows(a.body, &s.row, visit)
		continuation = ""
		for _, name := range []string{"NextPartitionKey", "NextRowKey"} {
			if token := a.header.Get("x-ms-continuation-" + name); token != "" {
				continuation += "&" + name + "=" + url.QueryEscape(token)
			}
		}
		if left -= count; err != nil || left <= 0 || continuation == "" {
			return err
		}
	}
	return fmt.Errorf("a query still had more pages after %v", RequestTimeout)
}

var (
	failedPart = regexp.MustCompile(`(?m)^HTTP/1\.1 ([45]\d\d) `)
	errorCode  = regexp.MustCompile(`(?i)(?:"code"\s*:\s*"|code>)(\w{1,64})`)
)

// refusal shows only an answer's status and code, since its message may quote a signature.
func refusal(status int, body []byte) error {
	code := http.StatusText(status)
	if found := errorCode.FindSubmatch(body); found != nil {
		code = string(found[1])
	}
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
