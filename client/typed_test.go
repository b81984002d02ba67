package client_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

type item struct {
	PartitionKey, RowKey string
	ETag                 client.ETag
	Count                int
	Price                float64
	Note                 *string
	Data                 []byte
}

func typed[T any](t *testing.T, table *client.Table, kinds ...T) *client.Typed[T] {
	t.Helper()
	view, err := client.NewTyped(table, kinds...)
	must.OK(t, err)
	return view
}

func stored(t *testing.T, table *client.Table, rowKey string) map[string]any {
	t.Helper()
	e, err := table.Get(t.Context(), "p", rowKey)
	must.OK(t, err)
	properties := map[string]any{}
	for _, p := range e.Properties {
		properties[p.Name] = p.Value
	}
	return properties
}

func TestNoWriteThroughAStructDisturbsWhatItDidNotChange(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	items := typed[item](t, table)
	change := func(v *item) error {
		v.Price, v.Note, v.Data[0] = 2.5, nil, 9
		return nil
	}
	changed := func(v item, err error) item {
		must.OK(t, err)
		must.OK(t, change(&v))
		return v
	}
	for name, write := range map[string]func(rowKey string) error{
		"Update":         func(r string) error { return must.ErrorOf(items.Update(ctx, "p", r, change)) },
		"InsertOrUpdate": func(r string) error { return must.ErrorOf(items.InsertOrUpdate(ctx, "p", r, change)) },
		"Save":           func(r string) error { return must.ErrorOf(items.Save(ctx, changed(items.Get(ctx, "p", r)))) },
		"Put":            func(r string) error { return must.ErrorOf(items.Put(ctx, changed(items.Get(ctx, "p", r)))) },
		"Save after a query": func(r string) error {
			return must.ErrorOf(items.Save(ctx, changed(items.Where(client.Eq("RowKey", r)).First(ctx))))
		},
	} {
		fill(t, table, entityWith("p", name, "Unknown", "kept", "Count", int32(3), "Price", int32(2), "Note", "old", "Data", []byte{1}))
		must.OK(t, write(name))
		must.Equal(t, stored(t, table, name), map[string]any{"Unknown": "kept", "Count": int32(3), "Price": 2.5, "Data": []byte{9}})
	}
}

