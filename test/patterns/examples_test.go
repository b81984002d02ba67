package patterns

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"trestle/client"
)

// Both keys find one row, a PartitionKey reads its partition, and anything else reads the table.
func Example_choosingKeys() {
	type Order struct {
		Customer string `trestle:"PartitionKey"`
		Number   string `trestle:"RowKey"`
	}
	table, orders := newTable[Order]("orders")
	for _, customer := range []string{"ada", "bob", "cyd"} {
		check(insert(table, Order{customer, "0009"}, Order{customer, "0010"}))
	}
	ada, tenth := client.Eq("PartitionKey", "ada"), client.Eq("RowKey", "0010")
	for _, filter := range []client.Filter{client.And(ada, tenth), ada, tenth} {
		stats := must(orders.Where(filter).Explain(ctx))
		fmt.Println(stats.RowsReturned, "of", stats.RowsRead)
	}
	// Output:
	// 1 of 1
	// 2 of 2
	// 3 of 6
}

// The bulk writer makes batches, and a scan reads in parallel.
func Example_bulkWork() {
	table, rows := newTable[Keys]("bulk")
	w := client.NewBulkWriter(ctx, table, client.BulkOptions[int]{Parallel: 8})
	for n := range 1000 {
		check(w.Add(client.Insert(must(client.Marshal(Keys{fmt.Sprint(n % 5), fmt.Sprint(n)}))), n))
	}
	check(w.Flush())

	var visited atomic.Int64
	check(rows.Where().Scan(ctx, 4, func(Keys) error {
		visited.Add(1)
		return nil
	}))
	fmt.Println(visited.Load(), must(rows.Where().Count(ctx)))
	// Output: 1000 1000
}

// The SDK already retries whatever had no effect. After ErrOutcomeUnknown it is up to you, so give each write a key that you
// chose beforehand.
func Example_retries() {
	_, payments := newTable[Keys]("payments")
	record := func(payment Keys) (err error) {
		for range 3 {
			if _, err = payments.Insert(ctx, payment); !errors.Is(err, client.ErrOutcomeUnknown) {
				break
			}
		}
		if errors.Is(err, client.ErrEntityExists) {
			return nil // An earlier try got there.
		}
		return err
	}
	check(record(Keys{"ada", "receipt-7f3a"}))
	check(record(Keys{"ada", "receipt-7f3a"}))
	fmt.Println(must(payments.Where().Count(ctx)))
	// Output: 1
}

// Store the entity again under a second RowKey, in the same batch. That keeps a value unique within a partition, which
// Trestle's indexes don't.
func Example_indexWithinAPartition() {
	type Employee struct {
		Keys
		Name string
	}
	table, staff := newTable[Employee]("staff")
	hire := func(id, email, name string) error {
		return insert(table, Employee{Keys{"sales", "id_" + id}, name}, Employee{Keys{"sales", "email_" + email}, name})
	}
	check(hire("007", "ada@example.com", "Ada"))
	fmt.Println(must(staff.Get(ctx, "sales", "email_ada@example.com")).Name)
	fmt.Println(errors.Is(hire("008", "ada@example.com", "Adam"), client.ErrEntityExists))
	// Output:
	// Ada
	// true
}

// Store a pointer in a partition of its own. One transaction writes both, and so keeps the value unique in the whole table.
// On Azure, write the pointer first, and check what it leads to. A lookup is two point reads at any size, whereas one of
// Trestle's indexes asks each of the table's ranges.
func Example_indexAcrossPartitions() {
	type User struct {
		Keys
		Email string
	}
	type Pointer struct {
		Keys
		User string
	}
	_, users := newTable[User]("users")
	_, emails := newTable[Pointer]("emails")
	register := func(id, email string) error {
		_, err := service.Transact(ctx,
			client.Insert(must(client.Marshal(User{Keys{id, "profile"}, email}))).In("users"),
			client.Insert(must(client.Marshal(Pointer{Keys{email, "user"}, id}))).In("emails"))
		return err
	}
	check(register("u1", "ada@example.com"))
	fmt.Println(errors.Is(register("u2", "ada@example.com"), client.ErrEntityExists))

	pointer := must(emails.Get(ctx, "ada@example.com", "user"))
	fmt.Println(must(users.Get(ctx, pointer.User, "profile")), must(users.Where().Count(ctx)))
	// Output:
	// true
	// {{u1 profile} ada@example.com} 1
}

