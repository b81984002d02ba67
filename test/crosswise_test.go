package test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// crossing is an empty table, with one SDK to write to it and the other to read it.
type crossing struct {
	writer, reader driver.Driver
	table          string
}

func TestEachSDKReadsWhatTheOtherWrote(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory", "--ranges", "4")
	rest, grpc := driver.REST(t, dev.Endpoint), driver.GRPC(t, dev.Endpoint)
	for name, test := range map[string]func(*testing.T, crossing){
		"Values": crossValues, "Keys": crossKeys, "Limits": crossLimits, "ETags": crossETags,
		"Batches": crossBatches, "Paging": crossPaging, "Tables": crossTables,
	} {
		for _, c := range []crossing{{rest, grpc, name + "FromREST"}, {grpc, rest, name + "FromGRPC"}} {
			t.Run(c.table, func(t *testing.T) {
				must.OK(t, c.writer.CreateTable(t.Context(), c.table))
				test(t, c)
			})
		}
	}
}

func crossValues(t *testing.T, c crossing) {
	everyByte := make([]byte, 64<<10)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	e := row("p", "r")
	for i, value := range []any{
		"", "  ", "\x00\x1f\"\\/<>&\u2028\uFFFF", "2024-05-17T09:30:00Z", "NaN", "5", strings.Repeat("語", 32<<10), strings.Repeat("😀", 16<<10),
		true, false,
		int32(math.MinInt32), int32(0), int32(math.MaxInt32),
		int64(math.MinInt64), int64(0), int64(1<<53 + 1), int64(math.MaxInt64),
		0.0, 5.0, -0.1, 1e15, 1e21, 1e-7, float64(1 << 31), math.MaxFloat64, math.SmallestNonzeroFloat64, math.NaN(), math.Inf(1), math.Inf(-1),
		time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(1969, 12, 31, 23, 59, 59, 999999900, time.UTC), time.Unix(0, 0).UTC(),
		time.Date(2024, 2, 29, 1, 2, 3, 100, time.FixedZone("", 19800)), time.Date(9999, 12, 31, 23, 59, 59, 999999900, time.UTC),
		client.GUID{},
		client.GUID{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0xa0, 0xb1, 0xc2, 0xd3, 0xe4, 0xff},
		[]byte{},
		[]byte{0},
		everyByte,
	} {
		e.Set(fmt.Sprintf("V%02d", i), value)
	}
	want := store(t, c.writer, c.table, e)
	expectTable(t, c.reader, c.table, want...)
	got, err := c.reader.Get(t.Context(), c.table, "p", "r")
	must.OK(t, err)
	if diff := driver.Diff(want, []client.Entity{got}); diff != "" {
		t.Errorf("(-want +got):\n%.4000s", diff)
	}
	if got.Timestamp != timestampOf(t, got.ETag) {
		t.Errorf("the Timestamp %v is not the one in the ETag %s", got.Timestamp, got.ETag)
	}
}

func crossKeys(t *testing.T, c crossing) {
	var want []client.Entity
	// These are in UTF-16's order, in which an emoji comes before U+E000.
	for _, key := range []string{" ", "%27", "'", "''", "',RowKey='", "(a)", "+&=", "..", "A", "a", "a ", "é", strings.Repeat("語", 1024), "😀", "\uE000"} {
		stored := store(t, c.writer, c.table, row(key, ""), row(key, key))
		for _, e := range stored {
			got, err := c.reader.Get(t.Context(), c.table, e.PartitionKey, e.RowKey)
			if err != nil || got.ETag != e.ETag {
				t.Errorf("get %.20q, %.20q: ETag %s, error %v", e.PartitionKey, e.RowKey, got.ETag, err)
			}
		}
		want = append(want, stored...)
	}
	want = append(store(t, c.writer, c.table, row("", "")), want...)
	got, err := driver.All(t.Context(), c.reader, c.table, client.Query{PageSize: 1})
	must.OK(t, err)
	if diff := driver.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%.4000s", diff)
	}
}

