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
		operations[i] = op.Operation()
	}
	version, err := d.Table(table).Batch(ctx, operations...)
	return version.ETag, err
}

// Operation returns the op as Trestle's SDK takes it.
func (op Op) Operation() client.Operation {
	switch e := op.Entity; op.Kind {
	case Insert:
		return client.Insert(e)
	case Replace:
		return client.Replace(e, op.IfMatch)
	case Merge:
		return client.Merge(e, op.IfMatch)
	case InsertOrReplace:
		return client.InsertOrReplace(e)
	case InsertOrMerge:
		return client.InsertOrMerge(e)
	case Delete:
		return client.Delete(e.PartitionKey, e.RowKey, op.IfMatch)
	case Check:
		return client.Check(e.PartitionKey, e.RowKey).IfMatch(op.IfMatch)
	case CheckAbsent:
		return client.Check(e.PartitionKey, e.RowKey).IfAbsent()
	default:
		return client.Operation{}
	}
}
