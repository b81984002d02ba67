package odata

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/test/must"
)

const keyMembers = `"PartitionKey":"p","RowKey":"r"`

func extendedTypes(rule entity.Rules) (bool, error) { return rule.ExtendedTypes, nil }

func valueCases() (bodies, wants []string) {
	script := must.Get(os.ReadFile("testdata/values.txt"))
	for line := range strings.Lines(strings.ReplaceAll(string(script), `@"`, TypeSuffix+`"`)) {
		if members, want, ok := strings.Cut(strings.TrimSpace(line), " => "); ok && line[0] != '#' {
			bodies, wants = append(bodies, "{"+keyMembers+","+members+"}"), append(wants, want)
		}
	}
	return bodies, wants
}

func TestValues(t *testing.T) {
	bodies, wants := valueCases()
	for i, body := range bodies {
		var got string
		if e, err := DecodeEntity([]byte(body), extendedTypes); err != nil {
			got = string(errcode.From(err).Code)
		} else {
			answer := string((&Encoder{Level: MinimalMetadata}).Entity("T", &e))
			_, got, _ = strings.Cut(strings.TrimSuffix(answer, "}"), `"Timestamp":"1970-01-01T00:00:00Z",`)
		}
		if got != wants[i] {
			t.Errorf("%s\n got %s\nwant %s", body, got, wants[i])
		}
	}
}

func TestARoundedWholeNumberIsRefusedWithAdvice(t *testing.T) {
	_, err := DecodeProperties([]byte(`{"ID":1234567890123456789}`), noRules)
	if err == nil || !strings.Contains(err.Error(), `"ID" has 1234567890123456789`) || !strings.Contains(err.Error(), "Edm.Int64") {
		t.Errorf("got %v", err)
	}
}

func withMembers(count int, format string) []byte {
	body := []byte("{" + keyMembers)
	for i := range count {
		body = fmt.Appendf(append(body, ','), format, i)
	}
	return append(body, '}')
}

func TestWholeBodies(t *testing.T) {
	const typed = `"P%[1]d":"1","P%[1]d@odata.type":"Edm.Int64"`
	for _, c := range []struct {
		body []byte
		want errcode.Code
	}{
		{withMembers(entity.MaxProperties, typed), ""},
		{withMembers(entity.MaxProperties+1, typed), errcode.TooManyProperties},
		{withMembers(MaxMembers-2, `"P%d":null`), ""},
		{withMembers(MaxMembers-1, `"P%d":null`), errcode.TooManyProperties},
		{withMembers(1, "\"P%d\":\"\xff\""), errcode.InvalidInput},
		{withMembers(1, `"P%d":`+strings.Repeat("[", 1<<20)), errcode.InvalidInput},
		{[]byte("\ufeff {" + keyMembers + "}\n"), ""},
		{[]byte(`{"PartitionKey":"p","RowKey":null}`), errcode.PropertiesNeedValue},
		{[]byte(`{"PartitionKey":7,"RowKey":"r"}`), errcode.InvalidInput},
		{[]byte("{" + keyMembers), errcode.InvalidInput},
		{[]byte("[]"), errcode.InvalidInput},
		{nil, errcode.InvalidInput},
	} {
		if _, err := DecodeEntity(c.body, noRules); (err != nil || c.want != "") && !errcode.Is(err, c.want) {
			t.Errorf("%.80q of %d bytes: got %v, want %q", c.body, len(c.body), err, c.want)
		}
	}
}

// FuzzEntity checks that whatever is accepted comes back the same from its own answer.
func FuzzEntity(f *testing.F) {
	bodies, _ := valueCases()
	for _, body := range bodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		first, err := DecodeEntity(body, extendedTypes)
		if errcode.Is(err, errcode.InternalError) {
			t.Fatal(err)
		}
		if err != nil || first.Check() != nil {
			return
		}
		for _, level := range []Level{MinimalMetadata, FullMetadata} {
			answer := (&Encoder{Level: level}).Entity("T", &first)
			second, err := DecodeEntity(answer, extendedTypes)
			if err != nil || !json.Valid(answer) {
				t.Fatalf("%s cannot be read: %v", answer, err)
			}
			if first.PartitionKey != second.PartitionKey || first.RowKey != second.RowKey || !slices.Equal(first.Properties, second.Properties) {
				t.Fatalf("%v came back as %v", first, second)
			}
		}
	})
}

var typicalBody = withMembers(5, `"S%[1]d":"`+strings.Repeat("x", 160)+`","N%[1]d@odata.type":"Edm.Int64","N%[1]d":"1099511627776"`)

func BenchmarkDecodeEntity(b *testing.B) {
	b.SetBytes(int64(len(typicalBody)))
	for b.Loop() {
		if _, err := DecodeEntity(typicalBody, noRules); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncodePage(b *testing.B) {
	e := must.Get(DecodeEntity(typicalBody, noRules))
	page, encoder := slices.Repeat([]entity.Entity{e}, 1000), Encoder{Level: MinimalMetadata}
	for b.Loop() {
		size := 0
		_ = encoder.StreamEntities("T", page, func(piece []byte, _ bool) error { size += len(piece); return nil })
		b.SetBytes(int64(size))
	}
}

func TestAnAnnotationInAnotherCaseCountsOnlyWhereCaseIsIgnored(t *testing.T) {
	for ignored, want := range map[bool]entity.Value{true: entity.Int64(5), false: entity.String("5")} {
		got, err := DecodeProperties([]byte(`{"Big":"5","big@odata.type":"Edm.Int64"}`), func(entity.Rules) (bool, error) { return ignored, nil })
		if err != nil || got[0].Value != want {
			t.Errorf("ignoring case is %v, and it reads as %v and %v", ignored, got, err)
		}
	}
}
