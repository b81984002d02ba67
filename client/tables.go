package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"trestle/proto/tablepb"
)

// Table reaches the entities of one table. It is safe for concurrent use.
type Table struct {
	client *Client
	name   string
}

// Table returns a handle on the named table, without asking whether it exists.
func (c *Client) Table(name string) *Table { return &Table{client: c, name: name} }

// Name returns the name that the handle was made with.
func (t *Table) Name() string { return t.name }

// CreateTable makes an empty table, or fails with [ErrTableExists]. Names are compared without regard to case.
func (c *Client) CreateTable(ctx context.Context, name string) error {
	return c.CreateTableWith(ctx, name, TableOptions{})
}

// TableOptions are fixed when a table is made. With none, it behaves as Azure's do.
type TableOptions struct {
	// ExtendedTypes lets properties be a float32, [Decimal] or [DateTimeOffset].
	ExtendedTypes bool
	// IgnorePropertyCase makes names that differ only in case the same property.
	IgnorePropertyCase bool
	// Slots is how many parts the partitions are hashed into: a power of two up to 256, or 0 for 16.
	// More let keys that only rise reach more ranges, and make queries across partitions slower.
	// A [Description] has the table's own number, or 0 from a node of release 0.1.0.
	Slots int
}

const defaultSlots, maxSlots = 16, 256

// CreateTableWith is [Client.CreateTable] for a table with options.
//
// A node of release 0.1.0 gives every table 16 slots. If another number was wanted, the error is
// [errors.ErrUnsupported], and that table has been made all the same.
func (c *Client) CreateTableWith(ctx context.Context, name string, o TableOptions) error {
	if err := checkText("table name", name); err != nil {
		return err
	}
	// An older node would not refuse a bad number.
	slots := cmp.Or(o.Slots, defaultSlots)
	if slots < 0 || maxSlots%slots != 0 {
		return invalid("InvalidInput", "A table can't have %d slots: the number must be a power of two, up to %d.", slots, maxSlots)
	}
	options := &tablepb.TableOptions{ExtendedTypes: o.ExtendedTypes, IgnorePropertyCase: o.IgnorePropertyCase, Slots: int32(o.Slots)}
	var reply tablepb.CreateTableResponse
	if err := c.write(ctx, tablepb.TableService_CreateTable_FullMethodName, &tablepb.CreateTableRequest{Table: name, Options: options}, &reply); err != nil {
		return err
	}
	if made := cmp.Or(int(reply.Slots), defaultSlots); o.Slots != 0 && made != o.Slots {
		return fmt.Errorf("trestle: %w: a node of an older release made the table %s with %d slots, not %d; delete it, and make it again once that node is upgraded",
			errors.ErrUnsupported, name, made, o.Slots)
	}
	return nil
}

// DeleteTable deletes a table and its entities, or fails with [ErrTableProtected]. Once it returns, the name can be used again.
// The servers may keep the table for a while, for [Client.UndeleteTable].
func (c *Client) DeleteTable(ctx context.Context, name string) error {
	_, err := c.DeleteTableWith(ctx, name, DeleteOptions{})
	return err
}

// TableQuery chooses tables. The zero value chooses them all.
type TableQuery struct {
	// Filter is an OData filter on TableName.
	Filter string
	// PageSize and Token are as in [Query].
	PageSize int
	Token    string
}

// TablePage is one page of table names.
type TablePage struct {
	Names []string
	// Next is the Token of the next page, or "" after the last.
	Next string
}

// ListTables yields the names of the chosen tables in order. An error is the last thing that it yields.
func (c *Client) ListTables(ctx context.Context, q TableQuery) iter.Seq2[string, error] {
	return follow(q.Token, func(token string) ([]string, string, error) {
		page, err := c.ListTablesPage(ctx, TableQuery{Filter: q.Filter, PageSize: q.PageSize, Token: token})
		return page.Names, page.Next, err
	})
}

// ListTablesPage returns the one page that starts at q.Token.
func (c *Client) ListTablesPage(ctx context.Context, q TableQuery) (TablePage, error) {
	if err := checkPaging(q.Filter, q.PageSize, q.Token); err != nil {
		return TablePage{}, err
	}
	request := &tablepb.ListTablesRequest{Filter: q.Filter, PageSize: int32(q.PageSize), PageToken: q.Token}
	var reply tablepb.ListTablesResponse
	if err := c.read(ctx, tablepb.TableService_ListTables_FullMethodName, request, &reply); err != nil {
		return TablePage{}, err
	}
	return TablePage{Names: reply.Tables, Next: reply.NextPageToken}, nil
}

// Description is all about a table but its entities and its access policies.
type Description struct {
	// Name is in the case in which the table was made.
	Name string
	// ID tells the table from any other that has had its name. A rename keeps it, and a truncation does not. Release 0.1.0 gives 0.
	ID uint64
	TableOptions
	Expiry  Expiry
	History History
	// Protected tables refuse to be deleted or truncated.
	Protected bool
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
		Name: reply.Table, ID: reply.Id,
		TableOptions: TableOptions{
			ExtendedTypes: reply.Options.GetExtendedTypes(), IgnorePropertyCase: reply.Options.GetIgnorePropertyCase(), Slots: int(reply.Options.GetSlots()),
		},
		Expiry:    Expiry{TimeToLive: reply.Expiry.GetTimeToLive().AsDuration(), Property: reply.Expiry.GetProperty()},
		History:   History{Length: reply.History.GetLength().AsDuration(), Bytes: reply.History.GetBytes()},
		Protected: reply.Protected,
		Now:       reply.Now.AsTime(),
	}
	if earliest := reply.History.GetEarliest(); earliest != nil {
		d.History.Earliest = earliest.AsTime()
	}
	for _, index := range reply.Indexes {
		d.Indexes = append(d.Indexes, Index{index.Property, int(index.Ranges), int(index.RangesReady), int(index.EntitiesBuilt)})
	}
	return d, nil
}

// History says how much of its past a table keeps. It is zero for one that keeps none.
type History struct {
	Length time.Duration
	// Earliest is the first moment that can be read.
	Earliest time.Time
	// Bytes is about the size of the old versions.
	Bytes int64
}

// SetHistory has the table keep its old versions for a length of time, from 1 second to 35 days. With 0 it keeps
// none, and loses those that it had, with its consumers. It needs the role owner.
func (t *Table) SetHistory(ctx context.Context, length time.Duration) error {
	if err := checkText("table name", t.name); err != nil {
		return err
	}
	request := &tablepb.SetHistoryRequest{Table: t.name, Length: durationpb.New(length)}
	return t.client.write(ctx, tablepb.TableService_SetHistory_FullMethodName, request, &tablepb.SetHistoryResponse{})
}
