package entity

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"testing"
)

func must(value Value, ok bool) Value {
	if !ok {
		panic("the value was refused")
	}
	return value
}

func TestSortKeysRiseWithValues(t *testing.T) {
	decimal := func(text string) Value { return must(ParseDecimal(text)) }
	long := strings.Repeat("x", MaxSortedBytes-1)
	// The values of one group share a key.
	groups := [][]Value{
		{Boolean(false)}, {Boolean(true)},
		{Double(math.Inf(-1))}, {Double(-math.MaxFloat64)}, {Int64(math.MinInt64)}, {Int64(math.MinInt64 + 1)},
		{Int32(-100), decimal("-100.0")}, {decimal("-12.5"), Single(-12.5)}, {Int32(-12)}, {Double(-5e-324)},
		{Int32(0), Double(math.Copysign(0, -1)), decimal("-0.00")},
		{Double(5e-324)}, {Double(0.1), decimal("0.10")}, {Single(0.1)}, {Int32(1), Int64(1), Double(1), Single(1), decimal("+001")},
		{decimal("1.0000000000000000000000000000000000001")}, {Int32(9)}, {Int32(10)}, {Int32(1 << 30), Single(1 << 30)},
		{Int64(1 << 53)}, {Int64(1<<53 + 1)}, {Double(math.MaxFloat64)}, {Double(math.Inf(1))}, {Double(math.NaN())},
		{DateTime(MinTicks)}, {DateTime(-1)}, {DateTime(0), must(ParseDateTimeOffset("1970-01-01T02:00+02:00"))}, {DateTime(MaxTicks)},
		{String("")}, {String("\x00")}, {String("\x00\x00")}, {String("\x01")}, {String(long)},
		{String(long + "\x00"), String(long + "\x00z")}, {String(long + "a"), String(long + "ab")}, {String("😀")}, {String("\uffff")},
		{GUID([16]byte{})}, {GUID([16]byte{0xff})},
		{Binary(nil)}, {Binary([]byte{0})}, {Binary([]byte{0, 0xff})}, {Binary([]byte{1})}, {Binary([]byte{0xff, 0xff})},
	}
	var before []byte
	for i, group := range groups {
		key := group[0].AppendSortKey(nil)
		if bytes.Compare(before, key) >= 0 || i > 0 && bytes.HasPrefix(key, before) || !group[0].SortClass().Contains(key) {
			t.Errorf("group %d has the key %.40x, after %.40x", i, key, before)
		}
		for length, entry := 0, append(bytes.Clone(key), 0, 1, 0xfe, 0, 1); length <= len(entry); length++ {
			if got := SortKeyLength(entry[:length]); got != min(length, len(key)) || key[0] >= NoSortKey {
				t.Errorf("%d bytes that start with the key of group %d have a key of %d", length, i, got)
			}
		}
		for j, value := range group {
			if !bytes.Equal(value.AppendSortKey(nil), key) {
				t.Errorf("value %d of group %d has a key of its own", j, i)
			}
		}
		before = key
	}
}

func TestTheFormsOfSortKeysAndExtendedTypesArePermanent(t *testing.T) {
	for _, c := range []struct {
		value       Value
		key, stored string
	}{
		{Single(1.5), "238001313501", "0901500980808080808080f87f"},
		{must(ParseDecimal("-12.50")), "217ffdcecdcafe", "0a0150062d31322e3530"},
		{must(ParseDateTimeOffset("1970-01-01T00:00:01-00:30")), "3080000004317aca80", "0b01500a00000004317aca80ffe2"},
		{String("a\x00"), "406100ff0001", "010150026100"},
	} {
		key, stored := hex.EncodeToString(c.value.AppendSortKey(nil)), hex.EncodeToString(EncodeProperties([]Property{{"P", c.value}}))
		if key != c.key || stored != c.stored {
			t.Errorf("%v has the key %s and is stored as %s", c.value.Type(), key, stored)
		}
	}
}

func TestDecimalsAndOffsetsAreExactOrRefused(t *testing.T) {
	for text, want := range map[string]string{
		"1.50": "1.50", "+007": "7", "-0.0": "0.0", "-0.10": "-0.10", strings.Repeat("9", 38): strings.Repeat("9", 38),
		strings.Repeat("9", 39): "", "1e3": "", ".5": "", "5.": "", "": "", "-": "", "1,5": "", "--1": "", "1.2.3": "", "1x2": "",
	} {
		if got, ok := ParseDecimal(text); got.Text() != want || ok != (want != "") {
			t.Errorf("%q reads as %q and %v", text, got.Text(), ok)
		}
	}
	for text, ok := range map[string]bool{
		"2024-05-17T09:30:00.1234567+05:45": true, "2024-05-17T09:30:00-14:00": true, "2024-05-17T09:30:00Z": true,
		"2024-05-17T09:30:00": false, "2024-05-17T09:30:00+14:01": false, "1601-01-01T00:00:00+01:00": false,
	} {
		if got, read := ParseDateTimeOffset(text); read != ok || ok && got.OffsetTime().Format("2006-01-02T15:04:05.9999999Z07:00") != text {
			t.Errorf("%q was read: %v", text, read)
		}
	}
}

func TestMalformedStoredValuesAreRefused(t *testing.T) {
	for _, value := range []Value{{typ: TypeDateTimeOffset, bytes: "x"}, {typ: TypeDateTimeOffset, bytes: "xxxxxxxxxx"}, {typ: TypeDecimal, bytes: "1e3"}, {typ: TypeGUID}} {
		if e := (Entity{Properties: []Property{{"P", value}}}); e.Check() == nil {
			t.Errorf("%#v was taken", value)
		}
	}
}
