package client

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/tablepb"
	"trestle/test/must"
)

// newerFields are one of each wire type, with a number that no message has yet.
var newerFields = []byte("\xa0\x06\x01" + "\xa1\x0612345678" + "\xa2\x06\x02ab" + "\xa5\x061234")

func randomEntity(r *rand.Rand) Entity {
	text := func() string { return strings.Repeat("é", r.IntN(3)*r.IntN(2)*50) }
	when := func() time.Time { return time.Unix(r.Int64N(2e10)-1e10, r.Int64N(2)*r.Int64N(1e9)).UTC() }
	e := Entity{PartitionKey: text(), RowKey: text(), Timestamp: when(), ETag: ETag(text()), IgnoreCase: r.IntN(2) == 0}
	for range r.IntN(20) {
		n := int64(r.Uint64()) >> r.IntN(65)
		values := []any{
			text(), n > 0, int32(n), n, r.NormFloat64(), math.NaN(), when(), GUID{byte(n), 15: 1}, []byte(text()),
			float32(r.NormFloat64()), NewDecimal(n, r.IntN(30)), DateTimeOffset{when().In(time.FixedZone("", 60*(r.IntN(1681)-840)))},
		}
		e.Properties = append(e.Properties, Property{text(), values[r.IntN(len(values))]})
	}
	return e
}

// generatedForm encodes a page as a newer server might, with the generated code.
func generatedForm(t testing.TB, page Page) []byte {
	response := &tablepb.QueryResponse{NextPageToken: page.Next}
	response.ProtoReflect().SetUnknown(newerFields)
	for _, e := range page.Entities {
		encoded, err := encodeEntity(e)
		if err != nil {
			t.Fatal(err)
		}
		encoded.Timestamp, encoded.Etag, encoded.IgnorePropertyCase = timestamppb.New(e.Timestamp), string(e.ETag), e.IgnoreCase
		encoded.ProtoReflect().SetUnknown(newerFields)
		response.Entities = append(response.Entities, encoded)
	}
	data, err := proto.Marshal(response)
	must.OK(t, err)
	return data
}

var asText = cmp.Options{cmp.Transformer("Decimal", Decimal.String), cmp.Transformer("DateTimeOffset", DateTimeOffset.String)}

func TestDecodingUndoesTheGeneratedCode(t *testing.T) {
	r, types := rand.New(rand.NewPCG(1, 2)), map[reflect.Type]bool{}
	for round := range 200 {
		want := Page{Entities: make([]Entity, r.IntN(4)), Next: strings.Repeat("t", r.IntN(3))}
		for i := range want.Entities {
			want.Entities[i] = randomEntity(r)
			for _, p := range want.Entities[i].Properties {
				types[reflect.TypeOf(p.Value)] = true
			}
		}
		data := generatedForm(t, want)
		cut := bytes.Clone(data[:r.IntN(len(data))])
		if own, generated := new(entityReply).UnmarshalVT(cut), proto.Unmarshal(cut, &tablepb.QueryResponse{}); (own == nil) != (generated == nil) {
			t.Fatalf("round %d: a part of the response gave %v, but %v with the generated code", round, own, generated)
		}

		var got entityReply
		err := got.UnmarshalVT(data)
		clear(data) // gRPC uses the buffer again.
		if diff := cmp.Diff(want, got.Page, cmpopts.EquateNaNs(), asText); err != nil || got.unreadable != nil || diff != "" {
			t.Fatalf("round %d: %v, %v\n%s", round, err, got.unreadable, diff)
		}
	}
	if all := (&tablepb.Property{}).ProtoReflect().Descriptor().Oneofs().ByName("value").Fields().Len(); len(types) != all {
		t.Errorf("%d types were tried, but a Property has %d", len(types), all)
	}
}

func TestAValueOfANewerTypeFailsTheRead(t *testing.T) {
	newer := &tablepb.Property{Name: "Price"}
	newer.ProtoReflect().SetUnknown(newerFields)
	s := (&stub{pages: map[string]*tablepb.QueryResponse{"": {Entities: []*tablepb.Entity{{Properties: []*tablepb.Property{newer}}}}}}).start(t)
	_, err := connect(t, []string{s.address}, WithRetryTime(time.Minute)).Table("things").QueryPage(t.Context(), Query{})
	if err == nil || !strings.Contains(err.Error(), `"Price"`) {
		t.Errorf("error = %v, want it to name the property", err)
	}
	s.expectCalls(t, 1)
}

func BenchmarkDecodePage(b *testing.B) {
	page := Page{Entities: make([]Entity, MaxPageSize)}
	for i := range page.Entities {
		page.Entities[i] = Entity{PartitionKey: "p000001", RowKey: "r000000001", Properties: []Property{
			{"Bucket", int32(7)}, {"Label", "amber"}, {"Payload", make([]byte, 900)},
		}}
	}
	data := generatedForm(b, page)
	b.ReportAllocs()
	for b.Loop() {
		if err := new(entityReply).UnmarshalVT(data); err != nil {
			b.Fatal(err)
		}
	}
}
