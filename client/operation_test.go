package client_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

func properties(e *client.Entity) (text string) {
	if e == nil {
		return "nil"
	}
	for _, p := range e.Properties {
		text += fmt.Sprintf(" %s=%T:%v", p.Name, p.Value, p.Value)
	}
	return keyOf(*e) + text
}

func TestWritersOfOneCounterEachGetANumberOfTheirOwn(t *testing.T) {
	table := emptyTable(t)
	const writers, hits = 64, 8
	var seen sync.Map
	var writing sync.WaitGroup
	hit := client.Patch("site", "home").Add("Hits", 1)
	for range writers {
		writing.Go(func() {
			for range hits / 2 {
				_, plainErr := table.Batch(t.Context(), hit)
				result, err := table.Apply(t.Context(), hit.ReturnNew())
				if err = errors.Join(plainErr, err); err != nil {
					t.Error(err)
				} else if _, twice := seen.LoadOrStore(result.Entities[0].Get("Hits"), true); twice || result.Entities[0].ETag != result.ETag {
					t.Errorf("a write with the ETag %s returned %+v; seen before: %v", result.ETag, result.Entities[0], twice)
				}
			}
		})
	}
	writing.Wait()
	must.Equal(t, must.Get(table.Get(t.Context(), "site", "home")).Get("Hits"), any(int64(writers*hits)))
}

func TestABatchOfPatchesAndConditions(t *testing.T) {
	table, ctx := tableWith(t, client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true}), t.Context()
	fill(t, table, entityWith("p", "a", "Count", int32(7), "Note", "x", "Price", client.NewDecimal(150, 2)), entityWith("p", "b", "Done", true))
	take := client.Patch("p", "a").Add("COUNT", -5).Add("price", client.NewDecimal(1, 3)).Remove("NOTE").Where(client.Ge("count", 5))
	batch := []client.Operation{
		client.Patch("p", "new").Set("By", "me").ReturnOld(), take.ReturnNew(), client.Insert(entityWith("p", "")),
		client.Delete("p", "b", client.AnyETag).If("Done or false").If("rowkey eq 'b'").ReturnOld(),
	}
	var returned []string
	for _, e := range must.Get(table.Apply(ctx, batch...)).Entities {
		returned = append(returned, properties(e))
	}
	must.Equal(t, returned, []string{"nil", "p/a Count=int32:2 Price=client.Decimal:1.501", "nil", "p/b Done=bool:true"})

	before := queryAll(t, table, client.Query{})
	for _, c := range []struct {
		operation client.Operation
		kind      error
		mention   string
	}{
		{take, client.ErrConditionFailed, "does not match"},
		{client.Patch("p", "a").If("true or true").If("false"), client.ErrConditionFailed, "does not match"},
		{client.Patch("p", "gone").Add("N", 1).If("N ge 0"), client.ErrConditionFailed, "does not exist"},
		{client.Patch("p", "gone").IfMatch(client.AnyETag), client.ErrEntityNotFound, ""},
		{client.Patch("p", "a").IfMatch(`W/"datetime'2001-01-01T00%3A00%3A00Z'"`), client.ErrETagMismatch, ""},
		{client.Patch("p", "a").Add("Count", math.MaxInt32), client.ErrOverflow, `"Count", which is an Edm.Int32`},
		{client.Patch("p", "a").Add("Price", 0.5), client.ErrTypeMismatch, "Edm.Decimal, to which an Edm.Double"},
		{client.Patch("p", "a").Add("N", "1"), client.ErrInvalid, "must be an Int32"},
		{client.Patch("p", "a").Add("N", math.Inf(1)), client.ErrInvalid, "finite"},
		{client.Patch("p", "a").Add("N", 1).Set("N", 1), client.ErrInvalid, "more than once"},
		{client.Patch("p", "a").Add("N", 1).Remove("n"), client.ErrInvalid, "more than once"},
		{client.Patch("p", "a").Remove("RowKey"), client.ErrInvalid, "system property"},
		{client.Patch("p", "a").Remove("timestamp"), client.ErrInvalid, "system property"},
		{client.Patch("p", "a").Remove(make([]string, 253)...), client.ErrInvalid, "252"},
		{client.Patch("p", "a").If("Count ge"), client.ErrInvalid, "character 9"},
		{client.Patch("p", "a").If(" "), client.ErrInvalid, "blank"},
		{client.Patch("p", "a").If("true) or (true").If("false"), client.ErrInvalid, "without its pair"},
		{client.Patch("p", "a").If("true or A eq '").If("A eq ' or true"), client.ErrInvalid, "without its pair"},
		{client.Patch("p", "a").If("not (A eq ')''')").If("false"), client.ErrConditionFailed, "condition"},
		{client.Patch("p", "a").If(strings.Repeat("not ", 1024) + "A"), client.ErrInvalid, "4 KiB"},
		{client.Patch("p", "a").Where(client.Eq("a b", 1)), client.ErrInvalid, "a b"},
		{client.Patch("p", "a").IfMatch(""), client.ErrInvalid, "empty"},
		{client.Insert(entityWith("p", "c")).Add("N", 1), client.ErrInvalid, "Only a Patch"},
	} {
		_, err := table.Batch(ctx, client.Patch("p", "first").Add("N", 1), c.operation)
		expectFailure(t, err, c.kind, c.mention)
		expectFailure(t, err, c.kind, "operation 1")
	}
	must.Equal(t, fmt.Sprint(queryAll(t, table, client.Query{})), fmt.Sprint(before))

	_, err := emptyTable(t).Batch(ctx, client.Patch("p", "a").Add("Price", client.NewDecimal(1, 0)))
	expectFailure(t, err, client.ErrInvalid, "extended types")
}

