package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"trestle/client"
)

type City struct {
	Country    string `trestle:"PartitionKey"`
	Name       string `trestle:"RowKey"`
	Timestamp  time.Time
	ETag       client.ETag
	Population int
	Mayor      *string
}

func ExampleTyped() {
	ctx := context.Background()
	table, c := newTable("towns")
	defer c.Close()
	cities, err := client.NewTyped[City](table)
	check(err)
	for name, population := range map[string]int{"Oslo": 717_710, "Bergen": 291_940, "Bodø": 53_712} {
		_, err = cities.Insert(ctx, City{Country: "NO", Name: name, Population: population})
		check(err)
	}

	oslo, err := cities.Update(ctx, "NO", "Oslo", func(city *City) error {
		city.Population++
		return nil
	})
	check(err)
	fmt.Println(oslo.Population)

	large := cities.Where(client.Eq("PartitionKey", "NO"), client.Gt("Population", 100_000))
	for city, err := range large.Take(10).All(ctx) {
		check(err)
		fmt.Println(city.Name)
	}

	_, err = cities.Where(client.Gt("Populace", 1)).First(ctx)
	fmt.Println(err)
	// Output:
	// 717711
	// Bergen
	// Oslo
	// InvalidInput: The filter cannot compare "Populace": client_test.City has no such property.
}

type Row struct {
	Customer string `trestle:"PartitionKey"`
	ID       string `trestle:"RowKey"`
}

type Order struct {
	_ struct{} `trestle:"Kind=order"`
	Row
	Cents int64
}

type Address struct {
	_ struct{} `trestle:"Kind=address"`
	Row
	Street string
}

// Several kinds of entity share a partition, so that one batch can write them and one query read them.
func ExampleNewTyped() {
	ctx := context.Background()
	table, c := newTable("customers")
	defer c.Close()
	order, err := client.Marshal(Order{Row: Row{"ada", "order-1"}, Cents: 1250})
	check(err)
	home, err := client.Marshal(Address{Row: Row{"ada", "home"}, Street: "St James's Square"})
	check(err)
	_, err = table.Batch(ctx, client.Insert(order), client.Insert(home))
	check(err)

	records, err := client.NewTyped[any](table, Order{}, Address{})
	check(err)
	for record, err := range records.Where(client.Eq("PartitionKey", "ada")).All(ctx) {
		check(err)
		switch record := record.(type) {
		case Order:
			fmt.Println("an order of", record.Cents)
		case Address:
			fmt.Println("lives at", record.Street)
		}
	}
	// Output:
	// lives at St James's Square
	// an order of 1250
}

func ExampleFilter() {
	fmt.Println(client.And(
		client.HasPrefix("RowKey", "O'B"),
		client.In("Born", 1911, 1930),
		client.Not(client.Lt("Timestamp", time.Date(2024, 5, 17, 0, 0, 0, 0, time.UTC))),
	).Text())
	// Output: RowKey ge 'O''B' and RowKey lt 'O''C' and (Born eq 1911 or Born eq 1930) and not (Timestamp lt datetime'2024-05-17T00:00:00Z') <nil>
}

func ExampleBulkWriter() {
	table, c := newTable("guests")
	defer c.Close()

	w := client.NewBulkWriter(context.Background(), table, client.BulkOptions[int]{
		OnFailure: func(line int, err error) error {
			if !errors.Is(err, client.ErrEntityExists) {
				return err
			}
			fmt.Println("line", line, "is a repeat")
			return nil
		},
	})
	for i, name := range []string{"Edna", "Flann", "Edna", "James"} {
		check(w.Add(client.Insert(client.Entity{PartitionKey: name[:1], RowKey: name}), i+1))
	}
	check(w.Flush())
	fmt.Println(w.Written(), "written")
	// Output:
	// line 3 is a repeat
	// 3 written
}

func ExampleTable_Scan() {
	table, c := newTable("novelists", people...)
	defer c.Close()

	var count atomic.Int64
	check(table.Scan(context.Background(), client.Query{Filter: "Born gt 1900"}, 4, func(client.Entity) error {
		count.Add(1)
		return nil
	}))
	fmt.Println(count.Load())
	// Output: 2
}

func ExampleEntity_Size() {
	e := client.Entity{PartitionKey: "NO", RowKey: "Oslo"}
	e.Set("Population", int64(717_710))
	fmt.Println(e.Size())
	// Output: 52 <nil>
}
