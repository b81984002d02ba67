package catalog

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// maxConsumers bounds a table's record, which goes to every router whenever one of them moves on.
const maxConsumers = 100

func (e *edit) saveConsumer(cmd *clusterpb.SaveConsumer) *clusterpb.Outcome {
	table, consumer := proto.CloneOf(e.Table(cmd.Table.Account, cmd.Table.Name)), cmd.Consumer
	if table == nil || table.Deleting {
		return errcode.NoTable(cmd.Table.Name).Outcome()
	}
	i, found := slices.BinarySearchFunc(table.Consumers, consumer.Name, func(c *clusterpb.Consumer, name string) int { return cmp.Compare(c.Name, name) })
	switch {
	case consumer.Cursor == "" && !found:
		return errcode.New(errcode.ResourceNotFound, "The table has no consumer %q.", consumer.Name).Outcome()
	case consumer.Cursor == "":
		table.Consumers = slices.Delete(table.Consumers, i, i+1)
	case table.Settings.GetHistory() == 0:
		return errcode.NoHistory(table.Name).Outcome()
	case found:
		table.Consumers[i] = consumer
	case len(table.Consumers) == maxConsumers:
		return errcode.New(errcode.InvalidInput, "The table has %d consumers, which is the limit.", maxConsumers).Outcome()
	default:
		table.Consumers = slices.Insert(table.Consumers, i, consumer)
	}
	e.put(tableRecord(table))
	return &clusterpb.Outcome{}
}