func TestOperationsThatShareAStartStayApart(t *testing.T) {
	table := emptyTable(t)
	start := client.Patch("p", "r").Set("A", 1).Set("B", 1).Set("C", 1).Add("D", 1).Add("E", 1).Add("F", 1).If("true").If("true").If("true").ReturnNew()
	first, _ := start.Set("G", 1).Add("H", 1).If("true"), start.Set("X", 1).Add("Y", 1).If("false")
	got := properties(must.Get(table.Apply(t.Context(), first)).Entities[0])
	must.Equal(t, strings.ReplaceAll(got, "=int64:1", ""), "p/r A B C D E F G H")
}

func TestPatchesGoOnAfterATruncation(t *testing.T) {
	table := emptyTable(t)
	for range 2 {
		result := must.Get(table.Apply(t.Context(), client.Patch("p", "r").Add("N", 1).ReturnNew()))
		must.Equal(t, properties(result.Entities[0]), "p/r N=int64:1")
		must.OK(t, table.Truncate(t.Context()))
	}
}

func TestABulkWriterTakesPatchesAndConditions(t *testing.T) {
	table := emptyTable(t)
	failed := map[int]error{}
	w := client.NewBulkWriter(t.Context(), table, client.BulkOptions[int]{OnFailure: func(tag int, err error) error {
		failed[tag] = err
		return nil
	}})
	for i := range 40 {
		must.OK(t, w.Add(client.Patch("p", fmt.Sprint(i%10)).Add("N", 1).If("not (N ge 3)"), i))
	}
	must.OK(t, errors.Join(w.Add(client.Patch("p", "r").ReturnOld(), -1), w.Flush()))
	expectFailure(t, failed[-1], client.ErrInvalid, "returns no entities")
	expectFailure(t, failed[39], client.ErrConditionFailed, "")
	must.Equal(t, []int{len(failed), must.Get(table.Count(t.Context(), client.Query{Filter: "N eq 3"}))}, []int{11, 10})
}

func TestANilFieldIsRemovedOrKeptOnlyByChoice(t *testing.T) {
	type order struct {
		PartitionKey, RowKey string
		ETag                 client.ETag
		Coupon               *string
		Total                int32
		Others               []client.Property
	}
	table, ctx := emptyTable(t), t.Context()
	fill(t, table, entityWith("p", "r", "Coupon", "SPRING", "Unknown", true))
	value := order{PartitionKey: "p", RowKey: "r", Total: 5}
	e := must.Get(client.Marshal(value))
	for _, merge := range []client.Operation{client.Merge(e, client.AnyETag), client.InsertOrMerge(e)} {
		expectFailure(t, must.ErrorOf(table.Batch(ctx, merge)), client.ErrMapping, `no value for "Coupon"`)
	}
	after := func(operation client.Operation) string {
		return properties(must.Get(table.Apply(ctx, operation.ReturnNew())).Entities[0])
	}
	kept := e
	kept.LeftOut = nil
	must.Equal(t, after(client.InsertOrMerge(kept)), "p/r Coupon=string:SPRING Total=int32:5 Unknown=bool:true")
	must.Equal(t, after(client.PatchFrom(value)), "p/r Total=int32:5 Unknown=bool:true")
	e.Set("Coupon", "FALL")
	must.Equal(t, after(client.InsertOrMerge(e)), "p/r Coupon=string:FALL Total=int32:5 Unknown=bool:true")
	expectFailure(t, must.ErrorOf(table.Batch(ctx, client.PatchFrom(7))), client.ErrMapping, "int")
}

func TestNotFoundNamesTheTableAndTheKeysOnce(t *testing.T) {
	table, ctx := emptyTable(t), t.Context()
	gone := client.Delete("p", "gone", client.AnyETag)
	bulk := client.NewBulkWriter(ctx, table, client.BulkOptions[int]{})
	must.OK(t, bulk.Add(gone, 0))
	for i, err := range []error{
		must.ErrorOf(table.Get(ctx, "p", "gone")),
		table.Delete(ctx, "p", "gone", client.AnyETag),
		must.ErrorOf(table.Batch(ctx, client.Insert(entityWith("p", "new")), gone)),
		must.ErrorOf(table.Update(ctx, "p", "gone", func(*client.Entity) error { return nil })),
		bulk.Flush(),
	} {
		expectFailure(t, err, client.ErrEntityNotFound, fmt.Sprintf(`The entity ("p", "gone") of %q does not exist.`, table.Name()))
		if strings.Count(err.Error(), "gone") != 1 {
			t.Errorf("error %d repeats itself: %v", i, err)
		}
	}
}
