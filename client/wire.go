package client

import (
	"bytes"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/tablepb"
)

// checkText refuses what protobuf cannot carry. gRPC would find out only after opening the stream,
// when a write's failure can no longer be told from a lost reply.
func checkText(what string, texts ...string) *Error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return invalid("InvalidInput", "The %s %.80q is not valid UTF-8.", what, text)
		}
	}
	return nil
}

func encodeEntity(e Entity) (*tablepb.Entity, *Error) {
	if err := checkText("key", e.PartitionKey, e.RowKey); err != nil {
		return nil, err
	}
	properties, err := encodeProperties(e.Properties)
	return &tablepb.Entity{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Properties: properties}, err
}

func encodeProperties(properties []Property) ([]*tablepb.Property, *Error) {
	encoded := make([]*tablepb.Property, len(properties))
	for i, property := range properties {
		var err *Error
		if encoded[i], err = encodeProperty(property); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

func encodeProperty(p Property) (*tablepb.Property, *Error) {
	if err := checkText("property name", p.Name); err != nil {
		return nil, err
	}
	encoded := &tablepb.Property{Name: p.Name}
	switch v := p.Value.(type) {
	case string:
		if !utf8.ValidString(v) {
			return nil, invalid("InvalidInput", "The property %q is not valid UTF-8; store it as a []byte.", p.Name)
		}
		encoded.Value = &tablepb.Property_StringValue{StringValue: v}
	case bool:
		encoded.Value = &tablepb.Property_BoolValue{BoolValue: v}
	case int32:
		encoded.Value = &tablepb.Property_Int32Value{Int32Value: v}
	case int64:
		encoded.Value = &tablepb.Property_Int64Value{Int64Value: v}
	case int:
		encoded.Value = &tablepb.Property_Int64Value{Int64Value: int64(v)}
	case float64:
		encoded.Value = &tablepb.Property_DoubleValue{DoubleValue: v}
	case time.Time:
		encoded.Value = &tablepb.Property_DatetimeValue{DatetimeValue: timestamppb.New(v)}
	case GUID:
		encoded.Value = &tablepb.Property_GuidValue{GuidValue: v[:]}
	case []byte:
		encoded.Value = &tablepb.Property_BinaryValue{BinaryValue: v}
	case float32:
		encoded.Value = &tablepb.Property_SingleValue{SingleValue: v}
	case Decimal:
		encoded.Value = &tablepb.Property_DecimalValue{DecimalValue: v.String()}
	case DateTimeOffset:
		// The text cannot hold an offset's seconds, and without them would name another instant.
		if _, offset := v.Zone(); offset%60 != 0 {
			return nil, invalid("InvalidInput", "The property %q has an offset of %v, which is not whole minutes.", p.Name, time.Duration(offset)*time.Second)
		}
		encoded.Value = &tablepb.Property_DatetimeOffsetValue{DatetimeOffsetValue: v.String()}
	default:
		return nil, invalid("InvalidValueType",
			"The property %q has type %T; use string, bool, int32, int64, float64, time.Time, client.GUID or []byte, "+
				"or with extended types float32, client.Decimal or client.DateTimeOffset.", p.Name, v)
	}
	return encoded, nil
}

// property is the inverse of encodeProperty.
func (r *decoder) property(data []byte, likelyName string) (p Property) {
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagName:
			p.Name = reuse(likelyName, f.bytes)
		case tablepb.TagString:
			p.Value = string(f.bytes)
		case tablepb.TagBool:
			p.Value = f.number != 0
		case tablepb.TagInt32:
			p.Value = int32(f.number)
		case tablepb.TagInt64:
			p.Value = int64(f.number)
		case tablepb.TagDouble:
			p.Value = math.Float64frombits(f.number)
		case tablepb.TagDateTime:
			p.Value = r.time(f.bytes)
		case tablepb.TagGUID:
			if len(f.bytes) == len(GUID{}) {
				p.Value = GUID(f.bytes)
			}
		case tablepb.TagBinary:
			p.Value = bytes.Clone(f.bytes)
		case tablepb.TagSingle:
			p.Value = math.Float32frombits(uint32(f.number))
		case tablepb.TagDecimal:
			if d, err := ParseDecimal(string(f.bytes)); err == nil {
				p.Value = d
			}
		case tablepb.TagDateTimeOffset:
			// Parse would give an offset that happens to be this machine's a zone with summer time.
			if t, err := time.ParseInLocation(time.RFC3339, string(f.bytes), time.UTC); err == nil {
				p.Value = DateTimeOffset{t}
			}
		}
	}
	if p.Value == nil {
		// If the property were left out, writing the entity back would lose it.
		r.unreadable = fmt.Errorf("trestle: the property %q has a value that this SDK cannot read", p.Name)
	}
	return p
}
