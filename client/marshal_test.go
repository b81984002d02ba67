package client_test

import (
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"trestle/client"
	"trestle/test/must"
)

type keys struct{ PartitionKey, RowKey string }

type (
	colour   string
	deadline time.Time
	// tags is stored as one string.
	tags []string
)

func (t tags) MarshalProperty() (any, error) {
	if len(t) == 0 {
		return nil, nil
	}
	return strings.Join(t, " "), nil
}

func (t *tags) UnmarshalProperty(value any) error {
	text, ok := value.(string)
	if !ok {
		return errors.New("tags are text")
	}
	*t = strings.Fields(text)
	return nil
}

type Audit struct {
	By   string
	Name string // The outer struct hides this one.
}

type everything struct {
	keys
	*Audit
	Changed time.Time `trestle:"Timestamp"`
	Version client.ETag
	Name    string
	Colour  colour `trestle:"Color"`
	Done    bool
	Small   uint16
	Count   int
	Large   uint64
	Wait    time.Duration
	Ratio   float32
	When    time.Time
	Due     deadline
	ID      uuid.UUID
	Data    []byte
	Address netip.Addr
	Tags    tags
	Maybe   *int32
	Loose   any
	Note    string `trestle:",omitempty"`
	Cache   func() `trestle:"-"`
	Others  []client.Property
}

func TestAStructComesBackFromTheServerAsItWent(t *testing.T) {
	table, when, id := tableWith(t, extendedTypes), time.Date(2024, 5, 17, 9, 30, 0, 123_456_700, time.UTC), uuid.UUID{1, 15: 2}
	for _, test := range []struct {
		value everything
		want  client.Entity
	}{
		{
			everything{
				keys: keys{"p", "full"}, Audit: &Audit{By: "ada"}, Name: "n", Colour: "red", Done: true, Small: 65535, Count: -1,
				Large: math.MaxInt64, Wait: time.Second, Ratio: 0.1, When: when, Due: deadline(when), ID: id, Data: []byte{},
				Address: netip.MustParseAddr("::1"), Tags: tags{"a", "b"}, Maybe: new(int32), Loose: 1.5, Note: "x",
				Others: []client.Property{{Name: "Extra", Value: true}},
			},
			entityWith("p", "full", "By", "ada", "Name", "n", "Color", "red", "Done", true, "Small", int32(65535), "Count", int64(-1),
				"Large", int64(math.MaxInt64), "Wait", int64(1e9), "Ratio", float32(0.1), "When", when, "Due", when,
				"ID", client.GUID(id), "Data", []byte{}, "Address", "::1", "Tags", "a b", "Maybe", int32(0), "Loose", 1.5, "Note", "x", "Extra", true),
		},
		{
			everything{keys: keys{"p", "zero"}},
			entityWith("p", "zero", "Name", "", "Color", "", "Done", false, "Small", int32(0), "Count", int64(0), "Large", int64(0),
				"Wait", int64(0), "Ratio", float32(0), "ID", client.GUID{}, "Address", ""),
		},
	} {
		e, err := client.Marshal(test.value)
		must.OK(t, err)
		version, err := table.Insert(t.Context(), e)
		must.OK(t, err)
		stored, err := table.Get(t.Context(), e.PartitionKey, e.RowKey)
		must.OK(t, err)
		must.Equal(t, stored, test.want, cmpopts.IgnoreFields(client.Entity{}, "Timestamp", "ETag"))

		// What the struct held before must not show through.
		got := everything{Maybe: new(int32(7)), Note: "old", Tags: tags{"old"}, Others: []client.Property{{}}}
		must.OK(t, client.Unmarshal(stored, &got))
		if test.value.Changed, test.value.Version = version.Timestamp, version.ETag; !reflect.DeepEqual(got, test.value) {
			t.Errorf("got %+v\nwant %+v", got, test.value)
		}
	}
}

// readInto reads a value into a field of the given type.
func readInto(typ reflect.Type, value any) (reflect.Value, error) {
	into := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Amount", Type: typ}}))
	err := client.Unmarshal(entityWith("p", "r", "Amount", value), into.Interface())
	return into.Elem().Field(0), err
}

func exactly(v reflect.Value) *big.Float {
	switch {
	case v.CanInt():
		return new(big.Float).SetInt64(v.Int())
	case v.CanUint():
		return new(big.Float).SetUint64(v.Uint())
	default:
		return big.NewFloat(v.Float())
	}
}

func holds(field reflect.Value, number *big.Float) bool {
	signed, signedAccuracy := number.Int64()
	unsigned, unsignedAccuracy := number.Uint64()
	_, singleAccuracy := number.Float32()
	_, doubleAccuracy := number.Float64()
	switch {
	case field.CanInt():
		return number.IsInt() && signedAccuracy == big.Exact && !field.OverflowInt(signed)
	case field.CanUint():
		return number.IsInt() && unsignedAccuracy == big.Exact && !field.OverflowUint(unsigned)
	case field.Kind() == reflect.Float32:
		return singleAccuracy == big.Exact
	default:
		return doubleAccuracy == big.Exact
	}
}

