package client

import (
	"context"
	"time"

	"trestle/proto/tablepb"
)

// Description is all about a table but its entities and its access policies.
type Description struct {
	// Name is in the case in which the table was made.
	Name string
	TableOptions
	Expiry Expiry
	// Indexes are in the order in which they were made.
	Indexes []Index
	// Now is the time on the server's clock.
	Now time.Time
}

// Describe returns the table's options and settings. Whoever may read the table may call it.
func (t *Table) Describe(ctx context.Context) (Description, error) {
	if err := checkText("table name", t.name); err != nil {
		return Description{}, err
	}
	var reply tablepb.DescribeTableResponse
	if err := t.client.read(ctx, tablepb.TableService_DescribeTable_FullMethodName, &tablepb.DescribeTableRequest{Table: t.name}, &reply); err != nil {
		return Description{}, err
	}
	d := Description{
		Name:         reply.Table,
		TableOptions: TableOptions{ExtendedTypes: reply.Options.GetExtendedTypes(), IgnorePropertyCase: reply.Options.GetIgnorePropertyCase()},
		Expiry:       Expiry{TimeToLive: reply.Expiry.GetTimeToLive().AsDuration(), Property: reply.Expiry.GetProperty()},
		Now:          reply.Now.AsTime(),
	}
	for _, index := range reply.Indexes {
		d.Indexes = append(d.Indexes, Index{index.Property, int(index.Ranges), int(index.RangesReady), int(index.EntitiesBuilt)})
	}
	return d, nil
}
