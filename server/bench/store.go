// Package bench is the generator behind "trestle bench". It drives a [Store] with a workload, checks every answer,
// and measures throughput and latency.
//
// It often shares its cores with the server, so the path of one operation avoids reflection and large allocations.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
)

// RequestTimeout is how long a store waits for one answer. It outlasts Azure's own limit of 30 s.
const RequestTimeout = 35 * time.Second

// The failures that the generator tells from the rest.
var (
	// ErrWrong is an answer that no correct store could give, such as "not found" for an entity that it acknowledged.
	ErrWrong = errors.New("wrong answer")
	// ErrConflict is the refusal of an update whose ETag is out of date.
	ErrConflict = errors.New("the ETag is out of date")
	// ErrBusy is the refusal of a request that had no effect, and may be sent again.
	ErrBusy = errors.New("the server is busy")
)

// Store is one table, which need not exist yet, in the system under load.
type Store interface {
	Create(ctx context.Context) error
	// Remove succeeds if the table does not exist.
	Remove(ctx context.Context) error
	// Session returns what the client with the given index, from 0, sends its requests through.
	Session(client int) Session
	Close() error
}

// Session makes one request at a time. The generator inserts only new keys, and reads and updates only those that
// exist, so any answer to the contrary is an [ErrWrong].
type Session interface {
	Insert(ctx context.Context, row Row) error
	// InsertBatch inserts rows of one partition in one transaction.
	InsertBatch(ctx context.Context, rows []Row) error
	// Update replaces an entity that has the given ETag, which may be [AnyETag], and returns its new one.
	Update(ctx context.Context, row Row, etag string) (string, error)
	Get(ctx context.Context, key Key) (row Row, etag string, err error)
	// Scan shows visit each row in the store's order, following continuations until it has shown the query's Limit.
	Scan(ctx context.Context, query Query, visit func(*Row) error) error
	Close()
}

// merger is a Session that can set one property, and leave the rest of an entity.
type merger interface {
	// MergeBucket returns the entity's new ETag.
	MergeBucket(ctx context.Context, key Key, bucket int32) (string, error)
}

// indexer is a Store that has secondary indexes.
type indexer interface {
	// IndexBuckets returns once queries use an index on Bucket.
	IndexBuckets(ctx context.Context) error
}

// AnyETag matches whichever version of an entity exists.
const AnyETag = "*"

// Key names an entity. Neither part needs escaping in a URL, in JSON or in a filter.
type Key struct{ Partition, Row string }

// Row is an entity. One that a Session returns is good until that session's next row.
type Row struct {
	Key
	Bucket int32
	// Version is 0 in a new entity, and otherwise names the update that wrote it.
	Version int32
	Label   string
	// A row to be written has its payload in both forms, and one that was read has whichever the store's wire uses.
	Payload, PayloadBase64 []byte
}

// Query asks for the first Limit rows of From's partition, from its row on.
// If Filtered, it asks for those in Bucket instead, from the start of From's partition to the end of the table.
type Query struct {
	From     Key
	Limit    int
	Filtered bool
	Bucket   int32
}

func (q Query) filter() string {
	switch {
	case q.Filtered:
		return fmt.Sprintf("PartitionKey ge '%s' and Bucket eq %d", q.From.Partition, q.Bucket)
	case q.From.Row == "":
		return fmt.Sprintf("PartitionKey eq '%s'", q.From.Partition)
	default:
		return fmt.Sprintf("PartitionKey eq '%s' and RowKey ge '%s'", q.From.Partition, q.From.Row)
	}
}

// NewTableName returns a name that no other table has.
func NewTableName() string { return "bench" + rand.Text()[:16] }

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrWrong, fmt.Sprintf(format, args...))
}
