package client

import (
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
	encoded := &tablepb.Entity{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Properties: make([]*tablepb.Property, len(e.Properties))}
	for i, property := range e.Properties {
		var err *Error
		if encoded.Properties[i], err = encodeProperty(property); err != nil {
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
		// The text has no place for an offset's seconds, and without them would name another instant.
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
