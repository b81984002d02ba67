package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"trestle/server/bench"
)

// etcdStore keeps entities under PartitionKey/RowKey. As with Trestle, there is one connection to each node,
// sessions take turns among them, and reads are linearizable.
type etcdStore []*clientv3.Client

func openEtcd(endpoints []string) (bench.Store, error) {
	var s etcdStore
	for _, endpoint := range endpoints {
		c, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s = append(s, c)
	}
	return s, nil
}

// Create has nothing to do, since the table is the whole key space.
func (etcdStore) Create(context.Context) error { return nil }

func (s etcdStore) Remove(ctx context.Context) error {
	_, err := s[0].Delete(ctx, "", clientv3.WithPrefix())
	return err
}

func (s etcdStore) Session(client int) bench.Session { return &etcdSession{kv: s[client%len(s)]} }

func (s etcdStore) Close() (err error) {
	for _, c := range s {
		err = errors.Join(err, c.Close())
	}
	return err
}

type etcdSession struct {
	kv  clientv3.KV
	row bench.Row
}

func (*etcdSession) Close() {}

func (s *etcdSession) Insert(ctx context.Context, row bench.Row) error {
	return s.InsertBatch(ctx, []bench.Row{row})
}

func (s *etcdSession) InsertBatch(ctx context.Context, rows []bench.Row) error {
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	absent, puts := make([]clientv3.Cmp, len(rows)), make([]clientv3.Op, len(rows))
	for i, row := range rows {
		key := etcdKey(row.Key)
		absent[i], puts[i] = clientv3.Compare(clientv3.CreateRevision(key), "=", 0), clientv3.OpPut(key, etcdValue(row))
	}
	response, err := s.kv.Txn(ctx).If(absent...).Then(puts...).Commit()
	if err == nil && !response.Succeeded {
		return fmt.Errorf("%w: a new key already exists", bench.ErrWrong)
	}
	return err
}

func (s *etcdSession) Update(ctx context.Context, row bench.Row, etag string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	key := etcdKey(row.Key)
	condition := clientv3.Compare(clientv3.ModRevision(key), ">", 0)
	if etag != bench.AnyETag {
		revision, err := strconv.ParseInt(etag, 10, 64)
		if err != nil {
			return "", err
		}
		condition = clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	}
	response, err := s.kv.Txn(ctx).If(condition).Then(clientv3.OpPut(key, etcdValue(row))).Commit()
	switch {
	case err != nil:
		return "", err
	case !response.Succeeded:
		return "", bench.ErrConflict
	default:
		return strconv.FormatInt(response.Header.Revision, 10), nil
	}
}

func (s *etcdSession) Get(ctx context.Context, key bench.Key) (bench.Row, string, error) {
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	response, err := s.kv.Get(ctx, etcdKey(key))
	switch {
	case err != nil:
		return bench.Row{}, "", err
	case len(response.Kvs) != 1:
		return bench.Row{}, "", fmt.Errorf("%w: %q is missing", bench.ErrWrong, key)
	default:
		return etcdRow(response.Kvs[0]), strconv.FormatInt(response.Kvs[0].ModRevision, 10), nil
	}
}

func (s *etcdSession) Scan(ctx context.Context, query bench.Query, visit func(*bench.Row) error) error {
	if query.Filtered {
		return fmt.Errorf("etcd cannot filter by value: %w", errors.ErrUnsupported)
	}
	ctx, cancel := context.WithTimeout(ctx, bench.RequestTimeout)
	defer cancel()
	end := clientv3.GetPrefixRangeEnd(etcdKey(bench.Key{Partition: query.From.Partition}))
	response, err := s.kv.Get(ctx, etcdKey(query.From), clientv3.WithRange(end), clientv3.WithLimit(int64(query.Limit)))
	if err != nil {
		return err
	}
	for _, kv := range response.Kvs {
		s.row = etcdRow(kv)
		if err := visit(&s.row); err != nil {
			return err
		}
	}
	return nil
}

func etcdKey(key bench.Key) string { return key.Partition + "/" + key.Row }

// etcdHeader is the length of a value's two numbers and its label's length. The label and the payload follow.
const etcdHeader = 4 + 4 + 1

func etcdValue(row bench.Row) string {
	header := binary.BigEndian.AppendUint32(make([]byte, 0, etcdHeader), uint32(row.Bucket))
	header = append(binary.BigEndian.AppendUint32(header, uint32(row.Version)), byte(len(row.Label)))
	return string(header) + row.Label + string(row.Payload)
}

// etcdRow leaves a malformed value's properties empty, which fails the generator's check.
func etcdRow(kv *mvccpb.KeyValue) (row bench.Row) {
	row.Partition, row.Row, _ = strings.Cut(string(kv.Key), "/")
	if v := kv.Value; len(v) >= etcdHeader && len(v) >= etcdHeader+int(v[etcdHeader-1]) {
		payload := etcdHeader + int(v[etcdHeader-1])
		row.Bucket, row.Version = int32(binary.BigEndian.Uint32(v)), int32(binary.BigEndian.Uint32(v[4:]))
		row.Label, row.Payload = string(v[etcdHeader:payload]), v[payload:]
	}
	return row
}