// Where many entities share a value, one entity lists their keys. Every writer contends for it, and it can hold only so
// many.
func Example_indexEntities() {
	type List struct {
		Keys
		IDs string
	}
	table, lists := newTable[List]("members")
	for _, id := range []string{"007", "042"} {
		// The list comes first, so a crash leaves an id with no entity, which readers skip.
		must(lists.InsertOrUpdate(ctx, "sales", "surname_Jones", func(list *List) error {
			list.IDs += " " + id
			return nil
		}))
		check(insert(table, Keys{"sales", id}))
	}
	ids := strings.Fields(must(lists.Get(ctx, "sales", "surname_Jones")).IDs)
	fmt.Println(must(table.Where(client.Eq("PartitionKey", "sales"), client.In("RowKey", ids...)).Count(ctx)))
	// Output: 2
}

// An index replaces the three patterns above. It changes at the same moment as the entity, and queries use it unasked.
func Example_index() {
	type Person struct {
		Keys
		Surname string
		Age     int32
	}
	table, people := newTable[Person]("people")
	check(insert(table, Person{Keys{"sales", "007"}, "Jones", 51}, Person{Keys{"sales", "008"}, "Okafor", 28}))
	check(insert(table, Person{Keys{"legal", "042"}, "Jones", 36}))
	check(table.CreateIndex(ctx, "Surname", nil))
	check(table.CreateIndex(ctx, "Age", nil))

	stats := must(people.Where(client.Eq("Surname", "Jones")).Explain(ctx))
	fmt.Println(stats.Plans, stats.RowsRead)
	fmt.Println(must(people.Where().OrderBy("Age").First(ctx)).Surname)
	// Output:
	// [index on Surname] 2
	// Okafor
}

// On Azure, a counter is read and written back under its ETag, and busy writers mostly fail. Trestle can add on the server,
// under a condition. An insert in the same batch makes the add safe to repeat.
func Example_counters() {
	table, _ := newTable[Keys]("shop")
	must(table.Batch(ctx, client.Patch("fruit", "apple").Add("Count", 7)))

	sell := func(order string, count int) error {
		_, err := table.Batch(ctx,
			client.Insert(client.Entity{PartitionKey: "fruit", RowKey: order}),
			client.Patch("fruit", "apple").Add("Count", -count).Where(client.Ge("Count", count)))
		return err
	}
	check(sell("order-1", 5))
	fmt.Println(errors.Is(sell("order-1", 5), client.ErrEntityExists), errors.Is(sell("order-2", 5), client.ErrConditionFailed))
	fmt.Println(must(table.Where().Aggregate(ctx, client.Sum("Count"))).Results[0])
	// Output:
	// true true
	// 2
}

// On Azure, the first change is committed with a note of the second, and a worker carries out the notes. Readers meanwhile
// see half of it. On Trestle both are one transaction, and a read transaction sees all of it or none.
func Example_transactions() {
	stock, _ := newTable[Keys]("stock")
	newTable[Keys]("moves")
	must(stock.Batch(ctx, client.Patch("oslo", "bolts").Add("Count", 7)))

	move := func(id, from, to string, count int) error {
		_, err := service.Transact(ctx,
			client.Patch(from, "bolts").In("stock").Add("Count", -count).Where(client.Ge("Count", count)),
			client.Patch(to, "bolts").In("stock").Add("Count", count),
			client.Insert(client.Entity{PartitionKey: id}).In("moves"))
		return err
	}
	check(move("move-1", "oslo", "bergen", 5))
	fmt.Println(errors.Is(move("move-2", "oslo", "bergen", 5), client.ErrConditionFailed))

	both := must(service.ReadTransaction(ctx,
		client.TableKey{Table: "stock", PartitionKey: "oslo", RowKey: "bolts"},
		client.TableKey{Table: "stock", PartitionKey: "bergen", RowKey: "bolts"}))
	fmt.Println(both[0].Get("Count"), both[1].Get("Count"))
	// Output:
	// true
	// 2 5
}