func wide(rowKey string, count int) client.Entity {
	e := row("p", rowKey)
	for i := range count {
		e.Set(fmt.Sprintf("P%03d", i), int32(i))
	}
	return e
}

// sized returns an entity of exactly so many bytes by Azure's formula.
func sized(rowKey string, size int) client.Entity {
	e := row("p", rowKey)
	const perProperty = 8 + 2*len("B00") + 4
	for left := size - 4 - 2*len("p"+rowKey); left > 0; {
		length := min(left-perProperty, 64<<10)
		e.Set(fmt.Sprintf("B%02d", len(e.Properties)), make([]byte, length))
		left -= perProperty + length
	}
	return e
}

func crossLimits(t *testing.T, c crossing) {
	want := slices.Concat(
		store(t, c.writer, c.table, sized("large", 1<<20)),
		store(t, c.writer, c.table, row("p", "named", strings.Repeat("N", 255), true)),
		store(t, c.writer, c.table, wide("wide", 252)))
	for name, test := range map[string]struct {
		entity client.Entity
		code   string
	}{
		"a byte too large":  {sized("r", 1<<20+1), "EntityTooLarge"},
		"253 properties":    {wide("r", 253), "TooManyProperties"},
		"merged too large":  {row("p", "large", "More", true), "EntityTooLarge"},
		"merged too wide":   {row("p", "wide", "More", true), "TooManyProperties"},
		"long string":       {row("p", "r", "S", strings.Repeat("😀", 16<<10)+"x"), "PropertyValueTooLarge"},
		"long binary":       {row("p", "r", "B", make([]byte, 64<<10+1)), "PropertyValueTooLarge"},
		"long name":         {row("p", "r", strings.Repeat("N", 256), true), "PropertyNameTooLong"},
		"bad name":          {row("p", "r", "1st", true), "PropertyNameInvalid"},
		"long key":          {row("p", strings.Repeat("k", 1025)), "OutOfRangeInput"},
		"forbidden in keys": {row("a#b", "r"), "OutOfRangeInput"},
		"before 1601":       {row("p", "r", "T", time.Date(1600, 12, 31, 23, 59, 59, 999999900, time.UTC)), "OutOfRangeInput"},
	} {
		expectCode(t, name, must.ErrorOf(c.writer.Write(t.Context(), c.table, driver.Op{Kind: driver.InsertOrMerge, Entity: test.entity})), test.code)
	}
	var huge []client.Entity
	for i := range 5 {
		huge = append(huge, sized(fmt.Sprint(i), 900<<10))
	}
	expectCode(t, "a batch over 4 MiB", must.ErrorOf(c.writer.Write(t.Context(), c.table, inserts(huge...)...)), "RequestBodyTooLarge")
	expectTable(t, c.reader, c.table, want...)
}

func crossETags(t *testing.T, c crossing) {
	write := func(d driver.Driver, kind driver.Kind, ifMatch client.ETag, want string, properties ...any) client.ETag {
		t.Helper()
		etag, err := d.Write(t.Context(), c.table, driver.Op{Kind: kind, Entity: row("p", "r", properties...), IfMatch: ifMatch})
		expectCode(t, fmt.Sprintf("%s if %q by %v", kind, ifMatch, d), err, want)
		return etag
	}
	conditional := []driver.Kind{driver.Replace, driver.Merge, driver.Delete}
	for _, kind := range conditional {
		write(c.writer, kind, client.AnyETag, "ResourceNotFound")
	}
	first := write(c.writer, driver.Insert, "", "", "A", int32(1), "B", int32(1))
	write(c.reader, driver.Insert, "", "EntityAlreadyExists")
	second := write(c.reader, driver.Merge, first, "", "B", "two")
	for _, kind := range conditional {
		write(c.writer, kind, first, "UpdateConditionNotSatisfied")
		write(c.writer, kind, "abc", "InvalidInput")
	}
	merged := row("p", "r", "A", int32(1), "B", "two")
	merged.ETag = second
	expectTable(t, c.writer, c.table, merged)

	replaced := row("p", "r", "C", true)
	replaced.ETag = write(c.writer, driver.Replace, second, "", "C", true)
	expectTable(t, c.reader, c.table, replaced)
	write(c.reader, driver.Delete, replaced.ETag, "")
	write(c.writer, driver.Insert, "", "")
	write(c.reader, driver.Delete, replaced.ETag, "UpdateConditionNotSatisfied")
}

