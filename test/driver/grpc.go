package driver

import (
	"context"
	"fmt"
	"testing"

	"trestle/client"
	"trestle/test/harness"
)

type grpcDriver struct {
	*client.Client
	node string
}

// GRPC returns a driver that uses Trestle's SDK, and fails over to any spares.
func GRPC(t testing.TB, e harness.Endpoint, spares ...harness.Endpoint) Driver {
	return grpcDriver{harness.Client(t, append([]harness.Endpoint{e}, spares...)...), e.Address(0)}
}

func (d grpcDriver) String() string { return fmt.Sprintf("gRPC to %s", d.node) }

func (d grpcDriver) ListTables(ctx context.Context, q client.TableQuery) (client.TablePage, error) {
	return d.ListTablesPage(ctx, q)
}

func (d grpcDriver) Get(ctx context.Context, table, partitionKey, rowKey string) (client.Entity, error) {
	return d.Table(table).Get(ctx, partitionKey, rowKey)
}

func (d grpcDriver) Query(ctx context.Context, table string, q client.Query) (client.Page, error) {
	return d.Table(table).QueryPage(ctx, q)
}

func (d grpcDriver) Write(ctx context.Context, table string, ops ...Op) (client.ETag, error) {
	operations := make([]client.Operation, len(ops))
	for i, op := range ops {
		switch op.Kind {
		case Insert:
			operations[i] = client.Insert(op.Entity)
		case Replace:
			operations[i] = client.Replace(op.Entity, op.IfMatch)
		case Merge:
			operations[i] = client.Merge(op.Entity, op.IfMatch)
		case InsertOrReplace:
			operations[i] = client.InsertOrReplace(op.Entity)
		case InsertOrMerge:
			operations[i] = client.InsertOrMerge(op.Entity)
		case Delete:
			operations[i] = client.Delete(op.Entity.PartitionKey, op.Entity.RowKey, op.IfMatch)
		}
	}
	version, err := d.Table(table).Batch(ctx, operations...)
	return version.ETag, err
}