// Where a condition on each entity can't say it, read and then write. RunTransaction starts again if anything that it read
// has changed, so two doctors who leave at once can't each count on the other.
func Example_readThenWrite() {
	type Doctor struct {
		Keys
		OnCall bool
	}
	_, doctors := newTable[Doctor]("doctors")
	must(doctors.Insert(ctx, Doctor{Keys{"ada", "rota"}, true}))
	must(doctors.Insert(ctx, Doctor{Keys{"bob", "rota"}, true}))

	leave := func(name, cover string) error {
		_, err := service.RunTransaction(ctx, func(tx *client.Tx) error {
			other, err := doctors.GetIn(tx, cover, "rota")
			if err != nil {
				return err
			}
			if !other.OnCall {
				return errors.New("nobody would be on call")
			}
			return doctors.PutIn(tx, Doctor{Keys{name, "rota"}, false})
		})
		return err
	}
	fmt.Println(leave("ada", "bob"))
	fmt.Println(leave("bob", "ada"))
	// Output:
	// <nil>
	// nobody would be on call
}

// Copy what is read together into one entity, if it seldom changes. One batch, or a transaction across partitions, changes
// up to 100 copies.
func Example_denormalization() {
	type Member struct {
		Keys
		ETag    client.ETag
		Manager string
	}
	table, members := newTable[Member]("teams")
	check(insert(table, Member{Keys: Keys{"sales", "ada"}, Manager: "Bob"}, Member{Keys: Keys{"sales", "cyd"}, Manager: "Bob"}))

	var batch []client.Operation
	for _, m := range must(members.Where(client.Eq("PartitionKey", "sales")).Collect(ctx)) {
		m.Manager = "Dee"
		batch = append(batch, client.PatchFrom(m).IfMatch(m.ETag))
	}
	must(table.Batch(ctx, batch...))
	fmt.Println(must(members.Get(ctx, "sales", "cyd")).Manager)
	// Output: Dee
}

// Begin with a snapshot, and apply each change. The two join exactly. With Follow, the same loop keeps the cache current,
// and should hold a lock for each page, so that no reader sees half a batch.
func Example_cache() {
	type Price struct {
		Keys
		Cents int
	}
	table, prices := newTable[Price]("prices")
	check(table.SetHistory(ctx, time.Hour))
	check(insert(table, Price{Keys{"fruit", "apple"}, 40}, Price{Keys{"fruit", "pear"}, 55}))

	cache, feed := map[Keys]int{}, client.FeedQuery{Start: client.FromSnapshot()}
	refresh := func() {
		for page, err := range table.ChangePages(ctx, feed) {
			check(err) // After ErrMomentNotKept, empty the cache and its cursor.
			for _, change := range page.Changes {
				if change.New == nil {
					delete(cache, Keys{change.PartitionKey, change.RowKey})
					continue
				}
				var price Price
				check(client.Unmarshal(*change.New, &price))
				cache[price.Keys] = price.Cents
			}
			feed.Cursor = page.Cursor
		}
	}
	refresh()
	fmt.Println(cache)
	must(prices.Put(ctx, Price{Keys{"fruit", "apple"}, 45}))
	check(table.Delete(ctx, "fruit", "pear", client.AnyETag))
	refresh()
	fmt.Println(cache)
	// Output:
	// map[{fruit apple}:40 {fruit pear}:55]
	// map[{fruit apple}:45]
}

