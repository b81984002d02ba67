package client_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/test/must"
)

// asText tells offsets and trailing zeros apart.
var asText = cmp.Options{cmp.Transformer("Decimal", client.Decimal.String), cmp.Transformer("DateTimeOffset", client.DateTimeOffset.String)}

func at(hour, offsetMinutes int) client.DateTimeOffset {
	return client.DateTimeOffset{Time: time.Date(2024, 5, 17, hour, 0, 0, 100, time.FixedZone("", 60*offsetMinutes))}
}

func TestADecimalIsReadAsTheServerReadsIt(t *testing.T) {
	nines := strings.Repeat("9", client.MaxDecimalDigits)
	for _, sign := range []string{"", "-", "+", "+-", "-+"} {
		for _, digits := range []string{"", "0", "00", "0.00", "007.50", "10", "1.", ".5", "1.2.3", "1e3", "1 1", "٣", nines, "0" + nines, "0." + nines, nines + ".0"} {
			got, err := client.ParseDecimal(sign + digits)
			if want, ok := entity.ParseDecimal(sign + digits); ok != (err == nil) || ok && got.String() != want.Text() {
				t.Errorf("%q gave %v and %v, but the server has %q", sign+digits, got, err, want.Text())
			}
		}
	}
	made := []client.Decimal{{}, client.NewDecimal(0, 2), client.NewDecimal(-5, 3), client.NewDecimal(math.MinInt64, 38), client.NewDecimal(1250, 2)}
	encoded, err := json.Marshal(made)
	must.OK(t, err)
	must.Equal(t, string(encoded), `["0","0.00","-0.005","-0.00000000000000000009223372036854775808","12.50"]`)
	var decoded []client.Decimal
	must.OK(t, json.Unmarshal(encoded, &decoded))
	must.Equal(t, decoded, made, cmpopts.EquateComparable(client.Decimal{}))
	must.Equal(t, []int{made[0].Compare(made[1]), made[2].Compare(made[3]), made[4].Compare(client.NewDecimal(9, 0))}, []int{0, -1, 1})
}

func TestOnlyATableWithExtendedTypesTakesThem(t *testing.T) {
	table, plain, ctx := tableWith(t, extendedTypes), emptyTable(t), t.Context()
	longest, err := client.ParseDecimal("-1234567890123456789.0123456789012345670")
	must.OK(t, err)
	for _, value := range []any{float32(0.1), float32(math.Inf(-1)), float32(math.NaN()), client.Decimal{}, longest, at(9, -210), at(9, 0), at(23, 840)} {
		e := entityWith("p", "r", "V", value)
		must.OK(t, must.ErrorOf(table.InsertOrReplace(ctx, e)))
		got, err := table.Get(ctx, "p", "r")
		must.OK(t, err)
		must.Equal(t, got.Properties, e.Properties, asText, cmpopts.EquateNaNs())
		expectFailure(t, must.ErrorOf(plain.Insert(ctx, e)), client.ErrInvalid, "extended types")
	}
	for want, value := range map[string]time.Time{
		"not whole minutes": time.Now().In(time.FixedZone("", 3601)), "14 hours": at(9, 841).Time, "1601 to 9999": {},
		`has "10000-`: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		expectFailure(t, must.ErrorOf(table.Insert(ctx, entityWith("p", "new", "V", client.DateTimeOffset{Time: value}))), client.ErrInvalid, want)
	}
	size, err := entityWith("", "", "A", float32(0), "B", longest, "C", at(9, 0)).Size()
	must.OK(t, err)
	must.Equal(t, size, 4+3*(8+2)+4+16+10)
}

type money client.Decimal

type reading struct {
	keys
	Level float32
	Price client.Decimal
	Tax   *money
	Taken client.DateTimeOffset
	Loose any
}