func TestANumberIsReadIfAndOnlyIfItsFieldHoldsItExactly(t *testing.T) {
	values := []any{0.5, 0.1, 1e300, math.Inf(1), math.Inf(-1), math.SmallestNonzeroFloat64, 0x1p64}
	for shift := range 64 {
		for _, n := range []int64{1<<shift - 1, 1 << shift, 1<<shift + 1} {
			values = append(values, n, -n, int32(n), int32(-n), float64(n), -float64(n), float32(n))
		}
	}
	for _, zero := range []any{int8(0), int16(0), int32(0), int64(0), 0, uint8(0), uint16(0), uint32(0), uint64(0), uint(0), float32(0), 0.0} {
		for _, value := range values {
			got, err := readInto(reflect.TypeOf(zero), value)
			if want := exactly(reflect.ValueOf(value)); !holds(got, want) {
				expectFailure(t, err, client.ErrMapping, "Amount")
			} else if err != nil || exactly(got).Cmp(want) != 0 {
				t.Errorf("%T(%[1]v) into %T gave %v, %v", value, zero, got, err)
			}
		}
		got, err := readInto(reflect.TypeOf(zero), math.NaN())
		if kept := err == nil && got.CanFloat() && math.IsNaN(got.Float()); kept != got.CanFloat() || (err == nil) != kept {
			t.Errorf("NaN into %T gave %v, %v", zero, got, err)
		}
	}
}

func TestAValueOfAnotherTypeIsNotRead(t *testing.T) {
	for _, test := range [][2]any{
		{"", int32(65)}, {"", []byte("a")}, {[]byte{}, "a"}, {0, "1"}, {false, int32(1)}, {time.Time{}, "2024-05-17"},
		{uuid.UUID{}, make([]byte, 16)}, {new(string), true}, {netip.Addr{}, "no address"}, {netip.Addr{}, true}, {tags{}, true},
	} {
		expectFailure(t, must.ErrorOf(readInto(reflect.TypeOf(test[0]), test[1])), client.ErrMapping, `entity ("p", "r"): field struct.Amount`)
	}
}

type with[V any] struct {
	keys
	Amount V
}

type Loop struct{ *Loop }

type writeOnly string

func (writeOnly) MarshalProperty() (any, error) { return "", nil }

func TestWhatCannotBeMappedIsRefusedByName(t *testing.T) {
	for mention, value := range map[string]any{
		"Amount: int64 cannot hold 9223372036854775808": with[uint64]{Amount: 1 << 63},
		"Amount: it is not valid UTF-8":                 with[string]{Amount: "\xff"},
		"Amount: the year 1600":                         with[time.Time]{Amount: time.Date(1600, 12, 31, 0, 0, 0, 0, time.UTC)},
		"Amount: the year 1 ":                           with[*time.Time]{Amount: &time.Time{}},
		"Amount: a []int cannot be stored":              with[[]int]{},
		"Amount: a client_test.writeOnly cannot":        with[writeOnly]{},
		"Amount: a complex128 cannot be stored":         with[any]{Amount: 1i},
		`Amount: it holds "RowKey"`:                     with[[]client.Property]{Amount: []client.Property{{Name: "RowKey"}}},
		"needs fields for the PartitionKey":             struct{ RowKey string }{},
		"the RowKey must be stored as a string":         struct{ RowKey int }{},
		"the RowKey must be a string, not <nil>":        struct{ PartitionKey, RowKey *string }{PartitionKey: new("")},
		"the Timestamp must be a time.Time":             struct{ Timestamp string }{},
		"give it the type client.ETag":                  struct{ ETag string }{},
		"A and struct.B both hold <ETag>":               struct{ A, B client.ETag }{},
		"struct.keys: it is not exported":               struct{ *keys }{},
		"embeds itself":                                 Loop{},
		"int is not a struct":                           1,
		"is nil":                                        (*keys)(nil),
		`"omitEmpty" is unknown`: struct {
			A int `trestle:",omitEmpty"`
		}{},
		`"first name" cannot have ' '`: struct {
			A int `trestle:"first name"`
		}{},
		"must give a property and the kind": struct {
			_ struct{} `trestle:"order"`
		}{},
		"Kind marks the struct's kind": struct {
			_    struct{} `trestle:"Kind=order"`
			Kind string
		}{},
	} {
		expectFailure(t, must.ErrorOf(client.Marshal(value)), client.ErrMapping, mention)
	}
	expectFailure(t, client.Unmarshal(client.Entity{}, keys{}), client.ErrMapping, "needs a pointer")
}