// To send a message if and only if a write happened, insert the message in the write's own batch or transaction. A relay
// reads such rows from the feed, in order, and the cluster keeps its place. After a crash it may send one twice, so give the
// receiver the message's keys to know it by.
func Example_outbox() {
	type Mail struct {
		Keys
		Text string
	}
	table, _ := newTable[Keys]("purchases")
	check(table.SetHistory(ctx, 7*24*time.Hour))
	send := func(changes []client.Change) error {
		for _, change := range changes {
			if change.Kind == client.Inserted {
				fmt.Println(change.PartitionKey+"/"+change.RowKey, change.New.Get("Text"))
			}
		}
		return nil
	}
	for _, order := range []string{"order-1", "order-2"} {
		mail := Mail{Keys{order, "mail|placed"}, "Thank you"}
		check(insert(table, Keys{order, "order"}, mail))
		check(table.Delete(ctx, mail.PartitionKey, mail.RowKey, client.AnyETag)) // The history still has it.

		// A real relay would run by itself, with Follow.
		check(table.Consume(ctx, "mailer", client.FeedQuery{Filter: "startswith(RowKey,'mail|')"}, send))
	}
	// Output:
	// order-1/mail|placed Thank you
	// order-2/mail|placed Thank you
}

// Join several values into the RowKey, and any leading part of them is one contiguous read. Use a separator that no value
// holds.
func Example_compoundKeys() {
	table, reviews := newTable[Keys]("reviews")
	check(insert(table, Keys{"sales", "ada|2024|02"}, Keys{"sales", "ada|2024|11"}, Keys{"sales", "ada|2025|01"}, Keys{"sales", "adam|2024|05"}))
	fmt.Println(must(reviews.Where(client.Eq("PartitionKey", "sales"), client.HasPrefix("RowKey", "ada|2024|")).Collect(ctx)))
	// Output: [{sales ada|2024|02} {sales ada|2024|11}]
}

// On Trestle, a compound index does the same across partitions and in either direction. The values keep their types, and can
// change.
func Example_compoundIndex() {
	type Review struct {
		Keys
		Author      string
		Year, Month int32
	}
	table, reviews := newTable[Review]("appraisals")
	check(table.CreateIndex(ctx, "Author,Year,Month", nil))
	check(insert(table, Review{Keys{"sales", "1"}, "ada", 2024, 11}, Review{Keys{"sales", "2"}, "ada", 2025, 1}))
	check(insert(table, Review{Keys{"legal", "3"}, "ada", 2024, 2}, Review{Keys{"legal", "4"}, "adam", 2024, 5}))
	fmt.Println(must(reviews.Where(client.Eq("Author", "ada"), client.Eq("Year", 2024)).OrderByDescending("Month").Collect(ctx)))
	// Output: [{{sales 1} ada 2024 11} {{legal 3} ada 2024 2}]
}

// Azure reads only forwards, so the newest comes first if its key counts down. Trestle reads a partition backwards as well.
func Example_logTail() {
	type Event struct {
		Keys
		Text string
	}
	table, events := newTable[Event]("events")
	for i, text := range []string{"first", "second", "third"} {
		at := time.Date(2025, 5, 17, 9, i, 0, 0, time.UTC)
		check(insert(table, Event{Keys{"inverted", fmt.Sprintf("%019d", math.MaxInt64-at.UnixNano())}, text}))
		check(insert(table, Event{Keys{"plain", at.Format(time.RFC3339)}, text}))
	}
	fmt.Println(must(events.Where(client.Eq("PartitionKey", "inverted")).First(ctx)).Text)
	fmt.Println(must(events.Where(client.Eq("PartitionKey", "plain")).OrderByDescending("RowKey").First(ctx)).Text)
	// Output:
	// third
	// third
}

// Azure deletes many entities at once only as a table, so each day gets its own, and a query over a week is seven queries.
func Example_tableForEachDay() {
	for _, day := range []string{"20250516", "20250517"} {
		table, _ := newTable[Keys]("logins" + day)
		check(insert(table, Keys{"ada", "09:30"}))
	}
	check(service.DeleteTable(ctx, "logins20250516"))
	fmt.Println(must(service.Table("logins20250517").Where().Count(ctx)))
	// Output: 1
}

