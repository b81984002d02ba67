package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"trestle/client"
)

type grpcStore struct {
	*client.Client
	table string
}

// OpenGRPC returns a table of Trestle's, reached with its Go SDK. All sessions share one client. tlsConfig may be nil.
func OpenGRPC(connectionString, table string, tlsConfig *tls.Config) (Store, error) {
	c, err := client.New(connectionString, client.WithTLS(tlsConfig))
	if err != nil {
		return nil, err
	}
	return grpcStore{c, table}, nil
}

func (s grpcStore) Create(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return s.CreateTable(ctx, s.table)
}

func (s grpcStore) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if err := s.DeleteTable(ctx, s.table); !errors.Is(err, client.ErrTableNotFound) {
		return err
	}
	return nil
}

func (s grpcStore) IndexBuckets(ctx context.Context) error {
	if err := s.Table(s.table).CreateIndex(ctx, "Bucket", nil); !errors.Is(err, client.ErrIndexExists) {
		return err
	}
	return nil
}

func (s grpcStore) Session(int) Session { return &grpcSession{table: s.Table(s.table)} }

type grpcSession struct {
	table *client.Table
	row   Row
}

func (s *grpcSession) Close() {}

func (s *grpcSession) Insert(ctx context.Context, row Row) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	_, err := s.table.Insert(ctx, entityOf(row))
	return classify(err)
}

func (s *grpcSession) InsertBatch(ctx context.Context, rows []Row) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	operations := make([]client.Operation, len(rows))
	for i, row := range rows {
		operations[i] = client.Insert(entityOf(row))
	}
	_, err := s.table.Batch(ctx, operations...)
	return classify(err)
}

func (s *grpcSession) Update(ctx context.Context, row Row, etag string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	version, err := s.table.Replace(ctx, entityOf(row), client.ETag(etag))
	return string(version.ETag), classify(err)
}

func (s *grpcSession) MergeBucket(ctx context.Context, key Key, bucket int32) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	changes := client.Entity{PartitionKey: key.Partition, RowKey: key.Row, Properties: []client.Property{{Name: "Bucket", Value: bucket}}}
	version, err := s.table.Merge(ctx, changes, AnyETag)
	return string(version.ETag), classify(err)
}

func (s *grpcSession) Get(ctx context.Context, key Key) (Row, string, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	entity, err := s.table.Get(ctx, key.Partition, key.Row)
	return rowOf(entity), string(entity.ETag), classify(err)
}

func (s *grpcSession) Scan(ctx context.Context, query Query, visit func(*Row) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	for q := (client.Query{Filter: query.filter(), PageSize: query.Limit}); ; {
		page, err := s.table.QueryPage(ctx, q)
		if err != nil {
			return classify(err)
		}
		for _, entity := range page.Entities {
			s.row = rowOf(entity)
			if err := visit(&s.row); err != nil {
				return err
			}
		}
		if q.Token, q.PageSize = page.Next, q.PageSize-len(page.Entities); q.Token == "" || q.PageSize <= 0 {
			return nil
		}
	}
}

func entityOf(row Row) client.Entity {
	return client.Entity{PartitionKey: row.Partition, RowKey: row.Row, Properties: []client.Property{
		{Name: "Bucket", Value: row.Bucket},
		{Name: "Version", Value: row.Version},
		{Name: "Label", Value: row.Label},
		{Name: "Payload", Value: row.Payload},
	}}
}

// rowOf gives a property that is missing, or of the wrong type, a value that fails the check.
func rowOf(entity client.Entity) Row {
	number := func(name string) int32 {
		if n, ok := entity.Get(name).(int32); ok {
			return n
		}
		return missingNumber
	}
	row := Row{Key: Key{entity.PartitionKey, entity.RowKey}, Bucket: number("Bucket"), Version: number("Version")}
	row.Label, _ = entity.Get("Label").(string)
	row.Payload, _ = entity.Get("Payload").([]byte)
	return row
}

func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrETagMismatch):
		return ErrConflict
	case errors.Is(err, client.ErrEntityNotFound), errors.Is(err, client.ErrEntityExists):
		return fmt.Errorf("%w: %w", ErrWrong, err)
	case errors.Is(err, client.ErrUnavailable):
		return fmt.Errorf("%w: %w", ErrBusy, err)
	default:
		return err
	}
}
