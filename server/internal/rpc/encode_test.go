package rpc

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/entity"
	"trestle/proto/tablepb"
)

// randomProperty returns one value in both forms. Lengths lie around those at which a varint grows.
func randomProperty(r *rand.Rand) (entity.Property, *tablepb.Property) {
	text := strings.Repeat("x", []int{0, 100, 16_350}[r.IntN(3)]+r.IntN(2)*r.IntN(40))
	number := int64(r.Uint64()) >> r.IntN(65)
	ticks := entity.MinTicks + entity.Ticks(r.Int64N(int64(entity.MaxTicks-entity.MinTicks+1)))
	double := []float64{0, math.NaN(), math.Inf(-1), r.NormFloat64()}[r.IntN(4)]
	id := [16]byte{byte(number), 15: 1}
	decimal, _ := entity.ParseDecimal("-12.50")
	offset, _ := entity.ParseDateTimeOffset("2024-05-17T09:30:00.1200-03:30")
	choices := []struct {
		value entity.Value
		want  *tablepb.Property
	}{
		{entity.String(text), &tablepb.Property{Value: &tablepb.Property_StringValue{StringValue: text}}},
		{entity.Boolean(number > 0), &tablepb.Property{Value: &tablepb.Property_BoolValue{BoolValue: number > 0}}},
		{entity.Int32(int32(number)), &tablepb.Property{Value: &tablepb.Property_Int32Value{Int32Value: int32(number)}}},
		{entity.Int64(number), &tablepb.Property{Value: &tablepb.Property_Int64Value{Int64Value: number}}},
		{entity.Double(double), &tablepb.Property{Value: &tablepb.Property_DoubleValue{DoubleValue: double}}},
		{entity.DateTime(ticks), &tablepb.Property{Value: &tablepb.Property_DatetimeValue{DatetimeValue: timestamppb.New(ticks.Time())}}},
		{entity.GUID(id), &tablepb.Property{Value: &tablepb.Property_GuidValue{GuidValue: id[:]}}},
		{entity.Binary([]byte(text)), &tablepb.Property{Value: &tablepb.Property_BinaryValue{BinaryValue: []byte(text)}}},
		{entity.Single(float32(double)), &tablepb.Property{Value: &tablepb.Property_SingleValue{SingleValue: float32(double)}}},
		{decimal, &tablepb.Property{Value: &tablepb.Property_DecimalValue{DecimalValue: "-12.50"}}},
		{offset, &tablepb.Property{Value: &tablepb.Property_DatetimeOffsetValue{DatetimeOffsetValue: "2024-05-17T09:30:00.12-03:30"}}},
	}
	chosen := choices[r.IntN(len(choices))]
	chosen.want.Name = strings.Repeat("é", 1+r.IntN(70))
	return entity.Property{Name: chosen.want.Name, Value: chosen.value}, chosen.want
}

func TestEncodedEntitiesAreWhatTheProtoFileSays(t *testing.T) {
	r, types := rand.New(rand.NewPCG(1, 2)), map[entity.Type]bool{}
	for round := range 300 {
		want, entities := &tablepb.QueryResponse{NextPageToken: strings.Repeat("t", r.IntN(3))}, make([]entity.Entity, r.IntN(4))
		for i := range entities {
			e := &entities[i]
			e.PartitionKey, e.RowKey, e.Timestamp = strings.Repeat("p", r.IntN(3)), strings.Repeat("r", r.IntN(200)), entity.Ticks(r.Int64N(1<<55))
			generated := &tablepb.Entity{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Timestamp: timestamppb.New(e.Timestamp.Time()), Etag: e.Timestamp.ETag()}
			e.Rules.IgnoreCase, generated.IgnorePropertyCase = i == 1, i == 1
			for range r.IntN(6) {
				own, theirs := randomProperty(r)
				e.Properties, generated.Properties, types[own.Value.Type()] = append(e.Properties, own), append(generated.Properties, theirs), true
			}
			want.Entities = append(want.Entities, generated)
		}
		expectOnTheWire(t, round, withEntities(&tablepb.QueryResponse{NextPageToken: want.NextPageToken}, tablepb.TagEntity, entities...), want)
		if len(entities) > 0 {
			expectOnTheWire(t, round, withEntities(&tablepb.GetEntityResponse{}, tablepb.TagEntity, entities[0]), &tablepb.GetEntityResponse{Entity: want.Entities[0]})
		}
	}
	if all := (&tablepb.Property{}).ProtoReflect().Descriptor().Oneofs().ByName("value").Fields().Len(); len(types) != all {
		t.Errorf("%d types were tried, but a Property has %d", len(types), all)
	}
}

func expectOnTheWire(t *testing.T, round int, response tablepb.Encodable, want proto.Message) {
	t.Helper()
	got := want.ProtoReflect().New().Interface()
	data, err := response.MarshalVT()
	if err == nil {
		err = proto.Unmarshal(data, got)
	}
	if err != nil || !proto.Equal(got, want) {
		t.Fatalf("round %d: got %.500v, %v; want %.500v", round, got, err, want)
	}
}

func BenchmarkEncodePage(b *testing.B) {
	entities := make([]entity.Entity, 1000)
	for i := range entities {
		entities[i] = entity.Entity{PartitionKey: "p000001", RowKey: "r000000001", Timestamp: 17e15 + 1, Properties: []entity.Property{
			{Name: "Bucket", Value: entity.Int32(7)}, {Name: "Label", Value: entity.String("amber")}, {Name: "Payload", Value: entity.Binary(make([]byte, 900))},
		}}
	}
	b.ReportAllocs()
	for b.Loop() {
		withEntities(&tablepb.QueryResponse{}, tablepb.TagEntity, entities...)
	}
}