// On Trestle keep one table. Let entities expire, by a property or by a TimeToLive from their last write, or delete a
// partition or all of them.
func Example_expiryAndBulkDeletes() {
	type Session struct {
		Keys
		Until time.Time
	}
	table, sessions := newTable[Session]("sessions")
	check(table.SetExpiry(ctx, client.Expiry{Property: "Until"}))
	for _, user := range []string{"ada", "bob"} {
		check(insert(table, Session{Keys{user, "old"}, time.Now().Add(-time.Hour)}, Session{Keys{user, "new"}, time.Now().Add(time.Hour)}))
	}
	fmt.Println(must(sessions.Where().Count(ctx)))
	check(table.DeletePartition(ctx, "ada"))
	fmt.Println(must(sessions.Where().Count(ctx)))
	check(table.Truncate(ctx))
	fmt.Println(must(sessions.Where().Count(ctx)))
	// Output:
	// 2
	// 1
	// 0
}

// Keep a period's values in one entity, a property each. A merge adds one without a read, and one read returns them all.
func Example_dataSeries() {
	type Day struct {
		Keys
		Hours []client.Property
	}
	table, days := newTable[Day]("meters")
	for hour, watts := range []int32{310, 295, 480} {
		reading := Day{Keys{"meter-1", "2025-05-17"}, []client.Property{{Name: fmt.Sprintf("H%02d", hour), Value: watts}}}
		must(table.InsertOrMerge(ctx, must(client.Marshal(reading))))
	}
	fmt.Println(must(days.Get(ctx, "meter-1", "2025-05-17")).Hours)
	// Output: [{H00 310} {H01 295} {H02 480}]
}

// An entity has at most 252 properties of your own. Spread more over neighbouring rows: one batch writes them, and one page
// of a partition is a snapshot.
func Example_wideEntities() {
	type Part struct {
		Keys
		Answers []client.Property
	}
	table, parts := newTable[Part]("surveys")
	var answers []client.Property
	for n := range 600 {
		answers = append(answers, client.Property{Name: fmt.Sprint("Q", n), Value: n%2 == 0})
	}
	var rows []any
	for some := range slices.Chunk(answers, client.MaxProperties) {
		rows = append(rows, Part{Keys{"ada", fmt.Sprintf("2025|%02d", len(rows))}, some})
	}
	check(insert(table, rows...))

	for _, part := range must(parts.Where(client.Eq("PartitionKey", "ada"), client.HasPrefix("RowKey", "2025|")).Collect(ctx)) {
		fmt.Println(part.RowKey, len(part.Answers))
	}
	// Output:
	// 2025|00 252
	// 2025|01 252
	// 2025|02 96
}

// A property holds 64 KiB, and an entity 1 MiB. Larger data is best kept in an object store, with its name in the entity. To
// keep it in the table, do the same with chunks: write them under a new name, and point to it last, so that no reader sees a
// part.
func Example_largeEntities() {
	type Chunk struct {
		Keys
		Data []byte
	}
	type File struct {
		Keys
		Content string
	}
	_, chunks := newTable[Chunk]("chunks")
	_, files := newTable[File]("files")
	photo, name := bytes.Repeat([]byte("pixel"), 300_000), rand.Text()
	for i, data := range slices.Collect(slices.Chunk(photo, 64<<10)) {
		must(chunks.Insert(ctx, Chunk{Keys{name, fmt.Sprintf("%06d", i)}, data}))
	}
	must(files.Put(ctx, File{Keys{"ada", "photo.jpg"}, name})) // DeletePartition then removes any older content.

	var read []byte
	file := must(files.Get(ctx, "ada", "photo.jpg"))
	for _, chunk := range must(chunks.Where(client.Eq("PartitionKey", file.Content)).Collect(ctx)) {
		read = append(read, chunk.Data...)
	}
	fmt.Println(len(read), bytes.Equal(read, photo))
	// Output: 1500000 true
}

// Use one entity, unless a part is large or changes at another pace. Then give it a row beside the first, with an ETag of
// its own.
func Example_oneToOne() {
	type Presence struct {
		Keys
		Visits int
	}
	table, presence := newTable[Presence]("accounts")
	check(insert(table, Keys{"ada", "profile"}, Presence{Keys{"ada", "presence"}, 0}))
	before := must(table.Get(ctx, "ada", "profile"))
	must(presence.Update(ctx, "ada", "presence", func(p *Presence) error {
		p.Visits++
		return nil
	}))
	fmt.Println(must(table.Get(ctx, "ada", "profile")).ETag == before.ETag)
	// Output: true
}