func numbered(partitionKey string, count int) []client.Entity {
	entities := make([]client.Entity, count)
	for i := range entities {
		entities[i] = row(partitionKey, fmt.Sprintf("%03d", i), "N", int32(i))
	}
	return entities
}

func crossBatches(t *testing.T, c crossing) {
	want := store(t, c.writer, c.table, numbered("p", 100)...)
	for _, test := range []struct {
		entities []client.Entity
		code     string
		culprit  int
	}{
		{numbered("q", 101), "InvalidInput", 99},
		{[]client.Entity{row("p", "a"), row("p", "b"), row("p", "099")}, "EntityAlreadyExists", 2},
		{[]client.Entity{row("p", "a"), row("p", "a")}, "InvalidDuplicateRow", 1},
		{[]client.Entity{row("p", "a"), row("q", "b")}, "CommandsInBatchActOnDifferentPartitions", 1},
		{[]client.Entity{row("p", "a"), wide("b", 253)}, "TooManyProperties", 1},
	} {
		_, err := c.writer.Write(t.Context(), c.table, inserts(test.entities...)...)
		if driver.Code(err) != test.code || driver.Culprit(err) != test.culprit {
			t.Errorf("got %s at %d, want %s at %d", driver.Code(err), driver.Culprit(err), test.code, test.culprit)
		}
	}
	expectTable(t, c.reader, c.table, want...)
}

func crossPaging(t *testing.T, c crossing) {
	var want []client.Entity
	for i := range 21 {
		want = append(want, store(t, c.writer, c.table, numbered(fmt.Sprintf("p%02d", i), 50)...)...)
	}
	page, err := c.reader.Query(t.Context(), c.table, client.Query{})
	must.OK(t, err)
	if len(page.Entities) > 1000 || page.Next == "" {
		t.Errorf("the first page of 1,050 entities has %d, and the token %q", len(page.Entities), page.Next)
	}
	expectTable(t, c.reader, c.table, want...)
	expectCode(t, "a page of 1,001", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{PageSize: 1001})), "InvalidInput")
	expectCode(t, "a made-up token", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{Token: "nonsense"})), "InvalidInput")
	expectCode(t, "half a filter", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{Filter: "N eq"})), "InvalidInput")
}

func crossTables(t *testing.T, c crossing) {
	ctx := t.Context()
	want := []string{c.table, c.table + "1", c.table + "2", c.table + "3"}
	for _, name := range want[1:] {
		must.OK(t, c.writer.CreateTable(ctx, name))
	}
	expectCode(t, "the same name in capitals", c.reader.CreateTable(ctx, strings.ToUpper(c.table)), "TableAlreadyExists")
	expectCode(t, "a name with a hyphen", c.writer.CreateTable(ctx, "a-b"), "InvalidResourceName")
	must.OK(t, c.writer.DeleteTable(ctx, want[3]))
	expectCode(t, "a read of a deleted table", must.ErrorOf(c.reader.Get(ctx, want[3], "p", "r")), "TableNotFound")

	var got []string
	query := client.TableQuery{Filter: fmt.Sprintf("TableName ge '%s' and TableName lt '%[1]s{'", c.table), PageSize: 2}
	for more := true; more && len(got) <= len(want); more = query.Token != "" {
		page, err := c.reader.ListTables(ctx, query)
		must.OK(t, err)
		if len(page.Names) > query.PageSize {
			t.Errorf("a page of %d holds %q", query.PageSize, page.Names)
		}
		got, query.Token = append(got, page.Names...), page.Next
	}
	if diff := cmp.Diff(want[:3], got); diff != "" {
		t.Errorf("tables (-want +got):\n%s", diff)
	}
}