func TestStructsAndFiltersHaveTheExtendedTypes(t *testing.T) {
	table, ctx := tableWith(t, extendedTypes), t.Context()
	readings, err := client.NewTyped[reading](table)
	must.OK(t, err)
	want := []reading{
		{keys{"p", "a"}, 0.1, client.NewDecimal(1050, 2), new(money(client.NewDecimal(21, 1))), at(9, 120), float32(2)},
		{keys{"p", "b"}, 20.1, client.NewDecimal(1, 1), nil, at(8, 0), at(1, -60)},
		{keys: keys{"p", "c"}},
	}
	for _, r := range want {
		must.OK(t, must.ErrorOf(readings.Insert(ctx, r)))
	}
	got, err := readings.Where().Collect(ctx)
	must.OK(t, err)
	must.Equal(t, got, want, asText, cmp.AllowUnexported(reading{}), cmpopts.EquateComparable(money{}))

	for want, filters := range map[string][]client.Filter{
		"a": {
			client.Eq("Level", 0.1), client.Eq("Level", float32(0.1)), client.Eq("Price", 10.5), client.Gt("Price", 10), client.Eq("Tax", client.NewDecimal(210, 2)),
			client.Eq("Taken", at(7, 0)), client.Lt("Taken", at(8, 0).Time), client.Eq("Loose", client.NewDecimal(2, 0)),
		},
		"b":   {client.Gt("Level", 20), client.Gt("Level", client.NewDecimal(2005, 2)), client.Eq("Price", 0.1), client.Gt("Taken", at(9, 120))},
		"abc": {client.Gt("Timestamp", at(0, 60))},
	} {
		for _, filter := range filters {
			found, err := readings.Where(filter).Collect(ctx)
			must.OK(t, err)
			rows := ""
			for _, r := range found {
				rows += r.RowKey
			}
			if rows != want {
				t.Errorf("%v found %q, want %q", filter, rows, want)
			}
		}
	}
	expectFailure(t, must.ErrorOf(readings.Where(client.Eq("Price", "1")).Collect(ctx)), client.ErrInvalid, "is stored as client.Decimal")

	var r reading
	must.OK(t, client.Unmarshal(entityWith("p", "r", "Price", int32(7)), &r))
	must.Equal(t, r.Price.String(), "7")
	for _, e := range []client.Entity{entityWith("p", "r", "Price", 0.1), entityWith("p", "r", "Level", client.NewDecimal(1, 1)), entityWith("p", "r", "Taken", time.Now())} {
		expectFailure(t, client.Unmarshal(e, &r), client.ErrMapping, e.Properties[0].Name)
	}
}

func TestAStructFindsItsPropertiesInAnyCaseWhereTheTableDoes(t *testing.T) {
	type pet struct {
		_ struct{} `trestle:"Kind=pet"`
		keys
		Name   string
		Age    int32
		Others []client.Property
	}
	table, ctx := tableWith(t, client.TableOptions{IgnorePropertyCase: true}), t.Context()
	fill(t, table, entityWith("p", "r", "KIND", "pet", "name", "Tom", "AGE", int32(3), "colour", "grey"))
	pets, err := client.NewTyped[pet](table)
	must.OK(t, err)
	tom, err := pets.Where(client.Eq("Name", "Tom")).First(ctx)
	must.OK(t, err)
	must.Equal(t, fmt.Sprintf("%s %d %v", tom.Name, tom.Age, tom.Others), "Tom 3 [{colour grey}]")

	must.OK(t, must.ErrorOf(pets.Update(ctx, "p", "r", func(p *pet) error {
		p.Age, p.Name = p.Age+1, "Tim"
		return nil
	})))
	stored, err := table.Get(ctx, "p", "r")
	must.OK(t, err)
	must.Equal(t, fmt.Sprint(stored.Properties, stored.Get("Colour")), "[{AGE 4} {KIND pet} {colour grey} {name Tim}]grey")
	must.OK(t, table.CreateIndex(ctx, "rowkey", nil))
	expectFailure(t, must.ErrorOf(table.CountExpiring(ctx, client.Expiry{Property: "timestamp"})), client.ErrInvalid, "other than")
}
