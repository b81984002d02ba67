package filter

import (
	"math"
	"testing"

	"trestle/proto/entity"
)

func TestMatchUnderATablesOwnRules(t *testing.T) {
	rules := entity.Rules{ExtendedTypes: true, IgnoreCase: true}
	price, _ := entity.ParseDecimal("12345678901234567890.10")
	at, _ := entity.ParseDateTimeOffset("2024-05-17T09:30:00+02:00")
	row := stored(entity.Entity{PartitionKey: "p", Properties: []entity.Property{
		{Name: "Price", Value: price}, {Name: "Größe", Value: entity.Single(0.1)}, {Name: "At", Value: at},
		{Name: "Odd", Value: entity.Single(float32(math.NaN()))}, {Name: "Count", Value: entity.Int64(2)},
	}})
	row.Rules = rules
	for text, want := range map[string]bool{
		"price eq 12345678901234567890.1m":                true,
		"PRICE gt 12345678901234567890.09999999m":         true,
		"Price eq 12345678901234567890.11m":               false,
		"Price gt 5 and Price gt 5L and Price lt 1e20":    true,
		"Price eq '12345678901234567890.10'":              false,
		"GRÖßE eq 0.1f":                                   true,
		"Größe gt 0.1":                                    true,
		"Count eq 2.00m":                                  true,
		"Odd ne 1f":                                       true,
		"Odd gt 1f or Odd le 1f":                          false,
		"At eq datetime'2024-05-17T07:30:00Z'":            true,
		"At eq datetimeoffset'2024-05-17T02:30:00-05:00'": true,
		"At gt datetimeoffset'2024-05-17T08:30:00Z'":      false,
		"partitionkey eq 'p' and startswith(ROWKEY,'')":   true,
	} {
		if f, err := ParseFor(text, rules); err != nil || f.Match(row) != want {
			t.Errorf("%s: want %v; the error is %v", text, want, err)
		}
	}
	if f, _ := ParseFor("partitionKey eq 'p'", rules); !f.Bounds().OnePartition() {
		t.Error("a key in another case is no bound")
	}
}