func TestSaveAndDeleteNeedTheCurrentETag(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	items := typed[*item](t, table)
	must.OK(t, must.ErrorOf(items.Put(ctx, &item{PartitionKey: "p", RowKey: "r", Count: 1})))
	stale, err := items.Get(ctx, "p", "r")
	must.OK(t, err)
	current, err := items.Update(ctx, "p", "r", func(v **item) error { (*v).Count++; return nil })
	must.OK(t, err)
	partial, err := items.Where().Select("Price").First(ctx)
	must.OK(t, err)

	expectFailure(t, must.ErrorOf(items.Save(ctx, stale)), client.ErrETagMismatch, "")
	expectFailure(t, items.Delete(ctx, stale), client.ErrETagMismatch, "")
	expectFailure(t, must.ErrorOf(items.Save(ctx, partial)), client.ErrInvalid, "no ETag")
	expectFailure(t, must.ErrorOf(items.Insert(ctx, current)), client.ErrEntityExists, "")
	must.Equal(t, stored(t, table, "r")["Count"], any(int64(2)))
	must.OK(t, items.Delete(ctx, current))
	expectFailure(t, must.ErrorOf(items.Save(ctx, current)), client.ErrEntityNotFound, "")
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	table := emptyTable(t)
	items := typed[item](t, table)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 10 {
				if _, err := items.InsertOrUpdate(t.Context(), "p", "r", func(v *item) error { v.Count++; return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	must.Equal(t, stored(t, table, "r")["Count"], any(int64(80)))
}

func TestAnUpdateStartsAgainAfterEachKindOfRace(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	rivals := []client.Operation{
		client.Insert(entityWith("p", "r", "By", "insert")),
		client.InsertOrReplace(entityWith("p", "r", "By", "replace")),
		client.Delete("p", "r", client.AnyETag),
	}
	var seen []any
	written, err := table.InsertOrUpdate(ctx, "p", "r", func(e *client.Entity) error {
		if len(seen) < len(rivals) {
			must.OK(t, must.ErrorOf(table.Batch(ctx, rivals[len(seen)])))
		}
		seen, e.ETag = append(seen, e.Get("By")), client.AnyETag // The condition is not the function's to change.
		e.Set("By", "update")
		return nil
	})
	must.OK(t, err)
	must.Equal(t, seen, []any{nil, "insert", "replace", nil})
	must.Equal(t, queryAll(t, table, client.Query{}), []client.Entity{written})
}

func TestAnUpdateThatFailsWritesNothing(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	fill(t, table, entityWith("p", "r", "Count", 1), entityWith("p", "odd", "Count", 1.5))
	items, before, errNo := typed[item](t, table), queryAll(t, table, client.Query{}), errors.New("no")
	update := func(rowKey string, change func(*item) error) error {
		return must.ErrorOf(items.Update(ctx, "p", rowKey, change))
	}

	expectFailure(t, update("r", func(v *item) error { v.Count++; return errNo }), errNo, "")
	expectFailure(t, update("r", func(v *item) error { v.RowKey = "odd"; return nil }), client.ErrInvalid, "keys")
	expectFailure(t, update("odd", nil), client.ErrMapping, "item.Count")
	expectFailure(t, update("absent", nil), client.ErrEntityNotFound, "")
	must.Equal(t, queryAll(t, table, client.Query{}), before)
}

type Cat struct {
	_                    struct{} `trestle:"Kind=cat"`
	PartitionKey, RowKey string
	Lives                int32
}

type lion struct {
	_ struct{} `trestle:"Kind=lion"`
	Cat
	Pride string
}

func TestKindsShareATable(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	tom, leo := Cat{PartitionKey: "p", RowKey: "tom", Lives: 9}, &lion{Cat: Cat{PartitionKey: "p", RowKey: "leo"}, Pride: "north"}
	cats, both := typed[Cat](t, table), typed[any](t, table, Cat{}, &lion{})
	fill(t, table, entityWith("p", "bowl"), entityWith("p", "rex", "Kind", "dog"), entityWith("p", "odd", "Kind", []byte{1}))
	must.OK(t, must.ErrorOf(both.Insert(ctx, leo)))
	must.OK(t, must.ErrorOf(cats.InsertOrUpdate(ctx, "p", "tom", func(c *Cat) error { c.Lives = 9; return nil })))

	all, err := both.Where().Collect(ctx)
	must.OK(t, err)
	must.Equal(t, all, []any{leo, tom})
	all, err = both.Where(client.Eq("Pride", "north")).Select("Pride").Collect(ctx)
	must.OK(t, err)
	must.Equal(t, all, []any{leo})
	count, err := cats.Where().Count(ctx)
	must.OK(t, err)
	must.Equal(t, count, 1)

	expectFailure(t, must.ErrorOf(cats.Get(ctx, "p", "leo")), client.ErrWrongKind, `Kind "lion"`)
	expectFailure(t, must.ErrorOf(both.Get(ctx, "p", "odd")), client.ErrWrongKind, `"odd"`)
	expectFailure(t, must.ErrorOf(cats.Put(ctx, leo.Cat)), client.ErrWrongKind, `Kind "lion"`)
	expectFailure(t, must.ErrorOf(both.Put(ctx, leo.Cat)), client.ErrWrongKind, `Kind "lion"`)
	expectFailure(t, must.ErrorOf(both.Insert(ctx, item{})), client.ErrWrongKind, "item")
	expectFailure(t, client.Unmarshal(entityWith("p", "bowl"), &tom), client.ErrWrongKind, `"bowl"`)
	expectFailure(t, must.ErrorOf(client.NewTyped[any](table)), client.ErrMapping, "a value of each kind")
	expectFailure(t, must.ErrorOf(client.NewTyped[any](table, Cat{}, &Cat{})), client.ErrMapping, "different kinds")
	expectFailure(t, must.ErrorOf(client.NewTyped[any](table, Cat{}, item{})), client.ErrMapping, "different kinds")
}

func TestATypedQueryIsCheckedAgainstItsStruct(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	fill(t, table, entityWith("p", "r", "Price", 5e9, "Count", int32(4)))
	items := typed[item](t, table)
	for _, filter := range []client.Filter{client.Eq("Price", int64(5e9)), client.Gt("Price", 1), client.Eq("Count", 4.0), client.Eq("Count", uint8(4))} {
		must.OK(t, must.ErrorOf(items.Where(filter).First(ctx)))
	}
	for mention, query := range map[string]client.Selection[item]{
		`"Cuont": client_test.item has no such property`: items.Where(client.Not(client.Eq("Cuont", 1))),
		`select "Prize"`:                          items.Where().Select("Prize"),
		"item.Count is stored as int64, not":      items.Where(client.Eq("Count", "4")),
		"item.Count: int64 cannot hold 4.5":       items.Where(client.Lt("Count", 4.5)),
		"item.Note is stored as string, not bool": items.Where(client.Eq("Note", true)),
		"cannot take -1":                          items.Where().Take(-1),
	} {
		expectFailure(t, must.ErrorOf(query.Collect(ctx)), client.ErrInvalid, mention)
	}
}

func TestASelectionIsTakenAndPagedAcrossServerPages(t *testing.T) {
	ctx, table := t.Context(), emptyTable(t)
	var entities []client.Entity
	for i := range 2300 {
		entities = append(entities, entityWith(fmt.Sprint(i/300), fmt.Sprintf("%04d", i), "Count", i))
	}
	fill(t, table, entities...)
	base := typed[item](t, table).Where(client.Ge("Count", 100))
	expectRun := func(found []item, from, count int) {
		t.Helper()
		must.Equal(t, len(found), count)
		for i, v := range found {
			if v.Count != from+i {
				t.Fatalf("result %d has Count %d, want %d", i, v.Count, from+i)
			}
		}
	}
	for _, test := range []struct {
		query client.Selection[item]
		count int
	}{{base.Where(client.Lt("Count", 150)), 50}, {base.Take(1001), 1001}, {base.Take(3).Take(5), 3}, {base.Take(0), 0}, {base, 2200}} {
		found, err := test.query.Collect(ctx)
		must.OK(t, err)
		expectRun(found, 100, test.count)
		count, err := test.query.Count(ctx)
		must.OK(t, err)
		must.Equal(t, count, test.count)
	}

	first, token, err := base.Page(ctx, 1500, "")
	must.OK(t, err)
	expectRun(first, 100, 1500)
	second, token, err := base.Page(ctx, 1500, token)
	must.OK(t, err)
	expectRun(second, 1600, 700)
	must.Equal(t, token, "")
	expectFailure(t, must.ErrorOf(base.Where(client.Lt("Count", 0)).First(ctx)), client.ErrEntityNotFound, "")
}
