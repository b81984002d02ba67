package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"trestle/server/bench"
)

// An entity is a row with a column for each property, and its ETag is the transaction that wrote it.
// Each statement is a transaction of its own, and takes one round trip.
const (
	postgresCreate = `CREATE TABLE bench (
		partition_key text, row_key text, bucket integer, version integer, label text, payload bytea,
		PRIMARY KEY (partition_key, row_key))`
	postgresGet    = `SELECT partition_key, row_key, bucket, version, label, payload, xmin FROM bench WHERE partition_key = $1 AND row_key = $2`
	postgresInsert = `INSERT INTO bench VALUES ($1, $2, $3, $4, $5, $6)`
	postgresBatch  = `INSERT INTO bench SELECT $1, * FROM unnest($2::text[], $3::integer[], $4::integer[], $5::text[], $6::bytea[])`

	uniqueViolation = "23505"
)

// postgresStore is the URL of the primary, to which each session has a connection of its own.
type postgresStore string

func (s postgresStore) Create(ctx context.Context) error { return s.exec(ctx, postgresCreate) }

func (s postgresStore) Remove(ctx context.Context) error {
	return s.exec(ctx, "DROP TABLE IF EXISTS bench")
}

func (s postgresStore) exec(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, string(s))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// Session connects at once, so that no measurement includes the start of a backend.
// pgx prepares each statement the first time that a connection runs it.
func (s postgresStore) Session(int) bench.Session {
	ctx, cancel := context.WithTimeout(context.Background(), bench.RequestTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, string(s))
	return &postgresSession{conn, err}
}

func (postgresStore) Close() error { return nil }

type postgresSession struct {
	conn *pgx.Conn
	// connectErr is the answer to every request if there is no connection.
	connectErr error
}

func (s *postgresSession) Close() {
	if s.connectErr == nil {
		_ = s.conn.Close(context.Background()) // Every request has had its answer.
	}
}

func (s *postgresSession) Insert(ctx context.Context, row bench.Row) error {
	return s.insert(ctx, postgresInsert, row.Partition, row.Row, row.Bucket, row.Version, row.Label, row.Payload)
}

func (s *postgresSession) InsertBatch(ctx context.Context, rows []bench.Row) error {
	n := len(rows)
	keys, buckets, versions, labels, payloads := make([]string, n), make([]int32, n), make([]int32, n), make([]string, n), make([][]byte, n)
	for i, row := range rows {
		keys[i], buckets[i], versions[i], labels[i], payloads[i] = row.Row, row.Bucket, row.Version, row.Label, row.Payload
	}
	return s.insert(ctx, postgresBatch, rows[0].Partition, keys, buckets, versions, labels, payloads)
}

func (s *postgresSession) insert(ctx context.Context, statement string, args ...any) error {
	if s.connectErr != nil {
		return s.connectErr
	}
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	_, err := s.conn.Exec(ctx, statement, args...)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == uniqueViolation {
		return fmt.Errorf("%w: a new key already exists", bench.ErrWrong)
	}
	return err
}

func (s *postgresSession) Get(ctx context.Context, key bench.Key) (row bench.Row, etag string, err error) {
	if s.connectErr != nil {
		return row, "", s.connectErr
	}
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	var writer uint32
	err = s.conn.QueryRow(ctx, postgresGet, key.Partition, key.Row).Scan(&row.Partition, &row.Row, &row.Bucket, &row.Version, &row.Label, &row.Payload, &writer)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf("%w: %q is missing", bench.ErrWrong, key)
	}
	return row, strconv.FormatUint(uint64(writer), 10), err
}

var errNotCompared = fmt.Errorf("only inserts and point reads are compared with PostgreSQL: %w", errors.ErrUnsupported)

func (*postgresSession) Update(context.Context, bench.Row, string) (string, error) {
	return "", errNotCompared
}

func (*postgresSession) Scan(context.Context, bench.Query, func(*bench.Row) error) error {
	return errNotCompared
}
