package protocols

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
	e := driver.Row("p", "r")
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
	want := driver.Store(t, c.writer, c.table, e)
	driver.WantTable(t, c.reader, c.table, want...)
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
		stored := driver.Store(t, c.writer, c.table, driver.Row(key, ""), driver.Row(key, key))
		for _, e := range stored {
			got, err := c.reader.Get(t.Context(), c.table, e.PartitionKey, e.RowKey)
			if err != nil || got.ETag != e.ETag {
				t.Errorf("get %.20q, %.20q: ETag %s, error %v", e.PartitionKey, e.RowKey, got.ETag, err)
			}
		}
		want = append(want, stored...)
	}
	want = append(driver.Store(t, c.writer, c.table, driver.Row("", "")), want...)
	got, err := driver.All(t.Context(), c.reader, c.table, client.Query{PageSize: 1})
	must.OK(t, err)
	if diff := driver.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%.4000s", diff)
	}
}

func wide(rowKey string, count int) client.Entity {
	e := driver.Row("p", rowKey)
	for i := range count {
		e.Set(fmt.Sprintf("P%03d", i), int32(i))
	}
	return e
}

// sized returns an entity of exactly so many bytes by Azure's formula.
func sized(rowKey string, size int) client.Entity {
	e := driver.Row("p", rowKey)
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
		driver.Store(t, c.writer, c.table, sized("large", 1<<20)),
		driver.Store(t, c.writer, c.table, driver.Row("p", "named", strings.Repeat("N", 255), true)),
		driver.Store(t, c.writer, c.table, wide("wide", 252)))
	for name, test := range map[string]struct {
		entity client.Entity
		code   string
	}{
		"a byte too large":  {sized("r", 1<<20+1), "EntityTooLarge"},
		"253 properties":    {wide("r", 253), "TooManyProperties"},
		"merged too large":  {driver.Row("p", "large", "More", true), "EntityTooLarge"},
		"merged too wide":   {driver.Row("p", "wide", "More", true), "TooManyProperties"},
		"long string":       {driver.Row("p", "r", "S", strings.Repeat("😀", 16<<10)+"x"), "PropertyValueTooLarge"},
		"long binary":       {driver.Row("p", "r", "B", make([]byte, 64<<10+1)), "PropertyValueTooLarge"},
		"long name":         {driver.Row("p", "r", strings.Repeat("N", 256), true), "PropertyNameTooLong"},
		"bad name":          {driver.Row("p", "r", "1st", true), "PropertyNameInvalid"},
		"long key":          {driver.Row("p", strings.Repeat("k", 1025)), "OutOfRangeInput"},
		"forbidden in keys": {driver.Row("a#b", "r"), "OutOfRangeInput"},
		"before 1601":       {driver.Row("p", "r", "T", time.Date(1600, 12, 31, 23, 59, 59, 999999900, time.UTC)), "OutOfRangeInput"},
	} {
		driver.WantCode(t, name, must.ErrorOf(c.writer.Write(t.Context(), c.table, driver.Op{Kind: driver.InsertOrMerge, Entity: test.entity})), test.code)
	}
	var huge []client.Entity
	for i := range 5 {
		huge = append(huge, sized(fmt.Sprint(i), 900<<10))
	}
	driver.WantCode(t, "a batch over 4 MiB", must.ErrorOf(c.writer.Write(t.Context(), c.table, driver.Inserts(huge...)...)), "RequestBodyTooLarge")
	driver.WantTable(t, c.reader, c.table, want...)
}

func crossETags(t *testing.T, c crossing) {
	write := func(d driver.Driver, kind driver.Kind, ifMatch client.ETag, want string, properties ...any) client.ETag {
		t.Helper()
		etag, err := d.Write(t.Context(), c.table, driver.Op{Kind: kind, Entity: driver.Row("p", "r", properties...), IfMatch: ifMatch})
		driver.WantCode(t, fmt.Sprintf("%s if %q by %v", kind, ifMatch, d), err, want)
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
	merged := driver.Row("p", "r", "A", int32(1), "B", "two")
	merged.ETag = second
	driver.WantTable(t, c.writer, c.table, merged)

	replaced := driver.Row("p", "r", "C", true)
	replaced.ETag = write(c.writer, driver.Replace, second, "", "C", true)
	driver.WantTable(t, c.reader, c.table, replaced)
	write(c.reader, driver.Delete, replaced.ETag, "")
	write(c.writer, driver.Insert, "", "")
	write(c.reader, driver.Delete, replaced.ETag, "UpdateConditionNotSatisfied")
}

func crossBatches(t *testing.T, c crossing) {
	want := driver.Store(t, c.writer, c.table, driver.Numbered("p", 100)...)
	for _, test := range []struct {
		entities []client.Entity
		code     string
		culprit  int
	}{
		{driver.Numbered("q", 101), "InvalidInput", 99},
		{[]client.Entity{driver.Row("p", "a"), driver.Row("p", "b"), driver.Row("p", "099")}, "EntityAlreadyExists", 2},
		{[]client.Entity{driver.Row("p", "a"), driver.Row("p", "a")}, "InvalidDuplicateRow", 1},
		{[]client.Entity{driver.Row("p", "a"), driver.Row("q", "b")}, "CommandsInBatchActOnDifferentPartitions", 1},
		{[]client.Entity{driver.Row("p", "a"), wide("b", 253)}, "TooManyProperties", 1},
	} {
		_, err := c.writer.Write(t.Context(), c.table, driver.Inserts(test.entities...)...)
		if driver.Code(err) != test.code || driver.Culprit(err) != test.culprit {
			t.Errorf("got %s at %d, want %s at %d", driver.Code(err), driver.Culprit(err), test.code, test.culprit)
		}
	}
	driver.WantTable(t, c.reader, c.table, want...)
}

func crossPaging(t *testing.T, c crossing) {
	var want []client.Entity
	for i := range 21 {
		want = append(want, driver.Store(t, c.writer, c.table, driver.Numbered(fmt.Sprintf("p%02d", i), 50)...)...)
	}
	page, err := c.reader.Query(t.Context(), c.table, client.Query{})
	must.OK(t, err)
	if len(page.Entities) > 1000 || page.Next == "" {
		t.Errorf("the first page of 1,050 entities has %d, and the token %q", len(page.Entities), page.Next)
	}
	driver.WantTable(t, c.reader, c.table, want...)
	driver.WantCode(t, "a page of 1,001", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{PageSize: 1001})), "InvalidInput")
	driver.WantCode(t, "a made-up token", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{Token: "nonsense"})), "InvalidInput")
	driver.WantCode(t, "half a filter", must.ErrorOf(c.reader.Query(t.Context(), c.table, client.Query{Filter: "N eq"})), "InvalidInput")
}

func crossTables(t *testing.T, c crossing) {
	ctx := t.Context()
	want := []string{c.table, c.table + "1", c.table + "2", c.table + "3"}
	for _, name := range want[1:] {
		must.OK(t, c.writer.CreateTable(ctx, name))
	}
	driver.WantCode(t, "the same name in capitals", c.reader.CreateTable(ctx, strings.ToUpper(c.table)), "TableAlreadyExists")
	driver.WantCode(t, "a name with a hyphen", c.writer.CreateTable(ctx, "a-b"), "InvalidResourceName")
	must.OK(t, c.writer.DeleteTable(ctx, want[3]))
	driver.WantCode(t, "a read of a deleted table", must.ErrorOf(c.reader.Get(ctx, want[3], "p", "r")), "TableNotFound")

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