// Put the children in their parent's partition. One query reads the family, one batch changes it, and DeletePartition
// removes it. If the children are too many or too busy for that, give each its own partition, and index the property that
// names the parent.
func Example_oneToMany() {
	table, rows := newTable[Keys]("invoices")
	check(insert(table, Keys{"inv-1", "head"}, Keys{"inv-1", "line|001"}, Keys{"inv-1", "line|002"}))
	invoice := rows.Where(client.Eq("PartitionKey", "inv-1"))
	fmt.Println(must(invoice.Where(client.HasPrefix("RowKey", "line|")).Collect(ctx)))
	check(table.DeletePartition(ctx, "inv-1"))
	fmt.Println(must(invoice.Count(ctx)))
	// Output:
	// [{inv-1 line|001} {inv-1 line|002}]
	// 0
}

// The server joins nothing. Gather the keys that one query refers to, and fetch them together rather than one by one. The
// two reads are not one snapshot, unless both are as of a moment.
func Example_joins() {
	type Book struct {
		Keys
		Author string
	}
	type Author struct {
		Keys
		Name string
	}
	shelf, books := newTable[Book]("books")
	_, authors := newTable[Author]("authors")
	check(insert(shelf, Book{Keys{"novels", "Emma"}, "a1"}, Book{Keys{"novels", "Persuasion"}, "a1"}))
	must(authors.Insert(ctx, Author{Keys{"a1", "author"}, "Austen"}))

	novels := must(books.Where(client.Eq("PartitionKey", "novels")).Collect(ctx))
	var keys []client.Key
	for _, book := range novels {
		keys = append(keys, client.Key{PartitionKey: book.Author, RowKey: "author"})
	}
	found := must(authors.GetMany(ctx, keys))
	for i, book := range novels {
		fmt.Println(book.RowKey, "by", found[keys[i]].Name)
	}
	// Output:
	// Emma by Austen
	// Persuasion by Austen
}

// A table has no schema, so each subtype stores only its own properties, and one more names its kind.
func Example_inheritance() {
	type Vehicle struct {
		Keys
		Wheels int
	}
	type Car struct {
		_ struct{} `trestle:"Kind=car"`
		Vehicle
		Seats int
	}
	type Truck struct {
		_ struct{} `trestle:"Kind=truck"`
		Vehicle
		Tonnes int
	}
	table, fleet := newTable[any]("fleet", Car{}, Truck{})
	check(insert(table, Car{Vehicle: Vehicle{Keys{"oslo", "1"}, 4}, Seats: 5}, Truck{Vehicle: Vehicle{Keys{"oslo", "2"}, 6}, Tonnes: 18}))
	for _, vehicle := range must(fleet.Where(client.Ge("Wheels", 4)).Collect(ctx)) {
		switch v := vehicle.(type) {
		case Car:
			fmt.Println(v.Seats, "seats")
		case Truck:
			fmt.Println(v.Tonnes, "tonnes")
		}
	}
	// Output:
	// 5 seats
	// 18 tonnes
}

// Put the source first in the PartitionKey. A source's messages stay one contiguous read, and an index on the time still
// gives the latest of all.
func Example_logData() {
	type Message struct {
		Keys
		At time.Time
	}
	table, log := newTable[Message]("log")
	check(table.CreateIndex(ctx, "At", nil))
	for i, source := range []string{"web-1", "web-2", "web-1"} {
		at := time.Date(2025, 5, 17, 9, i, 0, 0, time.UTC)
		must(log.Insert(ctx, Message{Keys{source + "|" + at.Format(time.DateOnly), at.Format(time.TimeOnly) + "|" + rand.Text()}, at}))
	}
	fmt.Println(must(log.Where(client.Eq("PartitionKey", "web-1|2025-05-17")).Count(ctx)))
	for _, m := range must(log.Where().OrderByDescending("At").Take(2).Collect(ctx)) {
		fmt.Println(m.PartitionKey, m.At.Format(time.TimeOnly))
	}
	// Output:
	// 2
	// web-1|2025-05-17 09:02:00
	// web-2|2025-05-17 09:01:00
}
