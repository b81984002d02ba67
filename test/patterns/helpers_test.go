package patterns

import "trestle/client"

// Keys goes into each struct.
type Keys struct{ PartitionKey, RowKey string }

func newTable[T any](name string, kinds ...T) (*client.Table, *client.Typed[T]) {
	check(service.CreateTable(ctx, name))
	table := service.Table(name)
	return table, must(client.NewTyped(table, kinds...))
}

// insert adds values of one partition in one batch.
func insert(table *client.Table, values ...any) error {
	var batch []client.Operation
	for _, value := range values {
		batch = append(batch, client.Insert(must(client.Marshal(value))))
	}
	_, err := table.Batch(ctx, batch...)
	return err
}

// A real program would return its errors.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
