package client_test

import (
	"context"
	"errors"
	"fmt"

	"trestle/client"
)

func Example() {
	ctx := context.Background()
	c, err := client.New(connectionString())
	check(err)
	defer c.Close()
	check(c.CreateTable(ctx, "cities"))
	cities := c.Table("cities")

	oslo := client.Entity{PartitionKey: "NO", RowKey: "Oslo"}
	oslo.Set("Population", int64(717_710))
	_, err = cities.Insert(ctx, oslo)
	check(err)

	found, err := cities.Get(ctx, "NO", "Oslo")
	check(err)
	fmt.Println(found.Get("Population"))

	_, err = cities.Get(ctx, "NO", "Atlantis")
	fmt.Println(errors.Is(err, client.ErrEntityNotFound))
	// Output:
	// 717710
	// true
}

// newTable returns a table that holds the given entities.
func newTable(name string, entities ...client.Entity) (table *client.Table, c *client.Client) {
	c, err := client.New(connectionString())
	check(err)
	check(c.CreateTable(context.Background(), name))
	for _, e := range entities {
		_, err := c.Table(name).Insert(context.Background(), e)
		check(err)
	}
	return c.Table(name), c
}

// An ETag keeps a write from undoing one that it has not seen.
func ExampleTable_Replace() {
	ctx := context.Background()
	stock, c := newTable("stock", client.Entity{PartitionKey: "shed", RowKey: "nails"})
	defer c.Close()

	nails, err := stock.Get(ctx, "shed", "nails")
	check(err)
	nails.Set("Count", int32(99))
	_, err = stock.Replace(ctx, nails, nails.ETag)
	fmt.Println(err)

	_, err = stock.Replace(ctx, nails, nails.ETag)
	fmt.Println(errors.Is(err, client.ErrETagMismatch))
	// Output:
	// <nil>
	// true
}

func ExampleTable_Batch() {
	ctx := context.Background()
	orders, c := newTable("orders", client.Entity{PartitionKey: "ada", RowKey: "order-1"})
	defer c.Close()

	_, err := orders.Batch(ctx,
		client.InsertOrMerge(client.Entity{PartitionKey: "ada", RowKey: "summary"}),
		client.Insert(client.Entity{PartitionKey: "ada", RowKey: "order-1"}))
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(refusal.Code, "at operation", refusal.Operation)
	}

	_, err = orders.Get(ctx, "ada", "summary")
	fmt.Println("nothing was written:", errors.Is(err, client.ErrEntityNotFound))
	// Output:
	// EntityAlreadyExists at operation 1
	// nothing was written: true
}

var people = []client.Entity{
	{PartitionKey: "O'Brien", RowKey: "Edna", Properties: []client.Property{{Name: "Born", Value: int32(1930)}}},
	{PartitionKey: "O'Brien", RowKey: "Flann", Properties: []client.Property{{Name: "Born", Value: int32(1911)}}},
	{PartitionKey: "Joyce", RowKey: "James", Properties: []client.Property{{Name: "Born", Value: int32(1882)}}},
}

func ExampleTable_Query() {
	authors, c := newTable("authors", people...)
	defer c.Close()

	query := client.Query{Filter: "PartitionKey eq " + client.Quote("O'Brien") + " and Born lt 1920"}
	for author, err := range authors.Query(context.Background(), query) {
		check(err)
		fmt.Println(author.RowKey, author.Get("Born"))
	}
	// Output: Flann 1911
}

func ExampleTable_QueryPage() {
	writers, c := newTable("writers", people...)
	defer c.Close()

	query := client.Query{PageSize: 2}
	for more := true; more; more = query.Token != "" {
		page, err := writers.QueryPage(context.Background(), query)
		check(err)
		fmt.Println("a page of", len(page.Entities))
		query.Token = page.Next
	}
	// Output:
	// a page of 2
	// a page of 1
}

func ExampleClient_ListTables() {
	ctx := context.Background()
	c, err := client.New(connectionString())
	check(err)
	defer c.Close()
	for _, name := range []string{"log2025", "log2024", "metrics"} {
		check(c.CreateTable(ctx, name))
	}

	for name, err := range c.ListTables(ctx, client.TableQuery{Filter: "TableName ge 'log' and TableName lt 'loh'", PageSize: 1}) {
		check(err)
		fmt.Println(name)
	}
	// Output:
	// log2024
	// log2025
}

func ExampleParseGUID() {
	id, err := client.ParseGUID("C9DA6455-213D-42C9-9A79-3E9149A57833")
	fmt.Println(id, err)
	// Output: c9da6455-213d-42c9-9a79-3e9149a57833 <nil>
}
